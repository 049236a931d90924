/* A rate is above what its link can physically carry, so the measurement is wrong. */
#include "store/cell.h"
#include "verdict/rule.h"

static void report(const p2p_analysis *analysis, p2p_findings *findings, const p2p_cause *cause,
                   const void *unused)
{
    (void)unused;
    const p2p_graded_row *example = &analysis->rows[cause->example.origin];
    p2p_finding *finding = p2p_add_finding(
        findings, P2P_WARN, cause->component,
        "%s is invalid: it reads %s GB/s, and its link cannot carry over %s",
        p2p_row_name(analysis->machine, example->row).text,
        p2p_figure_label(example->row->value).text, p2p_figure_label(example->most_gbs).text);
    p2p_add_extent(finding, cause);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    size_t count = 0;
    for (const p2p_graded_row *graded = analysis->rows;
         graded < analysis->rows + analysis->row_count; graded++) {
        double excess = graded->most_gbs > 0 ? graded->row->value / graded->most_gbs : 0;
        graded->row->suspect |= excess > 0 && graded->row->series != P2P_SERIES_SOAK;
        if (excess > 0 && p2p_first_gpu(graded) < 0 && !p2p_rule_has_findings(findings))
            report(analysis, findings,
                   &(p2p_cause){P2P_NODE, .example = p2p_observe_row(analysis, graded, excess)},
                   NULL);
        if (graded->route_class != P2P_ROUTE_NONE)
            findings->observations[count++] = p2p_observe_row(analysis, graded, excess);
    }
    p2p_report_causes(findings, count, report, NULL);
}

const p2p_rule p2p_rule_too_fast = {
    .name = "too-fast",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 385,
    .cause = "The data did not cross the link, as when a copy is dropped or stays on one GPU; or "
             "the timing or the GPU's name is wrong",
    .advice = "Run p2pbench on the machine, which verifies the data; if it did, report this run",
    .check = check,
};
