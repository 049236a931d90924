/* A GPU's PCIe link runs below what the GPU and its slot share. */
#include "verdict/rule.h"

static void report_slot(const p2p_analysis *analysis, p2p_findings *findings, int slot,
                        p2p_component component)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    bool bad = analysis->gpus[slot].slot_grade == P2P_GRADE_BAD;
    p2p_finding *finding = p2p_add_finding(
        findings, bad ? P2P_FAIL : P2P_WARN, component,
        "%s PCIe link runs at Gen%d x%d under load and could do Gen%d x%d",
        component.from < 0 ? "every GPU's" : "its", gpu->pcie_gen, gpu->pcie_width,
        P2P_MAX(gpu->pcie_gen, gpu->pcie_max_gen), P2P_MAX(gpu->pcie_width, gpu->pcie_max_width));
    if (bad)
        p2p_explain_rows(findings, finding, component, P2P_ROUTES_PCIE);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    int used = 0, alike = 0, first = P2P_UNKNOWN;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        used += gpus[slot].state == P2P_GPU_USED;
        if (analysis->gpus[slot].slot_grade == P2P_GRADE_FINE)
            continue;
        first = first < 0 ? slot : first;
        alike += p2p_pcie_gbs(gpus[slot].pcie_gen, gpus[slot].pcie_width) ==
                 p2p_pcie_gbs(gpus[first].pcie_gen, gpus[first].pcie_width);
    }
    if (alike == used && used > 1) {
        report_slot(analysis, findings, first, P2P_NODE);
        return;
    }
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->gpus[slot].slot_grade != P2P_GRADE_FINE)
            report_slot(analysis, findings, slot, P2P_GPU(slot));
}

const p2p_rule p2p_rule_pcie_link = {
    .name = "pcie-link",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 90,
    .cause =
        "The link trained down (seating, riser, retimer, firmware setting), or the slot is narrow",
    .advice = "Compare LnkSta with LnkCap in lspci -vv under load; reseat the GPU",
    .check = check,
};
