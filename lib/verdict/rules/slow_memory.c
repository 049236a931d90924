/* A GPU's own memory is slow. slow_causes.c finds it. */
#include "verdict/finding.h"

const p2p_rule p2p_rule_slow_memory = {
    .name = "slow-memory",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 210,
    .cause = "Lowered clocks, or another user of the GPU",
    .advice = "See nvidia-smi -q -d CLOCK,PERFORMANCE,ECC for it",
};
