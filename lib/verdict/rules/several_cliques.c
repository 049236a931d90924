/* The nodes of one run are in different NVLink cliques, which no link joins. */
#include "verdict/failures.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_skipped_between_hosts(analysis, findings, false);
}

const p2p_rule p2p_rule_several_cliques = {
    .name = "several-cliques",
    .verdict = P2P_VERDICT_PASS,
    .priority = 130,
    .cause = "The job spans racks or NVLink partitions, or a node has not joined its own",
    .advice = "Compare ClusterUUID and CliqueId in nvidia-smi -q on the two nodes",
    .check = check,
};
