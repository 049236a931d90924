/* The test of a line of --limits ran, but on no link of that line's path; or no line is for
 * this model of GPU. */
#include "verdict/limit_match.h"
#include "verdict/rule.h"

#include <stdlib.h>

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_row_range *ranges = p2p_limit_ranges(analysis->run);
    if (!ranges)
        findings->status = p2p_out_of_memory();
    size_t suiting = 0;
    for (size_t i = 0; ranges && i < analysis->run->limit_count; i++) {
        const p2p_limit *limit = &analysis->run->limits[i];
        suiting += p2p_limit_suits_machine(analysis, limit);
        if (p2p_limit_use_of(analysis, limit, ranges[i]) == P2P_LIMIT_OTHER_PATH)
            p2p_add_finding(findings, P2P_WARN, P2P_NODE,
                            "limit %zu (%s) could not be checked: no such link%s%s gave a result "
                            "at a full size",
                            i + 1, limit->test ? limit->test->name : "any test",
                            limit->path >= 0 ? " with path " : "",
                            limit->path >= 0 ? p2p_path_names[limit->path] : "");
    }
    if (analysis->run->limit_count > 0 && suiting == 0 && analysis->gpu_count > 0)
        p2p_add_finding(findings, P2P_WARN, P2P_NODE, "no limit names the model %s",
                        analysis->machine->gpus[0].info.name);
    free(ranges);
}

const p2p_rule p2p_rule_limit_no_link = {
    .name = "limit-no-link",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 400,
    .cause =
        "The links that the limit is for are down or absent, or the limit is for other hardware",
    .advice = "See p2pbench topo. If the line is for other GPUs, name them in its `model` column",
    .check = check,
};
