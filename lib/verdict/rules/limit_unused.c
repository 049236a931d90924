/* A line of --limits applies to no result of the run. */
#include "verdict/limit_match.h"
#include "verdict/rule.h"

#include <stdlib.h>

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_row_range *ranges = p2p_limit_ranges(analysis->run);
    if (!ranges)
        findings->status = p2p_out_of_memory();
    for (size_t i = 0; ranges && i < analysis->run->limit_count; i++) {
        const p2p_limit *limit = &analysis->run->limits[i];
        bool used = false;
        for (size_t row = ranges[i].first; row < ranges[i].end && !used; row++)
            used = p2p_limit_applies(analysis, limit, &analysis->rows[row]);
        if (!used)
            p2p_add_finding(findings, P2P_WARN, P2P_NODE,
                            "limit %zu (%s) applies to no figure of this run", i + 1,
                            limit->test ? limit->test->name : "any test");
    }
    free(ranges);
}

const p2p_rule p2p_rule_limit_unused = {
    .name = "limit-unused",
    .verdict = P2P_VERDICT_PASS,
    .priority = 270,
    .cause = "The limit is for another test or other hardware",
    .advice = "Add its test to the run, or correct the limit",
    .check = check,
};
