/* NVML for the modelled machine. Outside a container it sees every GPU, whatever CUDA is shown. It
 * lists them in the opposite order, so that a program which confuses the two is found out. */
#ifdef P2P_HAVE_NVML
#include "sim/model/monitor.h"

#include "probe/os.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define START_NS (9 * SIM_MS)
#define QUERY_NS (40 * SIM_US)
#define UTILIZATION_PERIOD_NS (1000 * SIM_MS) /* the longest that nvml.h allows */
#define REGISTERING_NS (100 * SIM_MS)         /* less than CUDA takes to start */
#define FIELD_NS (8 * SIM_US)
#define OLD_PCIE_REPLAYS 3 /* from training the link, as healthy machines have them */
#define TOP_SM_MHZ 1980
#define IDLE_SM_MHZ 345
#define OTHER_PID 4242
#define REASON_IDLE 0x1
#define REASON_THERMAL_SLOWDOWN 0x48

bool sim_nvml_has(sim_fault_kind kind, int gpu)
{
    return sim_find_fault(kind, gpu, SIM_ANY);
}

int sim_nvml_driver(void)
{
    return (int)sim_integer_setting("P2PSIM_DRIVER", 525, 999, 580);
}

nvmlReturn_t sim_nvml_enter_system(void)
{
    sim_world_lock();
    sim_spend(QUERY_NS, 0.5);
    return sim_process->nvml_users > 0 ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

static nvmlReturn_t find_gpu(nvmlDevice_t device, int *gpu)
{
    for (*gpu = 0; *gpu < sim_world->gpu_count; ++*gpu)
        if (device == (nvmlDevice_t)&sim_world->gpus[*gpu])
            return sim_nvml_has(SIM_MISSING, *gpu) ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS;
    return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t sim_nvml_enter(nvmlDevice_t device, int *gpu)
{
    nvmlReturn_t refusal = sim_nvml_enter_system();
    return refusal ? refusal : find_gpu(device, gpu);
}

nvmlReturn_t sim_nvml_leave(nvmlReturn_t result)
{
    sim_unlock();
    return result;
}

nvmlReturn_t sim_nvml_answer(unsigned *to, int value)
{
    *to = (unsigned)value;
    return NVML_SUCCESS;
}

nvmlReturn_t sim_nvml_pci(sim_pci pci, nvmlPciInfo_t *info)
{
    *info = (nvmlPciInfo_t){.domain = pci.domain, .bus = pci.bus, .device = pci.device};
    P2P_TEXT(info->busId, "%08X:%02X:%02X.0", pci.domain, pci.bus, pci.device);
    return NVML_SUCCESS;
}

int sim_nvml_errors(int gpu, bool of_nvlink)
{
    bool has_nvlink = false;
    for (int link = 0; link < SIM_MAX_NVLINKS; link++)
        has_nvlink |= sim_world->gpus[gpu].link_to[link] != SIM_NO_LINK;
    return of_nvlink == has_nvlink ? (int)sim_world->gpus[gpu].link_errors : 0;
}

nvmlReturn_t sim_nvml_text(char *to, unsigned size, const char *text)
{
    p2p_text(to, size, "%s", text);
    return strlen(text) < size ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE;
}

static nvmlReturn_t init(void)
{
    sim_world_lock();
    sim_spend(START_NS * sim_world->machine.gpus, 0);
    sim_process->nvml_users++;
    return sim_nvml_leave(NVML_SUCCESS);
}

static nvmlReturn_t shut_down(void)
{
    nvmlReturn_t refusal = sim_nvml_enter_system();
    sim_process->nvml_users -= !refusal;
    return sim_nvml_leave(refusal);
}

static nvmlReturn_t driver_version(char *version, unsigned size)
{
    nvmlReturn_t refusal = sim_nvml_enter_system();
    p2p_label text;
    P2P_TEXT(text.text, "%d.0.0-sim", sim_nvml_driver());
    return sim_nvml_leave(refusal ? refusal : sim_nvml_text(version, size, text.text));
}

static int list_gpus(int gpus[SIM_MAX_DEVICES])
{
    int count = 0;
    for (int gpu = sim_process->first_gpu + sim_world->machine.gpus - 1;
         gpu >= sim_process->first_gpu; gpu--)
        if (!sim_is_kept_from(gpu))
            gpus[count++] = gpu;
    return count;
}

static nvmlReturn_t device_count(unsigned *count)
{
    int gpus[SIM_MAX_DEVICES];
    nvmlReturn_t refusal = sim_nvml_enter_system();
    return sim_nvml_leave(refusal ? refusal : sim_nvml_answer(count, list_gpus(gpus)));
}

static nvmlReturn_t find_handle(unsigned index, nvmlDevice_t *device)
{
    int gpus[SIM_MAX_DEVICES], gpu;
    if (index >= (unsigned)list_gpus(gpus))
        return NVML_ERROR_INVALID_ARGUMENT;
    *device = (nvmlDevice_t)&sim_world->gpus[gpus[index]];
    return find_gpu(*device, &gpu);
}

static nvmlReturn_t handle_by_index(unsigned index, nvmlDevice_t *device)
{
    nvmlReturn_t refusal = sim_nvml_enter_system();
    return sim_nvml_leave(refusal ? refusal : find_handle(index, device));
}

static nvmlReturn_t device_name(nvmlDevice_t device, char *text, unsigned size)
{
    SIM_NVML_QUERY(device, sim_nvml_text(text, size, sim_world->machine.gpu));
}

static nvmlReturn_t answer_uuid(int gpu, char *to, unsigned size)
{
    char text[48];
    sim_uuid_text(gpu, text);
    return sim_nvml_text(to, size, text);
}

static nvmlReturn_t uuid(nvmlDevice_t device, char *text, unsigned size)
{
    SIM_NVML_QUERY(device, answer_uuid(gpu, text, size));
}

static nvmlReturn_t pci_info(nvmlDevice_t device, nvmlPciInfo_t *info)
{
    SIM_NVML_QUERY(device, sim_nvml_pci(sim_world->gpus[gpu].pci, info));
}

static nvmlReturn_t answer_mig(int gpu, unsigned *current, unsigned *pending)
{
    *current = *pending = sim_nvml_has(SIM_MIG, gpu);
    return *current || sim_world->machine.compute_capability >= 80 ? NVML_SUCCESS
                                                                   : NVML_ERROR_NOT_SUPPORTED;
}

static nvmlReturn_t mig_mode(nvmlDevice_t device, unsigned *current, unsigned *pending)
{
    SIM_NVML_QUERY(device, answer_mig(gpu, current, pending));
}

static nvmlReturn_t virtualization(nvmlDevice_t device, nvmlGpuVirtualizationMode_t *mode)
{
    SIM_NVML_QUERY(device, sim_nvml_answer(mode, sim_world->machine.virtualized
                                                     ? NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH
                                                     : NVML_GPU_VIRTUALIZATION_MODE_NONE));
}

static bool at_work(int gpu)
{
    return sim_world->gpus[gpu].transfers > 0 || sim_nvml_has(SIM_BUSY, gpu);
}

static nvmlReturn_t answer_utilization(int gpu, nvmlUtilization_t *rates)
{
    bool lately = sim_own_time() < sim_world->gpus[gpu].worked_ns + UTILIZATION_PERIOD_NS;
    rates->gpu = rates->memory = at_work(gpu) || lately ? 100 : 0;
    return sim_nvml_has(SIM_MIG, gpu) ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}

static nvmlReturn_t utilization(nvmlDevice_t device, nvmlUtilization_t *rates)
{
    SIM_NVML_QUERY(device, answer_utilization(gpu, rates));
}

static nvmlReturn_t list_processes(int gpu, unsigned *count, nvmlProcessInfo_t *processes)
{
    unsigned pids[1 + SIM_MAX_SHARERS], found = 0, room = *count;
    if ((sim_nvml_has(SIM_BUSY, gpu) || sim_nvml_has(SIM_EXCLUSIVE, gpu)) && !sim_in_container())
        pids[found++] = OTHER_PID;
    for (int i = 0; i < sim_world->gpus[gpu].contexts; i++)
        pids[found++] =
            (sim_reads(SIM_FOREIGN_PIDS) ? OTHER_PID + 1 : (unsigned)getpid()) + (unsigned)i;
    *count = found;
    if (found > room)
        return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < found; i++)
        processes[i] = (nvmlProcessInfo_t){.pid = pids[i]};
    return NVML_SUCCESS;
}

static nvmlReturn_t running_processes(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *list)
{
    SIM_NVML_QUERY(device, list_processes(gpu, count, list));
}

static nvmlReturn_t current_gen(nvmlDevice_t device, unsigned *gen)
{
    SIM_NVML_QUERY(device, sim_nvml_answer(gen, sim_current_pcie_gen(gpu)));
}

static nvmlReturn_t current_width(nvmlDevice_t device, unsigned *width)
{
    SIM_NVML_QUERY(
        device,
        sim_nvml_answer(width, sim_world->machine.c2c ? 1 : sim_world->gpus[gpu].pcie_width));
}

static nvmlReturn_t max_gen(nvmlDevice_t device, unsigned *gen)
{
    SIM_NVML_QUERY(device, sim_nvml_answer(gen, sim_world->machine.pcie_gen));
}

static nvmlReturn_t max_width(nvmlDevice_t device, unsigned *width)
{
    SIM_NVML_QUERY(device, sim_nvml_answer(width, SIM_PCIE_WIDTH_MAX));
}

static nvmlReturn_t pcie_replays(nvmlDevice_t device, unsigned *count)
{
    SIM_NVML_QUERY(device, sim_nvml_answer(count, OLD_PCIE_REPLAYS + sim_nvml_errors(gpu, false)));
}

static nvmlReturn_t temperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                unsigned *celsius)
{
    (void)sensor;
    SIM_NVML_QUERY(
        device,
        sim_nvml_answer(celsius, sim_nvml_has(SIM_THROTTLE, gpu) ? 89 : 34 + 14 * at_work(gpu)));
}

static nvmlReturn_t answer_reasons(int gpu, unsigned long long *reasons)
{
    *reasons = sim_nvml_has(SIM_THROTTLE, gpu) ? REASON_THERMAL_SLOWDOWN : 0;
    *reasons |= at_work(gpu) ? 0 : REASON_IDLE;
    return NVML_SUCCESS;
}

static nvmlReturn_t clock_reasons(nvmlDevice_t device, unsigned long long *reasons)
{
    SIM_NVML_QUERY(device, answer_reasons(gpu, reasons));
}

static nvmlReturn_t c2c_mode(nvmlDevice_t device, unsigned *enabled)
{
    SIM_NVML_QUERY(device,
                   sim_world->machine.c2c ? sim_nvml_answer(enabled, 1) : NVML_ERROR_NOT_SUPPORTED);
}

bool sim_nvml_is_registering(void)
{
    return sim_machine_has_fabric(&sim_world->machine) && sim_reads(SIM_LATE_FABRIC) &&
           sim_own_time() < REGISTERING_NS;
}

static int sm_mhz(int gpu)
{
    if (!at_work(gpu) && sim_own_time() > sim_world->gpus[gpu].worked_ns + UTILIZATION_PERIOD_NS)
        return IDLE_SM_MHZ;
    const sim_fault *throttle = sim_find_fault(SIM_THROTTLE, gpu, SIM_ANY);
    return (int)lround(1000 * sim_sm_clock_ghz(gpu) * (throttle ? throttle->factor : 1));
}

static nvmlReturn_t clock_now(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz)
{
    SIM_NVML_QUERY(device, type == NVML_CLOCK_SM ? sim_nvml_answer(mhz, sm_mhz(gpu))
                                                 : NVML_ERROR_NOT_SUPPORTED);
}

static nvmlReturn_t top_clock(nvmlDevice_t device, nvmlClockType_t type, unsigned *mhz)
{
    SIM_NVML_QUERY(device, type == NVML_CLOCK_SM ? sim_nvml_answer(mhz, TOP_SM_MHZ)
                                                 : NVML_ERROR_NOT_SUPPORTED);
}

static nvmlReturn_t answer_fields(int gpu, int count, nvmlFieldValue_t *fields)
{
    sim_spend(FIELD_NS * count, 0.5);
    for (nvmlFieldValue_t *field = fields; field < fields + count; field++) {
        unsigned id = field->fieldId, *value = &field->value.uiVal;
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        field->nvmlReturn = sim_nvml_nvlink_field(gpu, id, field->scopeId, value);
        if (field->nvmlReturn == NVML_ERROR_NOT_SUPPORTED)
            field->nvmlReturn = sim_nvml_health_field(gpu, id, value);
    }
    return NVML_SUCCESS;
}

static nvmlReturn_t field_values(nvmlDevice_t device, int count, nvmlFieldValue_t *fields)
{
    SIM_NVML_QUERY(device, answer_fields(gpu, count, fields));
}

static nvmlReturn_t answer_peer(int gpu, nvmlDevice_t other, nvmlGpuP2PCapsIndex_t capability,
                                nvmlGpuP2PStatus_t *status)
{
    int peer;
    nvmlReturn_t refusal = find_gpu(other, &peer);
    if (refusal)
        return refusal;
    sim_link link = sim_gpu_link(gpu, peer);
    if (capability == NVML_P2P_CAPS_INDEX_NVLINK)
        link.access = sim_peer_tier(gpu, peer) == SIM_TIER_NVLINK;
    else if (capability == NVML_P2P_CAPS_INDEX_ATOMICS)
        link.access = link.native_atomics;
    *status = link.access ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED;
    if (!link.access && capability == NVML_P2P_CAPS_INDEX_READ &&
        !sim_find_fault(SIM_NO_PEER, gpu, peer) && !sim_nvml_has(SIM_MIG, gpu) &&
        !sim_nvml_has(SIM_MIG, peer))
        *status = NVML_P2P_STATUS_CHIPSET_NOT_SUPPORED; /* sic */
    return NVML_SUCCESS;
}

static nvmlReturn_t peer_status(nvmlDevice_t device, nvmlDevice_t other,
                                nvmlGpuP2PCapsIndex_t capability, nvmlGpuP2PStatus_t *status)
{
    SIM_NVML_QUERY(device, answer_peer(gpu, other, capability, status));
}

static const sim_nvml_symbol symbols[] = {
    {"nvmlInit_v2", (void *)init, 0},
    {"nvmlShutdown", (void *)shut_down, 0},
    {"nvmlSystemGetDriverVersion", (void *)driver_version, 0},
    {"nvmlDeviceGetCount_v2", (void *)device_count, 0},
    {"nvmlDeviceGetHandleByIndex_v2", (void *)handle_by_index, 0},
    {"nvmlDeviceGetName", (void *)device_name, 0},
    {"nvmlDeviceGetUUID", (void *)uuid, 0},
    {"nvmlDeviceGetPciInfo_v3", (void *)pci_info, 0},
    {"nvmlDeviceGetMigMode", (void *)mig_mode, 0},
    {"nvmlDeviceGetVirtualizationMode", (void *)virtualization, 0},
    {"nvmlDeviceGetUtilizationRates", (void *)utilization, 0},
    {"nvmlDeviceGetComputeRunningProcesses_v3", (void *)running_processes, 0},
    {"nvmlDeviceGetCurrPcieLinkGeneration", (void *)current_gen, 0},
    {"nvmlDeviceGetCurrPcieLinkWidth", (void *)current_width, 0},
    {"nvmlDeviceGetMaxPcieLinkGeneration", (void *)max_gen, 0},
    {"nvmlDeviceGetGpuMaxPcieLinkGeneration", (void *)max_gen, 0},
    {"nvmlDeviceGetMaxPcieLinkWidth", (void *)max_width, 0},
    {"nvmlDeviceGetPcieReplayCounter", (void *)pcie_replays, 0},
    {"nvmlDeviceGetTemperature", (void *)temperature, 0},
    {"nvmlDeviceGetCurrentClocksEventReasons", (void *)clock_reasons, 535},
    {"nvmlDeviceGetCurrentClocksThrottleReasons", (void *)clock_reasons, 0},
    {"nvmlDeviceGetC2cModeInfoV", (void *)c2c_mode, 545},
    {"nvmlDeviceGetClockInfo", (void *)clock_now, 0},
    {"nvmlDeviceGetMaxClockInfo", (void *)top_clock, 0},
    {"nvmlDeviceGetFieldValues", (void *)field_values, 0},
    {"nvmlDeviceGetP2PStatus", (void *)peer_status, 0},
    {NULL, NULL, 0},
};

static void *look_up(const sim_nvml_symbol *symbol, const char *wanted)
{
    while (symbol->name && strcmp(symbol->name, wanted) != 0)
        symbol++;
    return symbol->since <= sim_nvml_driver() ? symbol->address : NULL;
}

void *p2p_os_nvml_symbol(const char *name)
{
    sim_world_lock();
    bool installed = !sim_nvml_has(SIM_NO_DRIVER, SIM_ANY) && !sim_nvml_has(SIM_NO_NVML, SIM_ANY);
    sim_unlock();
    void *address = look_up(symbols, name);
    if (!address)
        address = look_up(sim_nvlink_symbols, name);
    if (!address)
        address = look_up(sim_health_symbols, name);
    return installed ? address : NULL;
}
#endif
