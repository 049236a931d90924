/* The data of a sample. Before it, each source is filled and each destination poisoned; after it,
 * each destination is compared with the pattern. Always by the memory's owner, so that a fault on
 * the link cannot cancel out. */
#include "run/data.h"

#include "kernels/pattern.h"
#include "model/stats.h"
#include "run/ranks.h"
#include "run/resources.h"
#include "run/sizing.h"

#include <string.h>

#define SMOKE_TEST_BYTES (4 * P2P_KIB)
/* The CPU takes several times longer to check a buffer than a GPU takes to fill it, so host
 * destinations are checked on every eighth sample, the first included. All others always are. */
enum {
    HOST_CHECK_PERIOD = 8
};

static const p2p_buffer *buffer_of(const p2p_runner *runner, p2p_region region)
{
    return region.buffer == P2P_NONE ? NULL : &runner->plan.buffers[region.buffer];
}

/* The GPU whose own memory a region is; NULL for host memory and another process's. */
static p2p_gpu_context *owner_of(const p2p_runner *runner, p2p_region region)
{
    const p2p_buffer *buffer = buffer_of(runner, region);
    if (!buffer || p2p_buffer_is_host(buffer) || !p2p_is_ours(runner, buffer->gpu))
        return NULL;
    return &runner->gpus[buffer->gpu];
}

static p2p_span span_of(const p2p_runner *runner, p2p_region region, size_t bytes, uint64_t key)
{
    p2p_span span = {.bytes = bytes, .key = key};
    if (region.buffer != P2P_NONE) {
        char *base = p2p_buffer_address(runner, region.buffer);
        span.at = base ? base + region.offset : NULL;
    }
    return span;
}

/* The destination as this process's CPU sees it; `at` is NULL if it does not. */
static p2p_span host_view(const p2p_runner *runner, const p2p_work *work)
{
    p2p_span span = work->dst;
    char *base = work->verifies ? runner->memory[work->flow->dst.buffer].host.host : NULL;
    span.at = base ? base + work->flow->dst.offset : NULL;
    return span;
}

static void lay_out_flow(p2p_runner *runner, p2p_work *work, bool smoke_test)
{
    const p2p_flow *flow = work->flow;
    const p2p_buffer *src = buffer_of(runner, flow->src), *dst = buffer_of(runner, flow->dst);
    size_t bytes = smoke_test ? (size_t)P2P_MIN(flow->bytes, SMOKE_TEST_BYTES)
                              : p2p_sample_bytes(runner, work);
    if (flow->role == P2P_ROLE_RECEIVER && work->partner) /* one kernel covers every member */
        bytes = work->partner->dst.bytes;
    ptrdiff_t sender = flow->role == P2P_ROLE_RECEIVER || flow->role == P2P_ROLE_MEMBER
                           ? work->job->first_flow
                           : flow - runner->plan.flows;
    uint64_t key = p2p_pattern_word(runner->key, (uint64_t)runner->ticket << 32 | (uint64_t)sender);
    if (src && p2p_buffer_is_host(src))
        key = p2p_buffer_key(runner, flow->src.buffer);
    if (flow->op->in_place) {
        bytes = (size_t)flow->bytes;
        p2p_region region = src ? flow->src : flow->dst;
        key = p2p_buffer_key(runner, region.buffer) + (uint64_t)region.offset / sizeof key;
    }
    if (flow->op->collective)
        bytes = (size_t)p2p_collective_size(flow->op->collective, (int64_t)bytes,
                                            work->job->flow_count);
    work->src = span_of(runner, p2p_region_in_use(runner, work, flow->src), bytes, key);
    work->dst = span_of(runner, p2p_region_in_use(runner, work, flow->dst), bytes, key);
    work->src.width = work->dst.width = (size_t)flow->op->width;
    work->src.pitch = work->dst.pitch = (size_t)flow->op->pitch;

    int visits = p2p_state_of(runner, work->job)->visits;
    work->verifies = dst && !flow->compared_later &&
                     (!p2p_buffer_is_host(dst) || bytes <= P2P_MIB ||
                      (!smoke_test && visits % HOST_CHECK_PERIOD == 0));

    p2p_gpu_context *executor = &runner->gpus[flow->executor];
    p2p_gpu_context *src_owner = owner_of(runner, flow->src),
                    *dst_owner = owner_of(runner, flow->dst);
    if (p2p_is_ours(runner, flow->executor)) {
        executor->involved = executor->executes = true;
        executor->traces |= flow->op->traced && flow->role == P2P_ROLE_MAIN;
        work->executor_index = executor->counts_used++;
    }
    if (src_owner)
        src_owner->involved = true;
    if (dst_owner) {
        dst_owner->involved = true;
        work->owner_index = dst_owner->counts_used++;
    }
}

void p2p_lay_out(p2p_runner *runner, const int *jobs, int count, bool smoke_test)
{
    runner->ticket++;
    runner->work_count = 0;
    for (size_t slot = 0; slot < runner->run->machine.gpu_count; slot++) {
        p2p_gpu_context *gpu = &runner->gpus[slot];
        gpu->involved = gpu->executes = gpu->traces = false;
        gpu->counts_used = 0;
    }
    for (int j = 0; j < count; j++) {
        const p2p_job *job = &runner->plan.jobs[jobs[j]];
        p2p_work *first = &runner->work[runner->work_count];
        for (int i = 0; i < job->flow_count; i++) {
            p2p_flow_result *result = &runner->results[runner->work_count++];
            *result = (p2p_flow_result){0};
            first[i] = (p2p_work){&runner->plan.flows[job->first_flow + i], job, .result = result};
            first[i].partner = first[i].flow->role == P2P_ROLE_RECEIVER ? first : NULL;
            lay_out_flow(runner, &first[i], smoke_test);
        }
        if (job->flow_count == 2 && !job->overlap && !p2p_op_has_ranks(first->flow->op)) {
            first[0].partner = &first[1];
            first[1].partner = &first[0];
        }
        if (first->flow->op->in_place)
            first->amounts[P2P_TIMED] = (p2p_amount){first->dst.bytes, 1};
        else if (!smoke_test)
            p2p_size_job(runner, first);
    }
}

/* The gaps between rows are filled too: a source's with the pattern, so that a copy of them shows.
 */
static cudaError_t fill(const p2p_gpu_context *owner, p2p_span span)
{
    span.pitch = 0;
    cudaError_t error = cudaSetDevice(owner->device);
    return error ? error : p2p_launch_write(owner->streams[0].stream, span, 0);
}

static cudaError_t prepare_flow(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_gpu_context *src_owner = owner_of(runner, work->flow->src),
                          *dst_owner = owner_of(runner, work->flow->dst);
    p2p_span initial = dst_owner ? work->dst : host_view(runner, work);
    initial.pitch = 0;
    if (!work->flow->op->updates)
        initial.key = ~initial.key;
    /* Each sample has a new key, so what a large host buffer holds is as good as poison. Writing it
     * would take long, and leave dirty lines in the CPU's cache that slow the transfer. */
    bool needs_filling = initial.bytes <= P2P_MIB || work->dst.pitch || work->flow->op->updates;
    if (!dst_owner && initial.at && needs_filling)
        p2p_host_write(initial);
    cudaError_t error = cudaSuccess;
    if (src_owner)
        error =
            work->flow->op->collective ? p2p_fill_rank(runner, work) : fill(src_owner, work->src);
    return error || !dst_owner ? error : fill(dst_owner, initial);
}

static size_t counts_bytes(const p2p_gpu_context *gpu)
{
    return (size_t)gpu->counts_used * sizeof(p2p_verify_counts);
}

static cudaError_t clear_output(const p2p_gpu_context *gpu)
{
    cudaStream_t stream = gpu->streams[0].stream;
    cudaError_t error = cudaSetDevice(gpu->device);
    if (!error && gpu->counts_used)
        error = cudaMemsetAsync(gpu->output->counts, 0, counts_bytes(gpu), stream);
    if (!error && gpu->traces)
        error = cudaMemsetAsync(&gpu->output->trace, 0, sizeof(p2p_trace), stream);
    return error;
}

static cudaError_t fetch_output(const p2p_gpu_context *gpu)
{
    cudaStream_t stream = gpu->streams[0].stream;
    p2p_kernel_output *copy = &gpu->pinned->output;
    /* If the copy were lost, the last sample's counts must not stand in for this one's. */
    memset(copy->counts, 0, counts_bytes(gpu));
    copy->trace.count = 0;
    cudaError_t error = cudaSetDevice(gpu->device);
    if (!error && gpu->counts_used)
        error = cudaMemcpyAsync(copy->counts, gpu->output->counts, counts_bytes(gpu),
                                cudaMemcpyDefault, stream);
    if (!error && gpu->traces)
        error = cudaMemcpyAsync(&copy->trace, &gpu->output->trace, sizeof(p2p_trace),
                                cudaMemcpyDefault, stream);
    return error;
}

static p2p_status for_involved(const p2p_runner *runner,
                               cudaError_t (*action)(const p2p_gpu_context *), const char *doing)
{
    for (size_t slot = 0; slot < runner->run->machine.gpu_count; slot++) {
        const p2p_gpu_context *gpu = &runner->gpus[slot];
        if (gpu->involved)
            P2P_TRY(p2p_cuda(action(gpu), "%s on gpu%d", doing, gpu->device));
    }
    return P2P_OK;
}

p2p_status p2p_prepare_data(p2p_runner *runner)
{
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        cudaError_t error = work->flow->op->in_place ? cudaSuccess : prepare_flow(runner, work);
        if (error)
            return p2p_cuda(error, "filling the buffers of %s",
                            p2p_flow_label(runner, work->flow).text);
    }
    return for_involved(runner, clear_output, "clearing the counters");
}

/* A ping-pong's kernels compare every message themselves. */
static bool owner_compares(const p2p_work *work)
{
    return work->verifies && !work->flow->op->needs_answer;
}

static cudaError_t verify_flow(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_gpu_context *owner = owner_of(runner, work->flow->dst);
    uint64_t added = work->result->added;
    if (!owner) {
        p2p_span span = host_view(runner, work);
        if (span.at)
            p2p_host_read(span, added, &work->result->owner_counts);
        return cudaSuccess;
    }
    if (work->flow->op->collective)
        return p2p_verify_rank(runner, work);
    cudaError_t error = cudaSetDevice(owner->device);
    return error ? error
                 : p2p_launch_read(owner->streams[0].stream, work->dst, added, 0,
                                   &owner->output->counts[work->owner_index]);
}

p2p_status p2p_verify_data(p2p_runner *runner)
{
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        if (!owner_compares(work))
            continue;
        const p2p_collective *collective = work->flow->op->collective;
        work->result->owner_bytes =
            work->dst.bytes /
            (collective && collective->output_is_slice ? (size_t)work->job->flow_count : 1);
        cudaError_t error = verify_flow(runner, work);
        if (error)
            return p2p_cuda(error, "verifying %s", p2p_flow_label(runner, work->flow).text);
    }
    return for_involved(runner, fetch_output, "fetching the counters");
}

/* The events give the kernel's time and the trace its cycles, and so the length of a cycle. */
static void read_trace(const p2p_trace *trace, const p2p_work *work)
{
    p2p_flow_result *result = work->result;
    size_t count = P2P_MIN(trace->count, (unsigned)P2P_TRACE_MAX);
    if (count == 0 || trace->span_cycles == 0)
        return;
    double cycle_ns = (double)(result->after_ns[P2P_TIMED] - result->after_ns[P2P_LEAD]) /
                      (double)trace->span_cycles;
    double scale = work->flow->op->round_trip ? cycle_ns / 2 : cycle_ns;
    double times[P2P_TRACE_MAX], sum = 0;
    for (size_t i = 0; i < count; i++) {
        times[i] = trace->cycles[i] * scale;
        sum += times[i];
    }
    result->traced_ns = sum / (double)count;
    p2p_sort(times, count);
    for (int i = 0; i < P2P_PERCENTILE_COUNT; i++)
        result->percentile_ns[i] = p2p_quantile(times, count, p2p_percentiles[i] / 100);
}

void p2p_collect_output(p2p_runner *runner)
{
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        const p2p_gpu_context *owner = owner_of(runner, work->flow->dst);
        if (owner)
            work->result->owner_counts = owner->pinned->output.counts[work->owner_index];
        if (!p2p_is_ours(runner, work->flow->executor))
            continue;
        const p2p_kernel_output *output = &runner->gpus[work->flow->executor].pinned->output;
        work->result->executor_counts = output->counts[work->executor_index];
        if (work->flow->op->traced && work->flow->role == P2P_ROLE_MAIN)
            read_trace(&output->trace, work);
    }
}
