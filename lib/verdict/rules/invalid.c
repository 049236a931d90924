/* Results whose timing cannot be trusted. */
#include "verdict/failures.h"

static bool has_wrong_data(const p2p_run *run)
{
    for (size_t i = 0; i < run->row_count; i++)
        if (run->rows[i].status == P2P_ROW_CORRUPT)
            return true;
    return false;
}

static bool is_invalid(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    /* A refused mapping and a failed multicast have their own findings. */
    if (graded->row->remark == P2P_REMARK_REFUSED || p2p_is_multicast_failure(graded->row))
        return false;
    /* One GPU lacks the queues and engines to overlap all that several would. */
    if (analysis->run->source == P2P_SOURCE_SPLIT && graded->row->test->pattern->concurrent &&
        graded->row->remark == P2P_REMARK_NO_OVERLAP)
        return false;
    /* Wrong data in one of its transfers voids a total, and that has its own finding. */
    if (graded->row->status == P2P_ROW_INVALID && p2p_row_is_total(graded->row) &&
        has_wrong_data(analysis->run))
        return false;
    return graded->row->status == P2P_ROW_INVALID ||
           (graded->row->status == P2P_ROW_OK && !p2p_row_is_measured(graded->row));
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gaps(analysis, findings, "are invalid", is_invalid);
}

const p2p_rule p2p_rule_invalid = {
    .name = "invalid",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 390,
    .cause = "A transfer could not be set up, or not timed reliably",
    .advice =
        "Measure again on an idle machine; if small transfers did not overlap, make them larger",
    .check = check,
    .applies_to_split = true,
};
