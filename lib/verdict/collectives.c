/* Collectives, against what their links allow, and NCCL against our own kernels. Nobody has
 * measured these between real GPUs, so only a gross shortfall on NVLink fails. */
#include "verdict/grading.h"
#include "verdict/survey.h"

#include <math.h>

/* The slowest pair among the GPUs of a collective. */
typedef struct group_links {
    const p2p_product *product;
    int gpus;
    bool all_nvlink, on_switch, several_hosts;
    double pair_gbs;     /* what a copy should reach; NAN if unknown */
    double measured_gbs; /* what a slow one, or one that lacks links, leaves; else NAN */
    double network_gbs;  /* the same between nodes, for all ports of one node */
} group_links;

static bool is_member(const p2p_analysis *analysis, const p2p_row *row, int slot)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    return gpu->state == P2P_GPU_USED &&
           (row->path == P2P_PATH_NETWORK ||
            analysis->islands[gpu->host] == analysis->islands[row->src.host]);
}

static void add_pair(const p2p_analysis *analysis, group_links *links, int a, int b)
{
    const p2p_route *route = p2p_route_of(analysis, a, b);
    const p2p_product *product = analysis->gpus[a].product;
    /* An import of a collective alone shows no path, but a board has only one kind. */
    bool assumed = route->path == P2P_PATH_UNKNOWN && product && product->form == P2P_FORM_FABRIC;
    double gbs = NAN;
    if (p2p_path_is_nvlink(route->path) || assumed) {
        double nominal = p2p_nvlink_nominal_gbs(analysis, a, b);
        if (isnan(nominal) && product && product->nvlinks > 0)
            nominal = product->wirings[0] * product->nvlink_gbs;
        gbs = nominal * p2p_nvlink_efficiency(product);
        const p2p_gpu_facts *gpu = &analysis->gpus[a];
        if (gpu->nvlink_grade != P2P_GRADE_FINE && gpu->nvlinks_wanted > 0)
            links->measured_gbs =
                fmin(links->measured_gbs, gbs * gpu->nvlinks / gpu->nvlinks_wanted);
        links->on_switch |= route->path == P2P_PATH_NVSWITCH;
    } else {
        links->all_nvlink = false;
        gbs = analysis->gpus[a].host_gbs * p2p_rate_table[P2P_ROUTE_STAGED].copy.efficiency;
    }
    links->pair_gbs = fmin(links->pair_gbs, gbs);
}

static void add_measured_rates(const p2p_analysis *analysis, group_links *links, const p2p_row *row)
{
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        const p2p_test *test = graded->row->test;
        if (!p2p_is_between_gpus(graded) || !p2p_row_shows_rate(graded->row) ||
            graded->row->series == P2P_SERIES_SIZE || !is_member(analysis, row, graded->src))
            continue;
        double gbs = fmin(graded->row->value, graded->row->median);
        if (test->op->network)
            links->network_gbs =
                fmin(links->network_gbs, gbs * analysis->gpus[graded->src].siblings);
        else if (graded->grade != P2P_GRADE_FINE && graded->route_class != P2P_ROUTE_DETOUR)
            links->measured_gbs = fmin(links->measured_gbs, graded->measured);
    }
}

static group_links survey_group(const p2p_analysis *analysis, const p2p_row *row)
{
    group_links links = {
        .all_nvlink = true, .pair_gbs = NAN, .measured_gbs = NAN, .network_gbs = NAN};
    const p2p_gpu *gpus = analysis->machine->gpus;
    for (int a = 0; a < analysis->gpu_count; a++) {
        if (!is_member(analysis, row, a))
            continue;
        links.product = analysis->gpus[a].product;
        links.gpus++;
        for (int b = 0; b < analysis->gpu_count; b++) {
            if (a == b || !is_member(analysis, row, b))
                continue;
            links.several_hosts |= gpus[a].host != gpus[b].host;
            if (gpus[a].host == gpus[b].host ||
                p2p_path_is_nvlink(p2p_link_of(analysis, a, b)->path))
                add_pair(analysis, &links, a, b);
        }
    }
    add_measured_rates(analysis, &links, row);
    return links;
}

/* A ring sends through all of a GPU's NVLinks, and through one PCIe path. */
static double bus_gbs(const group_links *links, double pair_gbs)
{
    return pair_gbs * (links->all_nvlink && !links->on_switch ? P2P_MAX(links->gpus - 1, 1) : 1) *
           p2p_thresholds.collective_efficiency;
}

static double after_start_up(const p2p_row *row, const group_links *links, double gbs)
{
    int ranks = row->ranks > 1 ? row->ranks : links->gpus;
    double bytes = p2p_bus_bytes(row->test->op->collective, row->bytes, P2P_MAX(ranks, 2));
    return p2p_after_start_up(gbs, (int64_t)bytes, p2p_thresholds.nccl_start_ns);
}

/* A link that is slow by itself has its own finding, so only what it cannot explain counts here. */
static void grade_against_links(const p2p_analysis *analysis, p2p_graded_row *graded,
                                const group_links *links)
{
    p2p_row *row = graded->row;
    bool imported = analysis->run->source == P2P_SOURCE_IMPORTED;
    bool network = row->path == P2P_PATH_NETWORK || (links->several_hosts && imported);
    if (network && isnan(links->network_gbs))
        return;
    double full = after_start_up(row, links, bus_gbs(links, links->pair_gbs));
    double left = fmin(full, after_start_up(row, links, bus_gbs(links, links->measured_gbs)));
    if (network)
        left = fmin(left, after_start_up(row, links, links->network_gbs));
    if (links->all_nvlink && !network) {
        row->expected = full;
        if (row->value > p2p_thresholds.too_fast_collective * bus_gbs(links, links->pair_gbs) &&
            (!imported || row->ranks == links->gpus))
            graded->most_gbs = p2p_thresholds.too_fast_collective * bus_gbs(links, links->pair_gbs);
        p2p_grade_against(graded, P2P_BASIS_LINK, row->value, left,
                          (p2p_marks){p2p_thresholds.collective_floor * left,
                                      p2p_thresholds.far_below * left, 1});
    } else {
        p2p_grade_against(graded, P2P_BASIS_LINK, row->value, left,
                          (p2p_marks){0, p2p_thresholds.collective_floor * left, 1});
    }
}

/* Our all-reduce of the same size on the same GPUs, or NULL. */
static const p2p_row *own_kernel_for(const p2p_analysis *analysis, const p2p_row *nccl)
{
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_row *row = analysis->rows[i].row;
        const p2p_op *op = row->test->op;
        if (op->collective && !op->nccl &&
            op->collective->trips == nccl->test->op->collective->trips &&
            row->bytes == nccl->bytes && p2p_row_is_measured(row) &&
            p2p_endpoint_equal(row->src, nccl->src) && row->path == nccl->path)
            return row;
    }
    return NULL;
}

static void grade_against_own_kernel(const p2p_analysis *analysis, p2p_graded_row *graded,
                                     const group_links *links)
{
    const p2p_row *row = graded->row, *own = own_kernel_for(analysis, row);
    double share = 0, bytes = (double)row->bytes;
    if (!own)
        return;
    if (bytes >= p2p_thresholds.multicast_collective_bytes &&
        links->gpus > P2P_MAX_WITHOUT_SWITCH && own->value > links->pair_gbs && links->on_switch)
        share = p2p_thresholds.nccl_multicast_share;
    else if (bytes >= p2p_thresholds.large_collective_bytes)
        share = p2p_thresholds.nccl_share;
    else if (row->op_ns > p2p_thresholds.nccl_start_ns)
        share = p2p_thresholds.nccl_small_share;
    /* Our kernel may get round a slow link that NCCL's ring cannot. */
    double reference =
        fmin(own->value, after_start_up(row, links, bus_gbs(links, links->measured_gbs)));
    if (reference < own->value)
        share = fmin(share, p2p_thresholds.nccl_share);
    p2p_grade_against(graded, P2P_BASIS_OWN_KERNEL, row->value, reference,
                      (p2p_marks){0, share * reference, 1});
}

void p2p_grade_collectives(p2p_analysis *analysis)
{
    const p2p_row *surveyed = NULL;
    group_links links = {0};
    for (size_t i = 0; i < analysis->row_count; i++) {
        p2p_graded_row *graded = &analysis->rows[i];
        const p2p_row *row = graded->row;
        if (!row->test->op->collective || !p2p_row_is_measured(row))
            continue;
        if (!surveyed || row->src.host != surveyed->src.host || row->path != surveyed->path)
            links = survey_group(analysis, surveyed = row);
        if (links.gpus < 2 || analysis->machine->gpus[0].confidential == 1)
            continue;
        if ((double)row->bytes >= p2p_thresholds.large_collective_bytes)
            grade_against_links(analysis, graded, &links);
        if (row->test->op->nccl)
            grade_against_own_kernel(analysis, graded, &links);
    }
}
