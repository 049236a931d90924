/* Opening, finishing and closing a runner. */
#include "run/runner.h"

#include "dist/nccl_log.h"
#include "model/stats.h"
#include "probe/os.h"
#include "run/all_memory.h"
#include "run/figures.h"
#include "run/load_plan.h"
#include "run/port_retests.h"
#include "run/recheck.h"
#include "run/resources.h"
#include "run/rows.h"
#include "run/schedule.h"
#include "run/soak.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

    return p2p_load_plan(
        runner, p2p_plan_build(runner->settings, (int64_t)shared[2], runner->run, &runner->plan));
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

static p2p_status measure_with(p2p_runner *runner, p2p_status (*step)(p2p_runner *))
{
    P2P_TRY(p2p_in_own_context(runner, step));
    return p2p_resources_check(runner);
}

p2p_status p2p_runner_measure(p2p_runner *runner)
{
    int64_t kept_ns = 0;
    if (runner->deadline_ns != INT64_MAX)
        kept_ns = P2P_MIN(p2p_all_memory_ns(runner->run), P2P_MAX(p2p_time_left_ns(runner), 0) / 2);
    runner->deadline_ns -= kept_ns;
    p2p_status status = measure_with(runner, p2p_measure_all);
    runner->deadline_ns += kept_ns;
    return status;
}

p2p_status p2p_runner_recheck(p2p_runner *runner, bool has_findings)
{
    runner->has_findings = has_findings;
    return measure_with(runner, p2p_recheck_suspects);
}

p2p_status p2p_runner_soak(p2p_runner *runner)
{
    return measure_with(runner, p2p_soak);
}

bool p2p_runner_has_last_steps(const p2p_runner *runner)
{
    return p2p_has_suspect_ports(runner->run) || p2p_all_memory_ns(runner->run) > 0;
}

p2p_status p2p_runner_last_steps(p2p_runner *runner)
{
    P2P_TRY(p2p_in_own_context(runner, p2p_retest_ports));
    return p2p_in_own_context(runner, p2p_test_all_memory);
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
                 "allowed only one sample of %zu of the %zu figures, too few to state a precision",
                 single, wanted);
    else
        P2P_TEXT(achieved,
                 "reached a precision of %.2f%% for the typical figure and %.2f%% for the worst%s",
                 typical, worst, runner->out_of_time ? ", with fewer samples than usual" : "");
    return p2p_run_set_fact(run, P2P_FACT_BUDGET, "Starting CUDA took %.1f s. The budget %s.",
                            (double)startup_ns(runner) / P2P_SECOND, achieved);
}

p2p_status p2p_record_stop(p2p_run *run, const char *reason)
{
    int error = p2p_cuda_error_in(reason);
    if (error != P2P_UNKNOWN)
        P2P_TRY(p2p_run_set_fact(run, P2P_FACT_CUDA_ERROR, "%d", error));
    return p2p_run_set_fact(run, P2P_FACT_STOPPED, "%s", reason);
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
        P2P_TRY(p2p_record_stop(run, stopped));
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
    if (runner->shared.any_device != P2P_NONE) {
        p2p_set_read_after(runner->set);
        p2p_nccl_log_read(p2p_set_machine(runner->set));
    }
    if (p2p_group_share_gpus(runner->group, runner->set, &runner->run->machine) != P2P_OK &&
        result == P2P_OK)
        return p2p_runner_stop(runner);
    return finish_rows(runner, result == P2P_OK ? NULL : stopped);
}

/* The flow that was being queued, or else the only one under way. Among several, none is likelier
 * than the others. */
static const p2p_work *find_stuck_flow(const p2p_runner *runner)
{
    const p2p_work *found = NULL;
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        if (work->under_way && found)
            return runner->queuing;
        found = work->under_way ? work : found;
    }
    return found;
}

void p2p_runner_abandon(p2p_runner *runner)
{
    char stopped[P2P_ERROR_MAX] = "a call into the CUDA driver did not return";
    const p2p_work *stuck = find_stuck_flow(runner);
    if (stuck) {
        stuck->result->hung = true;
        P2P_TEXT(stopped, "the CUDA driver did not return from %s",
                 p2p_flow_label(runner, stuck->flow).text);
    }
    runner->wedged = true;
    p2p_record_gpu_failure(runner);
    (void)finish_rows(runner, stopped);
}

void p2p_runner_collect_xids(p2p_runner *runner)
{
    p2p_machine *machine = &runner->run->machine;
    for (p2p_gpu *gpu = machine->gpus; gpu < machine->gpus + machine->gpu_count; gpu++)
        if (p2p_group_uses(runner->group, gpu))
            p2p_set_collect_xids(runner->set, gpu->ordinal, gpu);
}

bool p2p_runner_is_wedged(const p2p_runner *runner)
{
    return runner->wedged;
}

void p2p_runner_close(p2p_runner *runner)
{
    if (!runner)
        return;
    p2p_unload_plan(runner);
    free(runner);
}
