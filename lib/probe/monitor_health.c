#include "probe/monitor_health.h"

#include "probe/monitor_nvlink.h"

#include <limits.h>
#include <string.h>

/* A GPU that raises Xids without pause must not hold up the run. */
#define MAX_EVENTS_AT_ONCE 1000

/* Whether a query was answered. A GPU that waits for a reset refuses queries with that reason. */
static bool answered(unsigned result, p2p_health *health)
{
    if (result == P2P_NVML_ERROR_RESET_REQUIRED)
        health->reset_required = 1;
    else if (result == P2P_NVML_SUCCESS)
        health->reset_required = P2P_MAX(health->reset_required, 0);
    return result == P2P_NVML_SUCCESS;
}

static int to_int(int64_t value)
{
    return (int)P2P_MIN(value, INT_MAX);
}

/* Memory */

static p2p_ecc_mode read_ecc_mode(const p2p_monitored *monitored, p2p_health *health)
{
    unsigned current, pending;
    unsigned result = P2P_NVML_GPU(monitored, nvmlDeviceGetEccMode, &current, &pending);
    if (answered(result, health))
        return current ? P2P_ECC_ON : P2P_ECC_OFF;
    return result == P2P_NVML_ERROR_NOT_SUPPORTED ? P2P_ECC_NONE : P2P_ECC_UNKNOWN;
}

static void read_ecc_counts(const p2p_monitored *monitored, unsigned period, p2p_health *health,
                            int64_t *corrected, int64_t *uncorrected)
{
    const unsigned types[] = {P2P_NVML_MEMORY_ERROR_TYPE_CORRECTED,
                              P2P_NVML_MEMORY_ERROR_TYPE_UNCORRECTED};
    int64_t *const counts[] = {corrected, uncorrected};
    for (size_t i = 0; i < P2P_COUNT(types); i++) {
        unsigned long long count;
        if (answered(P2P_NVML_GPU(monitored, nvmlDeviceGetTotalEccErrors, types[i], period, &count),
                     health) &&
            count <= INT64_MAX)
            *counts[i] = (int64_t)count;
    }
}

/* Before Ampere the driver retires bad pages instead of remapping rows. */
static void read_retired_pages(const p2p_monitored *monitored, p2p_gpu *gpu, p2p_health *health)
{
    int64_t pending = p2p_nvml_read_field(monitored, P2P_NVML_FI_DEV_RETIRED_PENDING);
    if (pending < 0)
        return;
    health->remap_pending = pending > 0;
    int64_t single_bit = p2p_nvml_read_field(monitored, P2P_NVML_FI_DEV_RETIRED_SBE);
    int64_t double_bit = p2p_nvml_read_field(monitored, P2P_NVML_FI_DEV_RETIRED_DBE);
    if (single_bit >= 0 && double_bit >= 0)
        gpu->retired_pages = to_int((int64_t)to_int(single_bit) + to_int(double_bit));
}

static void read_memory(const p2p_monitored *monitored, p2p_gpu *gpu, p2p_health *health)
{
    if (gpu->ecc == P2P_ECC_NONE)
        return;
    if (gpu->ecc != P2P_ECC_OFF)
        read_ecc_counts(monitored, P2P_NVML_VOLATILE_ECC, health, &health->ecc_corrected,
                        &health->ecc_uncorrected);
    unsigned corrected, uncorrected, pending, failed;
    if (!answered(P2P_NVML_GPU(monitored, nvmlDeviceGetRemappedRows, &corrected, &uncorrected,
                               &pending, &failed),
                  health)) {
        read_retired_pages(monitored, gpu, health);
        return;
    }
    gpu->remapped_rows_corrected = to_int(corrected);
    gpu->remapped_rows_uncorrected = to_int(uncorrected);
    health->remap_pending = pending != 0;
    health->remap_failed = failed != 0;
}

/* The driver's state */

static p2p_recovery read_recovery(const p2p_monitored *monitored)
{
    /* By nvmlDeviceGpuRecoveryAction_t. The last two are a bus reset and a reboot of the system. */
    static const p2p_recovery actions[] = {
        P2P_RECOVERY_NONE,      P2P_RECOVERY_RESET,           P2P_RECOVERY_REBOOT,
        P2P_RECOVERY_DRAIN_P2P, P2P_RECOVERY_DRAIN_AND_RESET, P2P_RECOVERY_IMEX,
        P2P_RECOVERY_RESET,     P2P_RECOVERY_REBOOT};
    int64_t action = p2p_nvml_read_field(monitored, P2P_NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
    if (action < 0)
        return P2P_RECOVERY_UNKNOWN;
    return (size_t)action < P2P_COUNT(actions) ? actions[action] : P2P_RECOVERY_OTHER;
}

static void read_condition(const p2p_monitored *monitored, p2p_gpu *gpu, p2p_health *health)
{
    unsigned replays;
    if (answered(P2P_NVML_GPU(monitored, nvmlDeviceGetPcieReplayCounter, &replays), health))
        health->pcie_replays = replays;
    read_memory(monitored, gpu, health);
    health->recovery = read_recovery(monitored);
}

/* The fabric */

static p2p_fabric_state fabric_state_of(const p2p_nvml_fabric *fabric, const p2p_gpu *gpu)
{
    switch (fabric->state) {
    case P2P_NVML_GPU_FABRIC_STATE_NOT_SUPPORTED:
        return P2P_FABRIC_NONE;
    case P2P_NVML_GPU_FABRIC_STATE_NOT_STARTED:
        return P2P_FABRIC_NOT_STARTED;
    case P2P_NVML_GPU_FABRIC_STATE_IN_PROGRESS:
        return P2P_FABRIC_IN_PROGRESS;
    case P2P_NVML_GPU_FABRIC_STATE_COMPLETED:
        if (fabric->status == P2P_NVML_ERROR_NOT_SUPPORTED) /* MIG turns NVLink off on purpose */
            return gpu->mig == 1 ? P2P_FABRIC_NONE : P2P_FABRIC_DEGRADED;
        return fabric->status == P2P_NVML_SUCCESS ? P2P_FABRIC_READY : P2P_FABRIC_FAILED;
    default:
        return P2P_FABRIC_UNKNOWN;
    }
}

static p2p_nvml_fabric read_fabric(const p2p_monitored *monitored, const p2p_gpu *gpu,
                                   p2p_health *health)
{
    p2p_nvml_fabric_v2 answer = {.version = P2P_NVML_VERSION(answer, 2U)};
    unsigned result = P2P_NVML_GPU(monitored, nvmlDeviceGetGpuFabricInfoV, &answer);
    bool has_mask = result == P2P_NVML_SUCCESS;
    if (!has_mask && result != P2P_NVML_ERROR_NOT_SUPPORTED)
        result = P2P_NVML_GPU(monitored, nvmlDeviceGetGpuFabricInfo, &answer.info);
    if (result == P2P_NVML_SUCCESS)
        health->fabric = fabric_state_of(&answer.info, gpu);
    else if (result == P2P_NVML_ERROR_NOT_SUPPORTED)
        health->fabric = P2P_FABRIC_NONE;
    /* The mask is valid only once the GPU has registered. */
    if (has_mask && (health->fabric == P2P_FABRIC_READY || health->fabric == P2P_FABRIC_FAILED))
        health->fabric_health = answer.health;
    return answer.info;
}

static void name_clique(const p2p_nvml_fabric *fabric, p2p_gpu *gpu)
{
    /* A cluster UUID of zeros belongs to a fabric that ends at this node. */
    static const unsigned char no_cluster[sizeof fabric->cluster];
    if (memcmp(fabric->cluster, no_cluster, sizeof no_cluster) == 0)
        return;
    char cluster[2 * sizeof fabric->cluster + 1];
    for (size_t i = 0; i < sizeof fabric->cluster; i++)
        p2p_text(cluster + 2 * i, 3, "%02x", fabric->cluster[i]);
    P2P_TEXT(gpu->clique, "%s.%u", cluster, fabric->clique);
}

/* The fabric comes first: if that is ready, so are the links. */
void p2p_monitor_read_fabric(p2p_monitored *monitored, p2p_gpu *gpu)
{
    p2p_nvml_fabric fabric = read_fabric(monitored, gpu, &gpu->before);
    p2p_fabric_state state = gpu->before.fabric;
    bool registers = state != P2P_FABRIC_UNKNOWN && state != P2P_FABRIC_NONE;
    gpu->fabric_ready = registers ? state == P2P_FABRIC_READY : P2P_UNKNOWN;
    if (state == P2P_FABRIC_READY)
        name_clique(&fabric, gpu);
    p2p_monitor_list_nvlinks(monitored, gpu);
}

/* Xids */

static void watch_xids(p2p_monitored *monitored)
{
    const p2p_nvml *nvml = monitored->nvml;
    p2p_nvml_events events;
    if (!nvml->nvmlEventSetWait_v2 || !nvml->nvmlEventSetFree ||
        P2P_NVML(nvml, nvmlEventSetCreate, &events) != P2P_NVML_SUCCESS)
        return;
    monitored->xids = events;
    if (!P2P_NVML_READ(monitored, nvmlDeviceRegisterEvents, P2P_NVML_XID_EVENT, events))
        p2p_monitor_stop_watching(monitored);
}

void p2p_monitor_collect_xids(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    for (int i = 0; monitored && monitored->xids && i < MAX_EVENTS_AT_ONCE; i++) {
        p2p_nvml_event event = {0};
        unsigned result = monitored->nvml->nvmlEventSetWait_v2(monitored->xids, &event, 0);
        gpu->xids_watched = result == P2P_NVML_SUCCESS || result == P2P_NVML_ERROR_TIMEOUT;
        if (result != P2P_NVML_SUCCESS)
            return;
        if (event.type == P2P_NVML_XID_EVENT && event.data <= INT_MAX)
            p2p_gpu_add_xid(gpu, (int)event.data, 1);
    }
}

void p2p_monitor_stop_watching(p2p_monitored *monitored)
{
    if (monitored->xids)
        (void)monitored->nvml->nvmlEventSetFree(monitored->xids);
    monitored->xids = NULL;
}

void p2p_monitor_read_before(p2p_monitored *monitored, p2p_gpu *gpu)
{
    watch_xids(monitored);
    gpu->ecc = read_ecc_mode(monitored, &gpu->before);
    read_condition(monitored, gpu, &gpu->before);
    if (gpu->ecc == P2P_ECC_ON)
        read_ecc_counts(monitored, P2P_NVML_AGGREGATE_ECC, &gpu->before,
                        &gpu->ecc_corrected_lifetime, &gpu->ecc_uncorrected_lifetime);
    unsigned unrepairable;
    if (P2P_NVML_READ(monitored, nvmlDeviceGetUnrepairableMemoryFlag_v1, &unrepairable))
        gpu->memory_unrepairable = unrepairable != 0;
    p2p_monitor_read_fabric(monitored, gpu);
}

void p2p_monitor_read_after(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    read_condition(monitored, gpu, &gpu->after);
    if (gpu->before.fabric == P2P_FABRIC_NONE)
        gpu->after.fabric = P2P_FABRIC_NONE;
    else
        read_fabric(monitored, gpu, &gpu->after);
    p2p_monitor_reread_nvlinks(monitored, gpu);
    p2p_monitor_collect_xids(monitored, gpu);
}
