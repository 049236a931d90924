/* Opening and closing a device set; the threads of its GPUs. */
#include "kernels/kernels.h"
#include "probe/binding.h"
#include "probe/cuda.h"
#include "probe/device.h"
#include "probe/monitor_health.h"
#include "probe/os.h"
#include "probe/select.h"
#include "probe/set_private.h"

#include <limits.h>
#include <stdlib.h>

/* The smallest buffers of every test, and what the driver needs to map them for peers. */
#define LEAST_FREE_BYTES (64 * P2P_MIB)

static bool is_member(const p2p_set *set, int device)
{
    return device >= 0 && (size_t)device < set->machine.gpu_count &&
           set->machine.gpus[device].state == P2P_GPU_USED;
}

int p2p_set_size(const p2p_set *set)
{
    int size = 0;
    for (int device = 0; device < set->device_count; device++)
        size += is_member(set, device);
    return size;
}

int p2p_set_device(const p2p_set *set, int member)
{
    for (int device = 0; device < set->device_count; device++)
        if (is_member(set, device) && member-- == 0)
            return device;
    return P2P_UNKNOWN;
}

struct CUstream_st *p2p_set_stream_of(const p2p_set *set, int device)
{
    return is_member(set, device) ? set->slots[device].stream : NULL;
}

struct CUstream_st *p2p_set_stream(const p2p_set *set, int member)
{
    return p2p_set_stream_of(set, p2p_set_device(set, member));
}

const char *p2p_set_why_left_out(const p2p_set *set, int device)
{
    if (device < 0 || (size_t)device >= set->machine.gpu_count)
        return "there is no such device";
    return is_member(set, device) ? NULL : set->machine.gpus[device].reason;
}

p2p_machine *p2p_set_machine(p2p_set *set)
{
    return &set->machine;
}

p2p_status p2p_set_granularity(const p2p_set *set, size_t *bytes)
{
    /* Granularities are powers of two, so the largest is a multiple of the rest. */
    *bytes = 0;
    for (int device = 0; device < set->device_count; device++) {
        size_t own = 0;
        if (is_member(set, device))
            P2P_TRY(p2p_device_granularity(device, &own));
        *bytes = P2P_MAX(*bytes, own);
    }
    return P2P_OK;
}

/* Threads */

p2p_status p2p_set_near(p2p_set *set, int device, p2p_member_work *work, void *argument)
{
    /* Bound first, so that a new context's own host memory is near too. */
    hwloc_cpuset_t former = p2p_bind_thread(set->topology, set->slots[device].cpus);
    if (!former) /* an unbound thread is only slower */
        set->machine.gpus[device].cpus[0] = '\0';
    p2p_context saved;
    p2p_status status = p2p_context_enter(device, &saved);
    if (status == P2P_OK) {
        status = work(device, argument);
        p2p_context_restore(&saved);
    }
    p2p_unbind_thread(set->topology, former);
    return status;
}

typedef p2p_status member_step(p2p_set *set, int device, p2p_member_work *work, void *argument);

static p2p_status for_each_member(p2p_set *set, member_step *step, p2p_member_work *work,
                                  void *argument)
{
    int devices[P2P_MAX_GPUS], count = 0, failed_device = INT_MAX;
    for (int device = 0; device < set->device_count; device++)
        if (is_member(set, device))
            devices[count++] = device;
    p2p_status failure = P2P_OK;
    char message[P2P_ERROR_MAX];
#pragma omp parallel for num_threads(P2P_MAX(count, 1)) schedule(static, 1)
    for (int i = 0; i < count; i++) {
        p2p_status status = step(set, devices[i], work, argument);
#pragma omp critical(p2p_member_failure)
        if (status != P2P_OK && devices[i] < failed_device) {
            failed_device = devices[i];
            failure = status;
            P2P_TEXT(message, "%s", p2p_last_error());
        }
    }
    return failure == P2P_OK ? P2P_OK : p2p_fail(failure, "%s", message);
}

p2p_status p2p_set_each(p2p_set *set, p2p_member_work *work, void *argument)
{
    return for_each_member(set, p2p_set_near, work, argument);
}

/* Opening and closing */

static p2p_status require_member(const p2p_set *set)
{
    if (p2p_set_size(set) > 0)
        return P2P_OK;
    int named = 0; /* in the message: preferably a GPU that the user asked for */
    for (int device = set->device_count - 1; device >= 0; device--)
        if (set->machine.gpus[device].state != P2P_GPU_EXCLUDED)
            named = device;
    return p2p_fail(P2P_ERR_NO_GPU, "no GPU is left to use (gpu%d: %s)", named,
                    p2p_set_why_left_out(set, named));
}

p2p_status p2p_set_probe(const p2p_selection *selection, p2p_set **set)
{
    *set = calloc(1, sizeof **set);
    if (!*set)
        return p2p_out_of_memory();
    p2p_status status = p2p_set_discover(*set);
    if (!(*set)->machine.links) { /* discovery stopped too early to describe anything */
        p2p_set_close(*set);
        *set = NULL;
        return status == P2P_OK ? P2P_ERR_MEMORY : status;
    }
    P2P_TRY(status);
    if (selection)
        P2P_TRY(p2p_select(&(*set)->machine, selection));
    return require_member(*set);
}

static p2p_status open_stream(int device, void *argument)
{
    p2p_set *set = argument;
    cudaStream_t stream;
    P2P_TRY(p2p_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
                     "creating a stream on gpu%d", device));
    set->slots[device].stream = stream;
    P2P_TRY(p2p_cuda(p2p_kernels_architecture(&set->machine.gpus[device].kernel_arch),
                     "loading the kernels on gpu%d", device));
    int64_t *free_bytes = &set->machine.gpus[device].info.free_bytes;
    P2P_TRY(p2p_device_free_bytes(device, free_bytes));
    if (*free_bytes < LEAST_FREE_BYTES)
        return p2p_fail(P2P_ERR_MEMORY, "only %d MiB of its memory are free",
                        (int)(*free_bytes / P2P_MIB));
    return P2P_OK;
}

static void record_refusal(const p2p_monitored *monitored, p2p_status status, p2p_gpu *gpu)
{
    const char *lost = p2p_monitor_why_lost(monitored);
    gpu->state = lost ? P2P_GPU_LOST : P2P_GPU_UNAVAILABLE;
    P2P_TEXT(gpu->reason, "%s", lost ? lost : p2p_last_error());
    if (lost) {
        p2p_monitor_collect_xids(monitored, gpu);
        return;
    }
    gpu->start_error =
        status == P2P_ERR_MEMORY ? P2P_START_BUSY : p2p_start_error_of(p2p_last_error(), gpu);
    if (gpu->start_error == P2P_START_NO_KERNEL_IMAGE)
        P2P_TEXT(gpu->reason,
                 "this build has no kernels that run on sm_%d (CUDA error %d); rebuild with "
                 "-DCMAKE_CUDA_ARCHITECTURES=%d",
                 gpu->info.compute_capability, p2p_cuda_error_in(p2p_last_error()),
                 gpu->info.compute_capability);
    p2p_monitor_read_after(monitored, gpu); /* which may show why */
}

static p2p_status try_to_start(p2p_set *set, int device, p2p_member_work *work, void *argument)
{
    p2p_status status = p2p_set_near(set, device, work, argument);
    if (status != P2P_OK)
        record_refusal(set->slots[device].monitored, status, &set->machine.gpus[device]);
    return P2P_OK;
}

p2p_status p2p_set_start(p2p_set *set)
{
    P2P_TRY(for_each_member(set, try_to_start, open_stream, set));
    return require_member(set);
}

p2p_status p2p_set_open(const p2p_selection *selection, p2p_set **set)
{
    if (!set)
        return p2p_fail(P2P_ERR_USAGE, "the place for the set is NULL");
    *set = NULL;
    P2P_TRY(p2p_cuda_usable());
    p2p_status status = p2p_set_probe(selection, set);
    if (status == P2P_OK)
        status = p2p_set_start(*set);
    if (status != P2P_OK) {
        p2p_set_close(*set);
        *set = NULL;
    }
    return status;
}

void p2p_set_close(p2p_set *set)
{
    if (!set)
        return;
    bool hung = p2p_cuda_usable() != P2P_OK;
    for (size_t slot = 0; slot < set->machine.gpu_count; slot++) {
        /* A stream may be destroyed with any device current, but the runtime would open its
         * default device if there were none. */
        p2p_context saved;
        if (set->slots[slot].stream && !hung && p2p_context_enter((int)slot, &saved) == P2P_OK) {
            if (cudaStreamDestroy(set->slots[slot].stream) != cudaSuccess)
                (void)cudaGetLastError();
            p2p_context_restore(&saved);
        }
        hwloc_bitmap_free(set->slots[slot].cpus);
    }
    free(set->slots);
    hwloc_bitmap_free(set->allowed_cpus);
    p2p_monitor_close(&set->monitor);
    if (set->topology)
        hwloc_topology_destroy(set->topology);
    p2p_machine_free(&set->machine);
    free(set);
}
