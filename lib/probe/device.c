#include "probe/device.h"

#include "probe/cuda.h"
#include "probe/pci.h"

#include <cuda.h>
#include <string.h>

enum {
    /* CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED and cudaDevAttrMpsEnabled, which CUDA 12.0 lacks. */
    ATTRIBUTE_MULTICAST = 132,
    ATTRIBUTE_MPS = 133
};

#define NO_DRIVER "no NVIDIA driver: libcuda.so.1 was not found"

static p2p_status record_version(p2p_run *run, const char *key, cudaError_t (*read)(int *))
{
    int version = 0;
    if (read(&version) != cudaSuccess || version == 0)
        return P2P_OK;
    return p2p_run_set_cuda_version(run, key, version);
}

p2p_status p2p_record_cuda_versions(p2p_run *run)
{
    P2P_TRY(record_version(run, P2P_FACT_CUDA_RUNTIME, cudaRuntimeGetVersion));
    return record_version(run, P2P_FACT_CUDA_DRIVER, cudaDriverGetVersion);
}

static p2p_status explain_insufficient_driver(void)
{
    int version = 0;
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0)
        return p2p_fail(P2P_ERR_NO_GPU, NO_DRIVER);
    return p2p_fail(P2P_ERR_NO_GPU,
                    "the NVIDIA driver is too old: it supports CUDA %d.%d and this build needs %d; "
                    "update it, or build with an older CUDA Toolkit",
                    version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
}

static p2p_status explain_start_failure(cudaError_t error)
{
    p2p_status status = p2p_cuda(error, "starting CUDA");
    switch (error) {
    case cudaErrorInsufficientDriver:
        return explain_insufficient_driver();
    case cudaErrorStubLibrary:
        return p2p_fail(status, "no NVIDIA driver: libcuda.so.1 is the CUDA Toolkit's stub; take "
                                "its stubs folder out of LD_LIBRARY_PATH");
    case cudaErrorNoDevice:
        return p2p_fail(status, "no GPU: the NVIDIA driver shows none to this process; check "
                                "nvidia-smi and CUDA_VISIBLE_DEVICES");
    case cudaErrorSystemNotReady:
        return p2p_fail(status, "the NVLink fabric is not ready (CUDA error 802): check that "
                                "nvidia-fabricmanager runs and matches the driver's version");
    case cudaErrorSystemDriverMismatch:
        return p2p_fail(status, "the NVIDIA driver's library and kernel module differ in version "
                                "(CUDA error 803): reboot after a driver update");
    default:
        return status == P2P_ERR_MEMORY ? status : P2P_ERR_NO_GPU;
    }
}

p2p_status p2p_device_count(int *count)
{
    *count = 0;
    cudaError_t error = cudaGetDeviceCount(count);
    if (error == cudaSuccess && *count == 0)
        error = cudaErrorNoDevice;
    return error == cudaSuccess ? P2P_OK : explain_start_failure(error);
}

p2p_status p2p_device_check(int device)
{
    int count;
    P2P_TRY(p2p_device_count(&count));
    if (device < 0 || device >= count)
        return p2p_fail(P2P_ERR_USAGE, "there is no gpu%d: the last is gpu%d", device, count - 1);
    return P2P_OK;
}

static void format_uuid(const cudaUUID_t *uuid, p2p_device_info *info)
{
    const unsigned char *b = (const unsigned char *)uuid->bytes;
    P2P_TEXT(info->uuid, "GPU-%02x%02x%02x%02x-%02x%02x-%02x%02x-%02x%02x-%02x%02x%02x%02x%02x%02x",
             b[0], b[1], b[2], b[3], b[4], b[5], b[6], b[7], b[8], b[9], b[10], b[11], b[12], b[13],
             b[14], b[15]);
}

p2p_status p2p_device_identify(int device, p2p_device_info *info)
{
    struct cudaDeviceProp properties;
    P2P_TRY(p2p_cuda(cudaGetDeviceProperties(&properties, device),
                     "reading the properties of gpu%d", device));
    *info = (p2p_device_info){.total_bytes = (int64_t)properties.totalGlobalMem,
                              .free_bytes = P2P_UNKNOWN,
                              .l2_bytes = properties.l2CacheSize,
                              .warp_size = properties.warpSize,
                              .sm_count = properties.multiProcessorCount,
                              .compute_capability = properties.major * 10 + properties.minor};
    P2P_TEXT(info->name, "%s", properties.name);
    format_uuid(&properties.uuid, info);
    p2p_pci_format((p2p_pci){(unsigned)properties.pciDomainID, (unsigned)properties.pciBusID,
                             (unsigned)properties.pciDeviceID, 0},
                   info->pci);
    return P2P_OK;
}

p2p_status p2p_device_free_bytes(int device, int64_t *bytes)
{
    size_t free_bytes, total_bytes;
    P2P_TRY(p2p_cuda(cudaMemGetInfo(&free_bytes, &total_bytes), "reading the free memory of gpu%d",
                     device));
    *bytes = (int64_t)free_bytes;
    return P2P_OK;
}

p2p_status p2p_device_get_info(int device, p2p_device_info *info)
{
    bool open;
    P2P_TRY(p2p_cuda_usable());
    P2P_TRY(p2p_device_check(device));
    P2P_TRY(p2p_device_identify(device, info));
    P2P_TRY(p2p_context_exists(device, &open));
    if (!open)
        return P2P_OK;
    p2p_context saved;
    P2P_TRY(p2p_context_enter(device, &saved));
    p2p_status status = p2p_device_free_bytes(device, &info->free_bytes);
    p2p_context_restore(&saved);
    return status;
}

p2p_status p2p_device_wait(int device)
{
    bool open;
    P2P_TRY(p2p_cuda_usable());
    P2P_TRY(p2p_device_check(device));
    P2P_TRY(p2p_context_exists(device, &open));
    if (!open)
        return P2P_OK;
    p2p_context saved;
    P2P_TRY(p2p_context_enter(device, &saved));
    p2p_status status = p2p_cuda(cudaDeviceSynchronize(), "waiting for gpu%d", device);
    p2p_context_restore(&saved);
    return status;
}

static int attribute(int device, enum cudaDeviceAttr which)
{
    int value;
    if (cudaDeviceGetAttribute(&value, which, device) == cudaSuccess)
        return value;
    (void)cudaGetLastError();
    return P2P_UNKNOWN;
}

/* For attributes that the runtime does not pass on. A CUdevice is the device's ordinal. */
static int driver_attribute(int device, int which)
{
    CUresult (*get)(int *, CUdevice_attribute, CUdevice);
    int value;
    if (p2p_driver_function("cuDeviceGetAttribute", 2000, (void *)&get) != P2P_OK ||
        get(&value, (CUdevice_attribute)which, device) != CUDA_SUCCESS)
        return P2P_UNKNOWN;
    return value;
}

static void read_memory_rate(int device, p2p_gpu *gpu)
{
    int clock_khz = attribute(device, cudaDevAttrMemoryClockRate);
    int width_bits = attribute(device, cudaDevAttrGlobalMemoryBusWidth);
    if (clock_khz > 0 && width_bits > 0)
        gpu->memory_gbs = 2.0 * clock_khz * width_bits / 8 / 1e6; /* two transfers a cycle */
}

static void check_compute_mode(int device, p2p_gpu *gpu)
{
    int mode = attribute(device, cudaDevAttrComputeMode);
    /* Under MPS the one process that holds an exclusive GPU is the server, which lets us in. */
    bool taken = mode == cudaComputeModeExclusiveProcess && gpu->other_processes > 0 && !gpu->mps;
    if (mode != cudaComputeModeProhibited && !taken)
        return;
    gpu->state = P2P_GPU_UNAVAILABLE;
    gpu->start_error = P2P_START_BUSY;
    P2P_TEXT(gpu->reason, "%s",
             taken ? "another process holds it in exclusive mode"
                   : "its compute mode is prohibited");
}

/* Only in an exclusive compute mode, under MPS or with MIG can another job make a GPU refuse a
 * context. In a container that job's process is not visible, so the mode has to tell. */
static bool may_be_taken(const p2p_gpu *gpu)
{
    return gpu->other_processes > 0 || gpu->mps == 1 || gpu->mig == 1 ||
           attribute(gpu->ordinal, cudaDevAttrComputeMode) != cudaComputeModeDefault;
}

p2p_start_error p2p_start_error_of(const char *message, const p2p_gpu *gpu)
{
    switch (p2p_cuda_error_in(message)) {
    case cudaErrorECCUncorrectable:
        return P2P_START_ECC;
    case cudaErrorNvlinkUncorrectable:
        return P2P_START_NVLINK;
    case cudaErrorUnknown:
        return P2P_START_UNKNOWN_ERROR;
    case cudaErrorDevicesUnavailable:
        return gpu && !may_be_taken(gpu) ? P2P_START_UNAVAILABLE : P2P_START_BUSY;
    case cudaErrorSystemNotReady:
        return P2P_START_FABRIC;
    case cudaErrorSystemDriverMismatch:
        return P2P_START_DRIVER_MISMATCH;
    case cudaErrorMemoryAllocation:
        return gpu ? P2P_START_BUSY : P2P_START_OTHER;
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
        return P2P_START_NO_KERNEL_IMAGE;
    default:
        return strcmp(message, NO_DRIVER) == 0 ? P2P_START_NO_DRIVER : P2P_START_OTHER;
    }
}

p2p_status p2p_device_describe(int device, p2p_gpu *gpu)
{
    bool open;
    P2P_TRY(p2p_context_exists(device, &open));
    if (open && gpu->other_processes > 0)
        gpu->other_processes--; /* NVML counted this process too */
    gpu->ordinal = device;
    gpu->unified_addressing = attribute(device, cudaDevAttrUnifiedAddressing);
    gpu->concurrent_managed = attribute(device, cudaDevAttrConcurrentManagedAccess);
    gpu->host_atomics = attribute(device, cudaDevAttrHostNativeAtomicSupported);
    gpu->integrated = attribute(device, cudaDevAttrIntegrated);
    gpu->mps = attribute(device, (enum cudaDeviceAttr)ATTRIBUTE_MPS);
    gpu->multicast = driver_attribute(device, ATTRIBUTE_MULTICAST);
    if (gpu->mig == P2P_UNKNOWN && strstr(gpu->info.name, " MIG "))
        gpu->mig = 1;
    /* NVLink to the host brings native atomics, and lets the GPU walk the host's page tables. */
    if (gpu->c2c == P2P_UNKNOWN && gpu->host_atomics == 0)
        gpu->c2c = 0;
    else if (gpu->c2c == P2P_UNKNOWN && gpu->host_atomics == 1)
        gpu->c2c = attribute(device, cudaDevAttrPageableMemoryAccessUsesHostPageTables);
    read_memory_rate(device, gpu);
    check_compute_mode(device, gpu);
    return P2P_OK;
}

p2p_status p2p_device_granularity(int device, size_t *bytes)
{
    CUresult (*get)(size_t *, const CUmemAllocationProp *, CUmemAllocationGranularity_flags);
    if (driver_attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) == 0)
        return p2p_fail(P2P_ERR_UNSUPPORTED, "gpu%d has no virtual memory management", device);
    P2P_TRY(p2p_driver_function("cuMemGetAllocationGranularity", 10020, (void *)&get));
    CUmemAllocationProp memory = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
    return p2p_cuda((cudaError_t)get(bytes, &memory, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
                    "reading the allocation granularity of gpu%d", device);
}
