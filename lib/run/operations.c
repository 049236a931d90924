/* What each operation queues. Which end executes it, and what it needs, is in model/test.c. */
#include "run/operations.h"

#define PINGPONG_PATIENCE (100 * P2P_MS)

static p2p_gpu_context *station_of(const p2p_runner *runner, const p2p_work *work)
{
    return &runner->gpus[work->flow->executor];
}

static cudaStream_t stream_of(const p2p_runner *runner, const p2p_work *work)
{
    return station_of(runner, work)->streams[work->flow->stream_slot].stream;
}

static p2p_span first_bytes(p2p_span span, size_t bytes)
{
    span.bytes = bytes;
    return span;
}

/* The tally for a kernel that is about to load and compare so many bytes. */
static p2p_verify_counts *expect(const p2p_runner *runner, p2p_work *work, size_t bytes)
{
    work->result->executor_bytes += bytes;
    return &station_of(runner, work)->output->counts[work->executor_index];
}

static p2p_trace *trace_of(const p2p_runner *runner, const p2p_work *work)
{
    return &station_of(runner, work)->output->trace;
}

static cudaError_t copy(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    const p2p_buffer *src = &runner->plan.buffers[work->flow->src.buffer];
    const p2p_buffer *dst = &runner->plan.buffers[work->flow->dst.buffer];
    cudaStream_t stream = stream_of(runner, work);
    if (src->kind != P2P_BUFFER_DEVICE || dst->kind != P2P_BUFFER_DEVICE)
        return cudaMemcpyAsync(work->dst.at, work->src.at, amount.bytes, cudaMemcpyDefault, stream);
    return cudaMemcpyPeerAsync(work->dst.at, runner->gpus[dst->gpu].device, work->src.at,
                               runner->gpus[src->gpu].device, amount.bytes, stream);
}

static cudaError_t store(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    return p2p_launch_write(stream_of(runner, work), first_bytes(work->dst, amount.bytes),
                            work->flow->sms);
}

static cudaError_t load(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    return p2p_launch_read(stream_of(runner, work), first_bytes(work->src, amount.bytes), 0,
                           work->flow->sms, expect(runner, work, amount.bytes));
}

static cudaError_t bulk_store(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    return p2p_launch_tma_write(stream_of(runner, work), first_bytes(work->dst, amount.bytes),
                                work->flow->sms);
}

static cudaError_t bulk_load(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    return p2p_launch_tma_read(stream_of(runner, work), first_bytes(work->src, amount.bytes),
                               work->flow->sms, expect(runner, work, amount.bytes));
}

/* What a link holds at 2 us: PCIe 5 to the host, and twice that for PCIe 6 or a peer. More is
 * slower there: 256 KiB cost an H100 2.5%. NVLink gets twice its 1.8 MB at 900 GB/s. */
static size_t bytes_in_flight(const p2p_runner *runner, const p2p_flow *flow)
{
    if (flow->path != P2P_PATH_PCIE)
        return 4 * P2P_MIB;
    bool roomy =
        flow->peer != P2P_NONE || runner->run->machine.gpus[flow->executor].pcie_max_gen > 5;
    return (roomy ? 256 : 128) * P2P_KIB;
}

static cudaError_t duplex(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    unsigned passes = work->flow->passes;
    size_t in_flight = bytes_in_flight(runner, work->flow);
    return p2p_launch_duplex(stream_of(runner, work), first_bytes(work->dst, amount.bytes),
                             first_bytes(work->partner->src, amount.bytes), passes, in_flight,
                             expect(runner, work->partner, passes * amount.bytes));
}

static cudaError_t store_to_team(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    p2p_span all = first_bytes(work->dst, amount.bytes);
    all.at = runner->shared.multicast[runner->plan.buffers[work->flow->dst.buffer].team].at;
    return p2p_launch_multicast(stream_of(runner, work), all);
}

static cudaError_t add_everywhere(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    work->result->added += amount.count;
    return p2p_launch_atomic_add(stream_of(runner, work), work->dst, amount.count);
}

static cudaError_t add_in_turn(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    work->result->added += amount.count;
    return p2p_launch_atomic_chain(stream_of(runner, work), work->dst, amount.count,
                                   expect(runner, work, amount.count * sizeof(uint64_t)),
                                   trace_of(runner, work));
}

static cudaError_t chase(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    return p2p_launch_chase(stream_of(runner, work), work->src, amount.count,
                            expect(runner, work, amount.count * sizeof(uint64_t)),
                            trace_of(runner, work));
}

/* Each side's mailbox is the other side's destination. */
static cudaError_t pingpong(const p2p_runner *runner, p2p_work *work, p2p_amount amount)
{
    return p2p_launch_pingpong(stream_of(runner, work), work->partner->dst, work->dst, amount.count,
                               PINGPONG_PATIENCE,
                               expect(runner, work, amount.count * sizeof(uint64_t)),
                               work->flow->role == P2P_ROLE_MAIN ? trace_of(runner, work) : NULL);
}

static const p2p_operation operations[17] = {
    [0] = {.enqueue = copy},
    [1] = {.enqueue = copy},
    [2] = {.enqueue = copy},
    [3] = {.enqueue = copy},
    [4] = {.enqueue = copy},
    [5] = {.enqueue = copy},
    [6] = {.enqueue = store},
    [7] = {.enqueue = load},
    [9] = {.enqueue = bulk_store},
    [10] = {.enqueue = bulk_load},
    [11] = {.enqueue = duplex},
    [16] = {.enqueue = store_to_team},
    [12] = {add_everywhere, .one_launch = true, .updates = true},
    [13] = {add_in_turn, .traced = true, .one_launch = true, .updates = true},
    [14] = {chase, .traced = true, .one_launch = true},
    [15] = {pingpong, .traced = true, .one_launch = true, .updates = true},
};

const p2p_operation *p2p_operation_of(const p2p_flow *flow)
{
    return &operations[flow->op - p2p_old_ops];
}
