/* The PCIe link that each GPU has, against the one that it should have. */
#include "verdict/inquiry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* No published transfer passes 91% of a link's nominal rate. */
#define MAX_EFFICIENCY 0.95

/* For each GPU, the best figure that must have crossed its host link. */
static void find_best_figures(const p2p_inquiry *inquiry, double *best_gbs)
{
    for (size_t i = 0; i < inquiry->row_count; i++) {
        const p2p_row_view *view = &inquiry->rows[i];
        if (!p2p_view_shows_rate(view) || p2p_row_is_total(view->row))
            continue;
        bool crossed = view->scope == P2P_SCOPE_HOST;
        if (p2p_view_is_pair(view)) {
            p2p_path path = p2p_route_of(inquiry, view->src, view->dst)->path;
            crossed = p2p_ops[view->row->test->op].staged ||
                      (path == P2P_PATH_STAGED && !p2p_path_is_nvlink(view->row->path)) ||
                      (path == P2P_PATH_PCIE && view->row->path != P2P_PATH_LOCAL);
        }
        if (crossed && view->src >= 0)
            best_gbs[view->src] = fmax(best_gbs[view->src], view->row->value);
        if (crossed && view->dst >= 0)
            best_gbs[view->dst] = fmax(best_gbs[view->dst], view->row->value);
    }
}

/* The slowest link that could carry the best figure of the GPU's siblings. A GPU on a board may
 * sit on a host that is one generation older, as on AWS p4d and p5, but no more. */
static double infer_link_gbs(const p2p_inquiry *inquiry, int slot, const double *best_gbs)
{
    const p2p_product *product = inquiry->gpus[slot].product;
    double best = 0;
    for (int other = 0; other < inquiry->gpu_count; other++)
        if (p2p_are_siblings(inquiry, slot, other))
            best = fmax(best, best_gbs[other]);
    double link = p2p_pcie_gbs(3, 4);
    if (product && product->form != P2P_FORM_CARD)
        link = p2p_pcie_gbs(P2P_MAX(product->pcie_gen - 1, 3), 16);
    while (link * MAX_EFFICIENCY < best)
        link *= 2;
    return link;
}

static double slot_gbs_as_read(const p2p_gpu *gpu)
{
    return p2p_pcie_gbs(gpu->pcie_gen, gpu->pcie_width);
}

static double hop_gbs_as_read(const p2p_gpu *gpu)
{
    return p2p_pcie_gbs(gpu->hop_gen, gpu->hop_width);
}

static bool a_sibling_has_more(const p2p_inquiry *inquiry, int slot, double (*gbs)(const p2p_gpu *))
{
    const p2p_gpu *gpus = inquiry->machine->gpus;
    for (int other = 0; other < inquiry->gpu_count; other++)
        if (p2p_are_siblings(inquiry, slot, other) && gbs(&gpus[other]) > gbs(&gpus[slot]))
            return true;
    return false;
}

/* NVML gives a card's own width as the most even in a narrow slot, and a hypervisor may hide the
 * slot's generation; so a shortfall that all siblings share may be by design. */
static p2p_grade grade_slot(const p2p_inquiry *inquiry, int slot)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    const p2p_gpu_view *view = &inquiry->gpus[slot];
    bool slow = gpu->pcie_gen < gpu->pcie_max_gen, narrow = gpu->pcie_width < gpu->pcie_max_width;
    if (!slow && !narrow)
        return P2P_GRADE_FINE;
    if (a_sibling_has_more(inquiry, slot, slot_gbs_as_read))
        return P2P_GRADE_BAD;
    bool on_board = p2p_product_on_board(view->product);
    if (gpu->virtualized == 1 && (view->siblings > 1 || !on_board))
        return P2P_GRADE_DOUBTFUL;
    return slow || on_board ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL;
}

static void survey_hop(p2p_inquiry *inquiry, int slot, double best_gbs)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    p2p_gpu_view *view = &inquiry->gpus[slot];
    double hop = hop_gbs_as_read(gpu), most = p2p_pcie_gbs(gpu->hop_max_gen, gpu->hop_max_width);
    /* A hypervisor's ports are made up. Traffic within a switch may outrun a real hop. */
    if (isnan(hop) || gpu->virtualized == 1 || (view->siblings == 1 && best_gbs > hop))
        return;
    if (hop < most && hop < view->slot_gbs)
        view->hop_grade =
            a_sibling_has_more(inquiry, slot, hop_gbs_as_read) ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL;
    view->host_gbs = fmin(view->slot_gbs, view->hop_grade == P2P_GRADE_BAD ? most : hop);
}

static void survey_gpu(p2p_inquiry *inquiry, int slot, const double *best_gbs)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    p2p_gpu_view *view = &inquiry->gpus[slot];
    double read = slot_gbs_as_read(gpu);
    view->c2c = gpu->c2c == 1 || (gpu->c2c < 0 && view->product && view->product->c2c_gbs > 0);
    /* An idle link slows down; a reading that the figures outrun was taken too late. */
    view->pcie_inferred = view->c2c || !(read >= best_gbs[slot]);
    if (view->pcie_inferred) {
        view->slot_gbs = view->host_gbs = infer_link_gbs(inquiry, slot, best_gbs);
        return;
    }
    view->slot_grade = grade_slot(inquiry, slot);
    if (view->slot_grade == P2P_GRADE_BAD)
        read = fmax(read, p2p_pcie_gbs(gpu->pcie_max_gen, gpu->pcie_max_width));
    view->slot_gbs = view->host_gbs = read;
    survey_hop(inquiry, slot, best_gbs[slot]);
}

void p2p_survey_pcie(p2p_inquiry *inquiry)
{
    double *best_gbs = p2p_inquiry_alloc(inquiry, (size_t)inquiry->gpu_count, sizeof *best_gbs);
    if (!best_gbs)
        return;
    find_best_figures(inquiry, best_gbs);
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (inquiry->machine->gpus[slot].state == P2P_GPU_USED)
            survey_gpu(inquiry, slot, best_gbs);
    free(best_gbs);
}

static void report_slot(p2p_inquiry *inquiry, int slot, p2p_component part)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    bool bad = inquiry->gpus[slot].slot_grade == P2P_GRADE_BAD;
    p2p_finding *finding = p2p_add_finding(
        inquiry, P2P_FINDING_PCIE_LINK, bad ? P2P_FAIL : P2P_WARN, part,
        "%s PCIe link runs at Gen%d x%d under load and could do Gen%d x%d",
        part.from < 0 ? "every GPU's" : "its", gpu->pcie_gen, gpu->pcie_width,
        P2P_MAX(gpu->pcie_gen, gpu->pcie_max_gen), P2P_MAX(gpu->pcie_width, gpu->pcie_max_width));
    if (bad)
        p2p_explain_rows(inquiry, finding, part, P2P_OVER_PCIE);
}

static void check_slots(p2p_inquiry *inquiry)
{
    const p2p_gpu *gpus = inquiry->machine->gpus;
    int used = 0, alike = 0, first = P2P_UNKNOWN;
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        used += gpus[slot].state == P2P_GPU_USED;
        if (inquiry->gpus[slot].slot_grade == P2P_GRADE_FINE)
            continue;
        first = first < 0 ? slot : first;
        alike += slot_gbs_as_read(&gpus[slot]) == slot_gbs_as_read(&gpus[first]);
    }
    if (alike == used && used > 1) {
        report_slot(inquiry, first, P2P_NODE);
        return;
    }
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (inquiry->gpus[slot].slot_grade != P2P_GRADE_FINE)
            report_slot(inquiry, slot, P2P_GPU(slot));
}

static bool share_bad_hop(const p2p_inquiry *inquiry, int a, int b)
{
    const p2p_gpu *gpus = inquiry->machine->gpus;
    return inquiry->gpus[b].hop_grade != P2P_GRADE_FINE && gpus[a].host == gpus[b].host &&
           strcmp(gpus[a].hop_pci, gpus[b].hop_pci) == 0;
}

/* One finding for each hop, under the first GPU behind it. */
static void check_hop(p2p_inquiry *inquiry, int slot)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    for (int earlier = 0; earlier < slot; earlier++)
        if (share_bad_hop(inquiry, slot, earlier))
            return;
    bool bad = inquiry->gpus[slot].hop_grade == P2P_GRADE_BAD;
    p2p_finding *finding = p2p_add_finding(
        inquiry, P2P_FINDING_PCIE_UPLINK, bad ? P2P_FAIL : P2P_WARN, P2P_GPU(slot),
        "the PCIe link above it at %s runs at Gen%d x%d and could do Gen%d x%d", gpu->hop_pci,
        gpu->hop_gen, gpu->hop_width, gpu->hop_max_gen, gpu->hop_max_width);
    for (int other = slot; other < inquiry->gpu_count; other++) {
        if (!share_bad_hop(inquiry, slot, other))
            continue;
        if (other != slot)
            p2p_add_evidence(finding, "%s is behind it too",
                             p2p_gpu_label(inquiry->machine, other).text);
        if (bad)
            p2p_explain_rows(inquiry, other == slot ? finding : NULL, P2P_GPU(other),
                             P2P_OVER_PCIE);
    }
}

void p2p_check_pcie(p2p_inquiry *inquiry)
{
    check_slots(inquiry);
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (inquiry->gpus[slot].hop_grade != P2P_GRADE_FINE)
            check_hop(inquiry, slot);
}
