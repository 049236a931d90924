/* One pair of GPUs is slow. */
#include "verdict/slow_causes.h"

const p2p_rule p2p_rule_slow_link = {
    .name = "slow-link",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 200,
    .cause = "A degraded link, bridge or switch port on this route",
    .advice = "Reset both GPUs and measure again; if it stays slow, send this run to the vendor",
    .check = p2p_check_speed,
};
