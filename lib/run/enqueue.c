/* Gives an operation its view of a flow, so that lib/ops needs none of the runner's state. */
#include "run/enqueue.h"

#include "ops/args.h"
#include "run/ranks.h"

static p2p_span first_bytes(p2p_span span, size_t bytes)
{
    span.bytes = bytes;
    return span;
}

static const p2p_buffer *buffer_of(const p2p_runner *runner, p2p_region region,
                                   p2p_buffer_kind kind)
{
    const p2p_buffer *buffers = runner->plan.buffers;
    return region.buffer != P2P_NONE && buffers[region.buffer].kind == kind
               ? &buffers[region.buffer]
               : NULL;
}

static void describe_memory(const p2p_runner *runner, const p2p_work *work, size_t bytes,
                            p2p_op_args *args)
{
    const p2p_buffer *src = buffer_of(runner, work->flow->src, P2P_BUFFER_DEVICE);
    const p2p_buffer *dst = buffer_of(runner, work->flow->dst, P2P_BUFFER_DEVICE);
    const p2p_buffer *member =
        buffer_of(runner, work->dst.at ? work->flow->dst : work->flow->src, P2P_BUFFER_MULTICAST);
    args->src = first_bytes(work->src, bytes);
    args->dst = first_bytes(work->dst, bytes);
    args->src_device = src && dst ? runner->gpus[src->gpu].device : P2P_NONE;
    args->dst_device = src && dst ? runner->gpus[dst->gpu].device : P2P_NONE;
    if (work->partner) {
        args->reverse_src = first_bytes(work->partner->src, bytes);
        args->reverse_dst = first_bytes(work->partner->dst, bytes);
    }
    if (member) {
        args->multicast = runner->shared.multicast[member->first_member].at;
        args->members = (unsigned)work->job->flow_count;
    }
}

cudaError_t p2p_enqueue(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    const p2p_flow *flow = work->flow;
    if (p2p_op_has_ranks(flow->op))
        return p2p_enqueue_ranks(runner, work, amount);
    const p2p_gpu_context *executor = &runner->gpus[flow->executor];
    /* What a duplex kernel loads is the data of the opposite flow. */
    const p2p_work *loaded =
        work->partner && work->partner->flow->role == P2P_ROLE_FUSED ? work->partner : work;
    p2p_op_args args = {
        .stream = executor->streams[flow->stream_slot].stream,
        .gpu = &runner->run->machine.gpus[flow->executor],
        .path = flow->path,
        .with_peer = flow->peer != P2P_NONE,
        .count = amount.count,
        .passes = flow->passes,
        .sms = flow->sms,
        .counts = &executor->output->counts[loaded->executor_index],
        .trace = flow->role == P2P_ROLE_MAIN ? &executor->output->trace : NULL,
    };
    describe_memory(runner, work, amount.bytes, &args);
    unsigned launches = flow->op->one_launch ? amount.count > 0 : amount.count;
    cudaError_t error = cudaSetDevice(executor->device);
    for (unsigned i = 0; i < launches && !error; i++)
        error = flow->op->enqueue(&args);
    if (flow->op->traced)
        work->result->executor_bytes += amount.count * sizeof(uint64_t);
    else if (flow->op->in_registers && loaded->src.at)
        loaded->result->executor_bytes += (uint64_t)launches * flow->passes *
                                          (uint64_t)p2p_op_moves(flow->op, (int64_t)amount.bytes);
    if (flow->op->atomics)
        work->result->added += amount.count;
    return error;
}
