/* All pairs of one link type are slow. slow_causes.c finds it. */
#include "verdict/finding.h"

const p2p_rule p2p_rule_slow_node = {
    .name = "slow-node",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 180,
    .cause = "Something that the pairs share: a switch, the IOMMU, ACS, a virtual machine's layout "
             "or the driver",
    .advice = "Compare p2pbench topo with a good node's; check the fabric manager's log and the "
              "firmware's settings",
};
