/* A GPU's own memory is slow. */
#include "verdict/slow_causes.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_slow(analysis, findings, P2P_SLOW_MEMORY);
}

const p2p_rule p2p_rule_slow_memory = {
    .name = "slow-memory",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 210,
    .cause = "Lowered clocks, or another user of the GPU",
    .advice = "See nvidia-smi -q -d CLOCK,PERFORMANCE,ECC for it",
    .check = check,
};
