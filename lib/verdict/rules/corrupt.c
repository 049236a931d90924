/* Data arrived wrong. */
#include "verdict/failures.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_failed_rows(analysis, findings, P2P_ROW_CORRUPT);
}

const p2p_rule p2p_rule_corrupt = {
    .name = "corrupt",
    .verdict = P2P_VERDICT_CORRUPT,
    .priority = 10,
    .cause = "A bad link or GPU, an IOMMU that translates peer traffic, or a driver that claims "
             "peer access wrongly",
    .advice = "Drain the node and distrust its recent results; look for Xid errors in dmesg, and "
              "check the IOMMU mode and the driver",
    .check = check,
    .applies_to_split = true,
};
