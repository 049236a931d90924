/* There is no driver, or no GPU to measure. */
#include "verdict/failures.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (p2p_start_failed_with(analysis->run, "no-gpu") && !p2p_lacks_driver(analysis->run, 0))
        p2p_add_finding(findings, P2P_WARN, P2P_NODE, "%s",
                        p2p_why_stopped(analysis->run, "there is no GPU to measure"));
}

const p2p_rule p2p_rule_no_gpu = {
    .name = "no-gpu",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 350,
    .cause = "No driver, no GPU, or none that the selection allows",
    .advice = "Check nvidia-smi, CUDA_VISIBLE_DEVICES and --devices",
    .check = check,
    .applies_to_split = true,
};
