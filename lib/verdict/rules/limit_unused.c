/* A line of --limits applies to no result of the run. */
#include "verdict/limit_match.h"
#include "verdict/rule.h"

#include <stdlib.h>

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_row_range *ranges = p2p_limit_ranges(analysis->run);
    if (!ranges)
        findings->status = p2p_out_of_memory();
    size_t count = ranges ? analysis->run->limit_count : 0, for_other_models = 0;
    for (size_t i = 0; i < count; i++) {
        const p2p_limit *limit = &analysis->run->limits[i];
        p2p_limit_use use = p2p_limit_use_of(analysis, limit, ranges[i]);
        for_other_models += use == P2P_LIMIT_OTHER_MODEL;
        if (use == P2P_LIMIT_NOT_RUN)
            p2p_add_finding(findings, P2P_WARN, P2P_NODE,
                            "limit %zu (%s) applies to no figure of this run", i + 1,
                            limit->test ? limit->test->name : "any test");
    }
    if (for_other_models > 0 && for_other_models < count)
        p2p_add_finding(findings, P2P_INFO, P2P_NODE,
                        "%zu of %zu limits are for other models than %s", for_other_models, count,
                        analysis->machine->gpus[0].info.name);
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
