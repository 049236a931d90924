/* The NVLinks that each GPU has, against those that it should have. */
#include "verdict/inquiry.h"

#include <math.h>

/* Counts a GPU's links from its pairs, for a run that did not read them. */
static void count_from_routes(p2p_inquiry *inquiry, int slot)
{
    p2p_gpu_view *gpu = &inquiry->gpus[slot];
    bool whole_mesh = gpu->product && gpu->product->form == P2P_FORM_MESH;
    bool part_of_mesh = whole_mesh && gpu->siblings < P2P_MESH_GPUS;
    int sum = 0, most = 0, known = 0, inferred = 0;
    for (int peer = 0; peer < inquiry->gpu_count; peer++) {
        const p2p_route *route = p2p_route_of(inquiry, slot, peer);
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
typedef struct company {
    int most, unlinked, switched;
} company;

static company company_of(const p2p_inquiry *inquiry, int slot)
{
    company found = {0};
    for (int other = 0; other < inquiry->gpu_count; other++) {
        int links = inquiry->gpus[other].nvlinks;
        if (links < 0 || !p2p_are_siblings(inquiry, slot, other) ||
            !should_have_links(&inquiry->machine->gpus[other]))
            continue;
        found.most = P2P_MAX(found.most, links);
        found.unlinked += links == 0;
        found.switched += inquiry->gpus[other].on_switch;
    }
    return found;
}

static bool pairs_are_healthy_wirings(const p2p_inquiry *inquiry, int slot)
{
    const p2p_gpu_view *gpu = &inquiry->gpus[slot];
    if (gpu->on_switch) /* the one known variant has 12 of 18 links */
        return 3 * gpu->nvlinks >= 2 * gpu->product->nvlinks &&
               p2p_product_wiring(gpu->product, gpu->nvlinks) == gpu->nvlinks;
    for (int peer = 0; peer < inquiry->gpu_count; peer++) {
        int links = p2p_route_of(inquiry, slot, peer)->nvlinks;
        if (peer != slot && links > 0 && p2p_product_wiring(gpu->product, links) != links)
            return false;
    }
    return true;
}

/* A bridge is optional, and an odd card has none. Workstations may bridge some cards only; a
 * server with the three-bridge cards (A100 and later) is not built with just one pair left out. */
static p2p_grade grade_unbridged(const p2p_product *product, company others)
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

static p2p_grade grade_unlinked(const p2p_inquiry *inquiry, int slot, company others)
{
    const p2p_gpu_view *gpu = &inquiry->gpus[slot];
    if (gpu->siblings == 1)
        return P2P_GRADE_FINE;
    if (!p2p_product_on_board(gpu->product))
        return grade_unbridged(gpu->product, others);
    bool may_be_switched_off = others.most == 0 && gpu->siblings <= P2P_MAX_WITHOUT_SWITCH &&
                               inquiry->machine->gpus[slot].virtualized != 0;
    return may_be_switched_off ? P2P_GRADE_DOUBTFUL : P2P_GRADE_BAD;
}

static p2p_grade grade_links(const p2p_inquiry *inquiry, int slot, company others)
{
    const p2p_gpu_view *gpu = &inquiry->gpus[slot];
    const p2p_product *product = gpu->product;
    if (gpu->nvlinks == 0)
        return grade_unlinked(inquiry, slot, others);
    if (!product || product->nvlinks == 0) {
        if (gpu->nvlinks == others.most)
            return P2P_GRADE_FINE;
        return gpu->on_switch ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL;
    }
    if (gpu->nvlinks >= product->nvlinks)
        return P2P_GRADE_FINE;
    if (others.most >= product->nvlinks || !pairs_are_healthy_wirings(inquiry, slot))
        return P2P_GRADE_BAD;
    /* A virtual machine with part of a mesh loses its links to the GPUs that it lacks. */
    bool part_of_mesh = product->form == P2P_FORM_MESH && gpu->siblings < P2P_MESH_GPUS;
    return part_of_mesh || gpu->nvlinks == others.most ? P2P_GRADE_FINE : P2P_GRADE_BAD;
}

void p2p_survey_nvlinks(p2p_inquiry *inquiry)
{
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        inquiry->gpus[slot].nvlinks = inquiry->machine->gpus[slot].nvlinks_active;
        inquiry->gpus[slot].on_switch = inquiry->machine->gpus[slot].nvlinks_to_switch > 0;
        count_from_routes(inquiry, slot);
    }
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
        p2p_gpu_view *view = &inquiry->gpus[slot];
        view->nvlinks_wanted = view->nvlinks;
        if (view->nvlinks < 0 || gpu->state != P2P_GPU_USED || !should_have_links(gpu))
            continue;
        company others = company_of(inquiry, slot);
        view->nvlink_grade = grade_links(inquiry, slot, others);
        if (view->nvlink_grade != P2P_GRADE_FINE)
            view->nvlinks_wanted = P2P_MAX(others.most, view->product ? view->product->nvlinks : 0);
    }
}

/* The driver's own figure counts the encoding overhead (26.6 for 25), so it comes last. */
static double one_link_gbs(const p2p_inquiry *inquiry, int slot)
{
    static const double by_version[] = {20, 25, 25, 25, 50};
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    const p2p_product *product = inquiry->gpus[slot].product;
    if (product && product->nvlinks > 0)
        return product->nvlink_gbs;
    if (gpu->nvlink_version >= 1 && gpu->nvlink_version <= (int)P2P_COUNT(by_version))
        return fmin(by_version[gpu->nvlink_version - 1], gpu->nvlink_gbs);
    return gpu->nvlink_gbs;
}

static int links_missing(const p2p_gpu_view *gpu)
{
    return gpu->nvlink_grade == P2P_GRADE_FINE ? 0 : gpu->nvlinks_wanted - gpu->nvlinks;
}

/* A direct link that is down is missing at both ends. So what two GPUs lack, and the others cannot
 * account for, is down between them. */
static int links_down_between(const p2p_inquiry *inquiry, int a, int b)
{
    const p2p_gpu_view *gpus = inquiry->gpus;
    if (gpus[a].nvlink_grade != P2P_GRADE_BAD || gpus[b].nvlink_grade != P2P_GRADE_BAD)
        return 0;
    int unmatched = 0;
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        unmatched += (slot == a || slot == b ? 1 : -1) * links_missing(&gpus[slot]);
    int most = P2P_MIN(links_missing(&gpus[a]), links_missing(&gpus[b]));
    return P2P_MAX(0, P2P_MIN(unmatched / 2, most));
}

double p2p_nvlink_nominal_gbs(const p2p_inquiry *inquiry, int from, int to)
{
    const p2p_gpu_view *a = &inquiry->gpus[from], *b = &inquiry->gpus[to];
    int links = p2p_route_of(inquiry, from, to)->nvlinks;
    if (a->on_switch && a->nvlinks_wanted > 0 && b->nvlinks_wanted > 0)
        links = P2P_MIN(a->nvlinks_wanted, b->nvlinks_wanted);
    else if (links > 0 && a->product)
        links = P2P_MAX(links + links_down_between(inquiry, from, to),
                        p2p_product_wiring(a->product, links));
    return links > 0 ? links * fmin(one_link_gbs(inquiry, from), one_link_gbs(inquiry, to)) : NAN;
}

/* With direct links, the GPU that lacks the most is the cause if its loss covers all others'. */
static int common_end(const p2p_inquiry *inquiry)
{
    int worst = 0, total = 0, equals = 0;
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        total += links_missing(&inquiry->gpus[slot]);
        if (links_missing(&inquiry->gpus[slot]) > links_missing(&inquiry->gpus[worst]))
            worst = slot;
    }
    if (total == 0 || inquiry->gpus[worst].on_switch)
        return P2P_UNKNOWN;
    int most = links_missing(&inquiry->gpus[worst]);
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        equals += links_missing(&inquiry->gpus[slot]) == most;
    return equals == 1 && total <= 2 * most ? worst : P2P_UNKNOWN;
}

/* Two GPUs that alone lack direct links, and equally many, are their two ends. Link state is the
 * same at both, so it cannot tell which GPU is at fault, or whether their bridge is. */
static p2p_component both_ends(const p2p_inquiry *inquiry)
{
    p2p_component ends = P2P_NODE;
    int count = 0;
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (links_missing(&inquiry->gpus[slot]) > 0)
            *(count++ == 0 ? &ends.from : &ends.to) = slot;
    if (count != 2 || !p2p_are_siblings(inquiry, ends.from, ends.to))
        return P2P_NODE;
    const p2p_gpu_view *a = &inquiry->gpus[ends.from], *b = &inquiry->gpus[ends.to];
    bool direct = company_of(inquiry, ends.from).switched == 0;
    return direct && a->nvlinks == b->nvlinks ? ends : P2P_NODE;
}

/* `slot` is one of the part's GPUs. */
static void report_links(p2p_inquiry *inquiry, int slot, p2p_component part)
{
    const p2p_gpu_view *gpu = &inquiry->gpus[slot];
    bool read = inquiry->machine->gpus[slot].nvlinks_active >= 0;
    bool bad = gpu->nvlink_grade == P2P_GRADE_BAD, one_gpu = part.from >= 0 && part.to < 0;
    p2p_finding *finding = p2p_add_finding(
        inquiry, P2P_FINDING_LINKS_DOWN, bad ? P2P_FAIL : P2P_WARN, part, "%s%d of %d NVLinks %s",
        part.from < 0 ? "every GPU lacks links: "
        : one_gpu     ? ""
                      : "at both ends, ",
        gpu->nvlinks, gpu->nvlinks_wanted,
        read ? "are active" : "show in the topology or the rates");
    for (int other = 0; other < inquiry->gpu_count && !gpu->on_switch && one_gpu; other++)
        if (other != slot && links_missing(&inquiry->gpus[other]) > 0)
            p2p_add_evidence(finding, "%s may be the other end",
                             p2p_gpu_label(inquiry->machine, other).text);
    if (bad)
        p2p_explain_rows(inquiry, finding, part, P2P_OVER_NVLINK);
}

void p2p_check_nvlinks(p2p_inquiry *inquiry)
{
    int common = common_end(inquiry), used = 0, lacking = 0;
    p2p_component cause = common >= 0 ? P2P_GPU(common) : both_ends(inquiry);
    if (cause.from >= 0) {
        report_links(inquiry, cause.from, cause);
        return;
    }
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        used += inquiry->machine->gpus[slot].state == P2P_GPU_USED;
        lacking += links_missing(&inquiry->gpus[slot]) > 0;
    }
    bool everywhere = lacking == used && used > 2;
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        if (links_missing(&inquiry->gpus[slot]) <= 0)
            continue;
        report_links(inquiry, slot, everywhere ? P2P_NODE : P2P_GPU(slot));
        if (everywhere)
            return;
    }
}
