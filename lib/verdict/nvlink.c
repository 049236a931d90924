/* The NVLinks that each GPU has, against those that it should have. */
#include "verdict/survey.h"

#include <math.h>

/* Counts a GPU's links from its pairs, for a run that did not read them. */
static void count_from_routes(p2p_analysis *analysis, int slot)
{
    p2p_gpu_facts *gpu = &analysis->gpus[slot];
    bool whole_mesh = gpu->product && gpu->product->form == P2P_FORM_MESH;
    bool part_of_mesh = whole_mesh && gpu->siblings < P2P_MESH_GPUS;
    int sum = 0, most = 0, known = 0, inferred = 0;
    for (int peer = 0; peer < analysis->gpu_count; peer++) {
        const p2p_route *route = p2p_route_of(analysis, slot, peer);
        if (peer == slot)
            continue;
        gpu->on_switch |= route->path == P2P_PATH_NVSWITCH;
        whole_mesh &= route->path != P2P_PATH_UNKNOWN;
        known += route->nvlinks >= 0;
        inferred += route->inferred;
        sum += P2P_MAX(route->nvlinks, 0);
        most = P2P_MAX(most, route->nvlinks);
    }
    /* Behind a switch every pair counts the same links again. */
    gpu->on_switch |= gpu->product && sum > gpu->product->nvlinks && most > 0 &&
                      gpu->product->form == P2P_FORM_FABRIC;
    if (gpu->nvlinks < 0 && known > 0 && !part_of_mesh && (inferred == 0 || whole_mesh))
        gpu->nvlinks = gpu->on_switch ? most : sum;
}

/* MIG and confidential computing switch NVLink off on purpose. */
static bool should_have_links(const p2p_gpu *gpu)
{
    return gpu->state != P2P_GPU_LOST && gpu->mig != 1 && gpu->confidential != 1;
}

/* The link counts of a GPU's siblings, itself included. */
typedef struct sibling_links {
    int most, unlinked;
} sibling_links;

static sibling_links count_sibling_links(const p2p_analysis *analysis, int slot)
{
    sibling_links found = {0};
    for (int other = 0; other < analysis->gpu_count; other++) {
        int links = analysis->gpus[other].nvlinks;
        if (links < 0 || !p2p_are_siblings(analysis, slot, other) ||
            !should_have_links(&analysis->machine->gpus[other]))
            continue;
        found.most = P2P_MAX(found.most, links);
        found.unlinked += links == 0;
    }
    return found;
}

static bool pairs_are_healthy_wirings(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    if (gpu->on_switch) /* the one known variant has 12 of 18 links */
        return 3 * gpu->nvlinks >= 2 * gpu->product->nvlinks &&
               p2p_product_wiring(gpu->product, gpu->nvlinks) == gpu->nvlinks;
    for (int peer = 0; peer < analysis->gpu_count; peer++) {
        int links = p2p_route_of(analysis, slot, peer)->nvlinks;
        if (peer != slot && links > 0 && p2p_product_wiring(gpu->product, links) != links)
            return false;
    }
    return true;
}

/* A bridge is optional, and an odd card has none. Workstations may bridge some cards only; a
 * server with the three-bridge cards (A100 and later) is not built with just one pair left out. */
static p2p_grade grade_unbridged(const p2p_product *product, sibling_links others)
{
    enum {
        THREE_BRIDGES = 12
    };
    if (others.most == 0 || others.unlinked == 1)
        return P2P_GRADE_FINE;
    return product && product->nvlinks >= THREE_BRIDGES && others.unlinked == 2
               ? P2P_GRADE_BAD
               : P2P_GRADE_DOUBTFUL;
}

static p2p_grade grade_unlinked(const p2p_analysis *analysis, int slot, sibling_links others)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    if (gpu->siblings == 1)
        return P2P_GRADE_FINE;
    if (!p2p_product_on_board(gpu->product))
        return grade_unbridged(gpu->product, others);
    bool may_be_switched_off = others.most == 0 && gpu->siblings <= P2P_MAX_WITHOUT_SWITCH &&
                               analysis->machine->gpus[slot].virtualized != 0;
    return may_be_switched_off ? P2P_GRADE_DOUBTFUL : P2P_GRADE_BAD;
}

static p2p_grade grade_links(const p2p_analysis *analysis, int slot, sibling_links others)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    const p2p_product *product = gpu->product;
    if (gpu->nvlinks == 0)
        return grade_unlinked(analysis, slot, others);
    if (!product || product->nvlinks == 0) {
        if (gpu->nvlinks == others.most)
            return P2P_GRADE_FINE;
        return gpu->on_switch ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL;
    }
    if (gpu->nvlinks >= product->nvlinks)
        return P2P_GRADE_FINE;
    if (others.most >= product->nvlinks || !pairs_are_healthy_wirings(analysis, slot))
        return P2P_GRADE_BAD;
    /* A virtual machine with part of a mesh loses its links to the GPUs that it lacks. */
    bool part_of_mesh = product->form == P2P_FORM_MESH && gpu->siblings < P2P_MESH_GPUS;
    return part_of_mesh || gpu->nvlinks == others.most ? P2P_GRADE_FINE : P2P_GRADE_BAD;
}

void p2p_survey_nvlinks(p2p_analysis *analysis)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        analysis->gpus[slot].nvlinks = analysis->machine->gpus[slot].nvlinks_active;
        analysis->gpus[slot].on_switch = analysis->machine->gpus[slot].nvlinks_to_switch > 0;
        count_from_routes(analysis, slot);
    }
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_gpu *gpu = &analysis->machine->gpus[slot];
        p2p_gpu_facts *facts = &analysis->gpus[slot];
        facts->nvlinks_wanted = facts->nvlinks;
        if (facts->nvlinks < 0 || gpu->state != P2P_GPU_USED || !should_have_links(gpu))
            continue;
        sibling_links others = count_sibling_links(analysis, slot);
        facts->nvlink_grade = grade_links(analysis, slot, others);
        if (facts->nvlink_grade != P2P_GRADE_FINE)
            facts->nvlinks_wanted =
                P2P_MAX(others.most, facts->product ? facts->product->nvlinks : 0);
    }
}

/* The driver's own figure counts the encoding overhead (26.6 for 25), so it comes last. */
static double one_link_gbs(const p2p_analysis *analysis, int slot)
{
    static const double by_version[] = {20, 25, 25, 25, 50};
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    const p2p_product *product = analysis->gpus[slot].product;
    if (product && product->nvlinks > 0)
        return product->nvlink_gbs;
    if (gpu->nvlink_version >= 1 && gpu->nvlink_version <= (int)P2P_COUNT(by_version))
        return fmin(by_version[gpu->nvlink_version - 1], gpu->nvlink_gbs);
    return gpu->nvlink_gbs;
}

int p2p_nvlinks_missing(const p2p_gpu_facts *gpu)
{
    return gpu->nvlink_grade == P2P_GRADE_FINE ? 0 : gpu->nvlinks_wanted - gpu->nvlinks;
}

/* A direct link that is down is missing at both ends. So what two GPUs lack, and the others cannot
 * account for, is down between them. */
static int links_down_between(const p2p_analysis *analysis, int a, int b)
{
    const p2p_gpu_facts *gpus = analysis->gpus;
    if (gpus[a].nvlink_grade != P2P_GRADE_BAD || gpus[b].nvlink_grade != P2P_GRADE_BAD)
        return 0;
    int unmatched = 0;
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        unmatched += (slot == a || slot == b ? 1 : -1) * p2p_nvlinks_missing(&gpus[slot]);
    int most = P2P_MIN(p2p_nvlinks_missing(&gpus[a]), p2p_nvlinks_missing(&gpus[b]));
    return P2P_MAX(0, P2P_MIN(unmatched / 2, most));
}

double p2p_nvlink_nominal_gbs(const p2p_analysis *analysis, int from, int to)
{
    const p2p_gpu_facts *a = &analysis->gpus[from], *b = &analysis->gpus[to];
    int links = p2p_route_of(analysis, from, to)->nvlinks;
    if (a->on_switch && a->nvlinks_wanted > 0 && b->nvlinks_wanted > 0)
        links = P2P_MIN(a->nvlinks_wanted, b->nvlinks_wanted);
    else if (links > 0 && a->product)
        links = P2P_MAX(links + links_down_between(analysis, from, to),
                        p2p_product_wiring(a->product, links));
    return links > 0 ? links * fmin(one_link_gbs(analysis, from), one_link_gbs(analysis, to)) : NAN;
}
