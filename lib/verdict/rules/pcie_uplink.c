/* A link between a PCIe switch and the CPU runs below what it could. */
#include "verdict/rule.h"

#include <string.h>

static bool share_bad_hop(const p2p_analysis *analysis, int a, int b)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    return analysis->gpus[b].hop_grade != P2P_GRADE_FINE && gpus[a].host == gpus[b].host &&
           strcmp(gpus[a].hop_pci, gpus[b].hop_pci) == 0;
}

/* One finding for each hop, under the first GPU behind it. */
static void check_hop(const p2p_analysis *analysis, p2p_findings *findings, int slot)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    for (int earlier = 0; earlier < slot; earlier++)
        if (share_bad_hop(analysis, slot, earlier))
            return;
    bool bad = analysis->gpus[slot].hop_grade == P2P_GRADE_BAD;
    p2p_finding *finding = p2p_add_finding(
        findings, bad ? P2P_FAIL : P2P_WARN, P2P_GPU(slot),
        "the PCIe link above it at %s runs at Gen%d x%d and could do Gen%d x%d", gpu->hop_pci,
        gpu->hop_gen, gpu->hop_width, gpu->hop_max_gen, gpu->hop_max_width);
    for (int other = slot; other < analysis->gpu_count; other++) {
        if (!share_bad_hop(analysis, slot, other))
            continue;
        if (other != slot)
            p2p_add_evidence(finding, "%s is behind it too",
                             p2p_gpu_label(analysis->machine, other).text);
        if (bad)
            p2p_explain_rows(findings, other == slot ? finding : NULL, P2P_GPU(other),
                             P2P_ROUTES_PCIE);
    }
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{

    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->gpus[slot].hop_grade != P2P_GRADE_FINE)
            check_hop(analysis, findings, slot);
}

const p2p_rule p2p_rule_pcie_uplink = {
    .name = "pcie-uplink",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 100,
    .cause = "A link between a PCIe switch and the CPU trained down",
    .advice = "Compare LnkSta with LnkCap of that port in lspci -vv; check its cable and the "
              "firmware's settings",
    .check = check,
};
