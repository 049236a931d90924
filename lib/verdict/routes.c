/* What each GPU is, and how each pair is joined. Where a run does not say, as in an import or
 * without NVML, the GPU's name and the figures decide. */
#include "verdict/inquiry.h"

#include <math.h>
#include <string.h>

static void identify_gpus(p2p_inquiry *inquiry)
{
    const p2p_gpu *gpus = inquiry->machine->gpus;
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        p2p_gpu_view *view = &inquiry->gpus[slot];
        while (strcmp(gpus[view->model].info.name, gpus[slot].info.name) != 0)
            view->model++;
        view->product = view->model < slot ? inquiry->gpus[view->model].product
                                           : p2p_product_find(gpus[slot].info.name);
        view->repeated = p2p_machine_original(inquiry->machine, slot) != slot;
        /* Slow figures are measured again, and the load with them, before a verdict stands. */
        view->maybe_busy = p2p_gpu_maybe_busy(&gpus[slot], true);
    }
    for (int a = 0; a < inquiry->gpu_count; a++)
        for (int b = 0; b < inquiry->gpu_count; b++)
            inquiry->gpus[a].siblings += p2p_are_siblings(inquiry, a, b);
}

static void note_figure(p2p_inquiry *inquiry, const p2p_row_view *view)
{
    p2p_route *route = p2p_route_of(inquiry, view->src, view->dst);
    p2p_route *back = p2p_route_of(inquiry, view->dst, view->src);
    const p2p_row *row = view->row;
    float gbs = (float)row->value;
    if (!p2p_ops[row->test->op].staged) {
        if (route->path == P2P_PATH_UNKNOWN)
            route->path = row->path;
        if (row->path != P2P_PATH_STAGED)
            route->best_gbs = back->best_gbs = fmaxf(route->best_gbs, gbs);
    } else {
        route->staged_gbs = fmaxf(route->staged_gbs, gbs);
    }
}

/* No PCIe link of this GPU carries more. */
static double pcie_ceiling_gbs(const p2p_gpu_view *gpu)
{
    enum {
        NEWEST_GENERATION = 5
    };
    return p2p_pcie_gbs(gpu->product ? gpu->product->pcie_gen : NEWEST_GENERATION, 16);
}

/* The best figure among all pairs of a model. */
static double best_of_model(const p2p_inquiry *inquiry, int model)
{
    double best = 0;
    for (int a = 0; a < inquiry->gpu_count; a++)
        for (int b = 0; b < inquiry->gpu_count; b++)
            if (inquiry->gpus[a].model == model && inquiry->gpus[b].model == model)
                best = fmax(best, p2p_route_of(inquiry, a, b)->best_gbs);
    return best;
}

/* All pairs of a fabric are wired alike, so a slow pair is held to the best one. Behind a
 * switch, every pair has all the product's links. */
static void infer_fabric(p2p_inquiry *inquiry, int model)
{
    const p2p_gpu_view *gpu = &inquiry->gpus[model];
    double best = best_of_model(inquiry, model);
    bool switched = gpu->siblings > P2P_MAX_WITHOUT_SWITCH;
    if (!switched && best <= pcie_ceiling_gbs(gpu))
        return;
    int links = switched ? gpu->product->nvlinks
                         : p2p_product_wiring(gpu->product, best / gpu->product->nvlink_gbs);
    for (int a = 0; a < inquiry->gpu_count; a++)
        for (int b = 0; b < inquiry->gpu_count; b++) {
            p2p_route *route = p2p_route_of(inquiry, a, b);
            if (a == b || inquiry->gpus[a].model != model || inquiry->gpus[b].model != model)
                continue;
            if (route->path == P2P_PATH_UNKNOWN)
                route->path = switched ? P2P_PATH_NVSWITCH : P2P_PATH_NVLINK;
            if (p2p_path_is_nvlink(route->path) && route->nvlinks <= 0) {
                route->nvlinks = links;
                route->inferred = true;
            }
        }
}

static void infer_pair(const p2p_gpu_view *gpu, p2p_route *route)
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

void p2p_survey_routes(p2p_inquiry *inquiry)
{
    identify_gpus(inquiry);
    p2p_machine_islands(inquiry->machine, inquiry->islands);
    for (int a = 0; a < inquiry->gpu_count; a++)
        for (int b = 0; b < inquiry->gpu_count; b++) {
            const p2p_link *link = p2p_link_of(inquiry, a, b);
            p2p_route *route = p2p_route_of(inquiry, a, b);
            route->path = link->access == 0 ? P2P_PATH_STAGED : link->path;
            route->nvlinks = link->nvlinks;
        }
    for (size_t i = 0; i < inquiry->row_count; i++)
        if (p2p_view_is_pair(&inquiry->rows[i]) && p2p_view_shows_rate(&inquiry->rows[i]))
            note_figure(inquiry, &inquiry->rows[i]);
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        const p2p_gpu_view *gpu = &inquiry->gpus[slot];
        if (gpu->model == slot && gpu->product && gpu->product->form == P2P_FORM_FABRIC)
            infer_fabric(inquiry, slot);
    }
    for (int a = 0; a < inquiry->gpu_count; a++)
        for (int b = 0; b < inquiry->gpu_count; b++)
            if (a != b)
                infer_pair(&inquiry->gpus[a], p2p_route_of(inquiry, a, b));
}

bool p2p_share_a_switch(const p2p_inquiry *inquiry, int a, int b)
{
    p2p_distance distance = p2p_link_of(inquiry, a, b)->distance;
    return (distance == P2P_DISTANCE_PIX || distance == P2P_DISTANCE_PXB) &&
           inquiry->machine->gpus[a].virtualized != 1;
}
