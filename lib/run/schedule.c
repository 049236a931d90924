/* Noise comes in swings of 100 ms or more, so samples taken back to back look precise and are
 * not. Jobs are therefore visited in passes, one sample at a time. Each gets a minimum, and further
 * time goes only to what is in doubt. docs/performance.md has the measurements behind this. */
#include "run/schedule.h"

#include "probe/os.h"
#include "run/host_noise.h"
#include "run/peers.h"
#include "run/visit.h"

#define NEVER INT64_MAX
#define AFTER_DELAY 4 /* further samples, to meet what delayed a job if that comes again */

static const p2p_policy profile_policies[] = {
    [P2P_PROFILE_QUICK] = {3, 16, 200 * P2P_MS, .precision = 0.005},
    [P2P_PROFILE_DEFAULT] = {5, 40, 460 * P2P_MS, .precision = 0.0025},
    [P2P_PROFILE_FULL] = {5, 40, 2 * P2P_SECOND, 0.0025, .spreads_all = true},
};

/* The rounds of one stage, while they are being visited. */
typedef struct passes {
    p2p_policy policy;
    const p2p_round *rounds;
    size_t round_count;
    int64_t window_end_ns;
    int64_t refine_end_ns; /* no sample beyond the minimum after this */
    int64_t share_end_ns;  /* and none but a job's first after this */
    const char *doing;
    double done, due; /* samples towards the minimum, over all stages */
    int64_t longest_pilot_ns;
    bool host_is_busy; /* as of the start of this pass */
} passes;

static const p2p_row *row_of(const p2p_runner *runner, const p2p_job *job, int flow)
{
    return &runner->run->rows[runner->plan.flows[job->first_flow + flow].row];
}

size_t p2p_stage_end(const p2p_plan *plan, const p2p_round *rounds, size_t count, size_t first)
{
    const p2p_job *job = &plan->jobs[rounds[first].first_job];
    size_t end = first;
    while (end < count && plan->jobs[rounds[end].first_job].stage == job->stage)
        end++;
    return end;
}

static bool is_imprecise(const p2p_runner *runner, const p2p_job *job, double precision)
{
    for (int i = 0; i < job->flow_count; i++)
        if (row_of(runner, job, i)->precision > precision)
            return true;
    return false;
}

/* A link between GPUs may fail for part of the time, which only samples far apart can show. Rates
 * to and from a busy host swing. Nothing is gained by waiting between other samples. */
static bool is_spread(const p2p_runner *runner, const passes *p, const p2p_job *job)
{
    const p2p_row *row = row_of(runner, job, 0);
    return p->policy.spreads_all || p2p_row_scope(row) == P2P_SCOPE_PEER ||
           (p->host_is_busy && p2p_row_scope(row) == P2P_SCOPE_HOST);
}

/* When a job's next sample is due, or NEVER. */
static int64_t next_due(p2p_runner *runner, const passes *p, int index)
{
    const p2p_job *job = &runner->plan.jobs[index];
    const p2p_job_state *state = &runner->jobs[index];
    int64_t now_ns = runner->now_ns;
    if (state->ended || state->samples >= p->policy.max_samples)
        return NEVER;
    int64_t cost_ns = state->started ? state->cost_ns : p->longest_pilot_ns;
    if (2 * cost_ns > p2p_time_left_ns(runner) ||
        (state->samples > 0 && now_ns > p->share_end_ns)) {
        runner->out_of_time |= state->samples < p->policy.min_samples;
        return NEVER;
    }
    if (state->samples == 0 || state->misses > 0)
        return now_ns;
    const p2p_row *row = row_of(runner, job, 0);
    if (state->delayed && state->samples < p->policy.min_samples + AFTER_DELAY)
        return now_ns;
    if (!is_spread(runner, p, job)) {
        /* Samples back to back add little, so only plain disagreement earns a few more. */
        int wanted =
            p->policy.min_samples * (is_imprecise(runner, job, 2 * p->policy.precision) ? 2 : 1);
        return state->samples < wanted ? now_ns : NEVER;
    }
    int64_t window_ns = p->policy.window_ns;
    bool swings = p->host_is_busy && now_ns < p->window_end_ns && p2p_is_host_rate(row);
    if (swings || (now_ns < p->refine_end_ns && is_imprecise(runner, job, p->policy.precision)))
        return state->last_ns + window_ns / p->policy.max_samples;
    if (state->samples < p->policy.min_samples)
        return state->last_ns + window_ns / p->policy.min_samples;
    return NEVER;
}

/* Lists the jobs of a round that are due, and lowers *next_ns to when any is. */
static int find_due(p2p_runner *runner, const passes *p, const p2p_round *round, int *jobs,
                    int64_t *next_ns)
{
    int count = 0;
    for (int index = round->first_job; index < round->first_job + round->job_count; index++) {
        int64_t due_ns = next_due(runner, p, index);
        *next_ns = P2P_MIN(*next_ns, due_ns);
        if (due_ns <= runner->now_ns)
            jobs[count++] = index;
    }
    /* A rate across the network depends on what else crosses it, so all of a round run or none. */
    if (count == 0 || !runner->plan.flows[runner->plan.jobs[jobs[0]].first_flow].op->network)
        return count;
    count = 0;
    for (int index = round->first_job; index < round->first_job + round->job_count; index++)
        if (!runner->jobs[index].ended)
            jobs[count++] = index;
    return count;
}

static int samples_towards_minimum(const p2p_runner *runner, const passes *p, const int *jobs,
                                   int count)
{
    int samples = 0;
    for (int i = 0; i < count; i++)
        samples += P2P_MIN(runner->jobs[jobs[i]].samples, p->policy.min_samples);
    return samples;
}

static p2p_status visit_round(p2p_runner *runner, passes *p, const p2p_round *round,
                              int64_t *next_ns)
{
    int jobs[P2P_MAX_GPUS], count = find_due(runner, p, round, jobs, next_ns);
    if (count > 0 && runner->deadline_ns != NEVER && !runner->jobs[jobs[0]].started) {
        int64_t began_ns = runner->now_ns;
        P2P_TRY(p2p_pilot(runner, jobs, count));
        p->longest_pilot_ns = P2P_MAX(p->longest_pilot_ns, runner->now_ns - began_ns);
        count = find_due(runner, p, round, jobs, next_ns);
    }
    if (count == 0)
        return P2P_OK;
    p->done -= samples_towards_minimum(runner, p, jobs, count);
    P2P_TRY(p2p_visit(runner, jobs, count));
    p->done += samples_towards_minimum(runner, p, jobs, count);
    return p2p_agree(runner, p2p_notify_progress(runner, p->doing, p->done / p->due));
}

static p2p_status run_passes(p2p_runner *runner, passes *p)
{
    int64_t began_ns = runner->now_ns;
    p->refine_end_ns = p->share_end_ns;
    for (int pass = 0;; pass++) {
        int64_t next_ns = NEVER;
        /* A few samples of a quiet host may differ too, so it gets the minimum first. */
        p->host_is_busy = pass >= p->policy.min_samples && !p2p_host_is_quiet(runner->run);
        bool extends = p->host_is_busy && p2p_host_may_be_slow_throughout(runner->run);
        p->window_end_ns = began_ns + p->policy.window_ns + (extends ? p->policy.window_ns / 3 : 0);
        for (size_t i = 0; i < p->round_count; i++)
            P2P_TRY(visit_round(runner, p, &p->rounds[i], &next_ns));
        if (next_ns == NEVER && pass >= p->policy.min_samples)
            return P2P_OK;
        /* Once all have their minimum, the doubtful jobs get the window or a twentieth more. */
        if (pass + 1 == p->policy.min_samples && p->refine_end_ns == NEVER)
            p->refine_end_ns =
                P2P_MAX(p->window_end_ns, runner->now_ns + (runner->now_ns - began_ns) / 20);
        if (next_ns != NEVER && next_ns > runner->now_ns) {
            p2p_os_sleep_ns(P2P_MIN(next_ns - runner->now_ns, 20 * P2P_MS));
            P2P_TRY(p2p_agree(runner, P2P_OK));
        }
    }
}

p2p_status p2p_run_stages(p2p_runner *runner, const p2p_round *rounds, size_t count,
                          p2p_policy whole, const char *doing)
{
    passes p = {.doing = doing, .longest_pilot_ns = 10 * P2P_MS};
    for (size_t i = 0; i < count; i++)
        p.due += rounds[i].job_count * whole.min_samples;
    for (size_t first = 0; first < count; first += p.round_count) {
        if (2 * p.longest_pilot_ns > p2p_time_left_ns(runner)) {
            runner->out_of_time = true;
            break;
        }
        P2P_TRY(p2p_peers_enter(runner, &runner->plan.jobs[rounds[first].first_job]));
        p.rounds = rounds + first;
        p.round_count = p2p_stage_end(&runner->plan, rounds, count, first) - first;
        p.policy = whole;
        p.policy.window_ns = whole.window_ns * (int64_t)p.round_count / (int64_t)count;
        p.share_end_ns = NEVER;
        if (runner->deadline_ns != NEVER) {
            /* A fifth of what is left is kept for switching peer access and for suspects. */
            double share = 0.8 * (double)p.round_count / (double)(count - first);
            int64_t span_ns = (int64_t)(share * (double)p2p_time_left_ns(runner));
            p.share_end_ns = runner->now_ns + span_ns;
            p.policy.window_ns = P2P_MIN(p.policy.window_ns, span_ns);
        }
        P2P_TRY(run_passes(runner, &p));
    }
    return P2P_OK;
}

size_t p2p_rounds_before_soak(const p2p_plan *plan)
{
    size_t count = 0;
    while (count < plan->round_count && !plan->jobs[plan->rounds[count].first_job].soak)
        count++;
    return count;
}

p2p_status p2p_measure_all(p2p_runner *runner)
{
    const p2p_settings *settings = runner->settings;
    p2p_policy chosen = profile_policies[settings->profile];
    if (settings->budget_seconds > 0) {
        chosen.max_samples = 400;
        chosen.precision = 0.001;
        chosen.spreads_all = true;
    }
    if (settings->samples > 0)
        chosen.min_samples = chosen.max_samples = settings->samples;
    /* Only a run on one GPU is so short that waiting would be most of it. */
    size_t gpus = 0;
    for (size_t slot = 0; slot < runner->run->machine.gpu_count; slot++)
        gpus += runner->run->machine.gpus[slot].state == P2P_GPU_USED;
    chosen.spreads_all |= settings->samples > 1 || gpus > 1;
    return p2p_run_stages(runner, runner->plan.rounds, p2p_rounds_before_soak(&runner->plan),
                          chosen, "measuring");
}
