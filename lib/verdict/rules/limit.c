/* A result misses the site's own floor or ceiling. */
#include "store/cell.h"
#include "verdict/limit_match.h"
#include "verdict/rule.h"

#include <stdlib.h>

/* How far the row is on the wrong side, as a share; 0 or less if it is not. */
static double miss_of(const p2p_limit *limit, const p2p_row *row)
{
    bool latency = p2p_test_is_latency(row->test);
    if (row->value < limit->min && (limit->test || !latency))
        return 1 - row->value / limit->min;
    return row->value > limit->max && (limit->test || latency) ? 1 - limit->max / row->value : 0;
}

static p2p_finding *report_miss(const p2p_analysis *analysis, p2p_findings *findings,
                                const p2p_limit *limit, p2p_component component,
                                const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    bool low = limit->test ? row->value < limit->min : !p2p_test_is_latency(row->test);
    bool busy = p2p_touches_busy_gpu(analysis, graded);
    double bound = low ? limit->min : limit->max;
    p2p_finding *finding = p2p_add_finding(
        findings, busy ? P2P_WARN : P2P_FAIL, component,
        "%s is %s %s, %.1f%% of the site's %s of %g", p2p_row_name(analysis->machine, row).text,
        p2p_figure_label(row->value).text, p2p_unit_names[p2p_test_unit(row->test)],
        100 * row->value / bound, low ? "floor" : "ceiling", bound);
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
        double miss = miss_of(limit, graded->row);
        graded->row->suspect |= miss > 0;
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
