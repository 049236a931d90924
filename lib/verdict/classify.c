/* Which class of route each row takes, and the nominal rate of its link. */
#include "verdict/grading.h"
#include "verdict/survey.h"

#include <math.h>

static p2p_route_class pcie_route_class(const p2p_analysis *analysis, int from, int to)
{
    p2p_distance distance = p2p_link_of(analysis, from, to)->distance;
    if (p2p_share_a_switch(analysis, from, to))
        return P2P_ROUTE_PCIE_SWITCH;
    if (distance == P2P_DISTANCE_UNKNOWN || analysis->machine->gpus[from].virtualized == 1)
        return P2P_ROUTE_PCIE;
    return distance == P2P_DISTANCE_SYS ? P2P_ROUTE_PCIE_SOCKETS : P2P_ROUTE_PCIE_ROOT;
}

static void classify_pair(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    const p2p_gpu_facts *src = &analysis->gpus[graded->src], *dst = &analysis->gpus[graded->dst];
    const p2p_route *route = p2p_route_of(analysis, graded->src, graded->dst);
    p2p_path direct = route->path;
    p2p_path path = graded->row->path == P2P_PATH_UNKNOWN ? direct : graded->row->path;
    if (path == P2P_PATH_LOCAL || direct == P2P_PATH_LOCAL) /* ranks that share a GPU take turns */
        return;
    graded->nominal_gbs = fmin(src->host_gbs, dst->host_gbs);
    if (graded->row->test->op->staged && direct != P2P_PATH_STAGED) {
        graded->route_class = P2P_ROUTE_DETOUR;
    } else if (p2p_path_is_nvlink(path) || route->nvlinks_down > 0) {
        graded->route_class = P2P_ROUTE_NVLINK;
        graded->nominal_gbs = p2p_nvlink_nominal_gbs(analysis, graded->src, graded->dst);
    } else if (path == P2P_PATH_STAGED) {
        graded->route_class = P2P_ROUTE_STAGED;
    } else if (path == P2P_PATH_PCIE) {
        graded->route_class = pcie_route_class(analysis, graded->src, graded->dst);
        if (graded->route_class == P2P_ROUTE_PCIE_SWITCH)
            graded->nominal_gbs = fmin(src->slot_gbs, dst->slot_gbs);
    } else {
        graded->route_class = P2P_ROUTE_UNKNOWN;
    }
    if (graded->route_class != P2P_ROUTE_NVLINK && (src->c2c || dst->c2c))
        graded->nominal_gbs = NAN;
}

static void classify_host(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[p2p_first_gpu(graded)];
    const p2p_gpu_facts *known = &analysis->gpus[p2p_first_gpu(graded)];
    int node = graded->src < 0 ? graded->row->src.index : graded->row->dst.index;
    if (analysis->run->source != P2P_SOURCE_IMPORTED)
        graded->far = gpu->numa_node >= 0 ? node != gpu->numa_node
                                          : analysis->machine->hosts[gpu->host].numa_count > 1;
    else
        graded->far = analysis->tool.unbound_host_memory;
    graded->route_class = known->c2c ? P2P_ROUTE_HOST_C2C : P2P_ROUTE_HOST_PCIE;
    if (!known->c2c)
        graded->nominal_gbs = known->host_gbs;
    else if (known->product && known->product->c2c_gbs > 0 && !graded->far)
        graded->nominal_gbs = known->product->c2c_gbs;
}

/* A row between one GPU and all others: a fan's total, or a multicast. */
static void classify_fan(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    int slot = p2p_first_gpu(graded), peer = slot == 0 ? 1 : 0;
    if (!analysis->gpus[slot].on_switch || peer >= analysis->gpu_count)
        return;
    graded->route_class = P2P_ROUTE_NVLINK;
    if (p2p_row_is_total(graded->row))
        graded->nominal_gbs = p2p_nvlink_nominal_gbs(analysis, slot, peer);
}

void p2p_classify_row(const p2p_analysis *analysis, p2p_graded_row *graded)
{
    if (p2p_first_gpu(graded) < 0 || graded->row->test->op->network ||
        graded->row->test->op->judged == P2P_JUDGED_NOT_ON_SPEED)
        return;
    const p2p_gpu *gpu = &analysis->machine->gpus[p2p_first_gpu(graded)];
    /* MIG gives a slice of the memory, and confidential computing encrypts every transfer. */
    if (gpu->confidential == 1 || (gpu->mig == 1 && graded->scope == P2P_SCOPE_LOCAL))
        return;
    if (graded->scope == P2P_SCOPE_LOCAL) {
        graded->route_class = P2P_ROUTE_LOCAL;
        graded->nominal_gbs = gpu->memory_gbs;
    } else if (graded->scope == P2P_SCOPE_HOST) {
        classify_host(analysis, graded);
    } else if (p2p_is_between_gpus(graded)) {
        classify_pair(analysis, graded);
    } else {
        classify_fan(analysis, graded);
    }
}
