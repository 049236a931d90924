/* A rate fell during a soak. slow_causes.c finds it. */
#include "verdict/finding.h"

const p2p_rule p2p_rule_droop = {
    .name = "droop",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 250,
    .cause = "Heat, power, a link that retrained, or another job",
    .advice = "Compare the time with the throttling, the counters and dmesg",
};
