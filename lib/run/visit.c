#include "run/visit.h"

#include "run/algorithms.h"
#include "run/figures.h"
#include "run/port_counters.h"
#include "run/preflight.h"
#include "run/sample.h"
#include "run/sizing.h"

#define FIRST_MARGIN 1.15
#define LONG_DELAY_NS (6 * P2P_MS) /* more than the host's own work in a sample */
#define PILOTED_BYTES (64 * P2P_MIB)

static p2p_status sample_and_record(p2p_runner *runner, const int *jobs, int count)
{
    int live[P2P_MAX_GPUS], live_count = 0; /* a job may end in its warm-up */
    for (int i = 0; i < count; i++)
        if (!runner->jobs[jobs[i]].ended)
            live[live_count++] = jobs[i];
    if (live_count == 0)
        return P2P_OK;
    P2P_TRY(p2p_take_sample(runner, live, live_count));
    /* Recording fails only if one process is out of memory. The others agree before they go on. */
    p2p_status status = p2p_record_sample(runner);
    return status == P2P_OK ? P2P_OK : p2p_agree(runner, status);
}

static void set_mode(p2p_runner *runner, const int *jobs, int count, p2p_sample_mode mode)
{
    for (int i = 0; i < count; i++)
        runner->jobs[jobs[i]].mode = mode;
}

/* No rank can run alone, so a piece of a large operation stands in for the smoke test. */
static p2p_status try_small(p2p_runner *runner, const int *jobs, int count)
{
    const p2p_flow *flow = &runner->plan.flows[runner->plan.jobs[jobs[0]].first_flow];
    if (!p2p_op_has_ranks(flow->op))
        return p2p_smoke_test(runner, jobs, count);
    set_mode(runner, jobs, count, P2P_PILOT);
    /* All ports of a node may turn out to share one slow Ethernet link. */
    bool may_take_long = flow->bytes > (flow->op->network ? PILOTED_BYTES / 8 : PILOTED_BYTES);
    return may_take_long ? sample_and_record(runner, jobs, count) : P2P_OK;
}

static p2p_status start(p2p_runner *runner, const int *jobs, int count, p2p_sample_mode mode)
{
    for (int i = 0; i < count; i++) {
        runner->jobs[jobs[i]].started = true;
        runner->jobs[jobs[i]].margin = FIRST_MARGIN;
        p2p_start_algorithm(runner, jobs[i]);
    }
    P2P_TRY(try_small(runner, jobs, count));
    set_mode(runner, jobs, count, mode);
    P2P_TRY(p2p_choose_algorithms(runner, jobs, count, sample_and_record));
    P2P_TRY(sample_and_record(runner, jobs, count));
    set_mode(runner, jobs, count, P2P_MEASURE);
    return P2P_OK;
}

static p2p_status measure(p2p_runner *runner, const int *jobs, int count)
{
    p2p_port_bytes before[P2P_MAX_PORTS];
    bool counting = p2p_port_counters_read(runner, jobs, before);
    P2P_TRY(sample_and_record(runner, jobs, count));
    return counting ? p2p_port_counters_assign(runner, jobs, count, before) : P2P_OK;
}

static p2p_status locate_hang(p2p_runner *runner, p2p_status status)
{
    if (status == P2P_ERR_TIMEOUT)
        p2p_try_other_links(runner);
    return status;
}

/* A local sample fills its buffers and leads with whole operations on the memory that it times. A
 * deep but short slow spell is then often over before the timed part begins. */
static bool was_delayed(const p2p_runner *runner, const p2p_job *job, int64_t cost_ns)
{
    const p2p_flow *flow = &runner->plan.flows[job->first_flow];
    return flow->path == P2P_PATH_LOCAL && flow->op->unit == P2P_UNIT_GBS &&
           cost_ns > 2 * p2p_estimate_sample_ns(runner, job) + LONG_DELAY_NS;
}

p2p_status p2p_pilot(p2p_runner *runner, const int *jobs, int count)
{
    P2P_TRY(locate_hang(runner, start(runner, jobs, count, P2P_PILOT)));
    for (int i = 0; i < count; i++)
        runner->jobs[jobs[i]].cost_ns = p2p_estimate_sample_ns(runner, &runner->plan.jobs[jobs[i]]);
    return P2P_OK;
}

p2p_status p2p_visit(p2p_runner *runner, const int *jobs, int count)
{
    int64_t began_ns = runner->now_ns;
    bool started = runner->jobs[jobs[0]].started;
    p2p_status status = started ? P2P_OK : start(runner, jobs, count, P2P_WARM_UP);
    if (status == P2P_OK)
        status = measure(runner, jobs, count);
    for (int i = 0; i < count; i++) {
        p2p_job_state *state = &runner->jobs[jobs[i]];
        state->last_ns = began_ns;
        state->cost_ns = runner->now_ns - began_ns;
        state->delayed |=
            started && was_delayed(runner, &runner->plan.jobs[jobs[i]], state->cost_ns);
    }
    return locate_hang(runner, status);
}
