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
    else
        P2P_TEXT_ADD(finding->advice, ". ",
                     "If the slot is built that way, nothing is wrong; --limits can hold the rate "
                     "to what you expect");
}

static bool are_alike(const p2p_gpu *a, const p2p_gpu *b)
{
    return a->pcie_gen == b->pcie_gen && a->pcie_width == b->pcie_width;
}

/* Whether a host, or the node, has several GPUs and all have the same fault as this one. */
static bool is_everywhere(const p2p_analysis *analysis, int slot, p2p_component whole)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    int count = 0;
    for (int other = 0; other < analysis->gpu_count; other++) {
        if (gpus[other].state != P2P_GPU_USED || !p2p_component_covers(whole, other, other))
            continue;
        if (analysis->gpus[other].slot_grade == P2P_GRADE_FINE ||
            !are_alike(&gpus[other], &gpus[slot]))
            return false;
        count++;
    }
    return count > 1;
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_component last = P2P_GPU(analysis->gpu_count);
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        if (analysis->gpus[slot].slot_grade == P2P_GRADE_FINE ||
            p2p_component_covers(last, slot, slot))
            continue;
        p2p_component host = p2p_host_component(analysis->machine, slot);
        last = is_everywhere(analysis, slot, host) ? host : P2P_GPU(slot);
        last = is_everywhere(analysis, slot, P2P_NODE) ? P2P_NODE : last;
        report_slot(analysis, findings, slot, last);
    }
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
