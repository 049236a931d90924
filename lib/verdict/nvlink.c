/* The NVLinks that each GPU has, against those that it should have. */
#include "verdict/survey.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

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
static bool switches_links_off(const p2p_gpu *gpu)
{
    return gpu->mig == 1 || gpu->confidential == 1;
}

/* The link counts of a GPU's siblings, itself included. */
typedef struct sibling_links {
    int most, fewest;
    int unlinked; /* without those whose only peer may have switched its links off */
    int partly_linked;
} sibling_links;

static sibling_links count_sibling_links(const p2p_analysis *analysis, int slot)
{
    const p2p_product *product = analysis->gpus[slot].product;
    sibling_links found = {.fewest = INT_MAX};
    for (int other = 0; other < analysis->gpu_count; other++) {
        const p2p_gpu *gpu = &analysis->machine->gpus[other];
        int links = analysis->gpus[other].nvlinks;
        if (!p2p_are_siblings(analysis, slot, other) || gpu->state == P2P_GPU_LOST)
            continue;
        found.unlinked -= switches_links_off(gpu);
        if (links < 0 || switches_links_off(gpu))
            continue;
        found.most = P2P_MAX(found.most, links);
        found.fewest = P2P_MIN(found.fewest, links);
        found.unlinked += links == 0;
        found.partly_linked += product && links > 0 && links < product->nvlinks;
    }
    return found;
}

static bool pairs_are_healthy_wirings(const p2p_analysis *analysis, int slot)
{
    for (int peer = 0; peer < analysis->gpu_count; peer++) {
        int links = p2p_route_of(analysis, slot, peer)->nvlinks;
        if (peer != slot && links > 0 &&
            p2p_product_wiring(analysis->gpus[slot].product, links) != links)
            return false;
    }
    return true;
}

/* Bridges are optional, so a card that lacks whole ones may be built that way. But then all linked
 * cards are alike, and a server of three-bridge cards leaves at most an odd one out. */
static p2p_grade grade_card(const p2p_analysis *analysis, int slot, sibling_links siblings)
{
    const int one_bridge = (int)p2p_thresholds.bridge_links, three_bridges = 3 * one_bridge;
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    if (gpu->nvlinks == 0 && gpu->siblings == 1)
        return P2P_GRADE_FINE;
    if (gpu->nvlinks == 0) {
        bool left_out =
            siblings.most > 0 && siblings.unlinked > 1 && gpu->product->nvlinks >= three_bridges;
        return left_out || siblings.partly_linked > 0 ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL;
    }
    bool whole_bridges = gpu->product->nvlinks > three_bridges
                             ? gpu->nvlinks % gpu->product->wirings[0] == 0
                             : gpu->nvlinks % one_bridge == 0;
    return whole_bridges && siblings.fewest == siblings.most ? P2P_GRADE_DOUBTFUL : P2P_GRADE_BAD;
}

/* A board's wiring is fixed. Only a virtual machine that has part of the board lacks links by
 * design: those to the GPUs that it was not given, or all of them. */
static p2p_grade grade_board_gpu(const p2p_analysis *analysis, int slot, sibling_links siblings)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    bool may_be_virtual = analysis->machine->gpus[slot].virtualized != 0;
    if (gpu->nvlinks == 0 && gpu->siblings == 1) /* a lone superchip has no peers to link to */
        return may_be_virtual || gpu->product->c2c_gbs > 0 ? P2P_GRADE_FINE : P2P_GRADE_DOUBTFUL;
    if (gpu->nvlinks == 0)
        return may_be_virtual && siblings.most == 0 && gpu->siblings <= P2P_MAX_WITHOUT_SWITCH
                   ? P2P_GRADE_DOUBTFUL
                   : P2P_GRADE_BAD;
    bool mesh = gpu->product->form == P2P_FORM_MESH;
    bool part_of_board = (gpu->siblings > 1 || analysis->machine->gpus[slot].virtualized == 1) &&
                         gpu->siblings < (mesh ? P2P_MESH_GPUS : P2P_MAX_WITHOUT_SWITCH);
    if (gpu->on_switch || !part_of_board || siblings.most >= gpu->product->nvlinks ||
        !pairs_are_healthy_wirings(analysis, slot) || (!mesh && siblings.fewest < siblings.most))
        return P2P_GRADE_BAD;
    return may_be_virtual ? P2P_GRADE_FINE : P2P_GRADE_DOUBTFUL;
}

static bool uses_a_switch(const p2p_analysis *analysis, int slot)
{
    for (int other = 0; other < analysis->gpu_count; other++)
        if (analysis->gpus[other].on_switch && p2p_are_siblings(analysis, slot, other))
            return true;
    return analysis->gpus[slot].product && analysis->gpus[slot].product->form == P2P_FORM_FABRIC &&
           analysis->gpus[slot].siblings > P2P_MAX_WITHOUT_SWITCH;
}

/* Of a product that the table lacks, only a GPU on a switch can be taken to use all that it lists.
 */
static int full_links(const p2p_analysis *analysis, int slot, sibling_links siblings)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    if (gpu->product && gpu->product->nvlinks > 0)
        return gpu->product->nvlinks;
    return P2P_MAX(siblings.most, gpu->on_switch ? analysis->machine->gpus[slot].nvlinks_total : 0);
}

static p2p_grade grade_links(const p2p_analysis *analysis, int slot, sibling_links siblings)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    if (gpu->nvlinks >= full_links(analysis, slot, siblings))
        return P2P_GRADE_FINE;
    if (!gpu->product || gpu->product->nvlinks == 0)
        return uses_a_switch(analysis, slot) && gpu->nvlinks < siblings.most ? P2P_GRADE_BAD
                                                                             : P2P_GRADE_DOUBTFUL;
    return p2p_product_on_board(gpu->product) ? grade_board_gpu(analysis, slot, siblings)
                                              : grade_card(analysis, slot, siblings);
}

static bool may_have_links(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    return gpu->product ? gpu->product->nvlinks > 0 || p2p_product_on_board(gpu->product)
                        : analysis->machine->gpus[slot].nvlinks_total > 0 || gpu->nvlinks > 0;
}

/* A display card beside the NVLink GPUs is not meant. */
int p2p_nvlinks_expected(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    const char *fact = p2p_run_fact(analysis->run, P2P_FACT_EXPECT_NVLINKS);
    if (!fact || !p2p_gpu_is_wanted(gpu) || gpu->state == P2P_GPU_LOST || switches_links_off(gpu))
        return P2P_UNKNOWN;
    for (int other = 0; other < analysis->gpu_count && !may_have_links(analysis, slot); other++)
        if (may_have_links(analysis, other))
            return P2P_UNKNOWN;
    return (int)strtol(fact, NULL, 10);
}

static void survey_gpu(p2p_analysis *analysis, int slot)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    p2p_gpu_facts *facts = &analysis->gpus[slot];
    int expected = p2p_nvlinks_expected(analysis, slot);
    if (expected > 0 && facts->product && !may_have_links(analysis, slot))
        facts->nvlinks = 0;
    facts->nvlinks_wanted = facts->nvlinks;
    if (facts->nvlinks < 0 || !p2p_gpu_is_wanted(gpu) || gpu->state == P2P_GPU_LOST ||
        switches_links_off(gpu))
        return;
    sibling_links siblings = count_sibling_links(analysis, slot);
    p2p_grade grade = grade_links(analysis, slot, siblings);
    /* The user's count settles what may be by design, but not a GPU that is worse than its
     * siblings. */
    bool settled =
        expected >= 0 && (grade == P2P_GRADE_DOUBTFUL ||
                          (siblings.fewest == siblings.most && facts->nvlinks == expected));
    facts->nvlink_grade = facts->nvlinks < expected ? P2P_GRADE_BAD
                          : settled                 ? P2P_GRADE_FINE
                                                    : grade;
    if (facts->nvlink_grade != P2P_GRADE_FINE)
        facts->nvlinks_wanted =
            facts->nvlinks < expected ? expected : full_links(analysis, slot, siblings);
}

int p2p_nvlinks_missing(const p2p_gpu_facts *gpu)
{
    return gpu->nvlink_grade == P2P_GRADE_FINE ? 0 : gpu->nvlinks_wanted - gpu->nvlinks;
}

static void take_down(p2p_analysis *analysis, int *unmatched, int a, int b, int most)
{
    int links = P2P_MIN(most, P2P_MIN(unmatched[a], unmatched[b]));
    if (links <= 0 || !p2p_are_siblings(analysis, a, b))
        return;
    unmatched[a] -= links;
    unmatched[b] -= links;
    p2p_route_of(analysis, a, b)->nvlinks_down += links;
    p2p_route_of(analysis, b, a)->nvlinks_down += links;
}

/* A direct link that is down is missing at both ends, and NVML no longer says where it led. So the
 * GPUs that lack links are matched: first pairs that are left with part of a wiring, and then each
 * GPU, from the one that lacks the most, with its nearest neighbours. */
static void match_missing_links(p2p_analysis *analysis)
{
    int unmatched[P2P_MAX_GPUS], count = analysis->gpu_count;
    for (int a = 0; a < count; a++) {
        const p2p_gpu_facts *gpu = &analysis->gpus[a];
        bool lacks = gpu->nvlink_grade == P2P_GRADE_BAD && !uses_a_switch(analysis, a);
        unmatched[a] = lacks ? p2p_nvlinks_missing(gpu) : 0;
        for (int b = 0; b < a && lacks && gpu->product; b++) {
            int links = p2p_route_of(analysis, a, b)->nvlinks;
            if (links > 0 && links < gpu->product->wirings[0])
                take_down(analysis, unmatched, a, b, gpu->product->wirings[0] - links);
        }
    }
    for (int round = 0; round < count; round++) {
        int a = 0;
        for (int slot = 1; slot < count; slot++)
            a = unmatched[slot] > unmatched[a] ? slot : a;
        for (int apart = 1; apart < count && unmatched[a] > 0; apart++) {
            if (a + apart < count)
                take_down(analysis, unmatched, a, a + apart, INT_MAX);
            if (a - apart >= 0)
                take_down(analysis, unmatched, a, a - apart, INT_MAX);
        }
        unmatched[a] = 0;
    }
}

void p2p_survey_nvlinks(p2p_analysis *analysis)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        analysis->gpus[slot].nvlinks = analysis->machine->gpus[slot].nvlinks_active;
        analysis->gpus[slot].on_switch = analysis->machine->gpus[slot].nvlinks_to_switch > 0;
        count_from_routes(analysis, slot);
    }
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        survey_gpu(analysis, slot);
    match_missing_links(analysis);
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

static int links_to_grade_by(const p2p_gpu_facts *gpu)
{
    return gpu->nvlink_grade == P2P_GRADE_DOUBTFUL ? gpu->nvlinks : gpu->nvlinks_wanted;
}

double p2p_nvlink_nominal_gbs(const p2p_analysis *analysis, int from, int to)
{
    const p2p_gpu_facts *a = &analysis->gpus[from], *b = &analysis->gpus[to];
    const p2p_route *route = p2p_route_of(analysis, from, to);
    int links = P2P_MAX(route->nvlinks, 0) + route->nvlinks_down;
    if (a->on_switch && a->nvlinks_wanted > 0 && b->nvlinks_wanted > 0)
        links = P2P_MIN(links_to_grade_by(a), links_to_grade_by(b));
    else if (links > 0 && a->product && (a->nvlinks < 0 || a->nvlink_grade == P2P_GRADE_BAD))
        links = P2P_MAX(links, p2p_product_wiring(a->product, links));
    return links > 0 ? links * fmin(one_link_gbs(analysis, from), one_link_gbs(analysis, to)) : NAN;
}

void p2p_expect_all_nvlinks(p2p_analysis *analysis)
{
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->route_class != P2P_ROUTE_NVLINK || !p2p_is_between_gpus(graded))
            continue;
        const p2p_gpu_facts *gpu = &analysis->gpus[graded->src];
        int links = p2p_route_of(analysis, graded->src, graded->dst)->nvlinks;
        if (gpu->nvlink_grade == P2P_GRADE_DOUBTFUL && gpu->product && links > 0)
            graded->row->expected *=
                fmax(1, (double)p2p_product_wiring(gpu->product, links) / links);
    }
}
