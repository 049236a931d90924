#include "run/ranks.h"

#include "ops/args.h"
#include "run/communicators.h"
#include "run/resources.h"

static int rank_of(const p2p_runner *runner, const p2p_work *work)
{
    return (int)(work - p2p_first_work(runner, work));
}

static bool uses_multicast(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_collective *collective = work->flow->op->collective;
    return collective && collective->algorithms &&
           collective->algorithms[p2p_state_of(runner, work->job)->algorithm].multicast;
}

p2p_region p2p_region_in_use(const p2p_runner *runner, const p2p_work *work, p2p_region region)
{
    if (uses_multicast(runner, work))
        region.buffer = work->job->multicast + rank_of(runner, work);
    return region;
}

static p2p_op_args args_of(const p2p_runner *runner, const p2p_work *work, int counts_index)
{
    const p2p_flow *flow = work->flow;
    const p2p_gpu_context *gpu = &runner->gpus[flow->executor];
    return (p2p_op_args){.stream = gpu->streams[0].stream,
                         .src = work->src,
                         .dst = work->dst,
                         .sms = flow->sms,
                         .counts = &gpu->output->counts[counts_index],
                         .rank = rank_of(runner, work),
                         .ranks = work->job->flow_count,
                         .algorithm = p2p_state_of(runner, work->job)->algorithm,
                         .src_offset = (size_t)flow->src.offset,
                         .dst_offset = (size_t)flow->dst.offset};
}

cudaError_t p2p_fill_rank(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_collective *collective = work->flow->op->collective;
    p2p_op_args args = args_of(runner, work, work->executor_index);
    cudaError_t error = cudaSetDevice(runner->gpus[work->flow->executor].device);
    if (!error && collective->reserved_bytes)
        error = cudaMemsetAsync(p2p_buffer_address(runner, work->flow->src.buffer), 0,
                                (size_t)collective->reserved_bytes, args.stream);
    return error ? error : (cudaError_t)collective->fill(&args);
}

cudaError_t p2p_verify_rank(const p2p_runner *runner, const p2p_work *work)
{
    p2p_op_args args = args_of(runner, work, work->owner_index);
    cudaError_t error = cudaSetDevice(runner->gpus[work->flow->executor].device);
    return error ? error : (cudaError_t)work->flow->op->collective->verify(&args);
}

/* The operation that wakes the links has memory of its own, which is not verified. */
static void aim_at_wake_regions(const p2p_runner *runner, const p2p_flow *flow, p2p_op_args *args)
{
    const p2p_collective *collective = flow->op->collective;
    size_t skipped = p2p_round_up((uint64_t)flow->bytes, 4 * P2P_KIB);
    args->src_offset += skipped;
    args->dst_offset += skipped;
    args->src.at = p2p_buffer_address(runner, flow->src.buffer) + args->src_offset;
    args->dst.at = p2p_buffer_address(runner, flow->dst.buffer) + args->dst_offset;
    args->src.bytes = args->dst.bytes = (size_t)flow->wake_bytes;
    args->multicast = NULL;
    for (int i = 0; i < collective->algorithm_count; i++)
        if (!collective->algorithms[i].fits && !collective->algorithms[i].multicast)
            args->algorithm = i;
}

static cudaError_t enqueue_rank(const p2p_runner *runner, p2p_work *work, char *const *buffers,
                                bool wakes)
{
    p2p_op_args args = args_of(runner, work, work->executor_index);
    args.buffers = buffers;
    args.sequence = ++work->queued;
    if (uses_multicast(runner, work))
        args.multicast = runner->shared.multicast[work->job->multicast].at;
    if (wakes && work->flow->op->collective)
        aim_at_wake_regions(runner, work->flow, &args);
    if (work->flow->op->nccl) {
        args.nccl = &p2p_nccl;
        args.communicator = p2p_communicator_of(runner, work);
    }
    cudaError_t error = cudaSetDevice(runner->gpus[work->flow->executor].device);
    return error ? error : (cudaError_t)work->flow->op->enqueue(&args);
}

/* One operation on each of our ranks from `work` on. NCCL needs a group when one thread drives
 * several, and a network transfer has only one in a process. */
static cudaError_t enqueue_once(const p2p_runner *runner, p2p_work *work, char *const *buffers,
                                bool wakes)
{
    const p2p_op *op = work->flow->op;
    const p2p_work *end = p2p_first_work(runner, work) + work->job->flow_count;
    const p2p_nccl_calls *nccl = op->nccl && op->collective ? &p2p_nccl : NULL;
    if (nccl && nccl->group_start())
        return cudaErrorUnknown;
    cudaError_t error = cudaSuccess;
    for (; work < end && !error; work++)
        if (p2p_is_ours(runner, work->flow->executor))
            error = enqueue_rank(runner, work, buffers, wakes);
    cudaError_t ended = nccl ? p2p_nccl_error(nccl->group_end()) : cudaSuccess;
    return error ? error : ended;
}

/* Operation by operation across the ranks, so that they advance together even with no gate. */
cudaError_t p2p_enqueue_ranks(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    const p2p_work *first = p2p_first_work(runner, work);
    for (const p2p_work *earlier = first; earlier < work; earlier++)
        if (p2p_is_ours(runner, earlier->flow->executor))
            return cudaSuccess;
    char *buffers[P2P_MAX_GPUS];
    for (int i = 0; i < work->job->flow_count && p2p_op_maps_all_ranks(work->flow->op); i++)
        buffers[i] = p2p_buffer_address(runner, first[i].flow->src.buffer);
    cudaError_t error = cudaSuccess;
    for (unsigned i = 0; i < amount.count && !error; i++)
        error = enqueue_once(runner, work, buffers, amount.bytes > work->dst.bytes);
    return error;
}

bool p2p_combine_ranks(const p2p_work *first)
{
    const p2p_work *end = first + first->job->flow_count;
    int64_t longest_ns = 0;
    bool stalled = false;
    for (const p2p_work *work = first; work < end; work++) {
        longest_ns = P2P_MAX(longest_ns, work->result->after_ns[P2P_TIMED]);
        stalled |= work->result->executor_counts.stalled != 0;
    }
    for (const p2p_work *work = first; work < end; work++) {
        work->result->after_ns[P2P_TIMED] = stalled ? 0 : longest_ns;
        work->result->executor_counts.stalled = stalled;
        if (stalled)
            work->result->owner_counts.wrong = 0;
    }
    return stalled;
}
