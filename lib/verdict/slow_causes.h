/* The causes of the slow rows that the state of the hardware does not explain. Each row gets one.
 */
#ifndef P2P_VERDICT_SLOW_CAUSES_H
#define P2P_VERDICT_SLOW_CAUSES_H

#include "verdict/rule.h"

typedef enum p2p_slow_cause {
    P2P_SLOW_MEMORY,
    P2P_SLOW_HOST_LINK,
    P2P_SLOW_LINK,
    P2P_SLOW_GPU,
    P2P_SLOW_NODE,
    P2P_SLOW_BY_IOMMU,
    P2P_SLOW_BY_ACS,
    P2P_SLOW_AT_TIMES,
    P2P_SLOW_LATENCY,
    P2P_SLOW_UNDER_LOAD
} p2p_slow_cause;

/* Adds a finding for each cause of this type, and returns how many. It explains no row to other
 * rules, so the answer is the same in whatever order the types are asked for. */
size_t p2p_report_slow(const p2p_analysis *analysis, p2p_findings *findings, p2p_slow_cause type);

/* For the two settings that slow PCIe peer traffic, which other findings may point to as well. */
#define P2P_ACS_CAUSE "ACS sends traffic within a PCIe switch through the CPU"
#define P2P_ACS_ADVICE                                                                        \
    "Look for ReqRedir+ under ACSCtl in sudo lspci -vvv; on bare metal, turn ACS off on the " \
    "switch and root ports"
#define P2P_IOMMU_ADVICE "On bare metal, boot with iommu=pt or with the IOMMU off"
bool p2p_iommu_translates(const p2p_gpu *gpu);

#endif
