/* Streams and events on the engine's queues, and what their calls cost the host. */
#include "sim/model/collective.h"

#include <math.h>
#include <signal.h>

#define CALL_NS 200.0
#define LAUNCH_NS 3300.0
#define STAGED_COPY_NS (2 * LAUNCH_NS) /* one copy to the host, and one from it */
#define EVENT_CALL_NS 1000.0
#define CREATE_STREAM_NS (20 * SIM_US)

/* A stream's handle is its queue, and an event's handle is its timer. */
static int queue_of(cudaStream_t stream)
{
    return (int)((sim_queue *)stream - sim_world->queues);
}

static int *streams_in(int queue)
{
    return &sim_world->gpus[queue / SIM_QUEUES_PER_GPU].streams[queue % SIM_QUEUES_PER_GPU];
}

cudaError_t sim_backend_enter(void)
{
    if (sim_find_fault(SIM_KILL_RANK, sim_process->rank, SIM_ANY)) {
        sim_leave_world();
        raise(SIGKILL);
    }
    if (sim_find_fault(SIM_HANG_RANK, sim_process->rank, SIM_ANY))
        sim_hang();
    sim_spend(CALL_NS, 1);
    return sim_process->poison;
}

cudaError_t sim_backend_take_error(void)
{
    return cudaSuccess;
}

bool sim_backend_busy(void)
{
    return sim_own_active_queue() != P2P_UNKNOWN;
}

cudaError_t sim_backend_architecture(int device, int *architecture)
{
    int own = sim_world->machine.compute_capability;
    *architecture = sim_world->built_for ? sim_world->built_for : own;
    bool lacking = sim_find_fault(SIM_NO_KERNEL_IMAGE, sim_process->visible[device], SIM_ANY);
    return lacking || *architecture > own ? cudaErrorNoKernelImageForDevice : cudaSuccess;
}

cudaError_t sim_backend_create_stream(int device, cudaStream_t *stream)
{
    int first = sim_process->visible[device] * SIM_QUEUES_PER_GPU +
                sim_process->seats[device] * sim_process->connections;
    int least_used = first;
    for (int queue = first; queue < first + sim_process->connections; queue++)
        if (*streams_in(queue) < *streams_in(least_used))
            least_used = queue;
    ++*streams_in(least_used);
    sim_world->queues[least_used].rank = sim_process->rank;
    *stream = (cudaStream_t)&sim_world->queues[least_used];
    sim_spend(CREATE_STREAM_NS, 0);
    return cudaSuccess;
}

cudaError_t sim_backend_destroy_stream(cudaStream_t stream)
{
    --*streams_in(queue_of(stream));
    return cudaSuccess;
}

static cudaError_t check(sim_mark mark, bool block)
{
    sim_spend(EVENT_CALL_NS / 2, 0);
    if (block)
        return sim_wait_for(mark);
    SIM_TRY(sim_process->poison);
    return sim_poll(mark) ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t sim_backend_check_stream(cudaStream_t stream, bool block)
{
    return check((sim_mark){queue_of(stream), ((sim_queue *)stream)->submitted}, block);
}

/* Blocks while the queue is full. */
static cudaError_t enqueue(cudaStream_t stream, const sim_op *op, double cost_ns, sim_mark *mark)
{
    const sim_queue *queue = (sim_queue *)stream;
    uint64_t depth = (uint64_t)sim_queue_depth() + 1;
    sim_spend(cost_ns, 0);
    if (queue->submitted - queue->ended > depth)
        sim_wait_for((sim_mark){queue_of(stream), queue->submitted - depth});
    SIM_TRY(sim_process->poison);
    *mark = sim_enqueue(queue_of(stream), op);
    return cudaSuccess;
}

static void to_gpu(sim_operand *operand, int executor)
{
    if (operand->multicast) /* the range has no one owner */
        operand->owner = executor;
    else if (operand->span.at && operand->owner != SIM_HOST)
        operand->owner = sim_gpu_of(operand->owner);
    sim_resolve_mapping(operand);
}

static void stick_if_chosen(const sim_work *work)
{
    int from = work->from.span.at ? work->from.owner : work->device;
    int to = work->to.span.at ? work->to.owner : work->device;
    if (work->kind != SIM_GATE && sim_find_fault(SIM_STUCK, from, to))
        sim_hang();
}

cudaError_t sim_backend_submit(cudaStream_t stream, const sim_work *work)
{
    sim_op op = {.kind = SIM_OP_WORK, .work = *work};
    sim_mark mark;
    op.work.device = sim_process->visible[work->device];
    to_gpu(&op.work.to, op.work.device);
    to_gpu(&op.work.from, op.work.device);
    if (work->collective.operation)
        sim_identify_all_reduce(&op.work);
    stick_if_chosen(&op.work);
    SIM_TRY(enqueue(stream, &op, work->staged ? STAGED_COPY_NS : LAUNCH_NS, &mark));
    /* The host itself moves pageable memory, through the driver's own pinned buffers. */
    bool blocks = work->to.pageable || work->from.pageable || sim_process->launch_blocking;
    return blocks ? sim_wait_for(mark) : cudaSuccess;
}

cudaError_t sim_backend_create_event(unsigned flags, cudaEvent_t *event)
{
    (void)flags;
    sim_timer *timer;
    do
        timer = &sim_process->timers[sim_process->next_timer++ % SIM_MAX_EVENTS];
    while (timer->live);
    *timer = (sim_timer){.live = true};
    *event = (cudaEvent_t)timer;
    sim_spend(EVENT_CALL_NS, 0);
    return cudaSuccess;
}

cudaError_t sim_backend_destroy_event(cudaEvent_t event)
{
    ((sim_timer *)event)->live = false;
    return cudaSuccess;
}

cudaError_t sim_backend_check_event(cudaEvent_t event, bool block)
{
    return check(((sim_timer *)event)->record, block);
}

cudaError_t sim_backend_record(cudaEvent_t event, cudaStream_t stream)
{
    sim_timer *timer = (sim_timer *)event;
    sim_op op = {.kind = SIM_OP_RECORD, .event = (int)(timer - sim_process->timers)};
    return enqueue(stream, &op, EVENT_CALL_NS, &timer->record);
}

cudaError_t sim_backend_wait_event(cudaStream_t stream, cudaEvent_t event)
{
    sim_op op = {.kind = SIM_OP_WAIT, .awaited = ((sim_timer *)event)->record};
    sim_mark mark;
    return enqueue(stream, &op, EVENT_CALL_NS, &mark);
}

cudaError_t sim_backend_elapsed(cudaEvent_t start, cudaEvent_t end, float *ms)
{
    const sim_timer *first = (sim_timer *)start, *second = (sim_timer *)end;
    double tick_ns = sim_reads(SIM_COARSE_EVENTS) ? 500 : 32;
    if (!sim_poll(first->record) || !sim_poll(second->record))
        return cudaErrorNotReady;
    double ticks = floor(second->time_ns / tick_ns) - floor(first->time_ns / tick_ns);
    *ms = (float)(ticks * tick_ns / SIM_MS);
    sim_spend(EVENT_CALL_NS, 0);
    return cudaSuccess;
}
