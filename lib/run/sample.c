/* The one timing loop.
 *
 *   1. The owners fill the sources and poison the destinations.
 *   2. A gate kernel holds each executing GPU while the host queues every flow behind it, so
 *      that the events between the operations time the GPU and not the host.
 *   3. The host opens all gates at once, and polls until the flows end or time out.
 *   4. The owners verify.
 *
 * Nothing here waits without a deadline, and nothing that may block is called behind a gate. */
#include "run/sample.h"

#include "probe/os.h"
#include "run/data.h"
#include "run/enqueue.h"
#include "run/figures.h"

#include <math.h>

/* Far longer than queueing a round takes, and far shorter than a display watchdog allows. */
#define GATE_TIMEOUT_NS (200 * P2P_MS)
#define SMOKE_TEST_TIMEOUT_NS (2 * P2P_SECOND)
/* A sample that was sized for a healthy link still ends in this time if it falls to the slowest. */
#define SAMPLE_TIMEOUT_NS (5 * P2P_SECOND)
#define HEARTBEAT_PERIOD_NS (500 * P2P_MS)
#define LINK_READING_PERIOD_NS (500 * P2P_MS)
/* In GB/s, under the slowest link on record that still worked: 0.2, through an IOMMU. */
#define SLOWEST_RATE 0.15

static size_t gpu_count(const p2p_runner *runner)
{
    return runner->run->machine.gpu_count;
}

static bool queues_here(const p2p_runner *runner, const p2p_work *work)
{
    return work->flow->role != P2P_ROLE_FUSED && work->flow->role != P2P_ROLE_RECEIVER &&
           p2p_is_ours(runner, work->flow->executor);
}

static const p2p_stream_slot *stream_of(const p2p_runner *runner, const p2p_work *work)
{
    return &runner->gpus[work->flow->executor].streams[work->flow->stream_slot];
}

static bool has_event(const p2p_work *work, int phase)
{
    return work->job->overlap || phase == P2P_LEAD || phase == P2P_TIMED;
}

/* cudaErrorNotReady if the deadline passes first. */
static cudaError_t await(p2p_runner *runner, cudaEvent_t event, int64_t deadline_ns)
{
    for (;;) {
        int64_t now_ns = p2p_os_now_ns(); /* read first, in case we are descheduled */
        cudaError_t error = cudaEventQuery(event);
        if (error != cudaErrorNotReady || now_ns > deadline_ns)
            return error;
        if (now_ns > runner->heartbeat_ns + HEARTBEAT_PERIOD_NS) {
            runner->heartbeat_ns = now_ns;
            (void)p2p_notify_progress(runner, NULL, 0);
        }
        p2p_os_pause();
    }
}

/* Under MPS another client can hold every SM for as long as it likes, which is no fault. */
static p2p_status give_up_on_owner(p2p_runner *runner, int slot)
{
    runner->wedged = true;
    if (runner->run->machine.gpus[slot].mps == 1)
        return p2p_fail(P2P_ERR_TIMEOUT,
                        "gpu%d is shared through MPS, and gave this process no turn",
                        runner->gpus[slot].device);
    for (p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        work->result->executor_hung = work->flow->executor == slot;
        work->result->peer_hung = work->flow->peer == slot;
    }
    return p2p_fail(P2P_ERR_TIMEOUT, "gpu%d does not finish filling or checking its own memory",
                    runner->gpus[slot].device);
}

/* Waits for what the owners were given to do. */
static p2p_status await_owners(p2p_runner *runner, p2p_status queued)
{
    P2P_TRY(queued);
    int64_t deadline_ns = p2p_os_now_ns() + SAMPLE_TIMEOUT_NS;
    for (int waiting = 0; waiting < 2; waiting++)
        for (p2p_gpu_context *gpu = runner->gpus; gpu < runner->gpus + gpu_count(runner); gpu++) {
            if (!gpu->involved)
                continue;
            cudaError_t error =
                waiting ? await(runner, gpu->fence, deadline_ns) : cudaSetDevice(gpu->device);
            if (!error && !waiting)
                error = cudaEventRecord(gpu->fence, gpu->streams[0].stream);
            if (error == cudaErrorNotReady)
                return give_up_on_owner(runner, (int)(gpu - runner->gpus));
            P2P_TRY(p2p_cuda(error, "waiting for gpu%d", gpu->device));
        }
    return P2P_OK;
}

static cudaError_t record(const p2p_runner *runner, const p2p_work *work, int phase)
{
    const p2p_stream_slot *slot = stream_of(runner, work);
    cudaError_t error = cudaSetDevice(runner->gpus[work->flow->executor].device);
    return error ? error : cudaEventRecord(slot->after[phase], slot->stream);
}

static p2p_status flow_failed(const p2p_runner *runner, const p2p_work *work, cudaError_t error)
{
    return error ? p2p_cuda(error, "running %s", p2p_flow_label(runner, work->flow).text) : P2P_OK;
}

/* Waits for one flow, and notes if it hangs. */
static p2p_status await_flow(p2p_runner *runner, p2p_work *work, int phase, int64_t deadline_ns)
{
    cudaError_t error = await(runner, stream_of(runner, work)->after[phase], deadline_ns);
    if (error != cudaErrorNotReady)
        return flow_failed(runner, work, error);
    work->result->hung = runner->wedged = true;
    return p2p_fail(P2P_ERR_TIMEOUT, "%s did not end", p2p_flow_label(runner, work->flow).text);
}

/* Most errors are a refusal of one call. A sticky one, which later calls repeat, came from work on
 * a GPU, which is the fault of some flow among `count`. */
static p2p_status note_sticky_error(p2p_runner *runner, p2p_status status, p2p_work *work,
                                    size_t count)
{
    if (status == P2P_OK || status == P2P_ERR_TIMEOUT)
        return status;
    cudaError_t sticky = cudaSuccess;
    size_t affected = 0;
    for (size_t i = 0; i < count; i++) {
        if (!p2p_is_ours(runner, work[i].flow->executor) || work[i].flow->role == P2P_ROLE_RECEIVER)
            continue;
        cudaError_t error = cudaEventQuery(runner->gpus[work[i].flow->executor].fence);
        if (error != cudaSuccess && error != cudaErrorNotReady) {
            work[i].result->sticky_errors = runner->wedged = true;
            sticky = error;
            affected++;
        }
    }
    for (size_t i = 0; i < count; i++)
        work[i].result->sticky_errors *= affected;
    if (affected > 1) /* the flow whose call met the error first is no likelier than the others */
        (void)p2p_cuda(sticky, "running %zu transfers at once", affected);
    return status;
}

/* Ends a step in all processes, with what each knows of the flows. */
static p2p_status share_results(p2p_runner *runner, p2p_status status)
{
    status = p2p_agree_on_results(runner, status);
    /* When a process dies, work in its memory fails through no fault of a link. */
    if (status != P2P_OK && status != P2P_ERR_INTERRUPTED)
        p2p_record_gpu_failure(runner);
    return status;
}

/* For a status that all processes have agreed on: the results matter only if a GPU failed. */
static p2p_status share_gpu_failure(p2p_runner *runner, p2p_status status)
{
    if (status != P2P_ERR_TIMEOUT && status != P2P_ERR_CUDA)
        return status;
    P2P_TRY(p2p_group_merge(runner->group, runner->results,
                            runner->work_count * sizeof *runner->results));
    p2p_record_gpu_failure(runner);
    return status;
}

/* Ends the owners' step before a sample. */
static p2p_status prepare(p2p_runner *runner)
{
    p2p_status status = await_owners(runner, p2p_prepare_data(runner));
    return share_gpu_failure(
        runner,
        p2p_agree(runner, note_sticky_error(runner, status, runner->work, runner->work_count)));
}

static p2p_status smoke_test_flow(p2p_runner *runner, p2p_work *work)
{
    p2p_amount amount = {work->dst.bytes, work->flow->op->traced ? 2 : 1};
    work->under_way = true;
    cudaError_t error = p2p_enqueue(runner, work, amount);
    P2P_TRY(flow_failed(runner, work, error ? error : record(runner, work, P2P_TIMED)));
    P2P_TRY(await_flow(runner, work, P2P_TIMED, p2p_os_now_ns() + SMOKE_TEST_TIMEOUT_NS));
    work->under_way = false;
    return P2P_OK;
}

p2p_status p2p_smoke_test(p2p_runner *runner, const int *jobs, int count)
{
    p2p_lay_out(runner, jobs, count, true);
    P2P_TRY(prepare(runner));
    p2p_status status = P2P_OK;
    for (size_t i = 0; i < runner->work_count && status == P2P_OK; i++) {
        p2p_work *work = &runner->work[i];
        if (queues_here(runner, work) && !work->flow->op->needs_answer) /* that takes two */
            status = note_sticky_error(runner, smoke_test_flow(runner, work), work, 1);
    }
    return share_results(runner, status);
}

/* All gates go first: streams share hardware queues, and a gate could not start behind a stream
 * that waits for another gate. */
static p2p_status close_gates(p2p_runner *runner, bool gated)
{
    for (int origins = !gated; origins < 2; origins++)
        for (p2p_gpu_context *gpu = runner->gpus; gpu < runner->gpus + gpu_count(runner); gpu++) {
            if (!gpu->executes)
                continue;
            cudaStream_t stream = gpu->streams[0].stream;
            cudaError_t error = cudaSetDevice(gpu->device);
            if (!error)
                error = origins
                            ? cudaEventRecord(gpu->origin, stream)
                            : p2p_launch_gate(stream, gpu->gate, runner->ticket, GATE_TIMEOUT_NS);
            gpu->origin_ns = gated ? 0 : p2p_os_now_ns() - runner->agreed_ns;
            P2P_TRY(p2p_cuda(error, "closing the gate of gpu%d", gpu->device));
        }
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++)
        if (queues_here(runner, work) && work->flow->stream_slot > 0)
            P2P_TRY(flow_failed(runner, work,
                                cudaStreamWaitEvent(stream_of(runner, work)->stream,
                                                    runner->gpus[work->flow->executor].origin, 0)));
    return P2P_OK;
}

/* A copy engine empties one stream before it serves the next, so copies that share one never
 * overlap. Such a job runs in lockstep: its timed phase starts when all leads have ended, and
 * stops when all timed copies have. The barrier has two levels, streams and GPUs, since a wait for
 * every other flow would fill the queues of a large machine. */
typedef enum barrier_step {
    SIGNAL_STREAM,
    SIGNAL_GPU,
    AWAIT_GPUS,
    BARRIER_STEP_COUNT
} barrier_step;

static cudaError_t queue_barrier(const p2p_runner *runner, const p2p_work *work, barrier_step step)
{
    if (step != AWAIT_GPUS && (step == SIGNAL_GPU) != (work->flow->stream_slot == 0))
        return cudaSuccess;
    const p2p_stream_slot *slot = stream_of(runner, work);
    cudaError_t error = cudaSetDevice(runner->gpus[work->flow->executor].device);
    for (const p2p_work *other = runner->work; other < runner->work + runner->work_count; other++) {
        bool awaited = step == AWAIT_GPUS
                           ? other->flow->stream_slot == 0
                           : step == SIGNAL_GPU && other->flow->executor == work->flow->executor;
        if (!error && awaited && other != work && other->job == work->job &&
            queues_here(runner, other))
            error = cudaStreamWaitEvent(slot->stream, stream_of(runner, other)->waiting, 0);
    }
    return error || step == AWAIT_GPUS ? error : cudaEventRecord(slot->waiting, slot->stream);
}

static p2p_status end_phase(p2p_runner *runner, int phase)
{
    const p2p_work *end = runner->work + runner->work_count;
    for (barrier_step step = 0;
         step < BARRIER_STEP_COUNT && (phase == P2P_LEAD || phase == P2P_TIMED); step++)
        for (const p2p_work *work = runner->work; work < end; work++)
            if (queues_here(runner, work) && p2p_state_of(runner, work->job)->lockstep)
                P2P_TRY(flow_failed(runner, work, queue_barrier(runner, work, step)));
    for (const p2p_work *work = runner->work; work < end; work++)
        if (queues_here(runner, work) && has_event(work, phase))
            P2P_TRY(flow_failed(runner, work, record(runner, work, phase)));
    return P2P_OK;
}

/* Launches that block run one after another, yet between the same events, and so would pass for
 * flows that overlap and share the link. They show in a stream that is idle just after one. */
static void note_blocking(const p2p_runner *runner, const p2p_work *work)
{
    if (runner->ungated && work->job->overlap && !work->job->ungated)
        work->result->blocked = cudaStreamQuery(stream_of(runner, work)->stream) == cudaSuccess;
}

/* Phase by phase across the flows, so that they advance together even in a shared hardware queue,
 * or with no gate. */
static p2p_status queue_flows(p2p_runner *runner)
{
    p2p_work *end = runner->work + runner->work_count;
    for (int phase = 0; phase < P2P_PHASE_COUNT; phase++) {
        for (p2p_work *work = runner->work; work < end; work++)
            if (queues_here(runner, work) && work->amounts[phase].count > 0) {
                work->under_way = true;
                P2P_TRY(flow_failed(runner, work, p2p_enqueue(runner, work, work->amounts[phase])));
                if (phase == P2P_TIMED)
                    note_blocking(runner, work);
            }
        P2P_TRY(end_phase(runner, phase));
    }
    return P2P_OK;
}

/* A gate that is not yet waiting when the others open would start its GPU late. */
static void await_gates(const p2p_runner *runner)
{
    int64_t deadline_ns = p2p_os_now_ns() + GATE_TIMEOUT_NS;
    for (size_t slot = 0; slot < gpu_count(runner); slot++) {
        const p2p_gpu_context *gpu = &runner->gpus[slot];
        while (gpu->executes && gpu->pinned->gate.arrived != runner->ticket &&
               p2p_os_now_ns() < deadline_ns)
            p2p_os_pause();
    }
}

static void open_gates(p2p_runner *runner, bool gated)
{
    for (p2p_work *work = runner->work; work < runner->work + runner->work_count && gated; work++)
        if (queues_here(runner, work))
            work->result->expired =
                runner->gpus[work->flow->executor].pinned->gate.arrived != runner->ticket;
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t slot = 0; slot < gpu_count(runner); slot++)
        if (runner->gpus[slot].executes)
            runner->gpus[slot].pinned->gate.open = runner->ticket;
    atomic_thread_fence(memory_order_seq_cst);
}

/* An idle PCIe link trains down, so it is read while a flow crosses it. */
static void read_links_under_load(p2p_runner *runner)
{
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        p2p_gpu_context *gpu = &runner->gpus[work->flow->executor];
        p2p_path path = work->flow->path;
        bool crosses = path == P2P_PATH_PCIE || path == P2P_PATH_C2C || path == P2P_PATH_STAGED;
        bool due = gpu->read_ns == 0 || runner->now_ns > gpu->read_ns + LINK_READING_PERIOD_NS;
        if (queues_here(runner, work) && crosses && work->flow->bytes >= 4 * P2P_MIB && due) {
            p2p_set_read_under_load(runner->set, gpu->device);
            gpu->read_ns = runner->now_ns;
        }
    }
}

/* Twenty times what the last sample suggests, or else what the slowest link would take. */
static int64_t timeout_ns(const p2p_runner *runner)
{
    double longest_ns = 0;
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        double op_ns = runner->op_ns[work->flow - runner->plan.flows], count = 0;
        for (int phase = 0; phase < P2P_PHASE_COUNT; phase++)
            count += work->amounts[phase].count * (double)work->amounts[phase].bytes /
                     (double)work->flow->bytes;
        double unknown_ns = work->flow->op->traced ? 0 : (double)work->flow->bytes / SLOWEST_RATE;
        longest_ns = fmax(longest_ns, count * (op_ns > 0 ? 20 * op_ns : unknown_ns));
    }
    return SAMPLE_TIMEOUT_NS + (int64_t)longest_ns;
}

static cudaError_t read_events(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_gpu_context *gpu = &runner->gpus[work->flow->executor];
    const p2p_stream_slot *slot = stream_of(runner, work);
    bool overlap = work->job->overlap;
    work->result->expired |= gpu->pinned->gate.expired == runner->ticket;
    for (int phase = 0; phase < P2P_PHASE_COUNT; phase++) {
        float ms;
        if (!overlap && phase != P2P_TIMED)
            continue;
        cudaError_t error = cudaEventElapsedTime(&ms, overlap ? gpu->origin : slot->after[P2P_LEAD],
                                                 slot->after[phase]);
        if (error)
            return error;
        work->result->after_ns[phase] =
            llround(ms * (double)P2P_MS) + (overlap ? gpu->origin_ns : 0);
    }
    return cudaSuccess;
}

/* After one flow hangs it still asks about the others, which share its deadline. */
static p2p_status await_flows(p2p_runner *runner)
{
    int64_t deadline_ns = p2p_os_now_ns() + timeout_ns(runner);
    p2p_status hung = P2P_OK;
    for (p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        if (!queues_here(runner, work))
            continue;
        p2p_status status =
            await_flow(runner, work, work->job->overlap ? P2P_TAIL : P2P_TIMED, deadline_ns);
        if (status == P2P_ERR_TIMEOUT) {
            hung = status;
            continue;
        }
        P2P_TRY(status);
        work->under_way = false;
        P2P_TRY(flow_failed(runner, work, read_events(runner, work)));
    }
    return hung;
}

static p2p_status queue_ungated(int device, void *runner)
{
    (void)device;
    P2P_TRY(close_gates(runner, false));
    return queue_flows(runner);
}

/* The CPU takes part in staged and pageable copies, so they are queued from the GPU's cores. */
static p2p_status queue_sample(p2p_runner *runner, bool gated)
{
    if (!gated) {
        const p2p_work *work = runner->work, *end = work + runner->work_count;
        while (work < end && !queues_here(runner, work))
            work++;
        return work == end ? P2P_OK
                           : p2p_set_near(runner->set, runner->gpus[work->flow->executor].device,
                                          queue_ungated, runner);
    }
    P2P_TRY(close_gates(runner, true));
    P2P_TRY(queue_flows(runner));
    await_gates(runner);
    return P2P_OK;
}

p2p_status p2p_take_sample(p2p_runner *runner, const int *jobs, int count)
{
    bool gated = !runner->ungated && !runner->plan.jobs[jobs[0]].ungated;
    p2p_lay_out(runner, jobs, count, false);
    P2P_TRY(prepare(runner));

    p2p_status status = p2p_agree(runner, queue_sample(runner, gated));
    open_gates(runner, gated);
    if (status != P2P_OK)
        return share_gpu_failure(
            runner, note_sticky_error(runner, status, runner->work, runner->work_count));
    read_links_under_load(runner);
    status = await_flows(runner);
    P2P_TRY(
        share_results(runner, note_sticky_error(runner, status, runner->work, runner->work_count)));

    status = await_owners(runner, p2p_verify_data(runner));
    if (status == P2P_OK)
        p2p_collect_output(runner);
    return share_results(runner,
                         note_sticky_error(runner, status, runner->work, runner->work_count));
}
