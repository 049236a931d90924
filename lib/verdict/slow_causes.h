/* The causes of the slow rows that the state of the hardware does not explain. */
#ifndef P2P_VERDICT_SLOW_CAUSES_H
#define P2P_VERDICT_SLOW_CAUSES_H

#include "verdict/rule.h"

/* The check of every rule on speed. Each slow row gets one cause, so the rules cannot decide apart:
 * the first call adds the findings of them all, and later calls do nothing. */
void p2p_check_speed(const p2p_analysis *analysis, p2p_findings *findings);

/* For the two settings that slow PCIe peer traffic, which other findings may point to as well. */
#define P2P_ACS_CAUSE "ACS sends traffic within a PCIe switch through the CPU"
#define P2P_ACS_ADVICE                                                                        \
    "Look for ReqRedir+ under ACSCtl in sudo lspci -vvv; on bare metal, turn ACS off on the " \
    "switch and root ports"
#define P2P_IOMMU_ADVICE "On bare metal, boot with iommu=pt or with the IOMMU off"
bool p2p_iommu_translates(const p2p_gpu *gpu);

#endif
