/* A baseline from its folder, and its part in a run that is being measured. */
#include "compare/steps.h"

#include "compare/times.h"
#include "store/folder.h"
#include "verdict/ranking.h"

#include <stdlib.h>
#include <sys/stat.h>

static bool same_folder(const char *a, const char *b)
{
    struct stat first, second;
    return b && stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Moves the last run back to its place in time. `times` runs parallel to the runs. */
static void keep_in_order(p2p_baseline *baseline, p2p_run_time *times, const char *dir)
{
    size_t at = baseline->run_count - 1;
    p2p_run run = baseline->runs[at];
    p2p_run_time time = p2p_time_of_run(&run, dir);
    for (; at > 0 && p2p_run_time_compare(times[at - 1], time) > 0; at--) {
        baseline->runs[at] = baseline->runs[at - 1];
        times[at] = times[at - 1];
    }
    baseline->runs[at] = run;
    times[at] = time;
}

static p2p_status add_run(p2p_baseline *baseline, p2p_run_time *times, const char *dir,
                          size_t *figures)
{
    p2p_run *run = P2P_APPEND(baseline->runs, baseline->run_count);
    if (!run)
        return P2P_ERR_MEMORY;
    p2p_status status = p2p_folder_load_results(dir, run);
    if (status != P2P_OK) {
        baseline->run_count--;
        return status;
    }
    for (size_t i = 0; i < run->row_count; i++) {
        p2p_row *row = &run->rows[i];
        *figures += p2p_row_has_figure(row);
        free(row->samples); /* a soak's, which are of no use here */
        row->samples = NULL;
        row->samples_kept = 0;
    }
    keep_in_order(baseline, times, dir);
    return P2P_OK;
}

p2p_status p2p_baseline_load(const char *path, const char *except, p2p_baseline *baseline)
{
    *baseline = (p2p_baseline){0};
    p2p_strings dirs = {0};
    size_t figures = 0;
    p2p_status status = p2p_folder_list(path, &dirs);
    p2p_run_time *times = calloc(dirs.count + 1, sizeof *times);
    if (!times)
        status = p2p_out_of_memory();
    for (size_t i = 0; i < dirs.count && status == P2P_OK; i++)
        if (!same_folder(dirs.items[i], except) || same_folder(path, except))
            status = add_run(baseline, times, dirs.items[i], &figures);
    free(times);
    p2p_strings_free(&dirs);
    if (status == P2P_OK && figures == 0)
        status = p2p_fail(P2P_ERR_INPUT, "%s holds no %s to compare with", path,
                          baseline->run_count > 0 ? "measured figure" : "other run");
    if (status != P2P_OK)
        p2p_baseline_free(baseline);
    return status;
}

void p2p_baseline_free(p2p_baseline *baseline)
{
    for (size_t i = 0; i < baseline->run_count; i++)
        p2p_run_free(&baseline->runs[i]);
    free(baseline->runs);
    p2p_comparison_free(&baseline->latest);
    *baseline = (p2p_baseline){0};
}

/* A run's report has no table of what else changed, so it is reported as a finding. */
static p2p_status add_changes(const p2p_comparison *comparison, p2p_run *run)
{
    if (comparison->change_count == 0)
        return P2P_OK;
    p2p_finding *finding = P2P_APPEND(run->findings, run->finding_count);
    if (!finding)
        return P2P_ERR_MEMORY;
    p2p_finding_init(finding, &p2p_rule_baseline_changes, P2P_INFO);
    p2p_add_changes_text(comparison, finding->evidence, sizeof finding->evidence);
    return P2P_OK;
}

void p2p_run_forget_baseline(p2p_run *run)
{
    size_t kept = 0;
    for (size_t i = 0; i < run->finding_count; i++)
        if (!p2p_finding_from_baseline(&run->findings[i]))
            run->findings[kept++] = run->findings[i];
    run->finding_count = kept;
}

p2p_status p2p_baseline_apply(p2p_baseline *baseline, p2p_run *run, double tolerance, bool strict)
{
    p2p_comparison *comparison = &baseline->latest;
    p2p_comparison_free(comparison);
    P2P_TRY(p2p_compare(baseline, run, (p2p_regression_check){tolerance, strict, .subset = true},
                        comparison));
    p2p_run_forget_baseline(run);
    for (size_t i = 0; i < comparison->finding_count; i++) {
        if (!p2p_finding_from_baseline(&comparison->findings[i]))
            continue;
        p2p_finding *finding = P2P_APPEND(run->findings, run->finding_count);
        if (!finding)
            return P2P_ERR_MEMORY;
        *finding = comparison->findings[i];
    }
    return add_changes(comparison, run);
}

void p2p_baseline_mark_suspects(const p2p_baseline *baseline, p2p_run *run)
{
    const p2p_comparison *comparison = &baseline->latest;
    for (size_t i = 0; i < comparison->match_count; i++) {
        const p2p_match *match = &comparison->matches[i];
        /* A few low samples prove nothing, but more samples can. */
        bool in_doubt = p2p_match_fails(comparison, match) || match->low.low > 1;
        if (in_doubt && match->outcome != P2P_MATCH_LOST && !match->new_row->rechecked)
            run->rows[match->new_row - run->rows].suspect = true;
    }
}
