/* Nodes of one NVLink clique cannot map each other's memory, so their links were not measured. */
#include "verdict/failures.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_skipped_between_hosts(analysis, findings, true);
}

const p2p_rule p2p_rule_fabric_unshared = {
    .name = "fabric-unshared",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 370,
    .cause = "The IMEX daemon is not running, or the job has no IMEX channel",
    .advice = "See nvidia-imex-ctl -N, and /dev/nvidia-caps-imex-channels inside the job",
    .check = check,
};
