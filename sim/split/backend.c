/* One real GPU shown as several. Every thread's real device is 0 throughout; the devices that the
 * program sees exist only in the rule checks.
 *
 * The build compiles this folder so that a wrapped name, such as cudaMalloc, means the real one. */
#include "sim/rules/rules.h"

#include <stdlib.h>

#define PCI_DEVICES_PER_BUS 32

static int device_count;
static size_t share_bytes; /* of the memory that was free when the first context was made */
static size_t allocated_bytes[SIM_MAX_DEVICES];

/* Streams that share a connection wait for each other, and here all devices' streams share one
 * GPU's. This runs before main(), while no other thread can be reading the environment. */
__attribute__((constructor)) static void raise_connections(void)
{
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
}

cudaError_t sim_backend_start(int *count)
{
    int real_count;
    device_count = sim_split_devices();
    SIM_TRY(cudaGetDeviceCount(&real_count));
    *count = device_count;
    return cudaSuccess;
}

cudaError_t sim_backend_enter(void)
{
    return cudaSuccess;
}

cudaError_t sim_backend_take_error(void)
{
    return cudaGetLastError();
}

bool sim_backend_busy(void)
{
    for (size_t i = 0; i < SIM_MAX_STREAMS; i++)
        if (sim_cuda.streams[i].inner && cudaStreamQuery(sim_cuda.streams[i].inner) != cudaSuccess)
            return true;
    return false;
}

/* Device 0 keeps the real identity. */
static int pci_device_of(int device, int real)
{
    return (real + device) % PCI_DEVICES_PER_BUS;
}

cudaError_t sim_backend_properties(int device, struct cudaDeviceProp *properties)
{
    SIM_TRY(cudaGetDeviceProperties(properties, 0));
    char *last = &properties->uuid.bytes[sizeof properties->uuid.bytes - 1];
    *last = (char)(*last ^ device);
    properties->pciDeviceID = pci_device_of(device, properties->pciDeviceID);
    properties->totalGlobalMem /= (size_t)device_count;
    return cudaSuccess;
}

cudaError_t sim_backend_attribute(int device, enum cudaDeviceAttr attribute, int *value)
{
    enum {
        VIRTUAL_MEMORY_MANAGEMENT = 102, /* two attributes that only the driver knows */
        MULTICAST = 132
    };
    if ((int)attribute == VIRTUAL_MEMORY_MANAGEMENT || (int)attribute == MULTICAST) {
        *value = (int)attribute == VIRTUAL_MEMORY_MANAGEMENT;
        return cudaSuccess;
    }
    cudaError_t error = cudaDeviceGetAttribute(value, attribute, 0);
    if (error) /* the rules keep it as the last error where the real call would */
        cudaGetLastError();
    else if (attribute == cudaDevAttrPciDeviceId)
        *value = pci_device_of(device, *value);
    return error;
}

sim_link sim_backend_link(int accessor, int peer)
{
    (void)accessor;
    (void)peer;
    return (sim_link){.access = true, .native_atomics = true};
}

cudaError_t sim_backend_create_context(int device)
{
    (void)device;
    size_t free_bytes, total_bytes;
    if (share_bytes)
        return cudaSuccess;
    SIM_TRY(cudaSetDevice(0));
    SIM_TRY(cudaMemGetInfo(&free_bytes, &total_bytes));
    share_bytes = free_bytes / (size_t)device_count;
    return cudaSuccess;
}

cudaError_t sim_backend_load_kernels(int device)
{
    (void)device;
    return p2p_kernels_preload();
}

cudaError_t sim_backend_architecture(int device, int *architecture)
{
    (void)device;
    return p2p_kernels_architecture(architecture);
}

void sim_backend_remap_peer(int peer)
{
    (void)peer;
}

cudaError_t sim_backend_memory_info(int device, size_t *free_bytes, size_t *total_bytes)
{
    SIM_TRY(cudaMemGetInfo(free_bytes, total_bytes));
    *free_bytes = P2P_MIN(*free_bytes, share_bytes - allocated_bytes[device]);
    *total_bytes /= (size_t)device_count;
    return cudaSuccess;
}

cudaError_t sim_backend_allocate(int owner, size_t bytes, unsigned flags, void **at)
{
    if (owner == SIM_HOST)
        return cudaHostAlloc(at, bytes, flags);
    if (bytes > share_bytes - allocated_bytes[owner])
        return cudaErrorMemoryAllocation;
    SIM_TRY(cudaMalloc(at, bytes));
    allocated_bytes[owner] += bytes;
    return cudaSuccess;
}

cudaError_t sim_backend_free(int owner, void *at, size_t bytes)
{
    if (owner == SIM_HOST)
        return cudaFreeHost(at);
    SIM_TRY(cudaFree(at));
    allocated_bytes[owner] -= bytes;
    return cudaSuccess;
}

cudaError_t sim_backend_register(void *at, size_t bytes, unsigned flags)
{
    return cudaHostRegister(at, bytes, flags);
}

cudaError_t sim_backend_unregister(void *at)
{
    return cudaHostUnregister(at);
}

/* The rules know host memory by one address. */
cudaError_t sim_backend_device_pointer(void *host, void **device)
{
    SIM_TRY(cudaHostGetDevicePointer(device, host, 0));
    if (*device != host)
        sim_abort("capacity", "this GPU maps host memory at addresses of its own");
    return cudaSuccess;
}

cudaError_t sim_backend_create_stream(int device, cudaStream_t *stream)
{
    (void)device;
    return cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking);
}

cudaError_t sim_backend_destroy_stream(cudaStream_t stream)
{
    return cudaStreamDestroy(stream);
}

cudaError_t sim_backend_check_stream(cudaStream_t stream, bool block)
{
    return block ? cudaStreamSynchronize(stream) : cudaStreamQuery(stream);
}

static cudaError_t copy_rows(cudaStream_t stream, p2p_span to, p2p_span from, bool as_peers)
{
    size_t width = to.width, height = (to.bytes - width) / to.pitch + 1;
    struct cudaMemcpy3DPeerParms copy = {.dstPtr = {to.at, to.pitch, width, height},
                                         .srcPtr = {from.at, from.pitch, width, height},
                                         .extent = {width, height, 1}};
    return as_peers ? cudaMemcpy3DPeerAsync(&copy, stream)
                    : cudaMemcpy2DAsync(to.at, to.pitch, from.at, from.pitch, width, height,
                                        cudaMemcpyDefault, stream);
}

cudaError_t sim_backend_submit(cudaStream_t stream, const sim_work *work)
{
    p2p_span to = work->to.span, from = work->from.span;
    if (work->kind == SIM_MEMSET)
        return cudaMemsetAsync(to.at, (int)work->value, to.bytes, stream);
    if (to.pitch)
        return copy_rows(stream, to, from, work->kind == SIM_PEER_COPY);
    if (work->kind == SIM_PEER_COPY)
        return cudaMemcpyPeerAsync(to.at, 0, from.at, 0, to.bytes, stream);
    return cudaMemcpyAsync(to.at, from.at, to.bytes, cudaMemcpyDefault, stream);
}

cudaError_t sim_backend_create_event(unsigned flags, cudaEvent_t *event)
{
    return cudaEventCreateWithFlags(event, flags);
}

cudaError_t sim_backend_destroy_event(cudaEvent_t event)
{
    return cudaEventDestroy(event);
}

cudaError_t sim_backend_check_event(cudaEvent_t event, bool block)
{
    return block ? cudaEventSynchronize(event) : cudaEventQuery(event);
}

cudaError_t sim_backend_record(cudaEvent_t event, cudaStream_t stream)
{
    return cudaEventRecord(event, stream);
}

cudaError_t sim_backend_wait_event(cudaStream_t stream, cudaEvent_t event)
{
    return cudaStreamWaitEvent(stream, event, 0);
}

cudaError_t sim_backend_elapsed(cudaEvent_t start, cudaEvent_t end, float *ms)
{
    return cudaEventElapsedTime(ms, start, end);
}

const sim_driver_function *sim_backend_driver_function(const char *name)
{
    (void)name;
    return NULL;
}
