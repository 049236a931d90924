/* ACS redirects traffic within a PCIe switch: a fault if that is slow, and else a warning. */
#include "verdict/slow_causes.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (p2p_rule_has_findings(findings))
        return;
    /* The wiring decides and not the results, since a hang may have left none. */
    for (size_t i = 0; i < analysis->row_count; i++) {
        int a = analysis->rows[i].src, b = analysis->rows[i].dst;
        if (p2p_is_between_gpus(&analysis->rows[i]) &&
            p2p_route_of(analysis, a, b)->path == P2P_PATH_PCIE &&
            p2p_share_a_switch(analysis, a, b) && analysis->machine->gpus[a].acs == 1) {
            p2p_add_finding(findings, P2P_WARN, P2P_NODE,
                            "ACS redirects peer traffic on a switch that GPUs share");
            return;
        }
    }
}

const p2p_rule p2p_rule_acs = {
    .name = "acs",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 160,
    .cause = P2P_ACS_CAUSE,
    .advice = P2P_ACS_ADVICE,
    .check = check,
};
