#include "run/soak.h"

#include "run/peers.h"
#include "run/rows.h"
#include "run/schedule.h"
#include "run/visit.h"

/* Intervals grow with the soak, so that its memory and its files do not. */
#define MAX_POINTS 100000
#define USUAL_INTERVAL_NS P2P_SECOND
enum {
    FEWEST_INTERVALS = 20
};

static int64_t interval_for(const p2p_run *run, int64_t duration_ns)
{
    int64_t series = (int64_t)run->machine.gpu_count;
    for (size_t i = 0; i < run->row_count; i++)
        series += run->rows[i].series == P2P_SERIES_SOAK;
    return P2P_MAX(P2P_MIN(USUAL_INTERVAL_NS, duration_ns / FEWEST_INTERVALS),
                   duration_ns / MAX_POINTS * series);
}

static p2p_status end_interval(p2p_runner *runner)
{
    p2p_run *run = runner->run;
    for (size_t i = 0; i < run->row_count; i++) {
        p2p_row_state *state = &runner->rows[i];
        if (state->interval_count > 0)
            P2P_TRY(p2p_add_sample(runner, (int)i, state->interval_sum / state->interval_count));
        state->interval_sum = state->interval_count = 0;
    }
    for (int slot = 0; slot < (int)run->machine.gpu_count; slot++) {
        if (run->machine.gpus[slot].state != P2P_GPU_USED)
            continue;
        p2p_reading *reading = P2P_APPEND(run->readings, run->reading_count);
        if (!reading)
            return P2P_ERR_MEMORY;
        if (!p2p_is_ours(runner, slot))
            continue;
        p2p_set_read_health(runner->set, runner->gpus[slot].device, reading);
        reading->seconds = (double)runner->now_ns / P2P_SECOND;
        reading->slot = slot;
    }
    return P2P_OK;
}

/* Each process has filled in the readings of its own GPUs, and left the others at zero. */
static p2p_status share_interval(p2p_runner *runner)
{
    p2p_run *run = runner->run;
    size_t first = run->reading_count;
    p2p_status status = p2p_agree(runner, end_interval(runner));
    if (status == P2P_OK)
        status = p2p_group_merge(runner->group, run->readings + first,
                                 (run->reading_count - first) * sizeof *run->readings);
    if (status != P2P_OK && runner->group)
        run->reading_count = first;
    return status;
}

/* Samples each job once. `busy` says whether any is left, and `fresh` if one has no sample yet. */
static p2p_status run_pass(p2p_runner *runner, const p2p_round *rounds, size_t count, bool *busy,
                           bool *fresh)
{
    *busy = *fresh = false;
    for (const p2p_round *round = rounds; round < rounds + count; round++) {
        int jobs[P2P_MAX_GPUS], live = 0;
        for (int index = round->first_job; index < round->first_job + round->job_count; index++)
            if (!runner->jobs[index].ended)
                jobs[live++] = index;
        if (live > 0)
            P2P_TRY(p2p_visit(runner, jobs, live));
        for (int i = 0; i < live; i++)
            *fresh |= runner->jobs[jobs[i]].samples == 0;
        *busy |= live > 0;
    }
    return P2P_OK;
}

p2p_status p2p_soak(p2p_runner *runner)
{
    const p2p_plan *plan = &runner->plan;
    size_t begin = p2p_rounds_before_soak(plan);
    int64_t began_ns = runner->now_ns,
            duration_ns = (int64_t)(runner->settings->soak_seconds * P2P_SECOND);
    int64_t interval_ns = interval_for(runner->run, duration_ns);
    if (runner->deadline_ns != INT64_MAX)
        runner->deadline_ns += duration_ns; /* a soak is not charged to the budget */
    for (size_t first = begin, end; first < plan->round_count; first = end) {
        end = p2p_stage_end(plan, plan->rounds, plan->round_count, first);
        int64_t end_ns = began_ns + (int64_t)((double)duration_ns * (double)(end - begin) /
                                              (double)(plan->round_count - begin));
        P2P_TRY(p2p_peers_enter(runner, &plan->jobs[plan->rounds[first].first_job]));
        /* The first intervals are short, so that even a long soak has a start to be held to. */
        int64_t length_ns = P2P_MIN(interval_ns, USUAL_INTERVAL_NS);
        int64_t interval_end_ns = runner->now_ns + length_ns;
        int64_t last_pass_ns = INT64_MAX / 4;
        for (bool busy = true, fresh; busy;) {
            int64_t pass_began_ns = runner->now_ns;
            P2P_TRY(run_pass(runner, plan->rounds + first, end - first, &busy, &fresh));
            /* A pass in which a link collapses may use up the soak, and one interval proves little.
             */
            int64_t pass_ns = runner->now_ns - pass_began_ns;
            bool collapsed = pass_ns > interval_ns && pass_ns > 3 * last_pass_ns;
            last_pass_ns = pass_ns;
            busy &= runner->now_ns < end_ns || fresh || collapsed;
            if (!busy || runner->now_ns >= interval_end_ns) {
                P2P_TRY(share_interval(runner));
                length_ns = P2P_MIN(interval_ns, length_ns + length_ns / 2);
                interval_end_ns = runner->now_ns + length_ns;
            }
            p2p_status status = p2p_notify_progress(
                runner, "soaking", (double)(runner->now_ns - began_ns) / (double)duration_ns);
            P2P_TRY(p2p_agree(runner, status));
        }
    }
    return P2P_OK;
}
