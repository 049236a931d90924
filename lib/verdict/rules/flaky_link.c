/* A link is slow part of the time. slow_causes.c finds it. */
#include "verdict/finding.h"

const p2p_rule p2p_rule_flaky_link = {
    .name = "flaky-link",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 220,
    .cause = "A link that retrains or retries, or other traffic on it",
    .advice = "Run --soak 10m on these GPUs and watch their error counters",
};
