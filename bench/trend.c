/* p2pbench trend: one host's saved runs through time. */
#include "commands.h"
#include "saved_runs.h"

#include "compare/compare.h"
#include "report/trend.h"
#include "store/folder.h"
#include "verdict/judge.h"

#include <string.h>

typedef struct trend_input {
    p2p_trend trend;
    p2p_strings unreadable;
} trend_input;

static p2p_status load(const void *context, const char *dir, p2p_run *run)
{
    (void)context;
    return p2p_folder_load_results(dir, run);
}

static p2p_status add_run(void *context, const char *dir, const p2p_run *run, const char *error)
{
    trend_input *input = context;
    if (run)
        return p2p_trend_add_run(&input->trend, run, dir);
    bench_say("left out %s", error);
    input->trend.runs_left_out++;
    return p2p_strings_take(&input->unreadable, strdup(dir));
}

/* Whatever damaged a run may also have touched its folder, so without a time in its name, names
 * decide. */
static bool is_newer(const char *unreadable, p2p_run_time last)
{
    p2p_run_time time = p2p_time_of_run(NULL, unreadable);
    return time.guessed ? strverscmp(unreadable, last.dir) > 0
                        : p2p_run_time_compare(time, last) > 0;
}

/* The newest run is also judged as `check` would, which finds what is gone rather than slower. */
static p2p_status judge_trend(const bench_options *options, p2p_strings *dirs, trend_input *input,
                              p2p_run *newest)
{
    p2p_trend *trend = &input->trend;
    P2P_TRY(bench_find_runs(options, dirs));
    P2P_TRY(bench_each_run(dirs, load, add_run, input));
    P2P_TRY(p2p_trend_order(trend));
    p2p_run_time last = trend->runs[trend->run_count - 1].time;
    for (size_t i = 0; i < input->unreadable.count; i++)
        if (is_newer(input->unreadable.items[i], last))
            return p2p_fail(P2P_ERR_INPUT, "the newest run, %s, cannot be read",
                            input->unreadable.items[i]);
    P2P_TRY(p2p_folder_load(last.dir, newest));
    p2p_run_forget_baseline(newest);
    P2P_TRY(bench_record_expectations(options, newest));
    P2P_TRY(p2p_judge(newest));
    return p2p_trend_judge(trend, newest, options->tolerance);
}

static p2p_status write_trend(const bench_options *options, const p2p_trend *trend)
{
    return options->quiet ? bench_write_line(trend->summary)
                          : p2p_write_trend(stdout, trend, options->format, options->verbose);
}

int bench_trend(const bench_options *options)
{
    trend_input input = {0};
    p2p_strings dirs = {0};
    p2p_run newest;
    p2p_run_init(&newest, P2P_SOURCE_HARDWARE);
    p2p_trend *trend = &input.trend;
    p2p_status status = judge_trend(options, &dirs, &input, &newest);
    int code = status == P2P_OK ? bench_conclude(options, trend->verdict, trend->summary,
                                                 write_trend(options, trend))
                                : bench_fail(status);
    p2p_trend_free(trend);
    p2p_run_free(&newest);
    p2p_strings_free(&dirs);
    p2p_strings_free(&input.unreadable);
    return code;
}
