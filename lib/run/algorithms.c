#include "run/algorithms.h"

#include "run/ranks.h"
#include "run/rows.h"

#include <math.h>

/* The first sample of an algorithm is sized by the time of the one before it. */
#define SAMPLES 2

static const p2p_flow *flow_of(const p2p_runner *runner, int job)
{
    return &runner->plan.flows[runner->plan.jobs[job].first_flow];
}

static int algorithm_count(const p2p_runner *runner, int job)
{
    const p2p_collective *collective = flow_of(runner, job)->op->collective;
    return collective ? collective->algorithm_count : 0;
}

static bool can_run(const p2p_runner *runner, int index, int number)
{
    const p2p_job *job = &runner->plan.jobs[index];
    const p2p_flow *flow = flow_of(runner, index);
    const p2p_algorithm *algorithm = &flow->op->collective->algorithms[number];
    if (algorithm->multicast &&
        (job->multicast == P2P_NONE || !runner->shared.multicast[job->multicast].formed))
        return false;
    return !algorithm->fits || algorithm->fits(job->flow_count, (size_t)flow->bytes);
}

/* The row names it at once, so that one which gives wrong sums or hangs is known. */
static void use(p2p_runner *runner, int job, int number)
{
    const p2p_flow *flow = flow_of(runner, job);
    runner->jobs[job].algorithm = number;
    P2P_TEXT(runner->run->rows[flow->row].algorithm, "%s",
             flow->op->collective->algorithms[number].name);
}

void p2p_start_algorithm(p2p_runner *runner, int job)
{
    for (int number = algorithm_count(runner, job); number-- > 0;)
        if (can_run(runner, job, number))
            use(runner, job, number);
}

typedef struct fastest {
    double op_ns;
    int number;
} fastest;

static p2p_status try_algorithm(p2p_runner *runner, const int *jobs, int count, int number,
                                p2p_sampler *sample, fastest *best)
{
    for (int repeat = 0; repeat < SAMPLES; repeat++) {
        int tried[P2P_MAX_GPUS], places[P2P_MAX_GPUS], live = 0;
        for (int i = 0; i < count; i++) {
            const p2p_job_state *state = &runner->jobs[jobs[i]];
            if (state->ended || !can_run(runner, jobs[i], number) || (repeat > 0 && state->stalled))
                continue;
            use(runner, jobs[i], number);
            places[live] = i;
            tried[live++] = jobs[i];
        }
        if (live > 0)
            P2P_TRY(sample(runner, tried, live));
        for (int i = 0; i < live; i++) {
            double op_ns = runner->op_ns[runner->plan.jobs[tried[i]].first_flow];
            if (!runner->jobs[tried[i]].stalled && op_ns > 0 && op_ns < best[places[i]].op_ns)
                best[places[i]] = (fastest){op_ns, number};
        }
    }
    return P2P_OK;
}

/* Kernels time out if they are not running at the same time, as when launches block or others
 * use the GPUs. Otherwise what they wait for was lost. The other sizes would fare no better. */
static void give_up(p2p_runner *runner, const p2p_job *job)
{
    const p2p_plan *plan = &runner->plan;
    const p2p_flow *flows = &plan->flows[job->first_flow];
    bool shared = runner->ungated || runner->run->source == P2P_SOURCE_SPLIT;
    for (int i = 0; i < job->flow_count; i++)
        shared |= p2p_gpu_maybe_busy(&runner->run->machine.gpus[flows[i].executor], true) ||
                  runner->run->machine.gpus[flows[i].executor].mps == 1;
    p2p_row_end why = {P2P_ROW_TIMEOUT,
                       .reason = "its kernels timed out waiting for each other's data"};
    if (shared)
        why = (p2p_row_end){P2P_ROW_INVALID, .reason = P2P_RANKS_STALLED};
    for (const p2p_job *other = plan->jobs; other < plan->jobs + plan->job_count; other++) {
        const p2p_flow *first = &plan->flows[other->first_flow];
        if (other == job || (first->op == flows->op && first->executor == flows->executor &&
                             !p2p_state_of(runner, other)->started))
            p2p_end_job(runner, other, why);
    }
}

p2p_status p2p_choose_algorithms(p2p_runner *runner, const int *jobs, int count,
                                 p2p_sampler *sample)
{
    int algorithms = algorithm_count(runner, jobs[0]);
    if (algorithms == 0)
        return P2P_OK;
    fastest best[P2P_MAX_GPUS];
    for (int i = 0; i < count; i++)
        best[i] = (fastest){INFINITY, P2P_NONE};
    for (int number = 0; number < algorithms; number++)
        P2P_TRY(try_algorithm(runner, jobs, count, number, sample, best));
    for (int i = 0; i < count; i++) {
        const p2p_job *job = &runner->plan.jobs[jobs[i]];
        if (runner->jobs[jobs[i]].ended)
            continue;
        if (best[i].number == P2P_NONE) {
            give_up(runner, job);
            continue;
        }
        use(runner, jobs[i], best[i].number);
        for (int flow = 0; flow < job->flow_count; flow++)
            runner->op_ns[job->first_flow + flow] = best[i].op_ns;
    }
    return P2P_OK;
}
