/* A transfer did not end. */
#include "verdict/failures.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (!p2p_lost_a_gpu_midway(analysis))
        p2p_report_failed_rows(analysis, findings, P2P_ROW_TIMEOUT);
}

const p2p_rule p2p_rule_hang = {
    .name = "hang",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 40,
    .cause = "A dead link, or ACS or an IOMMU that drops peer traffic",
    .advice = "Drain the node, look for Xid errors in dmesg, and reset the GPUs",
    .check = check,
    .applies_to_split = true,
};
