/* Copies and memsets: their bounds, and whether a copy between devices goes direct. */
#include "sim/rules/rules.h"

/* Whatever CUDA does not know is pageable host memory. */
static cudaError_t resolve(int device, sim_operand *operand)
{
    const void *at = operand->span.at;
    size_t bytes = operand->span.bytes;
    const sim_region *region = sim_find_region(at);
    if (!at || (region && !sim_region_holds(region, at, bytes)))
        return sim_break("bounds", cudaErrorInvalidValue,
                         "%zu bytes at %p do not lie within one allocation", bytes, at);
    if (region && region->allocation &&
        (region->multicast || !sim_region_is_mapped(region, device)))
        return sim_break(region->multicast ? "multicast" : "mapping", cudaErrorInvalidValue,
                         "gpu%d has no access to %p for a copy", device, at);
    operand->owner = region ? region->owner : SIM_HOST;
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

static p2p_span contiguous(const void *at, size_t bytes)
{
    return (p2p_span){.at = (void *)at, .bytes = bytes};
}

static p2p_span pitched(const void *at, size_t pitch, size_t width, size_t height)
{
    size_t bytes = width && height ? (height - 1) * pitch + width : 0;
    return (p2p_span){.at = (void *)at, .bytes = bytes, .width = width, .pitch = pitch};
}

static cudaError_t prepare_copy(cudaStream_t handle, sim_stream **stream, sim_work *copy)
{
    SIM_TRY(sim_find_stream(handle, stream));
    if (copy->to.span.width > P2P_MIN(copy->to.span.pitch, copy->from.span.pitch))
        return sim_break("bounds", cudaErrorInvalidPitchValue, "a row is wider than its pitch");
    SIM_TRY(resolve((*stream)->device, &copy->to));
    return resolve((*stream)->device, &copy->from);
}

static enum cudaMemcpyKind kind_of(const sim_work *copy)
{
    if (copy->from.owner == SIM_HOST)
        return copy->to.owner == SIM_HOST ? cudaMemcpyHostToHost : cudaMemcpyHostToDevice;
    return copy->to.owner == SIM_HOST ? cudaMemcpyDeviceToHost : cudaMemcpyDeviceToDevice;
}

static cudaError_t copy_any(p2p_span to, p2p_span from, enum cudaMemcpyKind kind,
                            cudaStream_t handle)
{
    sim_work copy = {.kind = SIM_COPY, .to.span = to, .from.span = from};
    sim_stream *stream;
    if (to.bytes == 0)
        return cudaSuccess;
    SIM_TRY(prepare_copy(handle, &stream, &copy));
    if (kind != cudaMemcpyDefault && kind != kind_of(&copy))
        return sim_break("copy-ends", cudaErrorInvalidValue, "the copy's kind misnames its ends");
    return submit_copy(stream, &copy);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT,
                    copy_any(contiguous(dst, count), contiguous(src, count), kind, stream));
}

cudaError_t cudaMemcpy2DAsync(void *dst, size_t dpitch, const void *src, size_t spitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              cudaStream_t stream)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT, copy_any(pitched(dst, dpitch, width, height),
                                                pitched(src, spitch, width, height), kind, stream));
}

static cudaError_t copy_peer(p2p_span to, int to_device, p2p_span from, int from_device,
                             cudaStream_t handle)
{
    sim_work copy = {.kind = SIM_PEER_COPY, .to.span = to, .from.span = from};
    sim_stream *stream;
    SIM_TRY(sim_check_device(to_device));
    SIM_TRY(sim_check_device(from_device));
    if (to.bytes == 0)
        return cudaSuccess;
    SIM_TRY(prepare_copy(handle, &stream, &copy));
    if (copy.to.owner != to_device || copy.from.owner != from_device)
        return sim_break("copy-ends", cudaErrorInvalidValue,
                         "the copy is said to go from gpu%d to gpu%d, but its memory is elsewhere",
                         from_device, to_device);
    return submit_copy(stream, &copy);
}

cudaError_t cudaMemcpyPeerAsync(void *dst, int dstDevice, const void *src, int srcDevice,
                                size_t count, cudaStream_t stream)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT, copy_peer(contiguous(dst, count), dstDevice,
                                                 contiguous(src, count), srcDevice, stream));
}

static cudaError_t copy_peer_rows(const struct cudaMemcpy3DPeerParms *copy, cudaStream_t handle)
{
    struct cudaExtent size = copy->extent;
    if (size.depth != 1 || copy->srcArray || copy->dstArray || copy->srcPos.x || copy->srcPos.y ||
        copy->srcPos.z || copy->dstPos.x || copy->dstPos.y || copy->dstPos.z)
        sim_abort("capacity", "the simulator copies one plane of linear memory, from its start");
    return copy_peer(pitched(copy->dstPtr.ptr, copy->dstPtr.pitch, size.width, size.height),
                     copy->dstDevice,
                     pitched(copy->srcPtr.ptr, copy->srcPtr.pitch, size.width, size.height),
                     copy->srcDevice, handle);
}

cudaError_t cudaMemcpy3DPeerAsync(const struct cudaMemcpy3DPeerParms *p, cudaStream_t stream)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT, copy_peer_rows(p, stream));
}

static cudaError_t set_bytes(void *at, int byte, size_t bytes, cudaStream_t handle)
{
    sim_work work = {.kind = SIM_MEMSET, .to.span = contiguous(at, bytes), .value = (uint8_t)byte};
    sim_stream *stream;
    if (bytes == 0)
        return cudaSuccess;
    SIM_TRY(sim_find_stream(handle, &stream));
    work.device = stream->device;
    SIM_TRY(resolve(work.device, &work.to));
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
