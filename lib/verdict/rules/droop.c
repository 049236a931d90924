/* A rate fell during a soak. */
#include "verdict/droop.h"
#include "store/cell.h"
#include "verdict/rule.h"

static void report_droop(const p2p_analysis *analysis, p2p_findings *findings,
                         const p2p_cause *cause, const void *unused)
{
    (void)unused;
    const p2p_graded_row *example = &analysis->rows[cause->example.origin];
    const p2p_row *row = example->row;
    p2p_droop found = p2p_droop_of(example);
    bool bad = p2p_is_bad_droop(example);
    p2p_finding *finding = p2p_add_finding(
        findings, bad ? P2P_FAIL : P2P_WARN, cause->component,
        "%s drooped in %d of %zu intervals, first at %.1f s; at %.1f s it fell to %s GB/s, %.0f%% "
        "of its usual %s",
        p2p_row_name(analysis->machine, row).text, found.intervals, row->samples_kept,
        found.first_seconds, found.lowest_seconds, p2p_figure_label(found.lowest).text,
        100 * found.lowest / found.usual, p2p_figure_label(found.usual).text);
    p2p_add_extent(finding, cause);
}

static void check_droops_in(const p2p_analysis *analysis, p2p_findings *findings, unsigned scope)
{
    size_t count = 0;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->row->series != P2P_SERIES_SOAK || graded->scope != scope ||
            p2p_row_is_total(graded->row) || p2p_touches_busy_gpu(analysis, graded))
            continue;
        p2p_droop found = p2p_droop_of(graded);
        findings->observations[count++] =
            p2p_observe_row(analysis, graded,
                            found.intervals ? found.intervals + 1 - found.lowest / found.usual : 0);
    }
    p2p_report_causes(findings, count, report_droop, NULL);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    check_droops_in(analysis, findings, P2P_SCOPE_PEER);
    check_droops_in(analysis, findings, P2P_SCOPE_HOST);
    check_droops_in(analysis, findings, P2P_SCOPE_LOCAL);
}

const p2p_rule p2p_rule_droop = {
    .name = "droop",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 250,
    .cause = "Heat, power, a link that retrained, or another job",
    .advice = "Compare the time with the throttling, the counters and dmesg",
    .check = check,
};
