/* Pairs that should have peer access and lack it. Many healthy machines have none, or islands,
 * so it takes the machine's own wiring or its other pairs to show that one is missing. */
#include "verdict/reduce.h"

#include <string.h>

static bool takes_part(const p2p_inquiry *inquiry, int slot)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    return gpu->state == P2P_GPU_USED && gpu->mig != 1 && gpu->confidential != 1;
}

static bool has_pcie_access(const p2p_inquiry *inquiry, int a, int b)
{
    return p2p_link_of(inquiry, a, b)->access == 1 &&
           p2p_route_of(inquiry, a, b)->path == P2P_PATH_PCIE;
}

static bool both_reach_a_third(const p2p_inquiry *inquiry, int a, int b)
{
    for (int third = 0; third < inquiry->gpu_count; third++)
        if (third != a && third != b && has_pcie_access(inquiry, a, third) &&
            has_pcie_access(inquiry, third, b))
            return true;
    return false;
}

static bool has_an_nvlink_peer(const p2p_inquiry *inquiry, int slot)
{
    for (int peer = 0; peer < inquiry->gpu_count; peer++)
        if (p2p_path_is_nvlink(p2p_route_of(inquiry, slot, peer)->path))
            return true;
    return false;
}

/* A few GPUs of a board may be passed to a virtual machine without their NVLinks. */
static bool share_a_fabric(const p2p_inquiry *inquiry, int a, int b)
{
    const p2p_gpu_view *from = &inquiry->gpus[a], *to = &inquiry->gpus[b];
    if (from->on_switch && to->on_switch)
        return true;
    return from->product && from->product->form == P2P_FORM_FABRIC &&
           (from->siblings > P2P_MAX_WITHOUT_SWITCH || has_an_nvlink_peer(inquiry, a) ||
            has_an_nvlink_peer(inquiry, b));
}

/* NULL if nothing says that it should. */
static const char *why_it_should(const p2p_inquiry *inquiry, int a, int b)
{
    if (p2p_link_of(inquiry, b, a)->access == 1)
        return "the other direction has it";
    if (!p2p_are_siblings(inquiry, a, b))
        return NULL;
    if (p2p_link_of(inquiry, a, b)->nvlinks > 0 || share_a_fabric(inquiry, a, b))
        return "NVLink should join them";
    return both_reach_a_third(inquiry, a, b) ? "both reach a third GPU over PCIe" : NULL;
}

static void report_missing(p2p_inquiry *inquiry, const p2p_old_cause *cause, const void *unused)
{
    (void)unused;
    int a = cause->worst.from, b = cause->worst.to;
    p2p_finding *finding = p2p_add_finding(
        inquiry, P2P_FINDING_NO_PEER, P2P_FAIL, cause->part,
        "%s has no peer access to %s, although %s", p2p_gpu_label(inquiry->machine, a).text,
        p2p_gpu_label(inquiry->machine, b).text, why_it_should(inquiry, a, b));
    p2p_add_extent(finding, cause);
    if (p2p_link_of(inquiry, a, b)->reason[0])
        p2p_add_evidence(finding, "%s", p2p_link_of(inquiry, a, b)->reason);
    p2p_explain_rows(inquiry, NULL, cause->part, P2P_OVER_NVLINK);
}

/* A GPU whose links are all down has been reported for that. */
static bool is_cut_off(const p2p_gpu_view *gpu)
{
    return gpu->nvlinks == 0 && gpu->nvlink_grade == P2P_GRADE_BAD;
}

/* Rows between hosts that were skipped for want of access. Within a clique the links are there,
 * so the run is incomplete without them; between cliques there are none. */
static void check_between_hosts(p2p_inquiry *inquiry, bool within_clique, p2p_finding_type kind)
{
    const p2p_gpu *gpus = inquiry->machine->gpus;
    const p2p_row_view *first = NULL;
    size_t count = 0;
    for (const p2p_row_view *view = inquiry->rows; view < inquiry->rows + inquiry->row_count;
         view++)
        if (p2p_view_is_pair(view) && view->row->status == P2P_ROW_SKIPPED &&
            view->row->src.host != view->row->dst.host &&
            p2p_link_of(inquiry, view->src, view->dst)->access == 0 &&
            (strcmp(gpus[view->src].clique, gpus[view->dst].clique) == 0) == within_clique &&
            count++ == 0)
            first = view;
    if (first)
        p2p_add_finding(inquiry, kind, P2P_WARN, P2P_NODE,
                        "%zu figures between nodes were skipped, first %s: %s", count,
                        p2p_row_name(inquiry->machine, first->row).text,
                        p2p_link_of(inquiry, first->src, first->dst)->reason);
}

void p2p_check_access(p2p_inquiry *inquiry)
{
    check_between_hosts(inquiry, true, P2P_FINDING_UNSHARED);
    check_between_hosts(inquiry, false, P2P_FINDING_CLIQUES);
    p2p_grid grid;
    if (!p2p_grid_open(&grid, inquiry))
        return;
    for (int a = 0; a < inquiry->gpu_count; a++)
        for (int b = 0; b < inquiry->gpu_count; b++) {
            int access = p2p_link_of(inquiry, a, b)->access;
            if (a == b || access < 0 || !takes_part(inquiry, a) || !takes_part(inquiry, b) ||
                is_cut_off(&inquiry->gpus[a]) || is_cut_off(&inquiry->gpus[b]))
                continue;
            p2p_grid_note(&grid, a, b, access == 0 && why_it_should(inquiry, a, b), NULL);
        }
    p2p_grid_reduce(&grid, report_missing, NULL);
}
