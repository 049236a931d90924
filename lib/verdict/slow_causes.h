/* What the rules on speed share with those on the settings that slow PCIe peer traffic. */
#ifndef P2P_VERDICT_SLOW_CAUSES_H
#define P2P_VERDICT_SLOW_CAUSES_H

#include "verdict/rule.h"

#include <string.h>

/* For the two settings that slow PCIe peer traffic, which other findings may point to as well. */
#define P2P_ACS_CAUSE "ACS sends traffic within a PCIe switch through the CPU"
#define P2P_ACS_ADVICE                                                                        \
    "Look for ReqRedir+ under ACSCtl in sudo lspci -vvv; on bare metal, turn ACS off on the " \
    "switch and root ports"
#define P2P_IOMMU_ADVICE "On bare metal, boot with iommu=pt or with the IOMMU off"

static inline bool p2p_iommu_translates(const p2p_gpu *gpu)
{
    return strcmp(gpu->iommu, "translating") == 0 && gpu->virtualized != 1;
}
/* Warns once if such a setting affects a PCIe pair of the run, unless the rule has a finding
 * already. The wiring decides and not the results, since a hang may have left none. */
void p2p_warn_of_pcie_setting(const p2p_analysis *analysis, p2p_findings *findings,
                              bool (*affects)(const p2p_analysis *analysis, int src, int dst),
                              const char *evidence);

#endif
