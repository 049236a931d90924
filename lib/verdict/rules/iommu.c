/* The IOMMU translates PCIe peer traffic: a fault if that is slow, and else a warning. */
#include "verdict/slow_causes.h"

static bool is_translated(const p2p_analysis *analysis, int src, int dst)
{
    (void)dst;
    return p2p_iommu_translates(&analysis->machine->gpus[src]);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_warn_of_pcie_setting(
        analysis, findings, is_translated,
        "the IOMMU translates, which NVIDIA does not support for PCIe peer traffic on bare metal");
}

const p2p_rule p2p_rule_iommu = {
    .name = "iommu",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 150,
    .cause = "The IOMMU translates PCIe peer traffic",
    .advice = P2P_IOMMU_ADVICE,
    .check = check,
};
