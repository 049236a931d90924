#include "probe/monitor.h"

#include "probe/monitor_health.h"

#include <stdlib.h>

/* One of the many queries that answer with a positive number. */
static int positive(const p2p_monitored *gpu, unsigned (*query)(p2p_nvml_device, unsigned *))
{
    unsigned value = 0;
    if (!query || query(gpu->handle, &value) != P2P_NVML_SUCCESS || value == 0 || value > INT16_MAX)
        return P2P_UNKNOWN;
    return (int)value;
}

static const char *why_lost(unsigned result)
{
    switch (result) {
    case P2P_NVML_ERROR_GPU_IS_LOST:
        return "it has fallen off the bus";
    case P2P_NVML_ERROR_INSUFFICIENT_POWER:
        return "its power cables are not properly attached";
    case P2P_NVML_ERROR_IRQ_ISSUE:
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
    if (!P2P_NVML_READ(gpu, nvmlDeviceGetTemperature, P2P_NVML_TEMPERATURE_GPU, &celsius))
        return P2P_UNKNOWN;
    return (int)celsius;
}

int p2p_monitor_sm_mhz(const p2p_monitored *gpu)
{
    unsigned mhz;
    if (!P2P_NVML_READ(gpu, nvmlDeviceGetClockInfo, P2P_NVML_CLOCK_SM, &mhz) || mhz > INT16_MAX)
        return P2P_UNKNOWN;
    return (int)mhz;
}

int p2p_monitor_utilization(const p2p_monitored *gpu)
{
    p2p_nvml_utilization rates;
    if (!P2P_NVML_READ(gpu, nvmlDeviceGetUtilizationRates, &rates))
        return P2P_UNKNOWN;
    return (int)rates.gpu;
}

int64_t p2p_monitor_throttle(const p2p_monitored *gpu)
{
    const unsigned long long idle = 0x1;
    unsigned long long reasons;
    if (!P2P_NVML_READ(gpu, nvmlDeviceGetCurrentClocksEventReasons, &reasons) &&
        !P2P_NVML_READ(gpu, nvmlDeviceGetCurrentClocksThrottleReasons, &reasons))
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
    p2p_nvml_process processes[2 * ROOM];
    unsigned count = ROOM;
    unsigned result = P2P_NVML_GPU(gpu, nvmlDeviceGetComputeRunningProcesses_v3, &count, processes);
    if (result != P2P_NVML_SUCCESS && result != P2P_NVML_ERROR_INSUFFICIENT_SIZE)
        return P2P_UNKNOWN;
    return (int)count;
}

static unsigned peer_status(const p2p_monitored *gpu, const p2p_monitored *peer,
                            unsigned capability)
{
    unsigned status;
    if (!peer || !peer->handle || peer == gpu ||
        !P2P_NVML_READ(gpu, nvmlDeviceGetP2PStatus, peer->handle, capability, &status))
        return P2P_NVML_P2P_STATUS_UNKNOWN;
    return status;
}

int p2p_monitor_joined_by_nvlink(const p2p_monitored *gpu, const p2p_monitored *peer)
{
    unsigned status = peer_status(gpu, peer, P2P_NVML_P2P_CAPS_INDEX_NVLINK);
    return status == P2P_NVML_P2P_STATUS_UNKNOWN ? P2P_UNKNOWN : status == P2P_NVML_P2P_STATUS_OK;
}

const char *p2p_monitor_why_no_access(const p2p_monitored *gpu, const p2p_monitored *peer)
{
    switch (peer_status(gpu, peer, P2P_NVML_P2P_CAPS_INDEX_READ)) {
    case P2P_NVML_P2P_STATUS_CHIPSET_NOT_SUPPORTED:
        return "the chipset does not support peer access";
    case P2P_NVML_P2P_STATUS_GPU_NOT_SUPPORTED:
        return "the GPU does not support peer access";
    case P2P_NVML_P2P_STATUS_IOH_TOPOLOGY_NOT_SUPPORTED:
        return "the PCIe topology does not support peer access";
    case P2P_NVML_P2P_STATUS_DISABLED_BY_REGKEY:
        return "peer access is disabled by a driver setting";
    case P2P_NVML_P2P_STATUS_NOT_SUPPORTED:
        return "NVML reports peer access as not supported";
    case P2P_NVML_P2P_STATUS_OK:
        return "CUDA refuses peer access, although NVML reports it as OK";
    default:
        return NULL;
    }
}

static void read_text(const p2p_monitored *gpu,
                      unsigned (*query)(p2p_nvml_device, char *, unsigned), char *field,
                      size_t size)
{
    char text[P2P_NVML_TEXT + 1] = "";
    if (query && query(gpu->handle, text, P2P_NVML_TEXT) == P2P_NVML_SUCCESS)
        p2p_text(field, size, "%s", text);
}
#define READ_TEXT(gpu, name, field) read_text(gpu, (gpu)->nvml->name, field, sizeof(field))

/* The driver keeps most of this in memory, so it may answer even for a GPU that is lost. */
static void read_identity(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    p2p_nvml_pci pci;
    unsigned module_id;
    READ_TEXT(monitored, nvmlDeviceGetName, gpu->info.name);
    READ_TEXT(monitored, nvmlDeviceGetUUID, gpu->info.uuid);
    READ_TEXT(monitored, nvmlDeviceGetSerial, gpu->serial);
    READ_TEXT(monitored, nvmlDeviceGetBoardPartNumber, gpu->part_number);
    READ_TEXT(monitored, nvmlDeviceGetVbiosVersion, gpu->vbios);
    if (P2P_NVML_READ(monitored, nvmlDeviceGetPciInfo_v3, &pci))
        p2p_pci_format((p2p_pci){pci.domain, pci.bus, pci.device, 0}, gpu->info.pci);
    if (P2P_NVML_READ(monitored, nvmlDeviceGetModuleId, &module_id) && module_id <= INT16_MAX)
        gpu->module_id = (int)module_id;
}

static void read_modes(const p2p_monitored *monitored, p2p_gpu *gpu)
{
    unsigned mig, pending_mig, c2c;
    unsigned result = P2P_NVML_GPU(monitored, nvmlDeviceGetMigMode, &mig, &pending_mig);
    if (result == P2P_NVML_SUCCESS)
        gpu->mig = mig != 0;

    unsigned mode;
    if (P2P_NVML_READ(monitored, nvmlDeviceGetVirtualizationMode, &mode))
        gpu->virtualized = mode == P2P_NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH ||
                           mode == P2P_NVML_GPU_VIRTUALIZATION_MODE_VGPU;

    p2p_nvml_confidential settings = {.version = P2P_NVML_VERSION(settings, 1U)};
    if (P2P_NVML(monitored->nvml, nvmlSystemGetConfComputeSettings, &settings) == P2P_NVML_SUCCESS)
        gpu->confidential = settings.feature != 0 || settings.multi_gpu != 0;

    if (P2P_NVML_READ(monitored, nvmlDeviceGetC2cModeInfoV, &c2c))
        gpu->c2c = c2c != 0;
}

static void describe(p2p_monitored *monitored, p2p_gpu *gpu)
{
    const p2p_nvml *nvml = monitored->nvml;
    gpu->other_processes = p2p_monitor_processes(monitored);
    gpu->utilization = p2p_monitor_utilization(monitored);
    read_modes(monitored, gpu);
    p2p_monitor_read_before(monitored, gpu);
    p2p_nvml_bar1 bar1;
    if (P2P_NVML_READ(monitored, nvmlDeviceGetBAR1MemoryInfo, &bar1) && bar1.total <= INT64_MAX)
        gpu->bar1_bytes = (int64_t)bar1.total;
    unsigned mhz;
    if (P2P_NVML_READ(monitored, nvmlDeviceGetMaxClockInfo, P2P_NVML_CLOCK_SM, &mhz) &&
        mhz <= INT16_MAX)
        gpu->sm_mhz_max = (int)mhz;
    gpu->pcie_max_gen = positive(monitored, nvml->nvmlDeviceGetMaxPcieLinkGeneration);
    gpu->pcie_max_width = positive(monitored, nvml->nvmlDeviceGetMaxPcieLinkWidth);
    gpu->pcie_gpu_gen = positive(monitored, nvml->nvmlDeviceGetGpuMaxPcieLinkGeneration);
}

static void read_gpu(unsigned index, p2p_monitored *monitored, p2p_gpu *gpu)
{
    p2p_nvml_device handle;
    unsigned result = P2P_NVML(monitored->nvml, nvmlDeviceGetHandleByIndex_v2, index, &handle);
    const char *lost = why_lost(result);
    if (result ==
        P2P_NVML_ERROR_UNKNOWN) /* how recent drivers report a GPU that fell off the bus */
        lost = "the driver counts it but cannot reach it";
    if (result == P2P_NVML_ERROR_RESET_REQUIRED)
        lost = "the driver cannot use it until it is reset";
    if (result == P2P_NVML_SUCCESS) {
        monitored->handle = handle;
        read_identity(monitored, gpu);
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
    if (!p2p_nvml_start(nvml)) {
        free(nvml);
        return P2P_OK;
    }
    monitor->nvml = nvml;

    char driver[P2P_NVML_TEXT];
    if (P2P_NVML(nvml, nvmlSystemGetDriverVersion, driver, sizeof driver) == P2P_NVML_SUCCESS)
        P2P_TEXT(monitor->driver, "%s", driver);
    unsigned count;
    if (P2P_NVML(nvml, nvmlDeviceGetCount_v2, &count) != P2P_NVML_SUCCESS || count == 0)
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
            p2p_monitor_read_fabric(&monitor->details[i], &monitor->seen.gpus[i]);
}

void p2p_monitor_close(p2p_monitor *monitor)
{
    for (size_t i = 0; i < monitor->seen.gpu_count; i++)
        p2p_monitor_stop_watching(&monitor->details[i]);
    if (monitor->nvml)
        (void)monitor->nvml->nvmlShutdown();
    free(monitor->nvml);
    free(monitor->details);
    p2p_machine_free(&monitor->seen);
    *monitor = (p2p_monitor){0};
}
