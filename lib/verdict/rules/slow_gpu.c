/* Most of one GPU's peer transfers are slow. slow_causes.c finds it. */
#include "verdict/finding.h"

const p2p_rule p2p_rule_slow_gpu = {
    .name = "slow-gpu",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 190,
    .cause = "This GPU's links or clocks, or a narrower slot",
    .advice =
        "See nvidia-smi nvlink -s and nvidia-smi -q for it; reset it, then reseat or replace it",
};
