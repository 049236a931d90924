/* Pairs that should have peer access and lack it. Many healthy machines have none, or islands,
 * so it takes the machine's own wiring or its other pairs to show that one is missing. */
#include "verdict/rule.h"

static bool may_have_peers(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    return (gpu->state == P2P_GPU_USED || gpu->filtered) && gpu->mig != 1 && gpu->confidential != 1;
}

static bool has_pcie_access(const p2p_analysis *analysis, int a, int b)
{
    return p2p_link_of(analysis, a, b)->access == 1 &&
           p2p_route_of(analysis, a, b)->path == P2P_PATH_PCIE;
}

static bool both_reach_a_third(const p2p_analysis *analysis, int a, int b)
{
    for (int third = 0; third < analysis->gpu_count; third++)
        if (third != a && third != b && has_pcie_access(analysis, a, third) &&
            has_pcie_access(analysis, third, b))
            return true;
    return false;
}

static bool has_an_nvlink_peer(const p2p_analysis *analysis, int slot)
{
    for (int peer = 0; peer < analysis->gpu_count; peer++)
        if (p2p_path_is_nvlink(p2p_route_of(analysis, slot, peer)->path))
            return true;
    return false;
}

/* A few GPUs of a board may be passed to a virtual machine without their NVLinks. */
static bool share_a_fabric(const p2p_analysis *analysis, int a, int b)
{
    const p2p_gpu_facts *from = &analysis->gpus[a], *to = &analysis->gpus[b];
    if (from->on_switch && to->on_switch)
        return true;
    return from->product && from->product->form == P2P_FORM_FABRIC &&
           (from->siblings > P2P_MAX_WITHOUT_SWITCH || has_an_nvlink_peer(analysis, a) ||
            has_an_nvlink_peer(analysis, b));
}

/* NULL if nothing says that it should. */
static const char *why_it_should(const p2p_analysis *analysis, int a, int b)
{
    if (p2p_link_of(analysis, b, a)->access == 1)
        return "the other direction has it";
    if (!p2p_are_siblings(analysis, a, b))
        return NULL;
    if (p2p_link_of(analysis, a, b)->nvlinks > 0 || share_a_fabric(analysis, a, b))
        return "NVLink should join them";
    return both_reach_a_third(analysis, a, b) ? "both reach a third GPU over PCIe" : NULL;
}

static void advise_on_pcie(p2p_finding *finding)
{
    P2P_TEXT(finding->cause,
             "The driver refused the pair: a small BAR1, the chipset, or a driver setting");
    P2P_TEXT(finding->advice,
             "See nvidia-smi topo -p2p r, and BAR1 in nvidia-smi -q; look for NVRM lines in dmesg");
}

static void report_missing(const p2p_analysis *analysis, p2p_findings *findings,
                           const p2p_cause *cause, const void *unused)
{
    (void)unused;
    int a = cause->example.src, b = cause->example.dst;
    p2p_finding *finding = p2p_add_finding(
        findings, P2P_FAIL, cause->component, "%s has no peer access to %s, although %s",
        p2p_gpu_label(analysis->machine, a).text, p2p_gpu_label(analysis->machine, b).text,
        why_it_should(analysis, a, b));
    p2p_add_extent(finding, cause);
    if (p2p_link_of(analysis, a, b)->reason[0])
        p2p_add_evidence(finding, "%s", p2p_link_of(analysis, a, b)->reason);
    if (!p2p_product_on_board(analysis->gpus[a].product) && analysis->gpus[a].nvlinks <= 0)
        advise_on_pcie(finding);
    p2p_explain_rows(findings, NULL, cause->component, P2P_ROUTES_NVLINK);
}

/* A GPU whose links are all down has been reported for that. */
static bool is_cut_off(const p2p_gpu_facts *gpu)
{
    return gpu->nvlinks == 0 && gpu->nvlink_grade == P2P_GRADE_BAD;
}

/* Some chipsets allow peer access only within groups. That may be why a GPU has none, although
 * its siblings have it with each other over PCIe at the same distance. */
static bool is_left_out(const p2p_analysis *analysis, int slot)
{
    unsigned own_distances = 0, joined_distances = 0;
    for (int a = 0; a < analysis->gpu_count; a++) {
        if (a == slot || !p2p_are_siblings(analysis, slot, a) || !may_have_peers(analysis, a))
            continue;
        if (p2p_link_of(analysis, slot, a)->access != 0 || why_it_should(analysis, slot, a))
            return false;
        own_distances |= 1U << p2p_link_of(analysis, slot, a)->distance;
        for (int b = 0; b < a; b++)
            if (p2p_are_siblings(analysis, a, b) && has_pcie_access(analysis, a, b))
                joined_distances |= 1U << p2p_link_of(analysis, a, b)->distance;
    }
    return own_distances & joined_distances;
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    size_t count = 0;
    for (int a = 0; a < analysis->gpu_count; a++)
        for (int b = 0; b < analysis->gpu_count; b++) {
            int access = p2p_link_of(analysis, a, b)->access;
            if (a == b || access < 0 || !may_have_peers(analysis, a) ||
                !may_have_peers(analysis, b) || is_cut_off(&analysis->gpus[a]) ||
                is_cut_off(&analysis->gpus[b]))
                continue;
            findings->observations[count++] = (p2p_observation){
                a, b, access == 0 && why_it_should(analysis, a, b), .one_way = true};
        }
    p2p_report_causes(findings, count, report_missing, NULL);
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (may_have_peers(analysis, slot) && is_left_out(analysis, slot))
            advise_on_pcie(p2p_add_finding(findings, P2P_WARN, P2P_GPU(slot),
                                           "it has peer access (P2P) to no other GPU, although "
                                           "they have it with each other at the same distance"));
}

const p2p_rule p2p_rule_no_peer_access = {
    .name = "no-peer-access",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 120,
    .cause = "NVLink is down, or the driver or fabric manager refused the pair",
    .advice = "See nvidia-smi topo -p2p r and the fabric manager's log; reset the GPUs",
    .check = check,
};
