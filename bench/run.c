/* p2pbench run: measure, judge, measure the suspects again, save and print. */
#include "commands.h"
#include "mpi_job.h"
#include "watch.h"

#include "compare/compare.h"
#include "dist/join.h"
#include "fleet/switches.h"
#include "plan/plan.h"
#include "probe/device.h"
#include "probe/os.h"
#include "report/comparison.h"
#include "store/folder.h"
#include "verdict/judge.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef struct run_context {
    const bench_options *options;
    bench_mpi_job *job; /* these two are NULL without MPI */
    p2p_group *group;
    p2p_run run;
    p2p_baseline baseline;
    p2p_set *set;
    p2p_runner *runner;
    bench_watch watch;
    char *dir;
} run_context;

/* Of several ranks, one judges, saves and prints. */
static bool is_writer(const run_context *ctx)
{
    return !ctx->job || ctx->job->writer == ctx->job->group.rank;
}

static bool has_lost_a_rank(const run_context *ctx)
{
    return ctx->job && ctx->job->broken;
}

/* Job environments often carry these, for debugging or for a training framework, and under MPS a
 * process gets only two hardware queues unless it asks for more. Either would keep our transfers
 * from being gated or from overlapping, and both concern this process only. */
void bench_clear_hindering_settings(void)
{
    const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    if (!connections || strtol(connections, NULL, 10) < P2P_MAX_STREAMS) {
        p2p_label wanted;
        P2P_TEXT(wanted.text, "%d", P2P_MAX_STREAMS);
        setenv("CUDA_DEVICE_MAX_CONNECTIONS", wanted.text, 1);
    }
    unsetenv("CUDA_LAUNCH_BLOCKING");
    unsetenv("NCCL_COMM_BLOCKING"); /* or a hang in NCCL could not be survived */
}

static p2p_status record_start(run_context *ctx, const char *host)
{
    char started[32];
    time_t now = time(NULL);
    struct tm utc;
    (void)strftime(started, sizeof started, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    P2P_TRY(p2p_run_set_fact(&ctx->run, "host", "%s", host));
    P2P_TRY(p2p_run_set_fact(&ctx->run, "started_utc", "%s", started));
    P2P_TRY(p2p_run_set_fact(&ctx->run, "p2pbench_version", "%s", p2p_version()));
    return bench_record_options(ctx->options, &ctx->run);
}

static p2p_status claim_folder(run_context *ctx)
{
    const bench_options *options = ctx->options;
    if (!options->out)
        return p2p_folder_claim_new_for(
            &ctx->run, options->out_parent ? options->out_parent : "results", &ctx->dir);
    char *dir = strdup(options->out);
    p2p_status status = dir ? p2p_folder_claim_for(&ctx->run, dir) : p2p_out_of_memory();
    if (status == P2P_OK)
        ctx->dir = dir;
    else
        free(dir);
    return status;
}

static p2p_status apply_switches(run_context *ctx)
{
    const char *path = ctx->options->switches;
    return path && is_writer(ctx) ? p2p_switches_apply(path, &ctx->run.machine) : P2P_OK;
}

/* Everything that can be refused without starting CUDA. */
static p2p_status prepare(run_context *ctx)
{
    const bench_options *options = ctx->options;
    char host[sizeof ctx->run.machine.hosts->name];
    p2p_os_host_name(host, sizeof host);
    P2P_TRY(record_start(ctx, host));
    if (ctx->group)
        P2P_TRY(p2p_run_set_fact(&ctx->run, "ranks", "%d", ctx->group->size));
    if (!is_writer(ctx))
        return P2P_OK;
    P2P_TRY(apply_switches(ctx)); /* no host is known yet, so this only checks the file */
    if (options->limits)
        P2P_TRY(p2p_limits_load(options->limits, &ctx->run));
    if (options->baseline) {
        P2P_TRY(p2p_baseline_load(options->baseline, NULL, &ctx->baseline));
        P2P_TRY(p2p_baseline_admits(&ctx->baseline, ctx->run.source));
    }
    return claim_folder(ctx);
}

/* Any rank may come to save the run, if those before it are lost. */
static p2p_status share_folder(run_context *ctx)
{
    char dir[PATH_MAX];
    P2P_TEXT(dir, "%s", ctx->dir ? ctx->dir : "");
    P2P_TRY(p2p_group_broadcast(ctx->group, 0, dir, sizeof dir));
    ctx->dir = ctx->dir ? ctx->dir : strdup(dir);
    return p2p_group_agree(ctx->group, ctx->dir ? P2P_OK : p2p_out_of_memory());
}

static p2p_status start_set(run_context *ctx)
{
    if (ctx->group)
        return p2p_group_start(ctx->group, &ctx->options->selection, &ctx->set, &ctx->run.machine);
    p2p_status status = p2p_set_probe(&ctx->options->selection, &ctx->set);
    if (status == P2P_OK)
        status = p2p_set_start(ctx->set);
    if (ctx->set)
        P2P_TRY(p2p_machine_copy(p2p_set_machine(ctx->set), &ctx->run.machine));
    return status;
}

static p2p_status start_gpus(run_context *ctx)
{
    p2p_status status = start_set(ctx);
    P2P_TRY(p2p_record_cuda_versions(&ctx->run));
    P2P_TRY(status);
    P2P_TRY(p2p_group_agree(ctx->group, apply_switches(ctx)));
    return p2p_runner_open(ctx->set, ctx->group, &ctx->options->settings, &ctx->watch.observer,
                           &ctx->run, &ctx->runner);
}

/* A node on which nothing can be measured still gets a run and a verdict. */
static p2p_status record_failed_start(run_context *ctx, p2p_status failure)
{
    if (is_writer(ctx))
        bench_say("%s", p2p_last_error());
    P2P_TRY(p2p_record_stop(&ctx->run, p2p_last_error()));
    P2P_TRY(p2p_run_set_fact(&ctx->run, P2P_FACT_COMPLETE, "no"));
    if (failure != P2P_ERR_NOT_READY && failure != P2P_ERR_NO_GPU)
        return P2P_OK;
    return p2p_run_set_fact(&ctx->run, P2P_FACT_START_ERROR,
                            failure == P2P_ERR_NOT_READY ? "fabric" : "no-gpu");
}

static p2p_status judge(run_context *ctx)
{
    const bench_options *options = ctx->options;
    bool compares = options->baseline && p2p_group_rank(ctx->group) == 0;
    if (!is_writer(ctx))
        return P2P_OK;
    if (compares)
        P2P_TRY(p2p_baseline_apply(&ctx->baseline, &ctx->run, options->tolerance, options->strict));
    P2P_TRY(p2p_judge(&ctx->run));
    if (compares)
        p2p_baseline_mark_suspects(&ctx->baseline, &ctx->run);
    return P2P_OK;
}

/* `judged` is how the writer's judging ended. */
static p2p_status share_suspects(run_context *ctx, p2p_status judged)
{
    p2p_run *run = &ctx->run;
    bool *suspects = calloc(run->row_count + 1, sizeof *suspects);
    p2p_status status = p2p_group_agree(ctx->group, suspects ? judged : p2p_out_of_memory());
    if (suspects && status == P2P_OK) {
        for (size_t i = 0; i < run->row_count; i++)
            suspects[i] = run->rows[i].suspect;
        status = p2p_group_merge(ctx->group, suspects, run->row_count * sizeof *suspects);
        for (size_t i = 0; i < run->row_count; i++)
            run->rows[i].suspect = suspects[i];
    }
    free(suspects);
    return status;
}

static bool has_suspects(const p2p_run *run)
{
    for (size_t i = 0; i < run->row_count; i++)
        if (run->rows[i].suspect)
            return true;
    return false;
}

/* The runner gives up on a transfer by itself; this is for driver calls that never return. It
 * outlasts the largest transfer that the CPU takes part in, and so may wait for. */
static int timeout_seconds(const p2p_run *run)
{
    int64_t largest = 0;
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++)
        if (p2p_row_crosses_host(row))
            largest = P2P_MAX(largest, row->bytes);
    return 12 + (int)(8 * largest / P2P_GIB);
}

/* The recheck comes before the soak, so that what a soak does to a link never replaces the figures
 * from before it. */
static p2p_status measure_further(run_context *ctx, bool soaks)
{
    bool has_findings = false; /* only the writer has judged */
    for (size_t i = 0; i < ctx->run.finding_count; i++)
        has_findings |= ctx->run.findings[i].severity != P2P_INFO;
    P2P_TRY(p2p_group_merge(ctx->group, &has_findings, sizeof has_findings));
    if (has_suspects(&ctx->run))
        P2P_TRY(p2p_runner_recheck(ctx->runner, has_findings));
    if (soaks)
        P2P_TRY(p2p_runner_soak(ctx->runner));
    return p2p_runner_last_steps(ctx->runner);
}

static p2p_status finish_and_judge(run_context *ctx, p2p_status measured)
{
    if (has_lost_a_rank(ctx)) /* the launcher may be about to kill this one too */
        return measured;
    p2p_status status = p2p_runner_finish(ctx->runner, measured);
    return share_suspects(ctx, status == P2P_OK ? judge(ctx) : status);
}

static p2p_status measure(run_context *ctx)
{
    ctx->watch.dir = is_writer(ctx) ? ctx->dir : NULL;
    P2P_TRY(p2p_group_agree(ctx->group, bench_watch_checkpoint(&ctx->watch)));
    ctx->watch.next_save = 0; /* the first figures are saved at once */
    bench_watch_heartbeat(&ctx->watch, timeout_seconds(&ctx->run));
    p2p_status measured = p2p_runner_measure(ctx->runner);
    P2P_TRY(finish_and_judge(ctx, measured));
    bool soaks = ctx->options->settings.soak_seconds > 0;
    if (measured != P2P_OK ||
        !(soaks || has_suspects(&ctx->run) || p2p_runner_has_last_steps(ctx->runner)))
        return P2P_OK;
    return finish_and_judge(ctx, measure_further(ctx, soaks));
}

/* The figures are printed even if they cannot be saved, but then they do not pass. */
static int save_and_print(run_context *ctx)
{
    p2p_run *run = &ctx->run;
    p2p_status saved = p2p_run_set_fact(run, P2P_FACT_FINISHED, "%lld", (long long)time(NULL));
    if (saved == P2P_OK)
        saved = p2p_folder_save(run, ctx->dir);
    if (saved == P2P_OK && ctx->baseline.latest.new_run)
        saved = p2p_comparison_save(&ctx->baseline.latest, ctx->dir);
    if (saved == P2P_OK) {
        bench_say("saved in %s", ctx->dir);
    } else {
        bench_say("%s", p2p_last_error());
        if (run->verdict == P2P_VERDICT_PASS) {
            run->verdict = P2P_VERDICT_INCOMPLETE;
            P2P_TEXT(run->summary, "INCOMPLETE: the run could not be saved: %.300s",
                     p2p_last_error());
        }
    }
    /* Other formats go to a file, and a launcher that has lost a rank may cut the output short. */
    bool unseen = ctx->options->format != P2P_FORMAT_TABLE || (ctx->job && ctx->job->broken);
    if (unseen && run->verdict != P2P_VERDICT_PASS)
        bench_say("%s", run->summary);
    p2p_status printed = bench_write_run(ctx->options, run);
    int code = bench_exit_code(run->verdict);
    if (printed == P2P_OK)
        return code;
    int failure = bench_fail(printed);
    return code == BENCH_EXIT_PASS ? failure : code;
}

static int conclude(run_context *ctx, p2p_status status)
{
    if (!is_writer(ctx))
        return BENCH_EXIT_INCOMPLETE; /* the writer's code takes its place */
    return bench_flush(status == P2P_OK ? save_and_print(ctx) : bench_fail(status));
}

/* CUDA's exit handlers would wait for a transfer that never ends. */
static _Noreturn void leave_at_once(const run_context *ctx, int code)
{
    (void)fflush(stdout);
    _exit(ctx->job ? ctx->job->finish(ctx->job, code) : code);
}

/* The others learn of it when this rank finishes, and name it. */
static void leave_job(run_context *ctx)
{
    const char *stopped = p2p_run_fact(&ctx->run, P2P_FACT_STOPPED);
    p2p_set_error("rank %d on %s is stuck: %s", ctx->group->rank, p2p_run_fact(&ctx->run, "host"),
                  stopped ? stopped : p2p_last_error());
    bench_say("%s", p2p_last_error());
    (void)p2p_run_set_fact(&ctx->run, P2P_FACT_STOPPED, "%s", p2p_last_error());
    ctx->job->broken = true;
}

static void *collect_xids(void *runner)
{
    p2p_runner_collect_xids(runner);
    return NULL;
}

/* An Xid often says why the driver is stuck, but asking for it may get stuck too. */
static void abandon_runner(run_context *ctx)
{
    pthread_t thread;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    if (pthread_create(&thread, NULL, collect_xids, ctx->runner) == 0)
        (void)pthread_timedjoin_np(thread, NULL, &until);
    p2p_runner_abandon(ctx->runner);
}

static void on_stuck(void *context)
{
    run_context *ctx = context;
    p2p_status status = P2P_OK;
    if (ctx->runner)
        abandon_runner(ctx);
    else
        status = record_failed_start(
            ctx, p2p_fail(P2P_ERR_TIMEOUT, "CUDA did not start%s",
                          ctx->options->settings.budget_seconds > 0 ? " within the budget" : ""));
    if (ctx->job)
        leave_job(ctx);
    if (status == P2P_OK)
        status = judge(ctx);
    leave_at_once(ctx, conclude(ctx, status));
}

/* No transfer is to blame, and p2p_last_error() says what is. */
static void on_library_exit(void *context)
{
    run_context *ctx = context;
    bench_watch_stop(&ctx->watch);
    p2p_status status =
        ctx->runner ? p2p_runner_stop(ctx->runner) : record_failed_start(ctx, P2P_ERR_MEMORY);
    if (ctx->job)
        leave_job(ctx);
    if (status == P2P_OK)
        status = judge(ctx);
    leave_at_once(ctx, conclude(ctx, status));
}

/* A rank may be lost at any step. If measuring had begun, what it gave is kept. */
static p2p_status keep_figures(run_context *ctx, p2p_status status)
{
    if (status == P2P_OK || !has_lost_a_rank(ctx))
        return status;
    if (is_writer(ctx))
        bench_say("%s", p2p_last_error());
    P2P_TRY(p2p_runner_stop(ctx->runner));
    return judge(ctx);
}

static p2p_status start_and_measure(run_context *ctx)
{
    P2P_TRY(p2p_group_agree(ctx->group, prepare(ctx)));
    P2P_TRY(share_folder(ctx));
    P2P_TRY(p2p_group_agree(ctx->group, bench_watch_start(&ctx->watch)));
    bench_on_library_exit(on_library_exit, ctx);
    if (ctx->job)
        ctx->job->observer = &ctx->watch.observer;
    if (!is_writer(ctx))
        ctx->watch.next_draw = INFINITY;
    /* Once starting has taken this much of a budget, ending takes the rest. */
    double seconds_to_start = ceil(0.75 * ctx->options->settings.budget_seconds);
    if (seconds_to_start > 0 && seconds_to_start < ctx->watch.timeout_seconds)
        bench_watch_heartbeat(&ctx->watch, (int)seconds_to_start - 1);
    p2p_status status = start_gpus(ctx);
    if (status == P2P_OK)
        return keep_figures(ctx, measure(ctx));
    if (status == P2P_ERR_USAGE)
        return status;
    P2P_TRY(record_failed_start(ctx, status));
    return judge(ctx);
}

int bench_run_with(const bench_options *options, bench_mpi_job *job)
{
    run_context ctx = {options, job, job ? &job->group : NULL,
                       .watch = {&ctx.run, .stuck = on_stuck, .context = &ctx}};
    p2p_run_init(&ctx.run, p2p_os_source());
    p2p_status status = start_and_measure(&ctx);
    bench_on_library_exit(NULL, NULL);
    bench_watch_stop(&ctx.watch);
    int code = conclude(&ctx, status);
    if (code == BENCH_EXIT_USAGE && ctx.dir)
        p2p_folder_release(ctx.dir);
    if (ctx.runner && p2p_runner_is_wedged(ctx.runner))
        leave_at_once(&ctx, code);
    if (job)
        code = job->finish(job, code);
    bench_watch_exit(code);
    p2p_runner_close(ctx.runner);
    p2p_set_close(ctx.set);
    p2p_baseline_free(&ctx.baseline);
    p2p_run_free(&ctx.run);
    free(ctx.dir);
    return code;
}

int bench_run(const bench_options *options)
{
    bench_clear_hindering_settings();
    return bench_run_with(options, NULL);
}
