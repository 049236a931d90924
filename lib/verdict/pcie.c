/* The PCIe link that each GPU has, against the one that it should have. */
#include "verdict/survey.h"

#include <math.h>
#include <stdlib.h>

/* For each GPU, the best figure that must have crossed its host link. */
static void find_best_figures(const p2p_analysis *analysis, double *best_gbs)
{
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (!p2p_row_shows_rate(graded->row) || p2p_row_is_total(graded->row))
            continue;
        bool crossed = graded->scope == P2P_SCOPE_HOST;
        if (p2p_is_between_gpus(graded)) {
            p2p_path path = p2p_route_of(analysis, graded->src, graded->dst)->path;
            crossed = graded->row->test->op->staged ||
                      (path == P2P_PATH_STAGED && !p2p_path_is_nvlink(graded->row->path)) ||
                      (path == P2P_PATH_PCIE && graded->row->path != P2P_PATH_LOCAL);
        }
        /* What outruns the GPU's own PCIe link went another way, whatever the run says of the pair.
         */
        const p2p_product *product =
            analysis->gpus[P2P_MAX(P2P_MAX(graded->src, graded->dst), 0)].product;
        crossed &= !product || graded->row->value <= p2p_product_pcie_gbs(product);
        if (crossed && graded->src >= 0)
            best_gbs[graded->src] = fmax(best_gbs[graded->src], graded->row->value);
        if (crossed && graded->dst >= 0)
            best_gbs[graded->dst] = fmax(best_gbs[graded->dst], graded->row->value);
    }
}

/* The slowest link that could carry the best figure of the GPU's siblings. A GPU on a board may
 * sit on a host that is one generation older than itself or than Gen5, as on AWS p4d and p5,
 * but no more. */
static double infer_link_gbs(const p2p_analysis *analysis, int slot, const double *best_gbs)
{
    const p2p_product *product = analysis->gpus[slot].product;
    double best = 0;
    for (int other = 0; other < analysis->gpu_count; other++)
        if (p2p_are_siblings(analysis, slot, other))
            best = fmax(best, best_gbs[other]);
    double link = p2p_pcie_gbs(3, 4);
    if (product && product->form != P2P_FORM_CARD)
        link = p2p_pcie_gbs(
            P2P_MAX(P2P_MIN(product->pcie_gen, (int)p2p_thresholds.unknown_pcie_gen) - 1, 3), 16);
    while (link * p2p_thresholds.pcie_most_efficiency < best)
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

static bool a_sibling_has_more(const p2p_analysis *analysis, int slot,
                               double (*gbs)(const p2p_gpu *))
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    for (int other = 0; other < analysis->gpu_count; other++)
        if (p2p_are_siblings(analysis, slot, other) && gbs(&gpus[other]) > gbs(&gpus[slot]))
            return true;
    return false;
}

/* NVML gives a card's own width as the most even in a narrow slot, and a hypervisor may hide the
 * slot's generation; so a shortfall that all siblings share may be by design. */
static p2p_grade grade_slot(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    const p2p_gpu_facts *facts = &analysis->gpus[slot];
    bool slow = gpu->pcie_gen < gpu->pcie_max_gen, narrow = gpu->pcie_width < gpu->pcie_max_width;
    if (!slow && !narrow)
        return P2P_GRADE_FINE;
    double most = p2p_pcie_gbs(gpu->pcie_max_gen, gpu->pcie_max_width);
    if (a_sibling_has_more(analysis, slot, slot_gbs_as_read) ||
        slot_gbs_as_read(gpu) < p2p_thresholds.least_slot_share * most)
        return P2P_GRADE_BAD;
    bool on_board = p2p_product_on_board(facts->product);
    if (gpu->virtualized == 1 && (facts->siblings > 1 || !on_board))
        return P2P_GRADE_DOUBTFUL;
    return slow || on_board ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL;
}

static void survey_hop(p2p_analysis *analysis, int slot, double best_gbs)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    p2p_gpu_facts *facts = &analysis->gpus[slot];
    double hop = hop_gbs_as_read(gpu), most = p2p_pcie_gbs(gpu->hop_max_gen, gpu->hop_max_width);
    /* A hypervisor's ports are made up. Traffic within a switch may outrun a real hop. */
    if (isnan(hop) || gpu->virtualized == 1 || (facts->siblings == 1 && best_gbs > hop))
        return;
    if (hop < most && hop < facts->slot_gbs)
        facts->hop_grade = a_sibling_has_more(analysis, slot, hop_gbs_as_read) ? P2P_GRADE_BAD
                                                                               : P2P_GRADE_DOUBTFUL;
    facts->host_gbs = fmin(facts->slot_gbs, facts->hop_grade == P2P_GRADE_BAD ? most : hop);
}

static void survey_gpu(p2p_analysis *analysis, int slot, const double *best_gbs)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    p2p_gpu_facts *facts = &analysis->gpus[slot];
    double read = slot_gbs_as_read(gpu);
    facts->c2c = gpu->c2c == 1 || (gpu->c2c < 0 && facts->product && facts->product->c2c_gbs > 0);
    /* An idle link slows down; a reading that the figures outrun was taken too late. */
    facts->pcie_inferred = facts->c2c || !(read >= best_gbs[slot]);
    if (facts->pcie_inferred) {
        facts->slot_gbs = facts->host_gbs = infer_link_gbs(analysis, slot, best_gbs);
        return;
    }
    facts->slot_grade = grade_slot(analysis, slot);
    if (facts->slot_grade == P2P_GRADE_BAD)
        read = fmax(read, p2p_pcie_gbs(gpu->pcie_max_gen, gpu->pcie_max_width));
    facts->slot_gbs = facts->host_gbs = read;
    survey_hop(analysis, slot, best_gbs[slot]);
}

void p2p_survey_pcie(p2p_analysis *analysis)
{
    double *best_gbs = p2p_analysis_alloc(analysis, (size_t)analysis->gpu_count, sizeof *best_gbs);
    if (!best_gbs)
        return;
    find_best_figures(analysis, best_gbs);
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->machine->gpus[slot].state == P2P_GPU_USED)
            survey_gpu(analysis, slot, best_gbs);
    free(best_gbs);
}
