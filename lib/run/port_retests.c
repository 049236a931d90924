#include "run/port_retests.h"

#include "run/load_plan.h"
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

p2p_status p2p_retest_ports(p2p_runner *runner)
{
    if (!p2p_has_suspect_ports(runner->run) || p2p_time_left_ns(runner) < SET_UP_NS)
        return P2P_OK;
    p2p_unload_plan(runner);
    P2P_TRY(
        p2p_load_plan(runner, p2p_plan_port_retests(runner->settings, runner->run, &runner->plan)));
    return p2p_run_stages(runner, runner->plan.rounds, runner->plan.round_count,
                          (p2p_policy){SAMPLES, SAMPLES, WINDOW_NS, .spreads_all = true},
                          "measuring suspect ports again");
}
