#include "probe/monitor.h"

#ifdef P2P_HAVE_NVML

#include "probe/monitor_api.h"
#include "probe/os.h"

#include <stdlib.h>
#include <string.h>

static void find_function(void *pointer_address, const char *name)
{
    void *address = p2p_os_nvml_symbol(name);
    memcpy(pointer_address, (const void *)&address, sizeof address);
}

static bool start(p2p_nvml *nvml)
{
#define FIND(name) find_function((void *)&nvml->name, #name);
#define FIND_DECLARED(name, parameters) FIND(name)
    P2P_NVML_FROM_HEADER(FIND)
    P2P_NVML_DECLARED_HERE(FIND_DECLARED)
    return nvml->nvmlInit_v2 && nvml->nvmlShutdown && nvml->nvmlInit_v2() == NVML_SUCCESS;
}

/* One of the many queries that answer with a positive number. */
static int positive(const p2p_monitored *gpu, nvmlReturn_t (*query)(nvmlDevice_t, unsigned *))
{
    unsigned value = 0;
    if (!query || query(gpu->handle, &value) != NVML_SUCCESS || value == 0 || value > INT16_MAX)
        return P2P_UNKNOWN;
    return (int)value;
}

static const char *why_lost(nvmlReturn_t result)
{
    switch (result) {
    case NVML_ERROR_GPU_IS_LOST:
        return "it has fallen off the bus";
    case NVML_ERROR_INSUFFICIENT_POWER:
        return "its power cables are not properly attached";
    case NVML_ERROR_IRQ_ISSUE:
        return "the driver gets no interrupts from it";
    default:
        return NULL;
    }
}

const char *p2p_monitor_why_lost(const p2p_monitored *gpu)
{
    unsigned width; /* any query will do that has to reach the GPU */
    return why_lost(P2P_NVML_GPU(gpu, nvmlDeviceGetCurrPcieLinkWidth, &width));
}

int p2p_monitor_temperature(const p2p_monitored *gpu)
{
    unsigned celsius;
    if (P2P_NVML_GPU(gpu, nvmlDeviceGetTemperature, NVML_TEMPERATURE_GPU, &celsius) != NVML_SUCCESS)
        return P2P_UNKNOWN;
    return (int)celsius;
}

int p2p_monitor_utilization(const p2p_monitored *gpu)
{
    nvmlUtilization_t rates;
    if (P2P_NVML_GPU(gpu, nvmlDeviceGetUtilizationRates, &rates) != NVML_SUCCESS)
        return P2P_UNKNOWN;
    return (int)rates.gpu;
}

int64_t p2p_monitor_throttle(const p2p_monitored *gpu)
{
    const unsigned long long idle = 0x1;
    unsigned long long reasons;
    if (P2P_NVML_GPU(gpu, nvmlDeviceGetCurrentClocksEventReasons, &reasons) != NVML_SUCCESS &&
        P2P_NVML_GPU(gpu, nvmlDeviceGetCurrentClocksThrottleReasons, &reasons) != NVML_SUCCESS)
        return P2P_UNKNOWN;
    return (int64_t)(reasons & ~idle & INT64_MAX);
}

p2p_pcie_link p2p_monitor_pcie_link(const p2p_monitored *gpu)
{
    if (!gpu || !gpu->handle)
        return (p2p_pcie_link){P2P_UNKNOWN, P2P_UNKNOWN};
    return (p2p_pcie_link){positive(gpu, gpu->nvml->nvmlDeviceGetCurrPcieLinkGeneration),
                           positive(gpu, gpu->nvml->nvmlDeviceGetCurrPcieLinkWidth)};
}

int p2p_monitor_processes(const p2p_monitored *gpu)
{
    enum {
        ROOM = 64
    };
    /* Twice the room that is declared: some 535 drivers write longer entries than nvml.h says. */
    nvmlProcessInfo_t processes[2 * ROOM];
    unsigned count = ROOM;
    nvmlReturn_t result =
        P2P_NVML_GPU(gpu, nvmlDeviceGetComputeRunningProcesses_v3, &count, processes);
    if (result != NVML_SUCCESS && result != NVML_ERROR_INSUFFICIENT_SIZE)
        return P2P_UNKNOWN;
    return (int)count;
}

static nvmlGpuP2PStatus_t peer_status(const p2p_monitored *gpu, const p2p_monitored *peer,
                                      nvmlGpuP2PCapsIndex_t capability)
{
    nvmlGpuP2PStatus_t status;
    if (!peer || !peer->handle || peer == gpu ||
        P2P_NVML_GPU(gpu, nvmlDeviceGetP2PStatus, peer->handle, capability, &status) !=
            NVML_SUCCESS)
        return NVML_P2P_STATUS_UNKNOWN;
    return status;
}

int p2p_monitor_joined_by_nvlink(const p2p_monitored *gpu, const p2p_monitored *peer)
{
    nvmlGpuP2PStatus_t status = peer_status(gpu, peer, NVML_P2P_CAPS_INDEX_NVLINK);
    return status == NVML_P2P_STATUS_UNKNOWN ? P2P_UNKNOWN : status == NVML_P2P_STATUS_OK;
}

const char *p2p_monitor_why_no_access(const p2p_monitored *gpu, const p2p_monitored *peer)
{
    switch (peer_status(gpu, peer, NVML_P2P_CAPS_INDEX_READ)) {
    case NVML_P2P_STATUS_CHIPSET_NOT_SUPPORED: /* the spelling that every nvml.h has */
        return "the chipset does not support peer access";
    case NVML_P2P_STATUS_GPU_NOT_SUPPORTED:
        return "the GPU does not support peer access";
    case NVML_P2P_STATUS_IOH_TOPOLOGY_NOT_SUPPORTED:
        return "the PCIe topology does not support peer access";
    case NVML_P2P_STATUS_DISABLED_BY_REGKEY:
        return "peer access is disabled by a driver setting";
    default:
        return NULL;
    }
}

static void read_identity(const p2p_monitored *monitored, p2p_device_info *info)
{
    char name[NVML_DEVICE_NAME_V2_BUFFER_SIZE], uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    nvmlPciInfo_t pci;
    if (P2P_NVML_GPU(monitored, nvmlDeviceGetName, name, sizeof name) == NVML_SUCCESS)
        P2P_TEXT(info->name, "%s", name);
    if (P2P_NVML_GPU(monitored, nvmlDeviceGetUUID, uuid, sizeof uuid) == NVML_SUCCESS)
        P2P_TEXT(info->uuid, "%s", uuid);
    if (P2P_NVML_GPU(monitored, nvmlDeviceGetPciInfo_v3, &pci) == NVML_SUCCESS)
        p2p_pci_format((p2p_pci){pci.domain, pci.bus, pci.device, 0}, info->pci);
}

static void read_modes(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    unsigned mig, pending_mig, c2c;
    nvmlReturn_t result = P2P_NVML_GPU(monitored, nvmlDeviceGetMigMode, &mig, &pending_mig);
    if (result == NVML_SUCCESS)
        gpu->mig = mig == NVML_DEVICE_MIG_ENABLE;

    nvmlGpuVirtualizationMode_t mode;
    if (P2P_NVML_GPU(monitored, nvmlDeviceGetVirtualizationMode, &mode) == NVML_SUCCESS)
        gpu->virtualized = mode == NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH ||
                           mode == NVML_GPU_VIRTUALIZATION_MODE_VGPU;

    p2p_nvml_confidential settings = {.version = P2P_NVML_VERSION(settings, 1U)};
    if (P2P_NVML(monitored->nvml, nvmlSystemGetConfComputeSettings, &settings) == NVML_SUCCESS)
        gpu->confidential = settings.feature != 0 || settings.multi_gpu != 0;

    if (P2P_NVML_GPU(monitored, nvmlDeviceGetC2cModeInfoV, &c2c) == NVML_SUCCESS)
        gpu->c2c = c2c != 0;
}

static void read_fabric(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    enum {
        STATE_NOT_SUPPORTED = 0,
        STATE_COMPLETED = 3
    };
    p2p_nvml_fabric_v2 answer = {.version = P2P_NVML_VERSION(answer, 2U)};
    const p2p_nvml_fabric *fabric = &answer.info;
    gpu->fabric_ready = P2P_UNKNOWN;
    if (P2P_NVML_GPU(monitored, nvmlDeviceGetGpuFabricInfoV, &answer) != NVML_SUCCESS &&
        P2P_NVML_GPU(monitored, nvmlDeviceGetGpuFabricInfo, &answer.info) != NVML_SUCCESS)
        return;
    bool completed = fabric->state == STATE_COMPLETED;
    /* A GPU with no switch to register with completes the probe as "not supported". */
    if (fabric->state == STATE_NOT_SUPPORTED ||
        (completed && fabric->status == NVML_ERROR_NOT_SUPPORTED))
        return;
    gpu->fabric_ready = completed && fabric->status == NVML_SUCCESS;

    /* A cluster UUID of zeros belongs to a fabric that ends at this node. */
    static const unsigned char no_cluster[sizeof fabric->cluster];
    if (!gpu->fabric_ready || memcmp(fabric->cluster, no_cluster, sizeof no_cluster) == 0)
        return;
    char cluster[2 * sizeof fabric->cluster + 1];
    for (size_t i = 0; i < sizeof fabric->cluster; i++)
        p2p_text(cluster + 2 * i, 3, "%02x", fabric->cluster[i]);
    P2P_TEXT(gpu->clique, "%s.%u", cluster, fabric->clique);
}

/* The fabric comes first: if that is ready, so are the links. */
static void read_nvlink_state(p2p_monitored *monitored, p2p_gpu *gpu)
{
    read_fabric(monitored, gpu);
    p2p_monitor_read_nvlinks(monitored, gpu);
    gpu->before = p2p_monitor_counters(monitored);
}

static void describe(p2p_monitored *monitored, p2p_gpu *gpu)
{
    const p2p_nvml *nvml = monitored->nvml;
    gpu->other_processes = p2p_monitor_processes(monitored);
    gpu->utilization = p2p_monitor_utilization(monitored);
    read_modes(monitored, gpu);
    read_nvlink_state(monitored, gpu);
    gpu->pcie_max_gen = positive(monitored, nvml->nvmlDeviceGetMaxPcieLinkGeneration);
    gpu->pcie_max_width = positive(monitored, nvml->nvmlDeviceGetMaxPcieLinkWidth);
    gpu->pcie_gpu_gen = positive(monitored, nvml->nvmlDeviceGetGpuMaxPcieLinkGeneration);
}

static void read_gpu(unsigned index, p2p_monitored *monitored, p2p_gpu *gpu)
{
    nvmlDevice_t handle;
    nvmlReturn_t result = P2P_NVML(monitored->nvml, nvmlDeviceGetHandleByIndex_v2, index, &handle);
    const char *lost = why_lost(result);
    if (result == NVML_ERROR_UNKNOWN) /* how recent drivers report a GPU that fell off the bus */
        lost = "the driver counts it but cannot reach it";
    if (result == NVML_SUCCESS) {
        monitored->handle = handle;
        read_identity(monitored, &gpu->info);
        lost = p2p_monitor_why_lost(monitored);
    }
    gpu->state = lost ? P2P_GPU_LOST : P2P_GPU_HIDDEN;
    P2P_TEXT(gpu->reason, "%s", lost ? lost : "not given to this job");
    if (monitored->handle && !lost)
        describe(monitored, gpu);
}

p2p_status p2p_monitor_open(p2p_monitor *monitor)
{
    *monitor = (p2p_monitor){0};
    p2p_nvml *nvml = calloc(1, sizeof *nvml);
    if (!nvml)
        return p2p_out_of_memory();
    if (!start(nvml)) {
        free(nvml);
        return P2P_OK;
    }
    monitor->nvml = nvml;

    char driver[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE];
    if (P2P_NVML(nvml, nvmlSystemGetDriverVersion, driver, sizeof driver) == NVML_SUCCESS)
        P2P_TEXT(monitor->driver, "%s", driver);
    unsigned count;
    if (P2P_NVML(nvml, nvmlDeviceGetCount_v2, &count) != NVML_SUCCESS || count == 0)
        return P2P_OK;
    monitor->details = calloc(count, sizeof *monitor->details);
    if (!monitor->details)
        return p2p_out_of_memory();
    for (unsigned index = 0; index < count; index++) {
        p2p_gpu *gpu = p2p_machine_add_gpu(&monitor->seen, 0, (int)index);
        if (!gpu)
            return P2P_ERR_MEMORY;
        monitor->details[index].nvml = nvml;
        read_gpu(index, &monitor->details[index], gpu);
    }
    return P2P_OK;
}

void p2p_monitor_reread_fabric(p2p_monitor *monitor)
{
    for (size_t i = 0; i < monitor->seen.gpu_count; i++)
        if (monitor->seen.gpus[i].fabric_ready == 0)
            read_nvlink_state(&monitor->details[i], &monitor->seen.gpus[i]);
}

void p2p_monitor_close(p2p_monitor *monitor)
{
    if (monitor->nvml)
        (void)monitor->nvml->nvmlShutdown();
    free(monitor->nvml);
    free(monitor->details);
    p2p_machine_free(&monitor->seen);
    *monitor = (p2p_monitor){0};
}

#endif
