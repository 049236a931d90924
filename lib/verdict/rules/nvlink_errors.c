/* NVLink error counters rose during the run. */
#include "verdict/counters.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_counter recoveries = {offsetof(p2p_health, nvlink_errors), "NVLink recoveries",
                                    P2P_ROUTES_NVLINK, p2p_thresholds.nvlink_recoveries, 1};
    const p2p_counter retries = {offsetof(p2p_health, nvlink_retries),
                                 "NVLink CRC errors and replays", P2P_ROUTES_NVLINK,
                                 p2p_thresholds.nvlink_retries, 1};
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (!p2p_report_counter(analysis, findings, slot, &recoveries))
            p2p_report_counter(analysis, findings, slot, &retries);
}

const p2p_rule p2p_rule_nvlink_errors = {
    .name = "nvlink-errors",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 80,
    .cause = "Poor signal on an NVLink",
    .advice = "See nvidia-smi nvlink -e for the link; reseat the GPU or bridge",
    .check = check,
};
