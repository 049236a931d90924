#include "run/refusals.h"

#include "run/rows.h"

#include <string.h>

static bool joins(const p2p_flow *flow, int a, int b)
{
    return (flow->executor == a && flow->peer == b) || (flow->executor == b && flow->peer == a);
}

static bool needs_pair(const p2p_plan *plan, const p2p_job *job, int a, int b)
{
    const p2p_flow *flows = plan->flows + job->first_flow;
    int ranks = 0;
    for (const p2p_flow *flow = flows; flow < flows + job->flow_count; flow++) {
        if (joins(flow, a, b))
            return true;
        ranks += p2p_op_maps_all_ranks(flow->op) && (flow->executor == a || flow->executor == b);
    }
    return ranks == 2;
}

/* Too little memory, or too many peers, is the job's own trouble. Any other refusal of access that
 * the driver has offered is a fault of the node. */
static bool is_fault(p2p_refusal refusal)
{
    return refusal.enabling && !refusal.overcome && refusal.error != cudaErrorMemoryAllocation &&
           refusal.error != cudaErrorTooManyPeers;
}

p2p_refusal *p2p_note_refusal(p2p_runner *runner, int accessor, int peer, bool on)
{
    int error = p2p_cuda_error_in(p2p_last_error());
    p2p_refusal *noted =
        &runner->refusals[(size_t)accessor * runner->run->machine.gpu_count + (size_t)peer];
    *noted = (p2p_refusal){(int16_t)(error > 0 ? error : cudaErrorPeerAccessUnsupported),
                           .enabling = on};
    runner->any_refusal = true;
    return noted;
}

/* Fails the rows whose data goes from the accessor to the peer; or, with `any_direction`, back. */
static bool fail_rows(p2p_runner *runner, const p2p_job *stage_of, int accessor, int peer,
                      bool any_direction)
{
    const p2p_plan *plan = &runner->plan;
    const p2p_machine *machine = &runner->run->machine;
    bool found = false;
    for (const p2p_job *job = plan->jobs; job < plan->jobs + plan->job_count; job++)
        for (int i = 0; i < job->flow_count && p2p_same_stage(job, stage_of); i++) {
            const p2p_flow *flow = &plan->flows[job->first_flow + i];
            p2p_row *row = &runner->run->rows[flow->row];
            if (!joins(flow, accessor, peer) ||
                !(any_direction || p2p_endpoint_slot(machine, row->src) == accessor))
                continue;
            p2p_end_row(row, (p2p_row_end){P2P_ROW_FAILED, .reason = p2p_last_error(),
                                           .remark = P2P_REMARK_REFUSED});
            found = true;
        }
    return found;
}

/* Also sets p2p_last_error() to its reason, if there is one. */
static p2p_refusal describe_refusal(const p2p_runner *runner, int accessor, int peer)
{
    const p2p_machine *machine = &runner->run->machine;
    p2p_refusal refusal = runner->refusals[(size_t)accessor * machine->gpu_count + (size_t)peer];
    if (refusal.error)
        (void)p2p_cuda((cudaError_t)refusal.error, "%s access from %s to %s",
                       refusal.enabling ? "enabling" : "disabling",
                       p2p_gpu_label(machine, accessor).text, p2p_gpu_label(machine, peer).text);
    return refusal;
}

/* Rows fail first, since a job with many pairs ends the rows of all. */
p2p_status p2p_apply_refusals(p2p_runner *runner, const p2p_job *stage_of)
{
    const p2p_plan *plan = &runner->plan;
    int count = (int)runner->run->machine.gpu_count;
    size_t bytes = (size_t)(count * count) * sizeof *runner->refusals;
    P2P_TRY(p2p_group_merge(runner->group, &runner->any_refusal, sizeof runner->any_refusal));
    if (!runner->any_refusal)
        return P2P_OK;
    P2P_TRY(p2p_group_merge(runner->group, runner->refusals, bytes));
    p2p_status status = P2P_OK;
    for (int pair = 0; pair < count * count; pair++) {
        int accessor = pair / count, peer = pair % count;
        if (is_fault(describe_refusal(runner, accessor, peer)) &&
            !fail_rows(runner, stage_of, accessor, peer, false))
            fail_rows(runner, stage_of, accessor, peer, true);
    }
    for (int pair = 0; pair < count * count; pair++) {
        p2p_refusal refusal = describe_refusal(runner, pair / count, pair % count);
        if (refusal.overcome)
            status = p2p_run_set_fact(runner->run, P2P_FACT_RETRIED, "%s", p2p_last_error());
        p2p_row_end why = {P2P_ROW_INVALID, .reason = p2p_last_error(),
                           .remark = is_fault(refusal) ? P2P_REMARK_REFUSED : P2P_REMARK_NONE};
        for (size_t i = 0; i < plan->job_count && refusal.error && !refusal.overcome; i++)
            if (p2p_same_stage(&plan->jobs[i], stage_of) &&
                needs_pair(plan, &plan->jobs[i], pair / count, pair % count))
                p2p_end_job(runner, &plan->jobs[i], why);
    }
    memset(runner->refusals, 0, bytes);
    runner->any_refusal = false;
    return p2p_agree(runner, status);
}
