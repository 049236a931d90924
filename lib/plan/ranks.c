/* The job of an operation whose ranks wait for each other: a collective, or a network transfer. */
#include "plan/builder.h"

#include <string.h>

/* NCCL's own kernels take up to 32 SMs. Ours must leave room for the next operation's blocks. */
#define MOST_SMS 32

/* Idle NVLinks sleep, and a small operation does not reach all of them. One of this size does. */
#define WAKE_BYTES (8 * P2P_MIB)

static int64_t wake_bytes(const p2p_builder *builder, const p2p_ranks *ranks, const p2p_row *row)
{
    const p2p_collective *collective = row->test->op->collective;
    bool nvlink = false;
    for (int i = 1; i < ranks->count; i++)
        nvlink |= p2p_path_is_nvlink(
            p2p_machine_link(builder->machine, ranks->slots[0], ranks->slots[i])->path);
    if (!collective || !nvlink || 2 * row->bytes > WAKE_BYTES)
        return 0;
    return p2p_collective_size(collective, WAKE_BYTES, ranks->count);
}

static int sms_of(const p2p_builder *builder, const p2p_ranks *ranks)
{
    int sms = MOST_SMS;
    for (int i = 0; i < ranks->count; i++)
        sms = P2P_MIN(sms, builder->machine->gpus[ranks->slots[i]].info.sm_count / 2);
    return P2P_MAX(sms, 1);
}

static p2p_buffer_kind buffer_kind(const p2p_builder *builder, const p2p_ranks *ranks)
{
    const p2p_gpu *gpus = builder->machine->gpus;
    for (int i = 1; i < ranks->count && p2p_op_maps_all_ranks(builder->batch.test->op); i++)
        if (gpus[ranks->slots[i]].rank != gpus[ranks->slots[0]].rank)
            return P2P_BUFFER_SHARED;
    return P2P_BUFFER_DEVICE;
}

/* The regions lie at the same offsets in every rank's buffer. */
static p2p_status take_regions(p2p_builder *builder, p2p_buffer_kind kind, p2p_flow *flow)
{
    const p2p_op *op = flow->op;
    p2p_buffer buffer = {kind, flow->executor, .numa_node = P2P_NONE};
    bool both = op->collective || op->round_trip, sends = flow->role == P2P_ROLE_MAIN;
    int64_t bytes = (int64_t)p2p_round_up(flow->bytes, 4 * P2P_KIB) + flow->wake_bytes;
    p2p_region reserved;
    if (op->collective)
        P2P_TRY(p2p_take_region(builder, buffer, op->collective->reserved_bytes, &reserved));
    if (both || sends)
        P2P_TRY(p2p_take_region(builder, buffer, bytes, &flow->src));
    if (both || !sends)
        P2P_TRY(p2p_take_region(builder, buffer, bytes, &flow->dst));
    return P2P_OK;
}

p2p_status p2p_add_ranks_job(p2p_builder *builder, const p2p_ranks *ranks, int row_index, int stage)
{
    p2p_plan *plan = builder->plan;
    const p2p_row *row = &builder->run->rows[row_index];
    p2p_job *job = P2P_APPEND(plan->jobs, plan->job_count);
    if (!job)
        return P2P_ERR_MEMORY;
    *job = (p2p_job){(int)plan->flow_count,
                     ranks->count,
                     stage,
                     .soak = row->series == P2P_SERIES_SOAK,
                     .batch = builder->batch_number,
                     .multicast = P2P_NONE};
    if (builder->taken)
        memset(builder->taken, 0, builder->taken_count * sizeof *builder->taken);
    const p2p_flow shared = {.op = row->test->op,
                             .path = row->path,
                             .row = row_index,
                             .total_row = P2P_NONE,
                             .peer = P2P_NONE,
                             .sms = sms_of(builder, ranks),
                             .bytes = row->bytes,
                             .passes = 1,
                             .wake_bytes = wake_bytes(builder, ranks, row),
                             .moved_bytes = row->bytes,
                             .src = {P2P_NONE, 0},
                             .dst = {P2P_NONE, 0}};
    p2p_buffer_kind kind = buffer_kind(builder, ranks);
    for (int i = 0; i < ranks->count; i++) {
        p2p_flow *flow = P2P_APPEND(plan->flows, plan->flow_count);
        if (!flow)
            return P2P_ERR_MEMORY;
        *flow = shared;
        flow->role = i == 0 ? P2P_ROLE_MAIN : P2P_ROLE_MEMBER;
        flow->executor = ranks->slots[i];
        P2P_TRY(take_regions(builder, kind, flow));
    }
    return P2P_OK;
}
