/* The one timing loop.
 *
 *   1. The owners fill the sources and poison the destinations, and NVLinks are woken.
 *   2. A gate kernel holds each executing GPU while the host queues every flow behind it, so
 *      that the events between the operations time the GPU and not the host.
 *   3. The host opens all gates at once, and polls until the flows end or time out.
 *   4. The owners verify.
 *
 * Nothing here waits without a deadline, and nothing that may block is called behind a gate. */
#include "run/sample.h"

#include "probe/os.h"
#include "run/communicators.h"
#include "run/data.h"
#include "run/enqueue.h"
#include "run/preflight.h"
#include "run/wait.h"

#include <math.h>

/* Far longer than queueing a round takes, and far shorter than a display watchdog allows. */
#define GATE_TIMEOUT_NS (200 * P2P_MS)
/* Shorter than usual, since a dead port costs this much for each of its partners. */
#define NETWORK_TIMEOUT_NS (2 * P2P_SECOND)
#define CLOCK_READING_PERIOD_NS (250 * P2P_MS)
#define LINK_READING_PERIOD_NS (500 * P2P_MS)
/* In GB/s, under the slowest link on record that still worked: 0.2, through an IOMMU. */
#define SLOWEST_RATE 0.15

static bool has_event(const p2p_work *work, int phase)
{
    return work->job->overlap || phase == P2P_LEAD || phase == P2P_TIMED;
}

/* All gates go first: streams share hardware queues, and a gate could not start behind a stream
 * that waits for another gate. */
static p2p_status close_gates(p2p_runner *runner, bool gated)
{
    for (int origins = !gated; origins < 2; origins++)
        for (p2p_gpu_context *gpu = runner->gpus;
             gpu < runner->gpus + runner->run->machine.gpu_count; gpu++) {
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
        if (p2p_queues_here(runner, work->flow) && work->flow->stream_slot > 0)
            P2P_TRY(
                p2p_flow_failed(runner, work,
                                cudaStreamWaitEvent(p2p_stream_of(runner, work->flow)->stream,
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
    const p2p_stream_slot *slot = p2p_stream_of(runner, work->flow);
    cudaError_t error = cudaSetDevice(runner->gpus[work->flow->executor].device);
    for (const p2p_work *other = runner->work; other < runner->work + runner->work_count; other++) {
        bool awaited = step == AWAIT_GPUS
                           ? other->flow->stream_slot == 0
                           : step == SIGNAL_GPU && other->flow->executor == work->flow->executor;
        if (!error && awaited && other != work && other->job == work->job &&
            p2p_queues_here(runner, other->flow))
            error =
                cudaStreamWaitEvent(slot->stream, p2p_stream_of(runner, other->flow)->waiting, 0);
    }
    return error || step == AWAIT_GPUS ? error : cudaEventRecord(slot->waiting, slot->stream);
}

static p2p_status end_phase(p2p_runner *runner, int phase)
{
    const p2p_work *end = runner->work + runner->work_count;
    for (barrier_step step = 0;
         step < BARRIER_STEP_COUNT && (phase == P2P_LEAD || phase == P2P_TIMED); step++)
        for (const p2p_work *work = runner->work; work < end; work++)
            if (p2p_queues_here(runner, work->flow) && p2p_state_of(runner, work->job)->lockstep)
                P2P_TRY(p2p_flow_failed(runner, work, queue_barrier(runner, work, step)));
    for (p2p_work *work = runner->work; work < end; work++)
        if (p2p_queues_here(runner, work->flow) && has_event(work, phase))
            P2P_TRY(p2p_record_phase(runner, work, phase));
    return P2P_OK;
}

/* Launches that block run one after another, yet between the same events, and so would pass for
 * flows that overlap and share the link. They show in a stream that is idle just after one. */
static void note_blocking(const p2p_runner *runner, const p2p_work *work)
{
    if (runner->ungated && work->job->overlap && !work->job->ungated)
        work->result->blocked =
            cudaStreamQuery(p2p_stream_of(runner, work->flow)->stream) == cudaSuccess;
}

/* Phase by phase across the flows, so that they advance together even in a shared hardware queue,
 * or with no gate. */
static p2p_status queue_flows(p2p_runner *runner)
{
    p2p_work *end = runner->work + runner->work_count;
    for (int phase = 0; phase < P2P_PHASE_COUNT; phase++) {
        for (p2p_work *work = runner->work; work < end; work++)
            if (p2p_queues_here(runner, work->flow) && work->amounts[phase].count > 0) {
                work->under_way = true;
                runner->queuing = work;
                cudaError_t error = p2p_enqueue(runner, work, work->amounts[phase]);
                runner->queuing = NULL;
                P2P_TRY(p2p_flow_failed(runner, work, error));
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
    for (size_t slot = 0; slot < runner->run->machine.gpu_count; slot++) {
        const p2p_gpu_context *gpu = &runner->gpus[slot];
        while (gpu->executes && gpu->pinned->gate.arrived != runner->ticket &&
               p2p_os_now_ns() < deadline_ns)
            p2p_os_pause();
    }
}

static void open_gates(p2p_runner *runner, bool gated)
{
    for (p2p_work *work = runner->work; work < runner->work + runner->work_count && gated; work++)
        if (p2p_queues_here(runner, work->flow))
            work->result->expired =
                runner->gpus[work->flow->executor].pinned->gate.arrived != runner->ticket;
    atomic_thread_fence(memory_order_seq_cst);
    for (size_t slot = 0; slot < runner->run->machine.gpu_count; slot++)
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
        if (p2p_queues_here(runner, work->flow) && crosses && work->flow->bytes >= 4 * P2P_MIB &&
            due) {
            p2p_set_read_under_load(runner->set, gpu->device);
            gpu->read_ns = runner->now_ns;
        }
    }
}

/* An idle GPU lowers its clock, so that is read while it works too. A reading can take as long as
 * a sample, so after each GPU's first, a sample renews only one. */
static void read_clocks_under_load(p2p_runner *runner)
{
    bool renewed = false;
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        p2p_gpu_context *gpu = &runner->gpus[work->flow->executor];
        if (gpu->device == P2P_NONE)
            continue;
        if (gpu->clock_read_ns == 0 ||
            (!renewed && runner->now_ns > gpu->clock_read_ns + CLOCK_READING_PERIOD_NS)) {
            int mhz = p2p_set_read_sm_clock(runner->set, gpu->device);
            gpu->sm_mhz = P2P_MAX(mhz, 0);
            gpu->clock_read_ns = runner->now_ns;
            renewed = true;
        }
        work->result->sm_mhz = (uint64_t)gpu->sm_mhz;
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
    return (runner->work->flow->op->network ? NETWORK_TIMEOUT_NS : P2P_SAMPLE_TIMEOUT_NS) +
           (int64_t)longest_ns;
}

static cudaError_t read_events(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_gpu_context *gpu = &runner->gpus[work->flow->executor];
    const p2p_stream_slot *slot = p2p_stream_of(runner, work->flow);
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

static p2p_status await_sample(p2p_runner *runner)
{
    P2P_TRY(p2p_await_flows(runner, timeout_ns(runner)));
    for (p2p_work *work = runner->work; work < runner->work + runner->work_count; work++)
        if (p2p_queues_here(runner, work->flow) && !work->result->nccl_failed)
            P2P_TRY(p2p_flow_failed(runner, work, read_events(runner, work)));
    return P2P_OK;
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
        while (work < end && !p2p_queues_here(runner, work->flow))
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

/* NCCL connects, and loads its kernels, when it first runs an operation of some size. */
static bool can_gate(const p2p_runner *runner, const int *jobs, int count)
{
    for (int i = 0; i < count; i++) {
        const p2p_job *job = &runner->plan.jobs[jobs[i]];
        if (job->ungated ||
            (runner->plan.flows[job->first_flow].op->nccl && !runner->jobs[jobs[i]].connected))
            return false;
    }
    return !runner->ungated;
}

/* Aborting a communicator ends its kernels, which frees the GPUs for the other tests. */
static p2p_status recover_from_nccl(p2p_runner *runner)
{
    bool any;
    P2P_TRY(p2p_communicators_end_failed(runner, &any));
    return any ? p2p_share_results(runner, p2p_await_flows(runner, P2P_SAMPLE_TIMEOUT_NS)) : P2P_OK;
}

p2p_status p2p_take_sample(p2p_runner *runner, const int *jobs, int count)
{
    bool gated = can_gate(runner, jobs, count);
    p2p_lay_out(runner, jobs, count, false);
    P2P_TRY(p2p_prepare_sample(runner));

    p2p_status status = p2p_agree(runner, queue_sample(runner, gated));
    open_gates(runner, gated);
    if (status != P2P_OK)
        return p2p_share_gpu_failure(
            runner, p2p_note_sticky_error(runner, status, runner->work, runner->work_count));
    read_clocks_under_load(runner);
    read_links_under_load(runner);
    status = await_sample(runner);
    P2P_TRY(p2p_share_results(
        runner, p2p_note_sticky_error(runner, status, runner->work, runner->work_count)));
    P2P_TRY(recover_from_nccl(runner));

    status = p2p_await_owners(runner, p2p_verify_data(runner));
    if (status == P2P_OK)
        p2p_collect_output(runner);
    return p2p_share_results(
        runner, p2p_note_sticky_error(runner, status, runner->work, runner->work_count));
}
