/* p2pbench compare: a saved run against one or several earlier ones. */
#include "commands.h"

#include "report/comparison.h"
#include "store/folder.h"
#include "verdict/judge.h"

/* The run is judged as `check` would, but this comparison replaces one that was saved with it. */
static p2p_status compare(const bench_options *options, const p2p_baseline *baseline, p2p_run *run,
                          p2p_comparison *comparison)
{
    p2p_run_forget_baseline(run);
    P2P_TRY(bench_record_expectations(options, run));
    P2P_TRY(p2p_judge(run));
    p2p_regression_check check = {.tolerance = options->tolerance, .strict = options->strict};
    return p2p_compare(baseline, run, check, comparison);
}

static p2p_status write_comparison(const bench_options *options, const p2p_comparison *comparison)
{
    if (options->out)
        P2P_TRY(p2p_comparison_save(comparison, options->out));
    if (options->quiet)
        return bench_write_line(comparison->summary);
    return p2p_write_comparison(stdout, comparison, options->format, options->verbose);
}

static int compare_with(const bench_options *options, const p2p_baseline *baseline, p2p_run *run)
{
    p2p_comparison comparison;
    p2p_status status = compare(options, baseline, run, &comparison);
    if (status != P2P_OK)
        return bench_fail(status);
    int code = bench_conclude(options, comparison.verdict, comparison.summary,
                              write_comparison(options, &comparison));
    p2p_comparison_free(&comparison);
    return code;
}

int bench_compare(const bench_options *options)
{
    const char *old_path = options->operands[0], *new_path = options->operands[1];
    p2p_baseline baseline;
    p2p_status status = p2p_baseline_load(old_path, new_path, &baseline);
    if (status != P2P_OK)
        return bench_fail(status);
    p2p_run run;
    status = p2p_folder_load(new_path, &run);
    int code = status == P2P_OK ? compare_with(options, &baseline, &run) : bench_fail(status);
    if (status == P2P_OK)
        p2p_run_free(&run);
    p2p_baseline_free(&baseline);
    return code;
}
