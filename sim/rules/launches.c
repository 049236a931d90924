/* The rules for any launch: the current device, what a kernel may touch, and lazy loading. */
#include "sim/rules/rules.h"

#define SPAN_ALIGNMENT 256

/* A kernel's bad access is not the launch's error: it poisons the process a moment later. */
static void fault(const char *rule, cudaError_t error, const char *problem, p2p_span span)
{
    sim_cuda.sticky_error = sim_break(rule, error, "the %zu bytes at %p that gpu%d touches %s",
                                      span.bytes, span.at, sim_context(), problem);
}

/* Returns the span's owner. */
static int check_access(p2p_span span, size_t alignment, bool multicast)
{
    const sim_region *region = sim_find_region(span.at);
    if (!region)
        fault("mapping", cudaErrorIllegalAddress, "are neither allocated nor pinned", span);
    else if (!sim_region_holds(region, span.at, span.bytes))
        fault("bounds", cudaErrorIllegalAddress, "do not lie within one allocation", span);
    else if (!sim_region_is_mapped(region, sim_context()))
        fault("mapping", cudaErrorIllegalAddress,
              region->owner == SIM_HOST ? "are not pinned for it"
                                        : "belong to a peer whose access it has not enabled",
              span);
    else if (region->multicast != multicast)
        fault("multicast", cudaErrorIllegalAddress,
              multicast ? "are no multicast range" : "are for multimem instructions only", span);
    else if ((uintptr_t)span.at % alignment)
        fault("alignment", cudaErrorMisalignedAddress, "are misaligned", span);
    return region ? region->owner : SIM_HOST;
}

static void check_own(void *at, size_t bytes)
{
    p2p_span span = {.at = at, .bytes = bytes};
    if (check_access(span, sizeof(uint64_t), false) != sim_context() && !sim_cuda.sticky_error)
        fault("arguments", cudaErrorIllegalAddress, "are results outside its own memory", span);
}

static bool is_given(const sim_operand *operand)
{
    return operand->span.at || operand->span.bytes;
}

static void check_all_buffers(const p2p_all_reduce *op)
{
    size_t end = P2P_MAX(op->input_offset, op->output_offset) + op->bytes;
    p2p_span buffer = {
        .bytes = op->algorithm == P2P_ALL_REDUCE_MULTICAST ? P2P_ALL_REDUCE_RESERVED_BYTES : end};
    for (int rank = 0; rank < op->ranks && !sim_cuda.sticky_error; rank++) {
        buffer.at = op->buffers[rank];
        if (check_access(buffer, SPAN_ALIGNMENT, false) != sim_context() && rank == op->rank)
            fault("arguments", cudaErrorIllegalAddress, "are its buffer, but not its memory",
                  buffer);
    }
}

static void check_memory(sim_work *work)
{
    size_t alignment = work->alignment ? work->alignment : SPAN_ALIGNMENT;
    if (is_given(&work->to))
        work->to.owner = check_access(work->to.span, alignment, work->to.multicast);
    if (is_given(&work->from))
        work->from.owner = check_access(work->from.span, alignment, work->from.multicast);
    if (work->kind != SIM_GATE && work->collective.algorithm != SIM_NCCL &&
        (is_given(&work->from) || sim_is_latency(work)))
        check_own(work->counts, sizeof *work->counts);
    if (sim_is_latency(work) && (work->trace || work->kind != SIM_PINGPONG))
        check_own(work->trace, sizeof *work->trace);
    if (work->collective.operation)
        check_all_buffers(work->collective.operation);
}

static int attribute(enum cudaDeviceAttr which)
{
    int value = 0;
    return sim_backend_attribute(sim_context(), which, &value) == cudaSuccess ? value : 0;
}

static const char *bad_all_reduce(const p2p_all_reduce *op)
{
    size_t low = P2P_MIN(op->input_offset, op->output_offset),
           high = P2P_MAX(op->input_offset, op->output_offset);
    if (op->ranks < 2 || op->ranks > P2P_ALL_REDUCE_MAX_RANKS || op->sequence == 0 ||
        op->timeout_ns <= 0)
        return "the ranks, the sequence number or the timeout are out of range";
    bool in_buffers = op->algorithm != P2P_ALL_REDUCE_MULTICAST;
    if ((in_buffers && low < P2P_ALL_REDUCE_RESERVED_BYTES) || high - low < op->bytes ||
        op->bytes % 16)
        return "the input, the output and the reserved bytes overlap, or are no multiple of 16";
    if (op->algorithm >= P2P_ALL_REDUCE_ALGORITHMS ||
        !p2p_all_reduce_fits(op->algorithm, op->ranks, op->bytes))
        return "the algorithm does not take this size";
    if (op->sms < 1 ||
        op->sms > P2P_MIN(P2P_ALL_REDUCE_MAX_SMS, attribute(cudaDevAttrMultiProcessorCount) / 2))
        return "its blocks could not all run at once";
    return NULL;
}

static bool has_bad_rows(const sim_work *work, p2p_span span)
{
    return span.pitch && (!work->takes_rows || span.width == 0 || span.width > span.pitch ||
                          (span.width | span.pitch) % 16);
}

/* What kernels.h asks of the arguments; NULL if they comply. */
static const char *bad_arguments(const sim_work *work)
{
    size_t least = sim_is_latency(work) ? sizeof(uint64_t) : 1;
    if ((is_given(&work->to) && work->to.span.bytes < least) ||
        ((is_given(&work->from) || !is_given(&work->to)) && work->from.span.bytes < least))
        return "a span is too small";
    if (has_bad_rows(work, work->to.span) || has_bad_rows(work, work->from.span))
        return "the kernel takes no rows, or none of this width and pitch";
    if (work->sms < 0)
        return "the number of SMs is negative";
    if (sim_is_latency(work) && (work->count < 2 || work->count > P2P_TRACE_MAX))
        return "the count is out of range";
    if (work->collective.operation)
        return bad_all_reduce(work->collective.operation);
    return work->misused ? "they break what kernels.h says of this launcher" : NULL;
}

static bool has_native_atomics(int owner)
{
    if (owner == SIM_HOST)
        return attribute(cudaDevAttrHostNativeAtomicSupported);
    return owner == sim_context() || sim_backend_link(sim_context(), owner).native_atomics;
}

static cudaError_t check_capability(const sim_work *work)
{
    int compiled;
    SIM_TRY(sim_backend_architecture(work->device, &compiled));
    if (compiled < work->architecture)
        return sim_break("capability", cudaErrorNotSupported,
                         "the kernel needs sm_%d, but gpu%d runs code for sm_%d",
                         work->architecture, work->device, compiled);
    if ((work->kind == SIM_ATOMIC_ADD || work->kind == SIM_ATOMIC_CHAIN) &&
        !has_native_atomics(work->to.owner))
        sim_break("atomics", cudaSuccess, "gpu%d has no native atomics on %p, so may lose updates",
                  work->device, work->to.span.at);
    return cudaSuccess;
}

static void load_kernels(uint64_t kernels)
{
    sim_device *device = &sim_cuda.devices[sim_context()];
    if (kernels & ~device->loaded_kernels)
        sim_may_block("it loads a kernel");
    device->loaded_kernels |= kernels;
}

static cudaError_t check_launch(cudaStream_t handle, sim_work *work, sim_stream **stream)
{
    SIM_TRY(sim_find_stream(handle, stream));
    work->device = (*stream)->device;
    if (work->device != sim_context())
        return sim_break("current-device", cudaErrorInvalidResourceHandle,
                         "the stream belongs to gpu%d, but gpu%d is current", work->device,
                         sim_context());
    const char *problem = bad_arguments(work);
    if (problem)
        return sim_break("arguments", cudaErrorInvalidValue, "%s", problem);
    check_memory(work);
    return sim_cuda.sticky_error ? cudaSuccess : check_capability(work);
}

bool sim_admit_launch(int kernel, cudaStream_t *handle, sim_work *work, cudaError_t *error)
{
    sim_stream *stream;
    *error = check_launch(*handle, work, &stream);
    if (*error || sim_cuda.sticky_error)
        return false;
    load_kernels(UINT64_C(1) << kernel);
    sim_count_operation(stream);
    if (work->kind == SIM_GATE)
        sim_close_gate(stream, work->from.span.at, (uint32_t)work->value);
    *handle = stream->inner;
    return true;
}

/* A launch is checked through the last error, so one that was left behind fails it. */
cudaError_t sim_finish_launch(cudaError_t error)
{
    SIM_TRY(error);
    cudaError_t stale = sim_take_last_error();
    return stale ? sim_break("last-error", stale, "error %d was never cleared", stale) : stale;
}

static cudaError_t preload(void)
{
    int compiled;
    SIM_TRY(sim_backend_architecture(sim_context(), &compiled));
    load_kernels(UINT64_MAX);
    return sim_backend_load_kernels(sim_context());
}

cudaError_t p2p_kernels_preload(void)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT, preload());
}

static cudaError_t get_architecture(int *architecture)
{
    if (!sim_cuda.devices[sim_context()].loaded_kernels)
        sim_may_block("it loads a kernel");
    return sim_backend_architecture(sim_context(), architecture);
}

cudaError_t p2p_kernels_architecture(int *architecture)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT, get_architecture(architecture));
}
