/* Distant pairs are all slower when every node sends at once. That is how many fabrics are built.
 */
#include "store/cell.h"
#include "verdict/rule.h"

#include <math.h>

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    double sum = 0, count = 0, best = 0, loaded = 0;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->route_class != P2P_ROUTE_NETWORK || graded->slack == 0 ||
            graded->row->series != P2P_SERIES_NONE)
            continue;
        if (graded->grade == P2P_GRADE_BAD && !graded->loaded)
            return; /* the ratio would be that of a fault */
        best = fmax(best, graded->row->value);
        loaded += graded->loaded;
        if (graded->oversubscribed && graded->grade == P2P_GRADE_FINE) {
            sum += graded->row->value;
            count++;
        }
    }
    if (2 * count > loaded)
        p2p_add_finding(
            findings, P2P_INFO, P2P_NODE,
            "when all nodes send to distant ones, a port gets %s of its %s GB/s: about %.1f to 1",
            p2p_figure_label(sum / count).text, p2p_figure_label(best).text, best * count / sum);
}

const p2p_rule p2p_rule_oversubscribed = {
    .name = "oversubscribed",
    .verdict = P2P_VERDICT_PASS,
    .priority = 275,
    .cause = "The leaf switches have less bandwidth to the spine than to their nodes",
    .advice = "Compare the ratio with the fabric's design",
    .check = check,
};
