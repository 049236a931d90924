/* The PCIe replay counter rose during the run. */
#include "verdict/gpu_faults.h"

#include <math.h>

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    double seconds;
    long long rise = P2P_RISE_OF(analysis, slot, pcie_replays, &seconds);
    double allowed = p2p_thresholds.pcie_replays_a_minute * p2p_periods_measured(analysis->run, 60);
    if (rise == 0)
        return;
    p2p_note_fault(fault, (double)rise > allowed ? P2P_FAIL : P2P_INFO,
                   "PCIe replays rose by %lld during the run", rise);
    if (!isnan(seconds))
        p2p_note_fault(fault, P2P_INFO, "first at %.1f s", seconds);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(analysis, findings,
                          &(p2p_gpu_check){.examine = examine, .slows = P2P_ROUTES_PCIE});
}

const p2p_rule p2p_rule_pcie_replays = {
    .name = "pcie-replays",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 110,
    .cause = "Poor signal on the PCIe link",
    .advice = "Look for AER messages in dmesg; reseat the GPU and its riser",
    .check = check,
};
