/* A latency is far above that of any healthy machine. slow_causes.c finds it. */
#include "verdict/finding.h"

const p2p_rule p2p_rule_latency = {
    .name = "latency",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 230,
    .cause = "An IOMMU or a hypervisor in the path, or a time-sliced GPU",
    .advice = "Check the IOMMU mode, and that nothing else uses the GPUs",
};
