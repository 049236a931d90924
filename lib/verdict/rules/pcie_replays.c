/* The PCIe replay counter rose during the run. */
#include "verdict/counters.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_counter replays = {offsetof(p2p_health, pcie_replays), "PCIe replays",
                                 P2P_ROUTES_PCIE, p2p_thresholds.pcie_replays, 60};
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        p2p_report_counter(analysis, findings, slot, &replays);
}

const p2p_rule p2p_rule_pcie_replays = {
    .name = "pcie-replays",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 110,
    .cause = "Poor signal on the PCIe link",
    .advice = "Look for AER messages in dmesg; reseat the GPU and its riser",
    .check = check,
};
