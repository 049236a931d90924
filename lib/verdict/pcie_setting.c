/* The warning that the ACS and IOMMU rules share. */
#include "verdict/slow_causes.h"

void p2p_warn_of_pcie_setting(const p2p_analysis *analysis, p2p_findings *findings,
                              bool (*affects)(const p2p_analysis *analysis, int src, int dst),
                              const char *evidence)
{
    if (p2p_rule_has_findings(findings))
        return;
    for (size_t i = 0; i < analysis->row_count; i++) {
        int src = analysis->rows[i].src, dst = analysis->rows[i].dst;
        if (p2p_is_between_gpus(&analysis->rows[i]) &&
            p2p_route_of(analysis, src, dst)->path == P2P_PATH_PCIE &&
            affects(analysis, src, dst)) {
            p2p_add_finding(findings, P2P_WARN, P2P_NODE, "%s", evidence);
            return;
        }
    }
}
