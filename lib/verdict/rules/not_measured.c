/* The run lacks results that the hardware offers. */
#include "verdict/failures.h"

/* A plain transfer needs nothing but peer access, so a pair that has it cannot lack the figure. */
static bool is_unexpected_skip(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    if (row->status != P2P_ROW_SKIPPED || row->pending)
        return row->pending;
    return p2p_is_between_gpus(graded) && row->test->op->required && row->test->pattern->alone &&
           row->src.host == row->dst.host &&
           p2p_link_of(analysis, graded->src, graded->dst)->access == 1 &&
           p2p_link_of(analysis, graded->dst, graded->src)->access == 1;
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_run *run = analysis->run;
    if (p2p_start_failed_with(run, NULL) || p2p_stopped_by_multicast(run) ||
        p2p_report_gaps(analysis, findings, "were not measured", is_unexpected_skip) > 0)
        return;
    if (run->source == P2P_SOURCE_IMPORTED) /* `no-reference` or `stopped` says it better */
        return;
    for (size_t i = 0; i < run->row_count; i++)
        if (run->rows[i].status != P2P_ROW_SKIPPED)
            return;
    p2p_add_finding(findings, P2P_WARN, P2P_NODE, "nothing was measured: %s",
                    run->row_count > 0 && run->rows[0].reason[0] ? run->rows[0].reason
                                                                 : "no test applies to these GPUs");
}

const p2p_rule p2p_rule_not_measured = {
    .name = "not-measured",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 380,
    .cause = "The run lacks figures that were asked for",
    .advice = "See the reasons in results.csv, and run it again",
    .check = check,
    .applies_to_split = true,
};
