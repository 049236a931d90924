#include "compare/steps.h"

#include "verdict/ranking.h"
#include "verdict/summary.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How well a run serves as a baseline. Only the runs with the highest score are used. */
#define NEVER_COMPARED 0
#define OTHER_MACHINE_OR_TOOL 1 /* summarised, but not checked for regressions */
#define DID_NOT_PASS 2
#define PASSED 3

static bool is_measurement(p2p_source source)
{
    return source == P2P_SOURCE_HARDWARE || source == P2P_SOURCE_IMPORTED;
}

static bool sources_are_comparable(p2p_source a, p2p_source b)
{
    return a == b || (is_measurement(a) && is_measurement(b));
}

p2p_status p2p_baseline_admits(const p2p_baseline *baseline, p2p_source source)
{
    for (size_t i = 0; i < baseline->run_count; i++)
        if (sources_are_comparable(baseline->runs[i].source, source))
            return P2P_OK;
    return p2p_fail(P2P_ERR_UNSUPPORTED,
                    "the baseline is %s and the new run is %s; the two are never compared",
                    p2p_source_names[baseline->runs[0].source], p2p_source_names[source]);
}

/* Drivers since 2021 put the maker's name in front. */
static const char *model_of(const p2p_gpu *gpu)
{
    static const char maker[] = "NVIDIA ";
    const char *name = gpu->info.name;
    return strncmp(name, maker, strlen(maker)) == 0 ? name + strlen(maker) : name;
}

/* True if both runs name the GPUs they used and share no model; `models` gets one of each. */
static bool models_differ(const p2p_machine *old, const p2p_machine *new, const char *models[2])
{
    models[0] = models[1] = NULL;
    for (size_t i = 0; i < old->gpu_count; i++)
        for (size_t j = 0; j < new->gpu_count; j++) {
            const p2p_gpu *a = &old->gpus[i], *b = &new->gpus[j];
            if (a->state != P2P_GPU_USED || b->state != P2P_GPU_USED)
                continue;
            models[0] = model_of(a);
            models[1] = model_of(b);
            if (!*models[0] || !*models[1] || strcmp(models[0], models[1]) == 0)
                return false;
        }
    return models[0] != NULL;
}

static const char *tool_of(const p2p_run *run)
{
    const char *tool = p2p_run_fact(run, P2P_FACT_IMPORT_TOOL);
    return tool ? tool : "p2pbench";
}

/* For OTHER_MACHINE_OR_TOOL, `why` says what differs. */
static int score_baseline(const p2p_run *old, const p2p_run *new, char *why, size_t size)
{
    const char *models[2];
    if (!sources_are_comparable(old->source, new->source))
        return NEVER_COMPARED;
    if (models_differ(&old->machine, &new->machine, models))
        p2p_text(why, size, "the machines differ (%s, %s)", models[0], models[1]);
    else if (strcmp(tool_of(old), tool_of(new)) != 0)
        p2p_text(why, size, "the tools differ (%s, %s)", tool_of(old), tool_of(new));
    else
        return old->verdict == P2P_VERDICT_PASS ? PASSED : DID_NOT_PASS;
    return OTHER_MACHINE_OR_TOOL;
}

static p2p_status choose_runs(const p2p_baseline *baseline, p2p_comparison *comparison,
                              p2p_old_runs *olds)
{
    const p2p_run *run = comparison->new_run;
    char why[sizeof comparison->incomparable];
    int best = NEVER_COMPARED;
    for (size_t i = 0; i < baseline->run_count; i++) {
        int found = score_baseline(&baseline->runs[i], run, why, sizeof why);
        best = P2P_MAX(best, found);
    }
    for (size_t i = 0; i < baseline->run_count; i++) {
        if (score_baseline(&baseline->runs[i], run, why, sizeof why) != best)
            continue;
        if (best == OTHER_MACHINE_OR_TOOL)
            P2P_TEXT(comparison->incomparable, "%s", why);
        p2p_old_run *old = P2P_APPEND(olds->list, olds->count);
        if (!old)
            return P2P_ERR_MEMORY;
        old->run = comparison->old_run = &baseline->runs[i];
        P2P_TRY(p2p_match_gpus(old, &run->machine));
    }
    comparison->runs_used = olds->count;
    comparison->runs_ignored = baseline->run_count - olds->count;
    return P2P_OK;
}

static p2p_status compare_runs(const p2p_baseline *baseline, p2p_comparison *comparison,
                               p2p_old_runs *olds)
{
    if (p2p_baseline_admits(baseline, comparison->new_run->source) != P2P_OK) {
        P2P_TEXT(comparison->incomparable, "%s", p2p_last_error());
        return p2p_report_matches(comparison);
    }
    P2P_TRY(choose_runs(baseline, comparison, olds));
    if (olds->count > 0)
        P2P_TRY(p2p_find_changes(comparison, &olds->list[olds->count - 1]));
    P2P_TRY(p2p_summarize_paths(comparison, olds));
    if (comparison->incomparable[0] == '\0')
        P2P_TRY(p2p_match_rows(comparison, olds));
    return p2p_report_matches(comparison);
}

/* Two equally slow runs show no regression, and must not pass for that. */
static p2p_status add_own_findings(p2p_comparison *comparison)
{
    const p2p_run *run = comparison->new_run;
    for (const p2p_finding *own = run->findings; own && own < run->findings + run->finding_count;
         own++) {
        if (own->severity == P2P_INFO || p2p_finding_from_baseline(own))
            continue;
        p2p_finding *copy = P2P_APPEND(comparison->findings, comparison->finding_count);
        if (!copy)
            return P2P_ERR_MEMORY;
        *copy = *own;
    }
    return P2P_OK;
}

static bool lacks_samples(const p2p_run *run)
{
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++)
        if (row->sample_count > 1 && row->samples_kept == 0 && run->source != P2P_SOURCE_IMPORTED)
            return true;
    return false;
}

static void summarize_pass(p2p_comparison *comparison)
{
    const size_t *counts = comparison->counts;
    P2P_TEXT(comparison->summary,
             "PASS%s: no regression in %zu measurements (%zu better, %zu too noisy to judge)",
             p2p_source_remark(comparison->new_run->source),
             counts[P2P_MATCH_SAME] + counts[P2P_MATCH_BETTER] + counts[P2P_MATCH_NOISY],
             counts[P2P_MATCH_BETTER], counts[P2P_MATCH_NOISY]);
    if (comparison->finding_count > 0 && comparison->findings[0].severity == P2P_WARN)
        P2P_TEXT_ADD(comparison->summary, "; ", "the new run warns of %s",
                     comparison->findings[0].kind);
    if (comparison->old_run && p2p_verdict_is_failure(comparison->old_run->verdict))
        P2P_TEXT_ADD(comparison->summary, "; ", "the baseline itself failed");
    if (lacks_samples(comparison->new_run))
        P2P_TEXT_ADD(comparison->summary, "; ", "without the new run's samples");
    if (counts[P2P_MATCH_ADDED] > 0)
        P2P_TEXT_ADD(comparison->summary, "; ", "the baseline lacks %zu more",
                     counts[P2P_MATCH_ADDED]);
    p2p_end_summary(comparison->summary, "");
}

static p2p_status conclude(p2p_comparison *comparison)
{
    const p2p_run *run = comparison->new_run;
    P2P_TRY(add_own_findings(comparison));
    P2P_TRY(p2p_findings_sort(comparison->findings, comparison->finding_count));
    comparison->verdict =
        p2p_conclude_findings(comparison->findings, comparison->finding_count,
                              p2p_run_fails_on_warn(run), run->source, comparison->summary);
    if (comparison->verdict == P2P_VERDICT_PASS)
        summarize_pass(comparison);
    return P2P_OK;
}

p2p_status p2p_compare(const p2p_baseline *baseline, const p2p_run *run, p2p_regression_check check,
                       p2p_comparison *comparison)
{
    if (isnan(check.tolerance))
        check.tolerance = p2p_thresholds.regression_tolerance;
    *comparison = (p2p_comparison){.new_run = run, .check = check};
    p2p_old_runs olds = {0};
    p2p_status status = compare_runs(baseline, comparison, &olds);
    for (size_t i = 0; i < olds.count; i++) {
        free(olds.list[i].hosts);
        free(olds.list[i].gpus);
    }
    free(olds.list);
    if (status == P2P_OK)
        status = conclude(comparison);
    if (status != P2P_OK)
        p2p_comparison_free(comparison);
    return status;
}

void p2p_comparison_free(p2p_comparison *comparison)
{
    free(comparison->matches);
    free(comparison->findings);
    free(comparison->changes);
    free(comparison->by_path.list);
    free(comparison->old_staged.list);
    free(comparison->new_staged.list);
    *comparison = (p2p_comparison){0};
}
