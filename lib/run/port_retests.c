#include "run/port_retests.h"

#include "run/load_plan.h"
#include "run/rows.h"
#include "run/schedule.h"

#define SAMPLES 8
#define WINDOW_NS (400 * P2P_MS)
/* To make the communicators of the retests. */
#define SET_UP_NS (2 * P2P_SECOND)

bool p2p_has_suspect_ports(const p2p_run *run)
{
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++)
        if (p2p_is_network_suspect(row))
            return true;
    return false;
}

/* A pair that had met keeps its first samples too, unless all the fresh ones were taken. */
static void mark_retested(p2p_runner *runner)
{
    const p2p_plan *plan = &runner->plan;
    for (const p2p_job *job = plan->jobs; job < plan->jobs + plan->job_count; job++) {
        int index = plan->flows[job->first_flow].row;
        p2p_row *row = &runner->run->rows[index];
        size_t earlier = runner->rows[index].earlier_samples;
        row->rechecked = earlier == 0 || row->samples_kept >= earlier + SAMPLES;
        for (size_t i = 0; i < earlier && row->rechecked; i++)
            row->samples[i].superseded = true;
    }
}

p2p_status p2p_retest_ports(p2p_runner *runner)
{
    if (!p2p_has_suspect_ports(runner->run) || p2p_time_left_ns(runner) < SET_UP_NS)
        return P2P_OK;
    p2p_unload_plan(runner);
    P2P_TRY(
        p2p_load_plan(runner, p2p_plan_port_retests(runner->settings, runner->run, &runner->plan)));
    for (size_t i = 0; i < runner->run->row_count; i++)
        runner->rows[i].earlier_samples = runner->run->rows[i].samples_kept;
    p2p_status status =
        p2p_run_stages(runner, runner->plan.rounds, runner->plan.round_count,
                       (p2p_policy){SAMPLES, SAMPLES, WINDOW_NS, .spreads_all = true},
                       "measuring suspect ports again");
    mark_retested(runner);
    return status;
}
