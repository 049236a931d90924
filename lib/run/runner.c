/* Opening, finishing and closing a runner. */
#include "run/runner.h"

#include "model/stats.h"
#include "probe/os.h"
#include "run/figures.h"
#include "run/recheck.h"
#include "run/resources.h"
#include "run/schedule.h"
#include "run/soak.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Takes a step, and then gives the calling thread its CUDA context back. */
static p2p_status in_own_context(p2p_runner *runner, p2p_status (*step)(p2p_runner *))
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
    runner->memory = calloc(plan->buffer_count + 1, sizeof *runner->memory);
    runner->op_ns = calloc(plan->flow_count + 1, sizeof *runner->op_ns);
    runner->jobs = calloc(plan->job_count + 1, sizeof *runner->jobs);
    runner->rows = calloc(runner->run->row_count + 1, sizeof *runner->rows);
    runner->work = calloc(widest + 1, sizeof *runner->work);
    runner->results = calloc(widest + 1, sizeof *runner->results);
    if (!runner->gpus || !runner->access || !runner->memory || !runner->op_ns || !runner->jobs ||
        !runner->rows || !runner->work || !runner->results)
        return p2p_out_of_memory();
    P2P_TRY(p2p_shared_init(&runner->shared, runner->group, machine, plan));
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        runner->gpus[slot] = (p2p_gpu_context){runner->shared.devices[slot], .stream_count = 1};
    return P2P_OK;
}

static int64_t startup_ns(const p2p_runner *runner)
{
    int64_t launched_ns = runner->observer.launched_ns;
    return launched_ns ? runner->started_ns - launched_ns : 0;
}

/* The budget counts from the program's launch to its exit. Ending CUDA takes a third to a half as
 * long as starting it did. */
static int64_t deadline_for(const p2p_runner *runner)
{
    int64_t budget_ns = (int64_t)(runner->settings->budget_seconds * P2P_SECOND);
    if (budget_ns == 0)
        return INT64_MAX;
    return budget_ns - startup_ns(runner) - startup_ns(runner) / 3 - budget_ns / 20;
}

static p2p_status open_runner(p2p_runner *runner)
{
    /* All processes plan with the first one's values. */
    uint64_t shared[] = {p2p_os_random(), (uint64_t)deadline_for(runner),
                         (uint64_t)p2p_os_free_host_bytes()};
    P2P_TRY(p2p_group_broadcast(runner->group, 0, shared, sizeof shared));
    runner->key = shared[0];
    runner->deadline_ns = (int64_t)shared[1];

    p2p_status status =
        p2p_plan_build(runner->settings, (int64_t)shared[2], runner->run, &runner->plan);
    P2P_TRY(p2p_agree(runner, status == P2P_OK ? allocate_state(runner) : status));
    runner->has_resources = true;
    P2P_TRY(p2p_agree(runner, p2p_resources_open(runner)));
    P2P_TRY(in_own_context(runner, p2p_resources_share));
    return p2p_resources_check(runner);
}

p2p_status p2p_runner_open(p2p_set *set, p2p_group *group, const p2p_settings *settings,
                           const p2p_observer *observer, p2p_run *run, p2p_runner **opened)
{
    p2p_runner *runner = *opened = malloc(sizeof *runner);
    if (!runner)
        return p2p_out_of_memory();
    *runner = (p2p_runner){set, group, settings, .run = run, .started_ns = p2p_os_now_ns()};
    if (observer)
        runner->observer = *observer;
    p2p_status status = open_runner(runner);
    if (status != P2P_OK) {
        p2p_runner_close(runner);
        *opened = NULL;
    }
    return status;
}

p2p_status p2p_runner_measure(p2p_runner *runner)
{
    return in_own_context(runner, p2p_measure_all);
}

p2p_status p2p_runner_recheck(p2p_runner *runner)
{
    return in_own_context(runner, p2p_recheck_suspects);
}

p2p_status p2p_runner_soak(p2p_runner *runner)
{
    return in_own_context(runner, p2p_soak);
}

static p2p_status describe_budget(p2p_runner *runner)
{
    p2p_run *run = runner->run;
    double *precisions = malloc((run->row_count + 1) * sizeof *precisions);
    if (!precisions)
        return p2p_out_of_memory();
    size_t known = 0, missed = 0, wanted = 0, single = 0;
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++) {
        if (row->series == P2P_SERIES_SOAK)
            continue;
        missed += row->pending;
        single += row->sample_count == 1;
        wanted += row->pending || row->status != P2P_ROW_SKIPPED;
        if (!isnan(row->precision))
            precisions[known++] = 100 * row->precision;
    }
    double typical = p2p_median(precisions, known), worst = p2p_quantile(precisions, known, 1);
    free(precisions);
    char achieved[160];
    if (missed > 0)
        P2P_TEXT(achieved, "was too short: %zu of %zu figures were not measured", missed, wanted);
    else if (single > 0 || known == 0)
        P2P_TEXT(achieved,
                 "bought one sample of %zu of the %zu figures, too few to state a precision",
                 single, wanted);
    else
        P2P_TEXT(achieved,
                 "bought a precision of %.2f%% for the typical figure and %.2f%% for the worst%s",
                 typical, worst, runner->out_of_time ? ", with fewer samples than usual" : "");
    return p2p_run_set_fact(run, P2P_FACT_BUDGET, "Starting CUDA took %.1f s. The budget %s.",
                            (double)startup_ns(runner) / P2P_SECOND, achieved);
}

/* `stopped` is why measuring ended early, or NULL. */
static p2p_status finish_rows(p2p_runner *runner, const char *stopped)
{
    p2p_run *run = runner->run;
    for (p2p_row *row = run->rows; row < run->rows + run->row_count; row++) {
        P2P_TRY(p2p_summarise_row(row));
        if (row->pending && runner->out_of_time && !stopped)
            stopped = "the budget was too short";
        /* One sample can be spoilt by chance, and must not fail a node. */
        if (row->suspect && row->samples_kept == 1 && runner->settings->budget_seconds > 0 &&
            !stopped)
            stopped = "the budget was too short to measure the suspects again";
    }
    if (runner->settings->budget_seconds > 0)
        P2P_TRY(describe_budget(runner));
    if (stopped)
        P2P_TRY(p2p_run_set_fact(run, P2P_FACT_STOPPED, "%s", stopped));
    P2P_TRY(p2p_run_set_fact(run, P2P_FACT_MEASURE_SECONDS, "%.3f",
                             (double)(p2p_os_now_ns() - runner->started_ns) / P2P_SECOND));
    return p2p_run_set_fact(run, P2P_FACT_COMPLETE, stopped ? "no" : "yes");
}

p2p_status p2p_runner_stop(p2p_runner *runner)
{
    char stopped[P2P_ERROR_MAX];
    P2P_TEXT(stopped, "%s", p2p_last_error());
    return finish_rows(runner, stopped);
}

p2p_status p2p_runner_finish(p2p_runner *runner, p2p_status result)
{
    char stopped[P2P_ERROR_MAX];
    P2P_TEXT(stopped, "%s", p2p_last_error());
    if (runner->shared.any_device != P2P_NONE)
        p2p_set_read_after(runner->set);
    if (p2p_group_share_gpus(runner->group, runner->set, &runner->run->machine) != P2P_OK &&
        result == P2P_OK)
        return p2p_runner_stop(runner);
    return finish_rows(runner, result == P2P_OK ? NULL : stopped);
}

void p2p_runner_abandon(p2p_runner *runner)
{
    char stopped[P2P_ERROR_MAX] = "a call into the CUDA driver did not return";
    for (p2p_work *work = runner->work; work < runner->work + runner->work_count; work++)
        if (work->under_way) {
            work->result->hung = true;
            P2P_TEXT(stopped, "the CUDA driver did not return from %s",
                     p2p_flow_label(runner, work->flow).text);
        }
    runner->wedged = true;
    p2p_record_gpu_failure(runner);
    (void)finish_rows(runner, stopped);
}

bool p2p_runner_is_wedged(const p2p_runner *runner)
{
    return runner->wedged;
}

void p2p_runner_close(p2p_runner *runner)
{
    if (!runner)
        return;
    if (runner->has_resources && !runner->wedged) {
        char message[P2P_ERROR_MAX]; /* of the failure that the caller may be about to report */
        P2P_TEXT(message, "%s", p2p_last_error());
        p2p_resources_close(runner);
        p2p_set_error("%s", message);
    }
    p2p_shared_free(&runner->shared);
    p2p_plan_free(&runner->plan);
    free(runner->gpus);
    free(runner->access);
    free(runner->memory);
    free(runner->op_ns);
    free(runner->jobs);
    free(runner->rows);
    free(runner->work);
    free(runner->results);
    free(runner);
}
