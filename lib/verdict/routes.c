/* What each GPU is, and how each pair is joined. Where a run does not say, as in an import or
 * without NVML, the GPU's name and the figures decide. */
#include "verdict/survey.h"

#include <math.h>
#include <string.h>

static void identify_gpus(p2p_analysis *analysis)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        p2p_gpu_facts *facts = &analysis->gpus[slot];
        while (strcmp(gpus[facts->model].info.name, gpus[slot].info.name) != 0)
            facts->model++;
        facts->product = facts->model < slot ? analysis->gpus[facts->model].product
                                             : p2p_product_find(gpus[slot].info.name);
        facts->repeated = p2p_machine_original(analysis->machine, slot) != slot;
        /* Slow figures are measured again, and the load with them, before a verdict stands. */
        facts->maybe_busy = p2p_gpu_maybe_busy(&gpus[slot], true);
    }
    for (int a = 0; a < analysis->gpu_count; a++)
        for (int b = 0; b < analysis->gpu_count; b++)
            analysis->gpus[a].siblings += p2p_are_siblings(analysis, a, b);
}

static void note_figure(p2p_analysis *analysis, const p2p_graded_row *graded)
{
    p2p_route *route = p2p_route_of(analysis, graded->src, graded->dst);
    p2p_route *back = p2p_route_of(analysis, graded->dst, graded->src);
    const p2p_row *row = graded->row;
    float gbs = (float)row->value;
    if (!row->test->op->staged) {
        if (route->path == P2P_PATH_UNKNOWN)
            route->path = row->path;
        if (row->path != P2P_PATH_STAGED)
            route->best_gbs = back->best_gbs = fmaxf(route->best_gbs, gbs);
    } else {
        route->staged_gbs = fmaxf(route->staged_gbs, gbs);
    }
}

/* No PCIe link of this GPU carries more. */
static double pcie_ceiling_gbs(const p2p_gpu_facts *gpu)
{
    return gpu->product ? p2p_product_pcie_gbs(gpu->product)
                        : p2p_pcie_gbs((int)p2p_thresholds.unknown_pcie_gen, 16);
}

/* The best figure among all pairs of a model. */
static double best_of_model(const p2p_analysis *analysis, int model)
{
    double best = 0;
    for (int a = 0; a < analysis->gpu_count; a++)
        for (int b = 0; b < analysis->gpu_count; b++)
            if (analysis->gpus[a].model == model && analysis->gpus[b].model == model)
                best = fmax(best, p2p_route_of(analysis, a, b)->best_gbs);
    return best;
}

/* All pairs of a fabric are wired alike, so a slow pair is held to the best one. Behind a
 * switch, every pair has all the product's links. */
static void infer_fabric(p2p_analysis *analysis, int model)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[model];
    double best = best_of_model(analysis, model);
    bool switched = gpu->siblings > P2P_MAX_WITHOUT_SWITCH;
    if (!switched && best <= pcie_ceiling_gbs(gpu))
        return;
    int links = switched ? gpu->product->nvlinks
                         : p2p_product_wiring(gpu->product, best / gpu->product->nvlink_gbs);
    for (int a = 0; a < analysis->gpu_count; a++)
        for (int b = 0; b < analysis->gpu_count; b++) {
            p2p_route *route = p2p_route_of(analysis, a, b);
            if (a == b || analysis->gpus[a].model != model || analysis->gpus[b].model != model)
                continue;
            if (route->path == P2P_PATH_UNKNOWN)
                route->path = switched ? P2P_PATH_NVSWITCH : P2P_PATH_NVLINK;
            if (p2p_path_is_nvlink(route->path) && route->nvlinks <= 0) {
                route->nvlinks = links;
                route->inferred = true;
            }
        }
}

static void infer_pair(const p2p_gpu_facts *gpu, p2p_route *route)
{
    const p2p_product *product = gpu->product;
    if (route->best_gbs <= 0)
        return;
    if (route->path == P2P_PATH_UNKNOWN && route->best_gbs > pcie_ceiling_gbs(gpu))
        route->path = P2P_PATH_NVLINK;
    else if (route->path == P2P_PATH_UNKNOWN && product)
        route->path = P2P_PATH_PCIE;
    if (p2p_path_is_nvlink(route->path) && route->nvlinks <= 0 && product && product->nvlinks > 0) {
        route->nvlinks = p2p_product_wiring(product, route->best_gbs / product->nvlink_gbs);
        route->inferred = true;
    }
}

/* A hypervisor's PCIe switches are made up. */
static unsigned char link_type_of(const p2p_analysis *analysis, int a, int b)
{
    p2p_distance distance = p2p_link_of(analysis, a, b)->distance;
    bool trusted = distance == P2P_DISTANCE_SYS || p2p_share_a_switch(analysis, a, b);
    return p2p_link_type(p2p_route_of(analysis, a, b)->path,
                         trusted ? distance : P2P_DISTANCE_UNKNOWN);
}

void p2p_survey_routes(p2p_analysis *analysis)
{
    identify_gpus(analysis);
    p2p_machine_islands(analysis->machine, analysis->islands);
    for (int a = 0; a < analysis->gpu_count; a++)
        for (int b = 0; b < analysis->gpu_count; b++) {
            const p2p_link *link = p2p_link_of(analysis, a, b);
            p2p_route *route = p2p_route_of(analysis, a, b);
            route->path = link->access == 0 ? P2P_PATH_STAGED : link->path;
            route->nvlinks = link->nvlinks;
        }
    for (size_t i = 0; i < analysis->row_count; i++)
        if (p2p_is_between_gpus(&analysis->rows[i]) && p2p_row_shows_rate(analysis->rows[i].row))
            note_figure(analysis, &analysis->rows[i]);
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_gpu_facts *gpu = &analysis->gpus[slot];
        if (gpu->model == slot && gpu->product && gpu->product->form == P2P_FORM_FABRIC &&
            gpu->product->nvlinks > 0)
            infer_fabric(analysis, slot);
    }
    for (int a = 0; a < analysis->gpu_count; a++)
        for (int b = 0; b < analysis->gpu_count; b++) {
            if (a != b)
                infer_pair(&analysis->gpus[a], p2p_route_of(analysis, a, b));
            analysis->wiring.link_types[a * analysis->gpu_count + b] = link_type_of(analysis, a, b);
        }
}
