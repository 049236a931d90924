/* NVML's queries about a GPU's identity and health, and its Xid events. */
#ifdef P2P_HAVE_NVML
#include "sim/model/monitor.h"

#include "sim/rules/settings.h"

#include <stdlib.h>
#include <string.h>

#define FIELD_RECOVERY_ACTION 230 /* NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, from driver 570 */
#define ACTION_RESET 1
#define XID_OFF_THE_BUS 79
#define SMALL_BAR1_MIB 256
/* Values of the fabric health mask. */
#define ALL_FOUR_FLAGS_FALSE 0xaa
#define BANDWIDTH_DEGRADED 0xa9

/* nvmlGpuFabricInfo_t and nvmlGpuFabricInfo_v2_t, which some headers lack. */
typedef struct fabric_info {
    unsigned char cluster[16];
    nvmlReturn_t status;
    unsigned clique;
    unsigned char state;
} fabric_info;

typedef struct fabric_info_v2 {
    unsigned version;
    fabric_info info;
    unsigned health;
} fabric_info_v2;

/* Identity */

static nvmlReturn_t answer_serial(int gpu, char *to, unsigned size)
{
    uint64_t bits;
    memcpy(&bits, sim_world->gpus[gpu].uuid, sizeof bits);
    p2p_label serial;
    P2P_TEXT(serial.text, "165%010llu", (unsigned long long)(bits % UINT64_C(10000000000)));
    /* GeForce cards have neither ECC nor an InfoROM, which holds the serial number. */
    return sim_world->machine.ecc ? sim_nvml_text(to, size, serial.text) : NVML_ERROR_NOT_SUPPORTED;
}

static nvmlReturn_t serial(nvmlDevice_t device, char *text, unsigned size)
{
    SIM_NVML_QUERY(device, answer_serial(gpu, text, size));
}

static nvmlReturn_t part_number(nvmlDevice_t device, char *text, unsigned size)
{
    SIM_NVML_QUERY(device, sim_world->machine.ecc ? sim_nvml_text(text, size, "692-SIM00-0000-000")
                                                  : NVML_ERROR_NOT_SUPPORTED);
}

static nvmlReturn_t vbios(nvmlDevice_t device, char *text, unsigned size)
{
    const char *version = sim_setting("P2PSIM_VBIOS");
    SIM_NVML_QUERY(device, sim_nvml_text(text, size, version ? version : "96.00.00.00.01"));
}

/* On a real board too, the modules are not in the order of the PCI addresses. */
static nvmlReturn_t module_id(nvmlDevice_t device, unsigned *id)
{
    SIM_NVML_QUERY(device, sim_nvml_answer(id, 1 + (gpu + 1) % sim_world->machine.gpus));
}

static nvmlReturn_t answer_bar1(int gpu, nvmlBAR1Memory_t *memory)
{
    int mib = sim_nvml_has(SIM_SMALL_BAR1, gpu) ? SMALL_BAR1_MIB : sim_world->machine.bar1_mib;
    unsigned long long bytes = (unsigned long long)mib * P2P_MIB;
    *memory = (nvmlBAR1Memory_t){.bar1Total = bytes, .bar1Free = bytes};
    return NVML_SUCCESS;
}

static nvmlReturn_t bar1(nvmlDevice_t device, nvmlBAR1Memory_t *memory)
{
    SIM_NVML_QUERY(device, answer_bar1(gpu, memory));
}

/* Memory */

static bool has_recovery_action(void)
{
    return sim_nvml_driver() >= 570;
}

static bool remaps_rows(void)
{
    return sim_world->machine.compute_capability >= 80;
}

/* Before there was a recovery action, a GPU that needed a reset said so by refusing queries. */
static nvmlReturn_t check_memory_query(int gpu)
{
    if (sim_nvml_has(SIM_NEEDS_RESET, gpu) && !has_recovery_action())
        return NVML_ERROR_RESET_REQUIRED;
    return sim_world->machine.ecc ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

static nvmlReturn_t answer_ecc_mode(int gpu, nvmlEnableState_t *current, nvmlEnableState_t *pending)
{
    *current = *pending = !sim_nvml_has(SIM_ECC_OFF, gpu);
    return check_memory_query(gpu);
}

static nvmlReturn_t ecc_mode(nvmlDevice_t device, nvmlEnableState_t *current,
                             nvmlEnableState_t *pending)
{
    SIM_NVML_QUERY(device, answer_ecc_mode(gpu, current, pending));
}

/* Every third GPU had errors once, which a remap and a reset have long since dealt with. */
static unsigned mended_errors(int gpu)
{
    return gpu % 3 == 1;
}

static nvmlReturn_t answer_ecc(int gpu, nvmlMemoryErrorType_t type, nvmlEccCounterType_t period,
                               unsigned long long *count)
{
    *count = type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? 40U * sim_nvml_has(SIM_ECC_CORRECTED, gpu)
                                                      : 2U * sim_nvml_has(SIM_ECC, gpu);
    if (period == NVML_AGGREGATE_ECC)
        *count += mended_errors(gpu);
    return sim_nvml_has(SIM_ECC_OFF, gpu) ? NVML_ERROR_NOT_SUPPORTED : check_memory_query(gpu);
}

static nvmlReturn_t ecc_errors(nvmlDevice_t device, nvmlMemoryErrorType_t type,
                               nvmlEccCounterType_t period, unsigned long long *count)
{
    SIM_NVML_QUERY(device, answer_ecc(gpu, type, period, count));
}

static nvmlReturn_t answer_rows(int gpu, unsigned *corrected, unsigned *uncorrected,
                                unsigned *pending, unsigned *failed)
{
    *pending = sim_nvml_has(SIM_REMAP_PENDING, gpu);
    *failed = sim_nvml_has(SIM_REMAP_FAILED, gpu);
    *corrected = 0;
    *uncorrected = mended_errors(gpu) + *pending + 8 * *failed;
    return remaps_rows() ? check_memory_query(gpu) : NVML_ERROR_NOT_SUPPORTED;
}

static nvmlReturn_t remapped_rows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected,
                                  unsigned *pending, unsigned *failed)
{
    SIM_NVML_QUERY(device, answer_rows(gpu, corrected, uncorrected, pending, failed));
}

static nvmlReturn_t unrepairable(nvmlDevice_t device, unsigned *flag)
{
    *flag = 0;
    SIM_NVML_QUERY(device, check_memory_query(gpu));
}

nvmlReturn_t sim_nvml_health_field(int gpu, unsigned id, unsigned *value)
{
    enum {
        FULL_TABLE_OF_PAGES = 64
    };
    nvmlReturn_t of_pages = remaps_rows() ? NVML_ERROR_NOT_SUPPORTED : check_memory_query(gpu);
    switch (id) {
    case FIELD_RECOVERY_ACTION:
        *value = sim_nvml_has(SIM_NEEDS_RESET, gpu) ? ACTION_RESET : 0;
        return has_recovery_action() ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
    case NVML_FI_DEV_RETIRED_PENDING:
        *value = sim_nvml_has(SIM_REMAP_PENDING, gpu);
        return of_pages;
    case NVML_FI_DEV_RETIRED_SBE:
        *value = 0;
        return of_pages;
    case NVML_FI_DEV_RETIRED_DBE:
        *value = sim_nvml_has(SIM_REMAP_FAILED, gpu) ? FULL_TABLE_OF_PAGES : mended_errors(gpu);
        return of_pages;
    default:
        return NVML_ERROR_NOT_SUPPORTED;
    }
}

/* The fabric */

static nvmlReturn_t answer_fabric(int gpu, fabric_info *info)
{
    enum {
        NOT_SUPPORTED = 0,
        IN_PROGRESS = 2,
        COMPLETED = 3
    };
    *info = (fabric_info){.state = NOT_SUPPORTED};
    bool joined = !sim_nvml_has(SIM_NO_FABRIC, sim_process->node) && !sim_nvml_is_registering();
    if (sim_machine_has_fabric(&sim_world->machine))
        info->state = joined ? COMPLETED : IN_PROGRESS;
    if (sim_nvml_has(SIM_FABRIC_DROPPED, gpu) || sim_nvml_has(SIM_MIG, gpu)) {
        info->status = NVML_ERROR_NOT_SUPPORTED;
    } else if (sim_world->machine.clique && joined) {
        memset(info->cluster, 0x72, sizeof info->cluster);
        info->clique = 1 + (unsigned)sim_clique_of(sim_process->node);
    }
    return NVML_SUCCESS;
}

static nvmlReturn_t fabric(nvmlDevice_t device, fabric_info *info)
{
    SIM_NVML_QUERY(device, answer_fabric(gpu, info));
}

static nvmlReturn_t answer_fabric_v2(int gpu, fabric_info_v2 *answer)
{
    answer->health =
        sim_nvml_has(SIM_FABRIC_DEGRADED, gpu) ? BANDWIDTH_DEGRADED : ALL_FOUR_FLAGS_FALSE;
    return answer_fabric(gpu, &answer->info);
}

static nvmlReturn_t fabric_v2(nvmlDevice_t device, fabric_info_v2 *answer)
{
    SIM_NVML_QUERY(device, answer_fabric_v2(gpu, answer));
}

/* Events */

typedef struct event_set {
    nvmlDevice_t devices[SIM_MAX_GPUS]; /* those that are registered, by GPU */
    bool delivered[SIM_MAX_FAULTS];
} event_set;

static nvmlReturn_t create_events(event_set **set)
{
    nvmlReturn_t refusal = sim_nvml_enter_system();
    *set = refusal ? NULL : calloc(1, sizeof **set);
    return sim_nvml_leave(refusal || *set ? refusal : NVML_ERROR_MEMORY);
}

static nvmlReturn_t free_events(event_set *set)
{
    free(set);
    return NVML_SUCCESS;
}

static nvmlReturn_t register_events(nvmlDevice_t device, unsigned long long types, event_set *set)
{
    int gpu;
    nvmlReturn_t refusal = sim_nvml_enter(device, &gpu);
    if (!refusal && (types & nvmlEventTypeXidCriticalError))
        set->devices[gpu] = device;
    return sim_nvml_leave(refusal);
}

static nvmlReturn_t next_event(event_set *set, nvmlEventData_t *event)
{
    for (size_t i = 0; i < sim_world->faults.count; i++) {
        const sim_fault *fault = &sim_world->faults.list[i];
        if ((fault->kind != SIM_XID && fault->kind != SIM_MISSING) || set->delivered[i] ||
            !set->devices[fault->a] || fault->onset_ns > sim_world->now_ns)
            continue;
        set->delivered[i] = true;
        *event = (nvmlEventData_t){
            .device = set->devices[fault->a],
            .eventType = nvmlEventTypeXidCriticalError,
            .eventData = (unsigned)(fault->kind == SIM_XID ? fault->number : XID_OFF_THE_BUS)};
        return NVML_SUCCESS;
    }
    return NVML_ERROR_TIMEOUT;
}

static nvmlReturn_t wait_for_event(event_set *set, nvmlEventData_t *event, unsigned timeout_ms)
{
    nvmlReturn_t result = sim_nvml_enter_system();
    result = result ? result : next_event(set, event);
    if (result == NVML_ERROR_TIMEOUT)
        sim_spend(timeout_ms * SIM_MS, 0);
    return sim_nvml_leave(result);
}

const sim_nvml_symbol sim_health_symbols[] = {
    {"nvmlDeviceGetSerial", (void *)serial, 0},
    {"nvmlDeviceGetBoardPartNumber", (void *)part_number, 0},
    {"nvmlDeviceGetVbiosVersion", (void *)vbios, 0},
    {"nvmlDeviceGetModuleId", (void *)module_id, 535},
    {"nvmlDeviceGetBAR1MemoryInfo", (void *)bar1, 0},
    {"nvmlDeviceGetEccMode", (void *)ecc_mode, 0},
    {"nvmlDeviceGetTotalEccErrors", (void *)ecc_errors, 0},
    {"nvmlDeviceGetRemappedRows", (void *)remapped_rows, 0},
    {"nvmlDeviceGetUnrepairableMemoryFlag_v1", (void *)unrepairable, 590},
    {"nvmlDeviceGetGpuFabricInfo", (void *)fabric, 0},
    {"nvmlDeviceGetGpuFabricInfoV", (void *)fabric_v2, 550},
    {"nvmlEventSetCreate", (void *)create_events, 0},
    {"nvmlEventSetFree", (void *)free_events, 0},
    {"nvmlEventSetWait_v2", (void *)wait_for_event, 0},
    {"nvmlDeviceRegisterEvents", (void *)register_events, 0},
    {NULL, NULL, 0},
};
#endif
