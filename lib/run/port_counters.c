#include "run/port_counters.h"

#include "model/port_match.h"
#include "run/sizing.h"

/* Anything smaller could hide in other traffic. */
#define LEAST_BYTES P2P_MIB

static bool has_gpus(const p2p_runner *runner)
{
    return runner->shared.any_device != P2P_NONE;
}

/* Reading takes milliseconds, so only a round's first sample is checked. */
bool p2p_port_counters_read(p2p_runner *runner, const int *jobs,
                            p2p_port_bytes before[P2P_MAX_PORTS])
{
    const p2p_flow *flow = &runner->plan.flows[runner->plan.jobs[jobs[0]].first_flow];
    if (!flow->op->network || flow->bytes < LEAST_BYTES || runner->jobs[jobs[0]].samples > 0)
        return false;
    if (has_gpus(runner))
        p2p_set_read_port_bytes(runner->set, before);
    return true;
}

p2p_status p2p_port_counters_assign(p2p_runner *runner, const int *jobs, int count,
                                    const p2p_port_bytes before[P2P_MAX_PORTS])
{
    p2p_port_bytes after[P2P_MAX_PORTS];
    if (has_gpus(runner))
        p2p_set_read_port_bytes(runner->set, after);
    /* A job's flows are the sender and the receiver, and it has a GPU of each to itself. */
    char ports[P2P_MAX_GPUS / 2][2][P2P_PORT_NAME] = {0};
    for (int i = 0; i < count; i++)
        for (int end = 0; end < 2; end++) {
            const p2p_job *job = &runner->plan.jobs[jobs[i]];
            p2p_work work = {.flow = &runner->plan.flows[job->first_flow + end], .job = job};
            if (p2p_is_ours(runner, work.flow->executor))
                P2P_TEXT(ports[i][end], "%s",
                         p2p_carrying_port(p2p_set_machine(runner->set)->hosts,
                                           runner->run->machine.gpus[work.flow->executor].port,
                                           before, after, end == 0,
                                           (int64_t)p2p_sample_bytes(runner, &work)));
        }
    P2P_TRY(p2p_group_merge(runner->group, ports, (size_t)count * sizeof *ports));
    for (int i = 0; i < count; i++) {
        p2p_row *row =
            &runner->run->rows[runner->plan.flows[runner->plan.jobs[jobs[i]].first_flow].row];
        P2P_TEXT(row->src_port, "%s", ports[i][0]);
        P2P_TEXT(row->dst_port, "%s", ports[i][1]);
    }
    return P2P_OK;
}
