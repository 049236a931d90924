/* One pair of GPUs is slow. slow_causes.c finds it. */
#include "verdict/finding.h"

const p2p_rule p2p_rule_slow_link = {
    .name = "slow-link",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 200,
    .cause = "A degraded link, bridge or switch port on this route",
    .advice = "Reset both GPUs and measure again; if it stays slow, send this run to the vendor",
};
