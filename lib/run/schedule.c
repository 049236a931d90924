/* Noise comes in swings of 100 ms or more, so samples taken back to back look precise and are
 * not. Jobs are therefore visited in passes, one sample at a time, spread over a window. Each
 * gets a minimum; what time is left goes to those that are still in doubt. */
#include "run/schedule.h"

#include "probe/os.h"
#include "run/figures.h"
#include "run/peers.h"
#include "run/sample.h"

#include <stdlib.h>

#define NEVER INT64_MAX
#define FIRST_MARGIN 1.15

typedef struct policy {
    int min_samples, max_samples;
    int64_t window_ns;
    double precision; /* a job is in doubt while a row of it is less precise than this */
} policy;

static const policy profile_policies[] = {
    [P2P_PROFILE_QUICK] = {3, 16, 200 * P2P_MS, 0.005},
    [P2P_PROFILE_DEFAULT] = {5, 40, 600 * P2P_MS, 0.0025},
    [P2P_PROFILE_FULL] = {5, 40, 2 * P2P_SECOND, 0.0025},
};

/* The rounds of one stage, while they are being visited. */
typedef struct passes {
    policy policy;
    const p2p_round *rounds;
    size_t round_count;
    int64_t window_end_ns;
    int64_t refine_end_ns; /* no sample beyond the minimum after this */
    int64_t share_end_ns;  /* and none but a job's first after this */
    const char *doing;
    double done, due; /* samples towards the minimum, over all stages */
    int64_t longest_first_ns;
} passes;

/* Recording fails only if one process is out of memory. The others agree before they go on. */
static p2p_status record_sample(p2p_runner *runner)
{
    p2p_status status = p2p_record_sample(runner);
    return status == P2P_OK ? P2P_OK : p2p_agree(runner, status);
}

p2p_status p2p_visit(p2p_runner *runner, const int *jobs, int count)
{
    int64_t began_ns = runner->now_ns;
    if (runner->jobs[jobs[0]].visits == 0) {
        for (int i = 0; i < count; i++)
            runner->jobs[jobs[i]].margin = FIRST_MARGIN;
        P2P_TRY(p2p_smoke_test(runner, jobs, count));
        P2P_TRY(p2p_take_sample(runner, jobs, count));
        P2P_TRY(record_sample(runner));
    }
    P2P_TRY(p2p_take_sample(runner, jobs, count));
    for (int i = 0; i < count; i++) {
        p2p_job_state *state = &runner->jobs[jobs[i]];
        state->last_ns = began_ns;
        state->cost_ns = runner->now_ns - began_ns;
    }
    return record_sample(runner);
}

size_t p2p_stage_end(const p2p_plan *plan, const p2p_round *rounds, size_t count, size_t first)
{
    const p2p_job *job = &plan->jobs[rounds[first].first_job];
    size_t end = first;
    while (end < count && plan->jobs[rounds[end].first_job].stage == job->stage)
        end++;
    return end;
}

/* Traffic to and from the host swings with the host's other work, however steady it looks. */
static bool is_in_doubt(const p2p_runner *runner, const passes *p, const p2p_job *job)
{
    for (int i = 0; i < job->flow_count; i++) {
        const p2p_row *row = &runner->run->rows[runner->plan.flows[job->first_flow + i].row];
        bool swings = p2p_row_scope(row) == P2P_SCOPE_HOST &&
                      p2p_test_unit(row->test) == P2P_UNIT_GBS && row->series == P2P_SERIES_NONE;
        if (row->precision > p->policy.precision || (swings && runner->now_ns < p->window_end_ns))
            return true;
    }
    return false;
}

/* When a job's next sample is due, or NEVER. */
static int64_t next_due(p2p_runner *runner, const passes *p, int index)
{
    const p2p_job_state *state = &runner->jobs[index];
    int64_t now_ns = runner->now_ns;
    if (state->ended || state->samples >= p->policy.max_samples)
        return NEVER;
    int64_t cost_ns = state->visits > 0 ? state->cost_ns : p->longest_first_ns;
    if (now_ns + 2 * cost_ns > runner->deadline_ns ||
        (state->samples > 0 && now_ns > p->share_end_ns)) {
        runner->out_of_time |= state->samples < p->policy.min_samples;
        return NEVER;
    }
    if (state->samples == 0 || state->misses > 0)
        return now_ns;
    if (now_ns < p->refine_end_ns && is_in_doubt(runner, p, &runner->plan.jobs[index]))
        return state->last_ns + p->policy.window_ns / p->policy.max_samples;
    if (state->samples < p->policy.min_samples)
        return state->last_ns + p->policy.window_ns / p->policy.min_samples;
    return NEVER;
}

/* Samples the jobs of a round that are due, and lowers *next_ns to when any is due again. */
static p2p_status visit_round(p2p_runner *runner, passes *p, const p2p_round *round,
                              int64_t *next_ns)
{
    int jobs[P2P_MAX_GPUS], count = 0, had = 0;
    for (int index = round->first_job; index < round->first_job + round->job_count; index++) {
        int64_t due_ns = next_due(runner, p, index);
        *next_ns = P2P_MIN(*next_ns, due_ns);
        if (due_ns <= runner->now_ns) {
            jobs[count++] = index;
            had += P2P_MIN(runner->jobs[index].samples, p->policy.min_samples);
        }
    }
    if (count == 0)
        return P2P_OK;
    bool first = runner->jobs[jobs[0]].visits == 0;
    P2P_TRY(p2p_visit(runner, jobs, count));
    if (first)
        p->longest_first_ns = P2P_MAX(p->longest_first_ns, runner->jobs[jobs[0]].cost_ns);
    for (int i = 0; i < count; i++)
        p->done += P2P_MIN(runner->jobs[jobs[i]].samples, p->policy.min_samples);
    p->done -= had;
    return p2p_agree(runner, p2p_notify_progress(runner, p->doing, p->done / p->due));
}

static p2p_status run_passes(p2p_runner *runner, passes *p)
{
    int64_t began_ns = runner->now_ns;
    p->window_end_ns = began_ns + p->policy.window_ns;
    p->refine_end_ns = p->share_end_ns;
    for (int pass = 0;; pass++) {
        int64_t next_ns = NEVER;
        for (size_t i = 0; i < p->round_count; i++)
            P2P_TRY(visit_round(runner, p, &p->rounds[i], &next_ns));
        if (next_ns == NEVER)
            return P2P_OK;
        /* The first pass costs two samples and more, so this leaves about as long for the
         * doubtful jobs as the minimum takes. */
        if (pass == 0 && p->refine_end_ns == NEVER)
            p->refine_end_ns =
                P2P_MAX(p->window_end_ns, began_ns + 4 * (runner->now_ns - began_ns));
        if (next_ns > runner->now_ns) {
            p2p_os_sleep_ns(P2P_MIN(next_ns - runner->now_ns, 20 * P2P_MS));
            P2P_TRY(p2p_agree(runner, P2P_OK));
        }
    }
}

/* Visits rounds stage by stage. Window and budget are shared out by each stage's rounds. */
static p2p_status run_stages(p2p_runner *runner, const p2p_round *rounds, size_t count,
                             policy whole, const char *doing)
{
    passes p = {.doing = doing, .longest_first_ns = 10 * P2P_MS};
    for (size_t i = 0; i < count; i++)
        p.due += rounds[i].job_count * whole.min_samples;
    for (size_t first = 0; first < count; first += p.round_count) {
        if (runner->now_ns + 2 * p.longest_first_ns > runner->deadline_ns) {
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
            int64_t span_ns = (int64_t)(share * (double)(runner->deadline_ns - runner->now_ns));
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
    policy chosen = profile_policies[settings->profile];
    if (settings->budget_seconds > 0) {
        chosen.max_samples = 400;
        chosen.precision = 0.001;
    }
    if (settings->samples > 0)
        chosen.min_samples = chosen.max_samples = settings->samples;
    return run_stages(runner, runner->plan.rounds, p2p_rounds_before_soak(&runner->plan), chosen,
                      "measuring");
}

static bool has_suspect(const p2p_runner *runner, const p2p_job *job)
{
    for (int i = 0; i < job->flow_count; i++) {
        const p2p_flow *flow = &runner->plan.flows[job->first_flow + i];
        if (runner->run->rows[flow->row].suspect ||
            (flow->total_row != P2P_NONE && runner->run->rows[flow->total_row].suspect))
            return true;
    }
    return false;
}

/* A few suspects get enough samples, over long enough, to tell a slow link from a passing
 * disturbance. When hundreds of rows are slow there is little doubt, and little time for each. */
p2p_status p2p_recheck_suspects(p2p_runner *runner)
{
    enum {
        FEWEST = 3,
        MOST = 24
    };
    const int64_t usual_ns = 2 * P2P_SECOND, longest_ns = 6 * P2P_SECOND;
    if (runner->set && runner->deadline_ns - runner->now_ns > 2 * P2P_UTILIZATION_WAIT_NS)
        p2p_set_confirm_load(runner->set); /* or it would excuse the suspects */
    P2P_TRY(p2p_agree(runner, P2P_OK));
    p2p_round *alone = NULL;
    size_t count = 0;
    int64_t pass_ns = 1;
    for (size_t i = 0; i < runner->plan.job_count; i++) {
        p2p_job_state *state = &runner->jobs[i];
        if (runner->plan.jobs[i].soak || state->ended || state->samples == 0 ||
            !has_suspect(runner, &runner->plan.jobs[i]))
            continue;
        p2p_round *round = P2P_APPEND(alone, count);
        if (!round) {
            free(alone);
            return p2p_agree(runner, P2P_ERR_MEMORY);
        }
        *round = (p2p_round){(int)i, 1};
        state->samples = 0;
        pass_ns += state->cost_ns;
    }
    int samples = (int)P2P_MAX(FEWEST, P2P_MIN(usual_ns / pass_ns, MOST));
    int64_t deadline_ns = runner->deadline_ns;
    bool out_of_time = runner->out_of_time;
    runner->deadline_ns = P2P_MIN(deadline_ns, runner->now_ns + longest_ns);
    runner->rechecking = true;
    p2p_status status = run_stages(runner, alone, count, (policy){samples, samples, P2P_SECOND, 0},
                                   "measuring suspects again");
    runner->rechecking = false;
    runner->deadline_ns = deadline_ns;
    runner->out_of_time = out_of_time;
    free(alone);
    return status;
}
