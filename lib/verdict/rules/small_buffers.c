/* Lack of memory made transfers so small that they cannot show their links to be healthy. */
#include "store/cell.h"
#include "verdict/rule.h"

static void report(const p2p_analysis *analysis, p2p_findings *findings, const p2p_cause *cause,
                   const void *unused)
{
    (void)unused;
    const p2p_row *row = analysis->rows[cause->example.origin].row;
    p2p_finding *finding = p2p_add_finding(
        findings, P2P_WARN, cause->component,
        "%s reaches %s GB/s with buffers shrunk to %s, too small to tell a slow link from a slow "
        "start",
        p2p_row_name(analysis->machine, row).text, p2p_figure_label(row->value).text,
        p2p_size_label(row->bytes).text);
    p2p_add_extent(finding, cause);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    size_t count = 0;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        bool undecided = graded->undecided && graded->grade != P2P_GRADE_BAD;
        graded->row->suspect |= undecided && graded->row->series != P2P_SERIES_SOAK;
        if (graded->shrunk && (graded->grade == P2P_GRADE_DOUBTFUL || !findings->explained[i]))
            findings->observations[count++] = p2p_observe_row(
                analysis, graded, undecided ? 1 + graded->row->test->pattern->alone : 0);
    }
    p2p_report_causes(findings, count, report, NULL);
}

const p2p_rule p2p_rule_small_buffers = {
    .name = "small-buffers",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 405,
    .cause = "Too little memory was free for transfers of the usual size",
    .advice = "Free the memory that other processes hold, and measure again",
    .check = check,
};
