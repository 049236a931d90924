#include "run/load_plan.h"

#include "run/communicators.h"
#include "run/refusals.h"
#include "run/resources.h"
#include "run/rows.h"

#include <stdlib.h>

p2p_status p2p_in_own_context(p2p_runner *runner, p2p_status (*step)(p2p_runner *))
{
    p2p_context saved;
    bool has_gpu = runner->shared.any_device != P2P_NONE;
    P2P_TRY(p2p_agree(runner, has_gpu ? p2p_context_save(&saved) : P2P_OK));
    p2p_status status = step(runner);
    if (has_gpu)
        p2p_context_restore(&saved);
    return status;
}

static p2p_status allocate_state(p2p_runner *runner)
{
    const p2p_plan *plan = &runner->plan;
    const p2p_machine *machine = &runner->run->machine;
    size_t widest = 0;
    for (const p2p_round *round = plan->rounds; round < plan->rounds + plan->round_count; round++) {
        size_t flows = 0;
        for (int i = 0; i < round->job_count; i++)
            flows += (size_t)plan->jobs[round->first_job + i].flow_count;
        widest = P2P_MAX(widest, flows);
    }
    /* One more than needed, since any of these counts may be 0, and for a p2p_sync_trailer. */
    runner->gpus = calloc(machine->gpu_count + 1, sizeof *runner->gpus);
    runner->access = calloc(machine->gpu_count * machine->gpu_count + 1, 1);
    runner->refusals =
        calloc(machine->gpu_count * machine->gpu_count + 1, sizeof *runner->refusals);
    runner->memory = calloc(plan->buffer_count + 1, sizeof *runner->memory);
    runner->op_ns = calloc(plan->flow_count + 1, sizeof *runner->op_ns);
    runner->jobs = calloc(plan->job_count + 1, sizeof *runner->jobs);
    runner->rows = calloc(runner->run->row_count + 1, sizeof *runner->rows);
    runner->work = calloc(widest + 1, sizeof *runner->work);
    runner->results = calloc(widest + 1, sizeof *runner->results);
    if (!runner->gpus || !runner->access || !runner->refusals || !runner->memory ||
        !runner->op_ns || !runner->jobs || !runner->rows || !runner->work || !runner->results)
        return p2p_out_of_memory();
    P2P_TRY(p2p_shared_init(&runner->shared, runner->group, machine, plan));
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        runner->gpus[slot] = (p2p_gpu_context){runner->shared.devices[slot], .stream_count = 1};
    return P2P_OK;
}

p2p_status p2p_load_plan(p2p_runner *runner, p2p_status planned)
{
    P2P_TRY(p2p_agree(runner, planned == P2P_OK ? allocate_state(runner) : planned));
    runner->has_resources = true;
    P2P_TRY(p2p_agree(runner, p2p_resources_open(runner)));
    P2P_TRY(p2p_in_own_context(runner, p2p_resources_share));
    return p2p_resources_check(runner);
}

#define RELEASE(array) (free(array), (array) = NULL)

void p2p_unload_plan(p2p_runner *runner)
{
    p2p_communicators_close(runner, NULL);
    if (runner->has_resources && !runner->wedged) {
        char message[P2P_ERROR_MAX]; /* of the failure that the caller may be about to report */
        P2P_TEXT(message, "%s", p2p_last_error());
        p2p_resources_close(runner);
        p2p_set_error("%s", message);
    }
    runner->has_resources = false;
    runner->work_count = 0;
    runner->unmapping_ns = 0;
    p2p_shared_free(&runner->shared);
    runner->shared = (p2p_shared){.any_device = runner->shared.any_device};
    p2p_plan_free(&runner->plan);
    RELEASE(runner->gpus);
    RELEASE(runner->access);
    RELEASE(runner->refusals);
    RELEASE(runner->memory);
    RELEASE(runner->op_ns);
    RELEASE(runner->jobs);
    RELEASE(runner->rows);
    RELEASE(runner->work);
    RELEASE(runner->results);
}
