/* A GPU's own write and read of its memory go wrong, so no link is to blame. */
#include "verdict/rule.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->row->status == P2P_ROW_CORRUPT && graded->row->remark == P2P_REMARK_BAD_MEMORY)
            p2p_add_finding(findings, P2P_FAIL, P2P_GPU(graded->dst), "%s", graded->row->reason);
    }
}

const p2p_rule p2p_rule_bad_memory = {
    .name = "bad-memory",
    .verdict = P2P_VERDICT_CORRUPT,
    .priority = 5,
    .cause = "Faulty GPU memory that ECC did not correct",
    .advice = "Drain the node and distrust its recent results; see nvidia-smi -q -d "
              "ECC,ROW_REMAPPER, and send this run to the vendor",
    .check = check,
    .applies_to_split = true,
};
