/* p2pbench compare: a saved run against one or several earlier ones. */
#include "commands.h"

#include "report/comparison.h"
#include "store/folder.h"

static int compare_with(const bench_options *options, const p2p_baseline *baseline,
                        const p2p_run *run)
{
    p2p_regression_check check = {.tolerance = options->tolerance, .strict = options->strict};
    p2p_comparison comparison;
    p2p_status status = p2p_compare(baseline, run, check, &comparison);
    if (status == P2P_OK && options->out)
        status = p2p_comparison_save(&comparison, options->out);
    if (status == P2P_OK)
        status = p2p_write_comparison(stdout, &comparison, options->format);
    if (status == P2P_OK && options->format != P2P_FORMAT_TABLE)
        bench_say("%s", comparison.summary);
    int code = status == P2P_OK ? bench_exit_code(comparison.verdict) : bench_fail(status);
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
    status = p2p_folder_load_without_samples(new_path, &run);
    int code = status == P2P_OK ? compare_with(options, &baseline, &run) : bench_fail(status);
    if (status == P2P_OK)
        p2p_run_free(&run);
    p2p_baseline_free(&baseline);
    return code;
}
