/* Work that needs other GPUs' work to be running too: a ping-pong, a collective, and NCCL's sends
 * and receives. Until then its queue is in the phase SIM_AWAITING_PEER. */
#include "sim/model/collective.h"
#include "sim/model/engine.h"

#include <math.h>
#include <string.h>

#define SEND_NS (4 * SIM_US) /* for NCCL's kernel and proxy thread, beyond the trip */

static void await_peer(sim_queue *queue)
{
    const sim_work *work = &sim_head(queue)->work;
    sim_enter_phase(queue, SIM_AWAITING_PEER,
                    work->timeout_ns ? (double)work->timeout_ns : INFINITY);
}

static void poison_owner(const sim_queue *queue, cudaError_t error)
{
    sim_process_state *caller = sim_process;
    sim_process = &sim_processes[queue->rank];
    if (error)
        sim_poison(error);
    sim_process = caller;
}

/* The side that comes second finds the first one waiting, and both then take the same time. */
static void pair_up(sim_queue *queue)
{
    const sim_work *work = &sim_head(queue)->work;
    for (int i = 0; i < sim_world->active_count; i++) {
        sim_queue *other = sim_active_queue(i);
        const sim_work *reply = &sim_head(other)->work;
        if (other->phase != SIM_AWAITING_PEER || reply->kind != SIM_PINGPONG ||
            reply->from.span.at != work->to.span.at || reply->to.span.at != work->from.span.at ||
            !reply->trace == !work->trace || reply->count != work->count)
            continue;
        queue->mismatched |=
            work->from.span.key != reply->to.span.key || other->flow.damages_stores;
        other->mismatched |=
            reply->from.span.key != work->to.span.key || queue->flow.damages_stores;
        double duration_ns =
            queue->flow.amount / queue->flow.rate + other->flow.amount / other->flow.rate;
        queue->flowed_ns = other->flowed_ns = sim_world->now_ns;
        sim_enter_phase(queue, SIM_ENDING, duration_ns);
        sim_enter_phase(other, SIM_ENDING, duration_ns);
        return;
    }
    await_peer(queue);
}

/* Finds the queues, by rank, whose first operation belongs with this one's and is in the same
 * phase. Returns whether those of all ranks are. */
static bool find_members(const sim_queue *queue, sim_queue **queues, const sim_work **members)
{
    const sim_collective *own = &sim_head(queue)->work.collective;
    int found = 0;
    memset(queues, 0, (size_t)own->ranks * sizeof(sim_queue *));
    for (int i = 0; i < sim_world->active_count; i++) {
        sim_queue *other = sim_active_queue(i);
        const sim_work *work = &sim_head(other)->work;
        if (other->phase != queue->phase || sim_head(other)->kind != SIM_OP_WORK ||
            work->kind != SIM_COLLECTIVE || work->collective.group != own->group ||
            work->collective.sequence != own->sequence)
            continue;
        if (work->collective.shape != own->shape || queues[work->collective.rank])
            sim_abort(
                "collective",
                "two ranks differ in the size or the kind of operation %llu, or have one number",
                (unsigned long long)own->sequence);
        queues[work->collective.rank] = other;
        members[work->collective.rank] = work;
        found++;
    }
    return found == own->ranks;
}

/* Each rank's flow stands for its share of the traffic, for the sake of its NVLinks' sleep. */
static double wake_links(sim_queue *queue, const sim_work *next)
{
    const sim_work *work = &sim_head(queue)->work;
    sim_work transfer = sim_transfer_between(work->device, next->device, false,
                                             work->collective.algorithm == SIM_NCCL);
    sim_plan_flow(&transfer, 0, &queue->flow);
    queue->flow.amount = (double)work->from.span.bytes;
    queue->flow.startup_ns = 0;
    sim_wake_nvlinks(&queue->flow);
    return queue->flow.startup_ns;
}

/* The last rank to begin starts them all, and they end together. */
static void join_collective(sim_queue *queue)
{
    const sim_work *work = &sim_head(queue)->work, *members[SIM_MAX_GPUS];
    sim_queue *queues[SIM_MAX_GPUS];
    int count = work->collective.ranks;
    if (work->collective.aborted || sim_has_stalled(work)) {
        sim_enter_phase(queue, SIM_AWAITING_PEER, 0);
        return;
    }
    await_peer(queue);
    sim_check_reserved_bytes(work);
    if (!find_members(queue, queues, members))
        return;
    const sim_collective_cost *cost = sim_cost_of_collective(members, count);
    for (int rank = 0; rank < count; rank++)
        poison_owner(queues[rank], cost->poison[rank]);
    for (int gpu = 0; gpu < sim_world->gpu_count && !cost->stalls; gpu++) {
        sim_world->gpus[gpu].port_sent_bytes += cost->port_bytes[0][gpu];
        sim_world->gpus[gpu].port_received_bytes += cost->port_bytes[1][gpu];
    }
    double waking_ns = 0;
    for (int rank = 0; rank < count && !cost->stalls; rank++)
        waking_ns = fmax(waking_ns, wake_links(queues[rank], members[(rank + 1) % count]));
    for (int rank = 0; rank < count && !cost->stalls; rank++) {
        queues[rank]->mismatched = cost->damaged[rank];
        sim_enter_phase(queues[rank], SIM_ENDING, waking_ns + cost->duration_ns);
    }
}

/* The first rank to end writes all outputs, while the others' operations are still there. */
static void leave_collective(const sim_queue *queue)
{
    const sim_work *members[SIM_MAX_GPUS];
    sim_queue *queues[SIM_MAX_GPUS];
    bool damaged[SIM_MAX_GPUS];
    if (queue->stalled || queue->exchanged || !find_members(queue, queues, members))
        return;
    int count = sim_head(queue)->work.collective.ranks;
    for (int rank = 0; rank < count; rank++) {
        damaged[rank] = queues[rank]->mismatched;
        queues[rank]->exchanged = true;
    }
    sim_exchange_data(members, count, damaged);
}

static void start_send(sim_queue *sender, sim_queue *receiver)
{
    const sim_work *work = &sim_head(sender)->work;
    const sim_operand *to = &sim_head(receiver)->work.to;
    if (to->span.bytes != work->from.span.bytes)
        sim_abort("collective", "a send and its receive differ in size");
    sim_work transfer = sim_transfer_between(work->device, to->owner, false, true);
    sim_flow *flow = &sender->flow;
    sim_plan_flow(&transfer,
                  sim_hash(work->collective.group + sender->ended, (uint64_t)work->device), flow);
    flow->amount = (double)to->span.bytes;
    flow->startup_ns = SEND_NS + flow->trip_ns;
    sim_wake_nvlinks(flow);
    sender->receiver = (int)(receiver - sim_world->queues);
    poison_owner(sender, flow->poison);
    if (flow->poison || flow->hangs || flow->drops_stores)
        return;
    flow->amount += flow->startup_ns * flow->rate;
    sim_start_flow(sender);
}

static bool is_posted(const sim_queue *queue)
{
    bool running = queue->phase == SIM_AWAITING_PEER || queue->phase == SIM_FLOWING ||
                   queue->phase == SIM_ENDING;
    return running && sim_head(queue)->kind == SIM_OP_WORK &&
           sim_head(queue)->work.kind == SIM_SEND_RECEIVE &&
           !sim_head(queue)->work.collective.aborted;
}

static void start_if_matched(sim_queue *sender, sim_queue *receiver)
{
    const sim_collective *send = &sim_head(sender)->work.collective,
                         *receive = &sim_head(receiver)->work.collective;
    if (sender->sending && sender->receiver == SIM_ANY && receiver->receiving &&
        send->group == receive->group && send->send_to == receive->rank &&
        receive->receive_from == send->rank && send->sequence == receive->receive_sequence)
        start_send(sender, receiver);
}

static void post_send_and_receive(sim_queue *queue)
{
    const sim_work *work = &sim_head(queue)->work;
    queue->sending = work->from.span.at;
    queue->receiving = work->to.span.at;
    queue->receiver = SIM_ANY;
    await_peer(queue);
    for (int i = 0; i < sim_world->active_count && is_posted(queue); i++) {
        sim_queue *other = sim_active_queue(i);
        if (is_posted(other)) {
            start_if_matched(queue, other);
            start_if_matched(other, queue);
        }
    }
}

/* A receiver that has been aborted meanwhile gets nothing. */
static void deliver(sim_queue *sender)
{
    sim_queue *receiver = &sim_world->queues[sender->receiver];
    const sim_work *work = &sim_head(sender)->work;
    sender->sending = false;
    sim_count_port_bytes(&sender->flow, (double)work->from.span.bytes);
    if (!receiver->first || !is_posted(receiver) ||
        sim_head(receiver)->work.collective.group != work->collective.group)
        return;
    sim_deliver(&sim_head(receiver)->work.to, &work->from, sender->flow.damages_stores);
    receiver->receiving = false;
    if (receiver != sender && !receiver->sending)
        sim_enter_phase(receiver, SIM_ENDING, 0);
}

bool sim_meet_other_ranks(sim_queue *queue)
{
    switch (sim_head(queue)->work.kind) {
    case SIM_PINGPONG:
        pair_up(queue);
        return true;
    case SIM_COLLECTIVE:
        join_collective(queue);
        return true;
    case SIM_SEND_RECEIVE:
        post_send_and_receive(queue);
        return true;
    default:
        return false;
    }
}

bool sim_leave_other_ranks(sim_queue *queue)
{
    const sim_work *work = &sim_head(queue)->work;
    if (work->kind == SIM_COLLECTIVE)
        leave_collective(queue);
    if (work->kind != SIM_SEND_RECEIVE || work->collective.aborted)
        return true;
    if (queue->sending)
        deliver(queue);
    if (queue->receiving)
        await_peer(queue);
    return !queue->receiving;
}

void sim_abort_group(uint64_t group, int rank)
{
    for (int i = 0; i < sim_world->active_count; i++) {
        sim_queue *queue = sim_active_queue(i);
        for (int index = queue->first; index; index = sim_world->ops[index].next) {
            sim_work *work = &sim_world->ops[index].work;
            if (sim_world->ops[index].kind != SIM_OP_WORK || work->collective.group != group ||
                work->collective.rank != rank)
                continue;
            work->collective.aborted = true;
            work->timeout_ns = 1;
            if (index == queue->first && queue->phase == SIM_AWAITING_PEER)
                await_peer(queue);
        }
    }
}
