/* The launchers of kernels.h: the current device, what a kernel may touch, and lazy loading. */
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

static bool stores(sim_work_kind kind)
{
    return kind != SIM_GATE && kind != SIM_READ && kind != SIM_TMA_READ && kind != SIM_CHASE;
}

static bool loads(sim_work_kind kind)
{
    return !stores(kind) || kind == SIM_DUPLEX || kind == SIM_PINGPONG;
}

static bool is_latency(sim_work_kind kind)
{
    return kind == SIM_CHASE || kind == SIM_ATOMIC_CHAIN || kind == SIM_PINGPONG;
}

static void check_memory(sim_work *work)
{
    sim_work_kind kind = work->kind;
    if (stores(kind))
        work->to.owner = check_access(work->to.span, SPAN_ALIGNMENT, kind == SIM_MULTICAST);
    if (loads(kind))
        work->from.owner = check_access(
            work->from.span, kind == SIM_GATE ? sizeof(uint32_t) : SPAN_ALIGNMENT, false);
    if (kind != SIM_GATE && (loads(kind) || is_latency(kind)))
        check_own(work->tally, sizeof *work->tally);
    if (is_latency(kind) && (work->trace || kind != SIM_PINGPONG))
        check_own(work->trace, sizeof *work->trace);
}

/* What kernels.h asks of the arguments; NULL if they comply. */
static const char *bad_arguments(const sim_work *work)
{
    size_t least = is_latency(work->kind) ? sizeof(uint64_t) : 1;
    size_t to_bytes = work->to.span.bytes, from_bytes = work->from.span.bytes;
    if ((stores(work->kind) && to_bytes < least) || (loads(work->kind) && from_bytes < least))
        return "a span is too small";
    if (work->sms < 0)
        return "the number of SMs is negative";
    if (work->kind == SIM_DUPLEX &&
        (to_bytes != from_bytes || work->in_flight == 0 || work->count == 0))
        return "the two spans differ in size, or nothing may be in flight";
    if (work->kind == SIM_ATOMIC_ADD && to_bytes % sizeof(uint64_t))
        return "the span is not whole words";
    if (work->kind == SIM_MULTICAST && to_bytes % 16)
        return "the span is not a multiple of 16 bytes";
    if (is_latency(work->kind) && (work->count < 2 || work->count > P2P_TRACE_MAX))
        return "the count is out of range";
    if ((work->kind == SIM_GATE || work->kind == SIM_PINGPONG) && work->timeout_ns <= 0)
        return "a wait has no timeout";
    return NULL;
}

static int attribute(enum cudaDeviceAttr which)
{
    int value = 0;
    return sim_backend_attribute(sim_context(), which, &value) == cudaSuccess ? value : 0;
}

static bool has_native_atomics(int owner)
{
    if (owner == SIM_HOST)
        return attribute(cudaDevAttrHostNativeAtomicSupported);
    return owner == sim_context() || sim_backend_link(sim_context(), owner).native_atomics;
}

static cudaError_t check_capability(const sim_work *work)
{
    if ((work->kind == SIM_TMA_READ || work->kind == SIM_TMA_WRITE) &&
        attribute(cudaDevAttrComputeCapabilityMajor) < 9)
        return sim_break("capability", cudaErrorNotSupported, "bulk copies need sm_90");
    if ((work->kind == SIM_ATOMIC_ADD || work->kind == SIM_ATOMIC_CHAIN) &&
        !has_native_atomics(work->to.owner))
        sim_break("atomics", cudaSuccess, "gpu%d has no native atomics on %p, so may lose updates",
                  work->device, work->to.span.at);
    return cudaSuccess;
}

static void load_kernels(unsigned kinds)
{
    sim_device *device = &sim_cuda.devices[sim_context()];
    if (kinds & ~device->loaded_kernels)
        sim_may_block("it loads a kernel");
    device->loaded_kernels |= kinds;
}

static cudaError_t launch(cudaStream_t handle, sim_work *work)
{
    sim_stream *stream;
    SIM_TRY(sim_find_stream(handle, &stream));
    work->device = stream->device;
    if (work->device != sim_context())
        return sim_break("current-device", cudaErrorInvalidResourceHandle,
                         "the stream belongs to gpu%d, but gpu%d is current", work->device,
                         sim_context());
    const char *problem = bad_arguments(work);
    if (problem)
        return sim_break("arguments", cudaErrorInvalidValue, "%s", problem);
    check_memory(work);
    if (sim_cuda.sticky_error)
        return cudaSuccess;
    SIM_TRY(check_capability(work));
    load_kernels(1u << work->kind);
    sim_count_operation(stream);
    SIM_TRY(sim_backend_submit(stream->inner, work));
    if (work->kind == SIM_GATE)
        sim_close_gate(stream, work->from.span.at, (uint32_t)work->value);
    /* A launch is checked through the last error, so one that was left behind fails it. */
    cudaError_t stale = sim_take_last_error();
    return stale ? sim_break("last-error", stale, "error %d was never cleared", stale) : stale;
}

#define LAUNCH(stream, ...) SIM_CALL(SIM_NEEDS_CONTEXT, launch(stream, &(sim_work){__VA_ARGS__}))

static cudaError_t preload(void)
{
    load_kernels(~0u);
    return sim_backend_load_kernels(sim_context());
}

cudaError_t p2p_kernels_preload(void)
{
    return SIM_CALL(SIM_NEEDS_CONTEXT, preload());
}

cudaError_t p2p_launch_gate(cudaStream_t stream, p2p_gate *gate, uint32_t ticket,
                            int64_t timeout_ns)
{
    return LAUNCH(stream, .kind = SIM_GATE, .from.span = {.at = gate, .bytes = sizeof *gate},
                  .value = ticket, .timeout_ns = timeout_ns);
}

cudaError_t p2p_launch_write(cudaStream_t stream, p2p_span to, int sms)
{
    return LAUNCH(stream, .kind = SIM_WRITE, .to.span = to, .sms = sms);
}

cudaError_t p2p_launch_read(cudaStream_t stream, p2p_span from, uint64_t added, int sms,
                            p2p_verify_counts *tally)
{
    return LAUNCH(stream, .kind = SIM_READ, .from.span = from, .value = added, .sms = sms,
                  .tally = tally);
}

cudaError_t p2p_launch_duplex(cudaStream_t stream, p2p_span to, p2p_span from, unsigned passes,
                              size_t in_flight, p2p_verify_counts *tally)
{
    return LAUNCH(stream, .kind = SIM_DUPLEX, .to.span = to, .from.span = from, .count = passes,
                  .in_flight = in_flight, .tally = tally);
}

cudaError_t p2p_launch_tma_write(cudaStream_t stream, p2p_span to, int sms)
{
    return LAUNCH(stream, .kind = SIM_TMA_WRITE, .to.span = to, .sms = sms);
}

cudaError_t p2p_launch_tma_read(cudaStream_t stream, p2p_span from, int sms,
                                p2p_verify_counts *tally)
{
    return LAUNCH(stream, .kind = SIM_TMA_READ, .from.span = from, .sms = sms, .tally = tally);
}

cudaError_t p2p_launch_multicast(cudaStream_t stream, p2p_span to)
{
    return LAUNCH(stream, .kind = SIM_MULTICAST, .to.span = to);
}

cudaError_t p2p_launch_atomic_add(cudaStream_t stream, p2p_span to, unsigned times)
{
    return LAUNCH(stream, .kind = SIM_ATOMIC_ADD, .to.span = to, .count = times);
}

cudaError_t p2p_launch_chase(cudaStream_t stream, p2p_span from, unsigned count,
                             p2p_verify_counts *tally, p2p_trace *trace)
{
    return LAUNCH(stream, .kind = SIM_CHASE, .from.span = from, .count = count, .tally = tally,
                  .trace = trace);
}

cudaError_t p2p_launch_atomic_chain(cudaStream_t stream, p2p_span to, unsigned count,
                                    p2p_verify_counts *tally, p2p_trace *trace)
{
    return LAUNCH(stream, .kind = SIM_ATOMIC_CHAIN, .to.span = to, .count = count, .tally = tally,
                  .trace = trace);
}

cudaError_t p2p_launch_pingpong(cudaStream_t stream, p2p_span mine, p2p_span theirs, unsigned count,
                                int64_t timeout_ns, p2p_verify_counts *tally, p2p_trace *trace)
{
    return LAUNCH(stream, .kind = SIM_PINGPONG, .to.span = theirs, .from.span = mine,
                  .count = count, .timeout_ns = timeout_ns, .tally = tally, .trace = trace);
}
