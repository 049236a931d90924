/* Copies and memsets: their bounds, and whether a copy between devices goes direct. */
#include "sim/rules/rules.h"

/* Whatever CUDA does not know is pageable host memory. */
static cudaError_t resolve(const void *at, size_t bytes, int device, sim_operand *operand)
{
    const sim_region *region = sim_find_region(at);
    if (!at || (region && !sim_region_holds(region, at, bytes)))
        return sim_break("bounds", cudaErrorInvalidValue,
                         "%zu bytes at %p do not lie within one allocation", bytes, at);
    if (region && region->allocation &&
        (region->multicast || !sim_region_is_mapped(region, device)))
        return sim_break(region->multicast ? "multicast" : "mapping", cudaErrorInvalidValue,
                         "gpu%d has no access to %p for a copy", device, at);
    *operand = (sim_operand){.span = {.at = (void *)at, .bytes = bytes},
                             .owner = region ? region->owner : SIM_HOST};
    operand->pageable = operand->owner == SIM_HOST && !sim_region_is_mapped(region, device);
    return cudaSuccess;
}

static bool goes_direct(int device, const sim_operand *far)
{
    int other = far->owner;
    if (sim_find_region(far->span.at)->allocation)
        return true;
    return sim_cuda.devices[device].accesses[other] &&
           (sim_cuda.devices[other].accesses[device] || !sim_reads(SIM_MUTUAL_ACCESS));
}

static cudaError_t submit_copy(sim_stream *stream, sim_work *copy)
{
    int to = copy->to.owner, from = copy->from.owner, device = stream->device;
    if (device != to && device != from && (to != SIM_HOST || from != SIM_HOST))
        sim_break("copy-stream", cudaSuccess, "the stream's gpu%d owns neither end", device);
    copy->device = device;
    copy->staged = to != from && to != SIM_HOST && from != SIM_HOST &&
                   !goes_direct(device, device == to ? &copy->from : &copy->to);
    if (copy->staged)
        sim_may_block("the copy is staged through the host");
    if (copy->to.pageable || copy->from.pageable)
        sim_may_block("it copies pageable memory");
    sim_count_operation(stream);
    return sim_backend_submit(stream->inner, copy);
}

static cudaError_t prepare_copy(void *to, const void *from, size_t bytes, cudaStream_t handle,
                                sim_stream **stream, sim_work *copy)
{
    SIM_TRY(sim_find_stream(handle, stream));
    SIM_TRY(resolve(to, bytes, (*stream)->device, &copy->to));
    return resolve(from, bytes, (*stream)->device, &copy->from);
}

static enum cudaMemcpyKind kind_of(const sim_work *copy)
{
    if (copy->from.owner == SIM_HOST)
        return copy->to.owner == SIM_HOST ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice;
    return copy->to.owner == SIM_HOST ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
}

static cudaError_t copy_any(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t handle)
{
    sim_work copy = {.kind = SIM_COPY};
    sim_stream *stream;
    if (bytes == 0)
        return cudaSuccess;
    SIM_TRY(prepare_copy(to, from, bytes, handle, &stream, &copy));
    if (kind != cudaMemcpyDefault && kind != kind_of(&copy))
        return sim_break("copy-ends", cudaErrorInvalidValue, "the copy's kind misnames its ends");
    return submit_copy(stream, &copy);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT, copy_any(dst, src, count, kind, stream));
}

static cudaError_t copy_peer(void *to, int to_device, const void *from, int from_device,
                             size_t bytes, cudaStream_t handle)
{
    sim_work copy = {.kind = SIM_PEER_COPY};
    sim_stream *stream;
    SIM_TRY(sim_check_device(to_device));
    SIM_TRY(sim_check_device(from_device));
    if (bytes == 0)
        return cudaSuccess;
    SIM_TRY(prepare_copy(to, from, bytes, handle, &stream, &copy));
    if (copy.to.owner != to_device || copy.from.owner != from_device)
        return sim_break("copy-ends", cudaErrorInvalidValue,
                         "the copy is said to go from gpu%d to gpu%d, but its memory is elsewhere",
                         from_device, to_device);
    return submit_copy(stream, &copy);
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice,
                                size_t count, cudaStream_t stream)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT, copy_peer(dst, dstDevice, src, srcDevice, count, stream));
}

static cudaError_t set_bytes(void *at, int byte, size_t bytes, cudaStream_t handle)
{
    sim_work work = {.kind = SIM_MEMSET, .value = (uint8_t)byte};
    sim_stream *stream;
    if (bytes == 0)
        return cudaSuccess;
    SIM_TRY(sim_find_stream(handle, &stream));
    work.device = stream->device;
    SIM_TRY(resolve(at, bytes, work.device, &work.to));
    if (!sim_region_is_mapped(sim_find_region(at), work.device))
        return sim_break("mapping", cudaErrorInvalidValue, "gpu%d has no access to %p", work.device,
                         at);
    sim_count_operation(stream);
    return sim_backend_submit(stream->inner, &work);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT, set_bytes(devPtr, value, count, stream));
}
