/* The GPUs' side of virtual time: each queue takes its operations through their phases, and the
 * flows that are under way share what they have in common.
 *
 * An overloaded resource slows all of its flows by the same factor, and a flow runs at the pace
 * of the most overloaded resource on its route. */
#include "sim/model/engine.h"

#include <math.h>

#define DISPATCH_NS 2500.0 /* from the host's call to an idle queue */
#define RECORD_NS 1250.0
#define WAIT_NS 300.0
#define GATE_NS 1500.0       /* for a gate to begin waiting, and for it to see the host's flag */
#define BRIEF_NS 50.0        /* a flow this short is not worth sharing */
#define TIME_SLICE_NS SIM_MS /* for a gate to get its turn beside another process */
#define LOADED_LATENCY_GROWTH 2.0

static int number_of(const sim_queue *queue)
{
    return (int)(queue - sim_world->queues);
}

static void notify(void)
{
    sim_world->notices += !sim_process->noticed;
    sim_process->noticed = true;
}

int sim_own_active_queue(void)
{
    for (int i = 0; i < sim_world->active_count; i++)
        if (sim_active_queue(i)->rank == sim_process->rank)
            return sim_world->active[i];
    return P2P_UNKNOWN;
}

static bool reached(sim_mark mark)
{
    return sim_world->queues[mark.queue].ended >= mark.serial;
}

bool sim_poll(sim_mark mark)
{
    sim_queue *queue = &sim_world->queues[mark.queue];
    if (!reached(mark) && (!queue->watched || mark.serial < queue->watched))
        queue->watched = mark.serial;
    return reached(mark);
}

static double shared_rate(const sim_flow *flow)
{
    int peak = 0;
    for (int i = 0; i < flow->use_count; i++)
        peak = P2P_MAX(peak, sim_world->demand[flow->uses[i].resource]);
    double load = (double)peak / SIM_FULL_LOAD;
    /* Queues, and so delays, build up only as a link nears saturation. */
    if (flow->is_latency)
        return flow->rate / (1 + LOADED_LATENCY_GROWTH * pow(P2P_MIN(load, 1), 8));
    int writes =
        flow->collapsing_writer >= 0 ? sim_world->collapsing_writes[flow->collapsing_writer] : 0;
    double rate = flow->rate / P2P_MAX(load, 1);
    return writes > 1 ? P2P_MIN(rate, SIM_COLLAPSED_GBS / writes) : rate;
}

static void update_rate(sim_queue *queue)
{
    double rate = shared_rate(&queue->flow);
    if (rate == queue->rate)
        return;
    queue->left -= queue->rate * (sim_world->now_ns - queue->updated_ns);
    queue->updated_ns = sim_world->now_ns;
    queue->rate = rate;
    sim_enter_phase(queue, SIM_FLOWING, P2P_MAX(queue->left, 0) / rate);
}

/* Adds a flow's loads, or with -1 removes them. Other flows need new rates only if a resource
 * is, or was, overloaded. */
static void add_load(const sim_flow *flow, int sign)
{
    bool contended = sim_world->latency_flows > 0 || flow->collapsing_writer >= 0;
    for (int i = 0; i < flow->use_count; i++) {
        int *demand = &sim_world->demand[flow->uses[i].resource], before = *demand;
        *demand += sign * flow->uses[i].load;
        contended |= P2P_MAX(before, *demand) > SIM_FULL_LOAD;
    }
    if (flow->is_latency)
        sim_world->latency_flows += sign;
    if (flow->collapsing_writer >= 0)
        sim_world->collapsing_writes[flow->collapsing_writer] += sign;
    sim_world->shares_stale |= contended && !flow->is_latency;
}

void sim_start_flow(sim_queue *queue)
{
    const sim_flow *flow = &queue->flow;
    queue->flowed_ns = sim_world->now_ns;
    if (flow->amount < BRIEF_NS * flow->rate) {
        sim_enter_phase(queue, SIM_ENDING, flow->amount / flow->rate);
        return;
    }
    add_load(flow, 1);
    queue->left = flow->amount;
    queue->rate = 0;
    update_rate(queue);
}

static p2p_gate *gate_of(const sim_queue *queue)
{
    return sim_local_address(&sim_processes[queue->rank], sim_head(queue)->work.from.span.at);
}

static uint32_t ticket_of(const sim_queue *queue)
{
    return (uint32_t)sim_head(queue)->work.value;
}

static void leave_gate(sim_queue *queue, double delay_ns)
{
    int i = 0;
    while (sim_world->gated[i] != number_of(queue))
        i++;
    sim_world->gated[i] = sim_world->gated[--sim_world->gated_count];
    sim_enter_phase(queue, SIM_ENDING, delay_ns);
}

static void find_next_due(void)
{
    double next_ns = INFINITY;
    for (int i = 0; i < sim_world->active_count; i++)
        next_ns = P2P_MIN(next_ns, sim_world->due_ns[i]);
    sim_world->next_due_ns = next_ns;
}

void sim_check_gates(void)
{
    for (int i = sim_world->gated_count; i-- > 0;) {
        sim_queue *queue = &sim_world->queues[sim_world->gated[i]];
        if (gate_of(queue)->open == ticket_of(queue)) {
            leave_gate(queue, GATE_NS);
            find_next_due();
        }
    }
}

static void arrive_at_gate(sim_queue *queue)
{
    gate_of(queue)->arrived = ticket_of(queue);
    notify();
    sim_world->gated[sim_world->gated_count++] = number_of(queue);
    sim_enter_phase(queue, SIM_GATED, (double)sim_head(queue)->work.timeout_ns);
    sim_check_gates();
}

/* Nothing of a poisoned process runs again. */
void sim_poison(cudaError_t error)
{
    sim_process->poison = error;
    notify();
    for (int i = 0; i < sim_world->active_count; i++) {
        sim_queue *queue = sim_active_queue(i);
        if (queue->rank != sim_process->rank)
            continue;
        if (queue->phase == SIM_GATED)
            leave_gate(queue, 0);
        sim_enter_phase(queue, SIM_HUNG, INFINITY);
    }
}

static void start_work(sim_queue *queue)
{
    if (sim_head(queue)->work.kind == SIM_GATE)
        arrive_at_gate(queue);
    else if (queue->flow.poison)
        sim_poison(queue->flow.poison);
    else if (queue->flow.hangs)
        sim_enter_phase(queue, SIM_HUNG, INFINITY);
    else if (!sim_meet_other_ranks(queue))
        sim_start_flow(queue);
}

static sim_queue *first_queue_of_gpu(const sim_queue *queue)
{
    return &sim_world->queues[number_of(queue) / SIM_QUEUES_PER_GPU * SIM_QUEUES_PER_GPU];
}

static bool take_engine(sim_queue *queue)
{
    if (sim_head(queue)->work.kind != SIM_PEER_COPY || !sim_reads(SIM_ONE_ENGINE))
        return true;
    const sim_queue *siblings = first_queue_of_gpu(queue);
    for (int i = 0; i < SIM_QUEUES_PER_GPU; i++)
        if (siblings[i].has_engine)
            return &siblings[i] == queue;
    return queue->has_engine = true;
}

/* The queues that wait for the engine ask for it again. */
static void release_engine(sim_queue *queue)
{
    sim_queue *siblings = first_queue_of_gpu(queue);
    for (int i = 0; queue->has_engine && i < SIM_QUEUES_PER_GPU; i++)
        if (siblings[i].phase == SIM_NO_ENGINE)
            sim_enter_phase(&siblings[i], SIM_DISPATCHING, WAIT_NS);
    queue->has_engine = false;
}

static void begin(sim_queue *queue)
{
    const sim_op *op = sim_head(queue);
    if (op->ready_ns > sim_world->now_ns && queue->phase != SIM_DISPATCHING) {
        sim_enter_phase(queue, SIM_DISPATCHING, op->ready_ns - sim_world->now_ns);
    } else if (op->kind == SIM_OP_RECORD) {
        sim_enter_phase(queue, SIM_ENDING, RECORD_NS);
    } else if (op->kind == SIM_OP_WAIT && reached(op->awaited)) {
        sim_enter_phase(queue, SIM_ENDING, WAIT_NS);
    } else if (op->kind == SIM_OP_WAIT) {
        sim_world->waiting_count++;
        sim_enter_phase(queue, SIM_WAITING, INFINITY);
        release_engine(queue);
    } else if (op->work.kind == SIM_GATE) {
        bool busy = sim_find_fault(SIM_BUSY, op->work.device, SIM_ANY);
        sim_enter_phase(queue, SIM_STARTING, busy ? TIME_SLICE_NS : GATE_NS);
    } else if (!take_engine(queue)) {
        sim_enter_phase(queue, SIM_NO_ENGINE, INFINITY);
    } else {
        sim_plan_flow(&op->work, queue->ended * SIM_MAX_QUEUES + number_of(queue), &queue->flow);
        sim_begin_effects(&op->work, queue);
        sim_enter_phase(queue, SIM_STARTING, queue->flow.startup_ns);
    }
}

static void end_record(const sim_queue *queue)
{
    sim_timer *timer = &sim_process->timers[sim_head(queue)->event];
    if (timer->record.queue == number_of(queue) && timer->record.serial == queue->ended)
        timer->time_ns = sim_world->now_ns;
    for (int i = 0; sim_world->waiting_count > 0 && i < sim_world->active_count; i++) {
        sim_queue *other = sim_active_queue(i);
        if (other->phase == SIM_WAITING && reached(sim_head(other)->awaited)) {
            sim_world->waiting_count--;
            sim_enter_phase(other, SIM_ENDING, WAIT_NS);
        }
    }
}

static void deactivate(sim_queue *queue)
{
    int last = --sim_world->active_count;
    sim_active_queue(last)->position = queue->position;
    sim_world->active[queue->position] = sim_world->active[last];
    sim_world->due_ns[queue->position] = sim_world->due_ns[last];
    queue->phase = SIM_IDLE;
    release_engine(queue);
}

static void end(sim_queue *queue)
{
    int index = queue->first;
    sim_op *op = sim_head(queue);
    if (op->kind == SIM_OP_WORK && !sim_leave_other_ranks(queue))
        return;
    queue->ended++;
    if (op->kind == SIM_OP_RECORD)
        end_record(queue);
    else if (op->kind == SIM_OP_WORK && op->work.kind != SIM_GATE)
        sim_end_effects(&op->work, queue);
    if (queue->watched && queue->ended >= queue->watched) {
        queue->watched = 0;
        notify();
    }
    queue->first = op->next;
    op->next = sim_world->free_op;
    sim_world->free_op = index;
    if (queue->first)
        begin(queue);
    else
        deactivate(queue);
}

static void advance(sim_queue *queue)
{
    sim_process_state *caller = sim_process;
    sim_process = &sim_processes[queue->rank];
    switch (queue->phase) {
    case SIM_DISPATCHING:
        begin(queue);
        break;
    case SIM_STARTING:
        start_work(queue);
        break;
    case SIM_GATED:
        gate_of(queue)->expired = ticket_of(queue);
        notify();
        leave_gate(queue, 0);
        break;
    case SIM_AWAITING_PEER:
        queue->stalled = true;
        end(queue);
        break;
    case SIM_FLOWING:
        add_load(&queue->flow, -1);
        end(queue);
        break;
    default:
        end(queue);
    }
    sim_process = caller;
}

void sim_step(void)
{
    sim_world->now_ns = sim_world->next_due_ns;
    /* Backwards, since a queue that falls idle is replaced by the last one. */
    for (int i = sim_world->active_count; i-- > 0;)
        if (sim_world->due_ns[i] <= sim_world->now_ns)
            advance(sim_active_queue(i));
    for (int i = 0; sim_world->shares_stale && i < sim_world->active_count; i++)
        if (sim_active_queue(i)->phase == SIM_FLOWING && sim_world->due_ns[i] > sim_world->now_ns)
            update_rate(sim_active_queue(i));
    sim_world->shares_stale = false;
    find_next_due();
}

static int take_op(void)
{
    int index = sim_world->free_op;
    if (index)
        sim_world->free_op = sim_world->ops[index].next;
    else if (sim_world->used_ops + 1 == SIM_MAX_OPS)
        sim_abort("capacity", "the simulator holds %d queued operations", SIM_MAX_OPS);
    return index ? index : ++sim_world->used_ops;
}

sim_mark sim_enqueue(int number, const sim_op *op)
{
    sim_queue *queue = &sim_world->queues[number];
    int index = take_op();
    sim_op *queued = &sim_world->ops[index];
    *queued = *op;
    queued->next = 0;
    queued->ready_ns = sim_own_time() + DISPATCH_NS;
    if (queue->first) {
        sim_world->ops[queue->last].next = index;
    } else {
        queue->first = index;
        queue->position = sim_world->active_count++;
        sim_world->active[queue->position] = number;
        begin(queue);
    }
    queue->last = index;
    return (sim_mark){number, ++queue->submitted};
}
