/* Simultaneous transfers add up to far less than their links allow. slow_causes.c finds it. */
#include "verdict/finding.h"

const p2p_rule p2p_rule_collapse = {
    .name = "collapse",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 240,
    .cause = "A switch or root complex that stalls under simultaneous transfers",
    .advice = "Narrow it down with --transfers; ask the vendor about the switch's firmware",
};
