/* ACS redirects traffic within a PCIe switch: a fault if that is slow, and else a warning. */
#include "verdict/slow_causes.h"

static bool is_redirected(const p2p_analysis *analysis, int src, int dst)
{
    return p2p_share_a_switch(analysis, src, dst) && analysis->machine->gpus[src].acs == 1;
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_warn_of_pcie_setting(analysis, findings, is_redirected,
                             "ACS redirects peer traffic on a switch that GPUs share");
}

const p2p_rule p2p_rule_acs = {
    .name = "acs",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 160,
    .cause = P2P_ACS_CAUSE,
    .advice = P2P_ACS_ADVICE,
    .check = check,
};
