#include "run/preflight.h"

#include "probe/os.h"
#include "run/data.h"
#include "run/enqueue.h"
#include "run/resources.h"
#include "run/rows.h"
#include "run/wait.h"

#define SMOKE_TEST_TIMEOUT_NS (2 * P2P_SECOND)

static p2p_status agree_on_preparation(p2p_runner *runner, p2p_status status)
{
    status = p2p_note_sticky_error(runner, status, runner->work, runner->work_count);
    return p2p_share_gpu_failure(runner, p2p_agree(runner, status));
}

static p2p_status queue_tiny(p2p_runner *runner, p2p_work *work)
{
    p2p_amount amount = {work->dst.bytes, work->flow->op->traced ? 2 : 1};
    work->under_way = true;
    P2P_TRY(p2p_flow_failed(runner, work, p2p_enqueue(runner, work, amount)));
    return p2p_record_phase(runner, work, P2P_TIMED);
}

p2p_status p2p_smoke_test(p2p_runner *runner, const int *jobs, int count)
{
    p2p_lay_out(runner, jobs, count, true);
    P2P_TRY(agree_on_preparation(runner, p2p_await_owners(runner, p2p_prepare_data(runner))));
    p2p_status status = P2P_OK;
    for (size_t i = 0; i < runner->work_count && status == P2P_OK; i++) {
        p2p_work *work = &runner->work[i];
        if (!p2p_queues_here(runner, work->flow) ||
            work->flow->op->needs_answer) /* that cannot run alone */
            continue;
        status = queue_tiny(runner, work);
        if (status == P2P_OK)
            status = p2p_await_flows(runner, SMOKE_TEST_TIMEOUT_NS);
        status = p2p_note_sticky_error(runner, status, work, 1);
    }
    return p2p_share_results(runner, status);
}

/* From H100 on, NVLinks sleep after about 50 ms without traffic, and take 200 us or more to wake.
 * Only a megabyte or so reaches all of them. A large lead does that by itself, but flows that must
 * overlap would then start far apart. */
static bool needs_waking(const p2p_work *work)
{
    const p2p_flow *flow = work->flow;
    const p2p_amount *lead = &work->amounts[P2P_LEAD];
    return p2p_path_is_nvlink(flow->path) && (flow->peer != P2P_NONE || flow->op->multicast) &&
           (work->job->overlap || lead->count == 0 || lead->bytes < P2P_SCRATCH_BYTES);
}

/* One multicast store reaches the links of all members. */
static cudaError_t wake_members(const p2p_runner *runner, const p2p_flow *flow, cudaStream_t stream)
{
    int own = flow->src.buffer == P2P_NONE ? flow->dst.buffer : flow->src.buffer;
    int first = runner->plan.buffers[own].first_member;
    p2p_span scratch = {.at = runner->shared.multicast[first].at +
                              p2p_scratch_offset(&runner->plan.buffers[first]),
                        .bytes = P2P_SCRATCH_BYTES};
    return p2p_launch_multicast(stream, scratch);
}

/* In the flow's own direction, so that a hang or an error is charged to the right row. */
static cudaError_t wake_pair(const p2p_runner *runner, const p2p_flow *flow, cudaStream_t stream)
{
    if (flow->dst.buffer != P2P_NONE && runner->plan.buffers[flow->dst.buffer].gpu == flow->peer)
        return p2p_launch_write(stream, p2p_buffer_scratch(runner, flow->dst.buffer), 0);
    return p2p_launch_read(stream, p2p_buffer_scratch(runner, flow->src.buffer), 0, 0,
                           &runner->gpus[flow->executor].output->ignored);
}

static p2p_status queue_wake(p2p_runner *runner, p2p_work *work)
{
    const p2p_flow *flow = work->flow;
    cudaStream_t stream = p2p_stream_of(runner, flow)->stream;
    work->under_way = true;
    cudaError_t error = cudaSetDevice(runner->gpus[flow->executor].device);
    runner->queuing = work;
    if (!error)
        error = (flow->op->multicast ? wake_members : wake_pair)(runner, flow, stream);
    runner->queuing = NULL;
    P2P_TRY(p2p_flow_failed(runner, work, error));
    return p2p_record_phase(runner, work, P2P_START);
}

static p2p_status wake_nvlinks(p2p_runner *runner)
{
    for (p2p_work *work = runner->work; work < runner->work + runner->work_count; work++)
        if (p2p_queues_here(runner, work->flow) && needs_waking(work))
            P2P_TRY(queue_wake(runner, work));
    return p2p_await_flows(runner, P2P_SAMPLE_TIMEOUT_NS);
}

p2p_status p2p_prepare_sample(p2p_runner *runner)
{
    p2p_status status = p2p_await_owners(runner, p2p_prepare_data(runner));
    return agree_on_preparation(runner, status == P2P_OK ? wake_nvlinks(runner) : status);
}

/* The transfer that one GPU tries after a hang. */
typedef struct link_check {
    bool stuck;    /* the GPU is the executor of a transfer that hung */
    int job, flow; /* the flow's place in its job */
    int steps;     /* from the GPU to the peer, going round the slots; 0 if it has none to try */
} link_check;

static bool is_known_to_hang(const p2p_runner *runner, const p2p_flow *flow)
{
    const p2p_row *row = &runner->run->rows[flow->row];
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        const p2p_row *other = &runner->run->rows[work->flow->row];
        if (work->result->hung && p2p_endpoint_equal(row->src, other->src) &&
            p2p_endpoint_equal(row->dst, other->dst))
            return true;
    }
    return false;
}

/* Each GPU takes its next neighbour, so that together they touch every GPU in both directions.
 * Staged copies could block this thread, and traced kernels need their memory prepared. */
static void choose_checks(const p2p_runner *runner, const p2p_job *stage_of, link_check *checks)
{
    const p2p_plan *plan = &runner->plan;
    int gpu_count = (int)runner->run->machine.gpu_count;
    for (int index = 0; index < (int)plan->job_count; index++) {
        const p2p_job *job = &plan->jobs[index];
        if (!p2p_same_stage(job, stage_of) || job->ungated || runner->jobs[index].ended)
            continue;
        for (int i = 0; i < job->flow_count; i++) {
            const p2p_flow *flow = &plan->flows[job->first_flow + i];
            link_check *check = &checks[flow->executor];
            int steps = (flow->peer - flow->executor + gpu_count) % gpu_count;
            if (flow->peer != P2P_NONE && flow->role == P2P_ROLE_MAIN && !flow->op->traced &&
                !check->stuck && (check->steps == 0 || steps < check->steps) &&
                !is_known_to_hang(runner, flow))
                *check = (link_check){.job = index, .flow = i, .steps = steps};
        }
    }
}

static const p2p_flow *flow_of(const p2p_runner *runner, const link_check *check)
{
    return &runner->plan.flows[runner->plan.jobs[check->job].first_flow + check->flow];
}

static void run_checks(p2p_runner *runner, const link_check *checks, bool *hung)
{
    size_t gpu_count = runner->run->machine.gpu_count;
    for (size_t slot = 0; slot < gpu_count; slot++) {
        if (checks[slot].steps == 0 || !p2p_is_ours(runner, (int)slot))
            continue;
        p2p_lay_out(runner, &checks[slot].job, 1, true);
        hung[slot] = queue_tiny(runner, &runner->work[checks[slot].flow]) == P2P_OK;
    }
    runner->work_count = 0;
    int64_t deadline_ns = p2p_os_now_ns() + SMOKE_TEST_TIMEOUT_NS;
    for (size_t slot = 0; slot < gpu_count; slot++)
        if (hung[slot]) {
            cudaEvent_t end =
                p2p_stream_of(runner, flow_of(runner, &checks[slot]))->after[P2P_TIMED];
            hung[slot] = p2p_await_event(runner, end, deadline_ns) == cudaErrorNotReady;
        }
}

void p2p_try_other_links(p2p_runner *runner)
{
    link_check checks[P2P_MAX_GPUS] = {0};
    const p2p_job *stage_of = NULL;
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        checks[work->flow->executor].stuck |= work->result->hung != 0;
        if (work->result->hung && work->flow->peer != P2P_NONE)
            stage_of = work->job;
    }
    if (!stage_of)
        return;
    char message[P2P_ERROR_MAX];
    P2P_TEXT(message, "%s", p2p_last_error());
    size_t gpu_count = runner->run->machine.gpu_count;
    bool hung[P2P_MAX_GPUS] = {0};
    choose_checks(runner, stage_of, checks);
    run_checks(runner, checks, hung);
    (void)p2p_group_merge(runner->group, hung, gpu_count * sizeof *hung);
    for (size_t slot = 0; slot < gpu_count; slot++)
        if (hung[slot])
            p2p_end_row(&runner->run->rows[flow_of(runner, &checks[slot])->row],
                        (p2p_row_end){P2P_ROW_TIMEOUT, .reason = "the transfer did not end"});
    p2p_set_error("%s", message);
}
