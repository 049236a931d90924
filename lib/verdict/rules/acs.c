/* ACS redirects traffic within a PCIe switch: a fault if that is slow, and else a warning. */
#include "verdict/slow_causes.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (p2p_report_slow(analysis, findings, P2P_SLOW_BY_ACS) > 0)
        return;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->route_class == P2P_ROUTE_PCIE_SWITCH &&
            analysis->machine->gpus[graded->src].acs == 1) {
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
