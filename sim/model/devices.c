/* What CUDA says of the modelled GPUs, and which of them it shows. */
#include "sim/model/ranks.h"
#include "sim/model/world.h"

#include <cuda.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Measured on an H100: starting CUDA and one context takes 0.32 s. With 32 connections in place
 * of 8, a context takes 0.65 s more. */
#define DRIVER_START_NS (110 * SIM_MS)
#define DRIVER_START_NS_PER_GPU (30 * SIM_MS)
#define CONTEXT_NS (180 * SIM_MS)
#define CONTEXT_NS_PER_CONNECTION (27 * SIM_MS)
#define CONTEXT_SERIAL 0.4
#define DEFAULT_CONNECTIONS 8
#define MPS_CONNECTIONS 2
#define MEMORY_BUS_BITS 5120

/* An entry of CUDA_VISIBLE_DEVICES: an index among the present GPUs, or the start of a UUID. */
static int find_listed(const char *entry, const int *present, int count)
{
    int found = P2P_UNKNOWN, matches = 0;
    if (strncasecmp(entry, "GPU-", 4) != 0) {
        char *end;
        long number = strtol(entry, &end, 10);
        return end != entry && number >= 0 && number < count ? present[number] : P2P_UNKNOWN;
    }
    for (int index = 0; index < count; index++) {
        char uuid[48];
        sim_uuid_text(present[index], uuid);
        if (strncasecmp(uuid, entry, strlen(entry)) == 0 && ++matches == 1)
            found = present[index];
    }
    return matches == 1 ? found : P2P_UNKNOWN;
}

/* The list ends at its first invalid entry, and one that repeats a GPU is refused. */
static cudaError_t apply_visible_list(const char *text)
{
    int present[SIM_MAX_DEVICES], count = sim_process->visible_count;
    bool listed[SIM_MAX_GPUS] = {false};
    char copy[2048], *rest = copy;
    memcpy(present, sim_process->visible, sizeof present);
    P2P_TEXT(copy, "%s", text);
    sim_process->visible_count = 0;
    for (int gpu; rest && (gpu = find_listed(strsep(&rest, ","), present, count)) >= 0;) {
        if (listed[gpu])
            return cudaErrorInvalidDevice;
        listed[gpu] = true;
        sim_process->visible[sim_process->visible_count++] = gpu;
    }
    return cudaSuccess;
}

static long cuda_variable(const char *name, long unset)
{
    const char *text = sim_setting(name);
    return text ? strtol(text, NULL, 10) : unset;
}

static bool under_mps(void)
{
    return sim_integer_setting("P2PSIM_MPS", 0, 1, 0);
}

void sim_read_cuda_variables(void)
{
    long connections = cuda_variable("CUDA_DEVICE_MAX_CONNECTIONS",
                                     under_mps() ? MPS_CONNECTIONS : DEFAULT_CONNECTIONS);
    sim_process->connections = (int)P2P_MAX(1, P2P_MIN(connections, SIM_MAX_CONNECTIONS));
    sim_process->launch_blocking = cuda_variable("CUDA_LAUNCH_BLOCKING", 0) == 1;
}

/* NVML may ask before CUDA has started. */
static cudaError_t find_visible(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (sim_process->visible_count > 0)
        return cudaSuccess;
    for (int gpu = sim_process->first_gpu; gpu < sim_process->first_gpu + sim_world->machine.gpus;
         gpu++)
        if (!sim_find_fault(SIM_MISSING, gpu, SIM_ANY))
            sim_process->visible[sim_process->visible_count++] = gpu;
    cudaError_t error = list ? apply_visible_list(list) : cudaSuccess;
    if (error)
        sim_process->visible_count = 0;
    return error;
}

bool sim_in_container(void)
{
    return sim_integer_setting("P2PSIM_CONTAINER", 0, 1, 0);
}

bool sim_is_kept_from(int gpu)
{
    if (!sim_in_container() || sim_world->gpus[gpu].node != sim_process->node)
        return false;
    (void)find_visible();
    for (int device = 0; device < sim_process->visible_count; device++)
        if (sim_process->visible[device] == gpu)
            return false;
    return true;
}

static cudaError_t start(void)
{
    if (sim_process->connections == 0)
        sim_read_cuda_variables();
    if (sim_find_fault(SIM_NO_DRIVER, SIM_ANY, SIM_ANY))
        return cudaErrorInsufficientDriver;
    if (sim_find_fault(SIM_NO_FABRIC, sim_process->node, SIM_ANY))
        return cudaErrorSystemNotReady;
    const sim_fault *refusal = sim_find_fault(SIM_INIT_ERROR, sim_process->node, SIM_ANY);
    if (refusal)
        return (cudaError_t)refusal->number;
    SIM_TRY(find_visible());
    sim_spend(DRIVER_START_NS + DRIVER_START_NS_PER_GPU * sim_process->visible_count, 1);
    return sim_process->visible_count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t sim_backend_start(int *device_count)
{
    sim_world_lock();
    cudaError_t error = start();
    *device_count = error ? 0 : sim_process->visible_count;
    sim_unlock();
    return error;
}

cudaError_t sim_backend_create_context(int device)
{
    int gpu = sim_process->visible[device];
    const sim_fault *oom = sim_find_fault(SIM_OOM, gpu, SIM_ANY);
    const sim_fault *refusal = sim_find_fault(SIM_CONTEXT_ERROR, gpu, SIM_ANY);
    if (refusal)
        return (cudaError_t)refusal->number;
    if (sim_find_fault(SIM_EXCLUSIVE, gpu, SIM_ANY))
        return cudaErrorDevicesUnavailable;
    if (oom && oom->number == 0)
        return cudaErrorMemoryAllocation;
    /* Booked to the new context, whose thread has none yet. */
    int current = sim_context(), more = P2P_MAX(sim_process->connections - DEFAULT_CONNECTIONS, 0);
    sim_set_context(device);
    sim_spend(CONTEXT_NS + more * CONTEXT_NS_PER_CONNECTION, CONTEXT_SERIAL);
    sim_set_context(current);
    int seat = sim_process->seats[device] = sim_world->gpus[gpu].contexts++;
    if (seat >= SIM_MAX_SHARERS || (seat + 1) * sim_process->connections > SIM_QUEUES_PER_GPU)
        sim_abort("capacity", "a simulated GPU holds %d processes and %d connections",
                  SIM_MAX_SHARERS, SIM_QUEUES_PER_GPU);
    return cudaSuccess;
}

cudaError_t sim_backend_load_kernels(int device)
{
    (void)device;
    sim_spend(3 * SIM_MS, CONTEXT_SERIAL);
    return cudaSuccess;
}

sim_link sim_backend_link(int accessor, int peer)
{
    int from = sim_gpu_of(accessor), to = sim_gpu_of(peer);
    if (from == to) /* another process's memory on the same GPU */
        return (sim_link){.access = true, .native_atomics = true};
    sim_link link = sim_gpu_link(from, to);
    link.refuses = sim_find_fault(SIM_REFUSE_PEER, from, to);
    return link;
}

cudaError_t sim_backend_properties(int device, struct cudaDeviceProp *properties)
{
    const sim_machine *machine = &sim_world->machine;
    int index = sim_process->visible[device];
    const sim_gpu *gpu = &sim_world->gpus[index];
    bool mig = sim_find_fault(SIM_MIG, index, SIM_ANY);
    *properties = (struct cudaDeviceProp){.totalGlobalMem = sim_total_bytes(index),
                                          .major = machine->compute_capability / 10,
                                          .minor = machine->compute_capability % 10,
                                          .multiProcessorCount = sim_sm_count(index),
                                          .l2CacheSize = machine->l2_mib * (int)P2P_MIB,
                                          .warpSize = 32,
                                          .memoryBusWidth = MEMORY_BUS_BITS,
                                          .pciDomainID = (int)gpu->pci.domain,
                                          .pciBusID = (int)gpu->pci.bus,
                                          .pciDeviceID = (int)gpu->pci.device,
                                          .asyncEngineCount = 3,
                                          .concurrentKernels = 1,
                                          .canMapHostMemory = 1,
                                          .unifiedAddressing = 1,
                                          .managedMemory = 1,
                                          .concurrentManagedAccess = 1,
                                          .pageableMemoryAccess = machine->c2c,
                                          .hostNativeAtomicSupported = machine->c2c};
    P2P_TEXT(properties->name, "%s%s", machine->gpu, mig ? " MIG 3g" : "");
    memcpy(properties->uuid.bytes, gpu->uuid, sizeof gpu->uuid);
    /* Under MIG the UUID is that of the instance. */
    properties->uuid.bytes[0] = (char)(gpu->uuid[0] ^ (mig ? 0xff : 0));
    return cudaSuccess;
}

/* P2P_UNKNOWN for one that is not modelled. The runtime and the driver number them alike. */
static int attribute_of(int index, CUdevice_attribute attribute)
{
    const sim_machine *machine = &sim_world->machine;
    const sim_pci *pci = &sim_world->gpus[index].pci;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return machine->compute_capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        return machine->compute_capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return sim_sm_count(index);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
        return machine->l2_mib * (int)P2P_MIB;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
        return 32;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
        return MEMORY_BUS_BITS;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: /* in kHz, with two transfers a cycle */
        return (int)(machine->memory_gbs * 1e6 * 8 / MEMORY_BUS_BITS / 2);
    case CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID:
        return (int)pci->domain;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        return (int)pci->bus;
    case CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID:
        return (int)pci->device;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE:
        return sim_find_fault(SIM_EXCLUSIVE, index, SIM_ANY) ? cudaComputeModeExclusiveProcess
                                                             : cudaComputeModeDefault;
    case CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES:
        return machine->c2c;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
        return 1;
#if CUDA_VERSION >= 12010
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
        return sim_has_multicast() && !sim_find_fault(SIM_MIG, index, SIM_ANY);
#endif
#if CUDA_VERSION >= 12030
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
        return under_mps();
#endif
    case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT:
    case CU_DEVICE_ATTRIBUTE_INTEGRATED:
        return 0;
    default:
        return P2P_UNKNOWN;
    }
}

cudaError_t sim_backend_attribute(int device, enum cudaDeviceAttr attribute, int *value)
{
    int found = attribute_of(sim_process->visible[device], (CUdevice_attribute)attribute);
    if (found == P2P_UNKNOWN)
        return cudaErrorInvalidValue;
    *value = found;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion)
{
    *runtimeVersion = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *driverVersion)
{
    sim_world_lock();
    *driverVersion = sim_find_fault(SIM_NO_DRIVER, SIM_ANY, SIM_ANY) ? 0 : CUDART_VERSION;
    sim_unlock();
    return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
    static const struct {
        cudaError_t error;
        const char *text;
    } texts[] = {
        {cudaSuccess, "no error"},
        {cudaErrorInvalidValue, "invalid argument"},
        {cudaErrorMemoryAllocation, "out of memory"},
        {cudaErrorInsufficientDriver,
         "CUDA driver version is insufficient for CUDA runtime version"},
        {cudaErrorDevicesUnavailable, "CUDA-capable device(s) is/are busy or unavailable"},
        {cudaErrorNoDevice, "no CUDA-capable device is detected"},
        {cudaErrorInvalidDevice, "invalid device ordinal"},
        {cudaErrorMapBufferObjectFailed, "mapping of buffer object failed"},
        {cudaErrorNoKernelImageForDevice,
         "no kernel image is available for execution on the device"},
        {cudaErrorECCUncorrectable, "uncorrectable ECC error encountered"},
        {cudaErrorNvlinkUncorrectable, "uncorrectable NVLink error detected during the execution"},
        {cudaErrorPeerAccessUnsupported, "peer access is not supported between these two devices"},
        {cudaErrorInvalidResourceHandle, "invalid resource handle"},
        {cudaErrorNotReady, "device not ready"},
        {cudaErrorIllegalAddress, "an illegal memory access was encountered"},
        {cudaErrorPeerAccessAlreadyEnabled, "peer access is already enabled"},
        {cudaErrorPeerAccessNotEnabled, "peer access has not been enabled"},
        {cudaErrorTooManyPeers, "peer mapping resources exhausted"},
        {cudaErrorIllegalState, "the operation cannot be performed in the present state"},
        {cudaErrorNotPermitted, "operation not permitted"},
        {cudaErrorNotSupported, "operation not supported"},
        {cudaErrorSystemNotReady, "system not yet initialized"},
    };
    for (size_t i = 0; i < P2P_COUNT(texts); i++)
        if (texts[i].error == error)
            return texts[i].text;
    return "unknown error";
}
