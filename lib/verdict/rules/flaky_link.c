/* A link is slow part of the time. */
#include "verdict/slow_causes.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_slow(analysis, findings, P2P_SLOW_AT_TIMES);
}

const p2p_rule p2p_rule_flaky_link = {
    .name = "flaky-link",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 220,
    .cause = "A link that retrains or retries, or other traffic on it",
    .advice = "Run --soak 10m on these GPUs and watch their error counters",
    .check = check,
};
