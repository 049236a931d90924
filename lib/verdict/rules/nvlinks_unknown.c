/* --expect-nvlinks was given, and the run does not say how many links are active. */
#include "verdict/rule.h"
#include "verdict/survey.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        int expected = p2p_nvlinks_expected(analysis, slot);
        if (expected > 0 && analysis->gpus[slot].nvlinks < 0) {
            p2p_add_finding(findings, P2P_WARN, P2P_GPU(slot),
                            "%d NVLinks are expected, but their state could not be read", expected);
            return;
        }
    }
}

const p2p_rule p2p_rule_nvlinks_unknown = {
    .name = "nvlinks-unknown",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 385,
    .cause =
        "NVML is missing, a hypervisor hides the links, or an imported text does not show them",
    .advice =
        "See whether nvidia-smi nvlink -s works here; with an import, add its output to the text",
    .check = check,
};
