/* A result misses the site's own floor or ceiling. */
#include "store/cell.h"
#include "verdict/droop.h"
#include "verdict/limit_match.h"
#include "verdict/rule.h"

#include <math.h>
#include <stdlib.h>

/* The figure of a row that misses a limit. */
typedef struct limit_miss {
    double by; /* as a share; 0 if none does */
    const char *what;
    double figure, bound;
} limit_miss;

/* A floor holds for the median too. Samples may dip below it, as far as on a healthy link. */
static limit_miss miss_of(const p2p_limit *limit, const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    bool latency = p2p_test_is_latency(row->test);
    if (row->value > limit->max && (limit->test || latency))
        return (limit_miss){1 - limit->max / row->value, "", row->value, limit->max};
    if (latency && !limit->test)
        return (limit_miss){0};
    if (row->value < limit->min)
        return (limit_miss){1 - row->value / limit->min, "", row->value, limit->min};
    if (!latency && p2p_row_shows_median(row) && row->median < limit->min)
        return (limit_miss){1 - row->median / limit->min, "the median of ", row->median,
                            limit->min};
    if (row->sample_count >= p2p_thresholds.fewest_for_p10 &&
        row->p10 < limit->min * p2p_low_share(graded))
        return (limit_miss){1 - row->p10 / limit->min, "the 10th percentile of ", row->p10,
                            limit->min};
    return (limit_miss){0};
}

static p2p_finding *report_miss(const p2p_analysis *analysis, p2p_findings *findings,
                                const p2p_limit *limit, p2p_component component,
                                const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    limit_miss miss = miss_of(limit, graded);
    bool busy = p2p_touches_busy_gpu(analysis, graded);
    p2p_finding *finding = p2p_add_finding(
        findings, busy ? P2P_WARN : P2P_FAIL, component,
        "%s%s is %s %s, %.1f%% of the site's %s of %g", miss.what,
        p2p_row_name(analysis->machine, row).text, p2p_figure_label(miss.figure).text,
        p2p_unit_names[p2p_test_unit(row->test)], 100 * miss.figure / miss.bound,
        miss.figure < miss.bound ? "floor" : "ceiling", miss.bound);
    if (busy)
        p2p_finding_set_rule(finding, &p2p_rule_busy);
    return finding;
}

static void report_cause(const p2p_analysis *analysis, p2p_findings *findings,
                         const p2p_cause *cause, const void *limit)
{
    p2p_add_extent(report_miss(analysis, findings, limit, cause->component,
                               &analysis->rows[cause->example.origin]),
                   cause);
}

static void check_limit(const p2p_analysis *analysis, p2p_findings *findings,
                        const p2p_limit *limit, p2p_row_range rows)
{
    size_t count = 0;
    for (size_t i = rows.first; i < rows.end; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (!p2p_limit_applies(analysis, limit, graded))
            continue;
        double miss = miss_of(limit, graded).by;
        graded->row->suspect |= miss > 0 && graded->row->series != P2P_SERIES_SOAK;
        if (miss > 0 && graded->src < 0 && graded->dst < 0)
            report_miss(analysis, findings, limit, P2P_NODE, graded);
        /* A miss of an idle GPU outweighs any that another process may have caused. */
        findings->observations[count++] = p2p_observe_row(
            analysis, graded, miss > 0 ? miss + !p2p_touches_busy_gpu(analysis, graded) : 0);
    }
    p2p_report_causes(findings, count, report_cause, limit);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_row_range *ranges = p2p_limit_ranges(analysis->run);
    if (!ranges)
        findings->status = p2p_out_of_memory();
    for (size_t i = 0; ranges && i < analysis->run->limit_count; i++)
        check_limit(analysis, findings, &analysis->run->limits[i], ranges[i]);
    free(ranges);
}

const p2p_rule p2p_rule_limit = {
    .name = "limit",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 260,
    .cause = "A figure misses the site's own limit",
    .advice = "See the other findings; if there are none, check that the limit suits this hardware",
    .check = check,
};
