/* Transfers that run together: what each should get of the links that it shares, and whether it
 * does. No link promises to be fair, so the sum of each GPU's transfers is judged as well. */
#include "model/row_groups.h"
#include "verdict/grading.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How many fields of the key agree among the rows that ran at the same time. */
enum {
    SAME_ROUND = 5
};

typedef enum resource {
    MEMORY,
    NVLINK_OUT,
    NVLINK_IN,
    SLOT_OUT,
    SLOT_IN,
    UPLINK_OUT, /* kept under the first GPU behind that uplink */
    UPLINK_IN,
    SOCKET_OUT, /* and under the first GPU of that socket */
    RESOURCE_COUNT
} resource;

typedef struct rate_sum {
    double measured, fair;
} rate_sum;

typedef struct gpu_load {
    int uplink, socket;
    bool behind_switch; /* it shares a PCIe switch with another GPU */

    /* In one round. */
    int transfers; /* that it runs */
    int owned;     /* that are counted under it */
    double load[RESOURCE_COUNT];
    rate_sum nvlink, others; /* of the transfers that are counted under this GPU */
    bool crosses_cpu;        /* one of those is PCIe peer traffic through a root complex */
} gpu_load;

typedef struct used_links {
    double *loads[5];
    int count;
} used_links;

static p2p_graded_row *row_at(const p2p_analysis *analysis, p2p_row_group round, size_t i)
{
    return &analysis->rows[round.rows[i].tag];
}

/* The GPU that a transfer is counted under. */
static int owner_of(const p2p_graded_row *graded)
{
    return graded->src < 0 || graded->row->test->pattern->hub == P2P_HUB_DST ? graded->dst
                                                                             : graded->src;
}

static void map_gpus(const p2p_analysis *analysis, gpu_load *loads)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        loads[slot].uplink = loads[slot].socket = slot;
        for (int other = slot - 1; other >= 0; other--) {
            if (gpus[other].host != gpus[slot].host)
                continue;
            if (gpus[slot].pci_root[0] && strcmp(gpus[slot].pci_root, gpus[other].pci_root) == 0)
                loads[slot].uplink = other;
            if (gpus[slot].package == gpus[other].package)
                loads[slot].socket = other;
            if (p2p_share_a_switch(analysis, slot, other))
                loads[slot].behind_switch = loads[other].behind_switch = true;
        }
    }
}

static used_links links_used_by(const p2p_analysis *analysis, const p2p_graded_row *graded,
                                gpu_load *loads)
{
    used_links used = {.count = 0};
    if (p2p_row_is_total(graded->row) || graded->route_class == P2P_ROUTE_NONE)
        return used;
    bool nvlink = graded->route_class == P2P_ROUTE_NVLINK;
    bool leaves_switch = !nvlink && graded->route_class != P2P_ROUTE_PCIE_SWITCH;
    if (graded->route_class == P2P_ROUTE_LOCAL)
        return (used_links){{&loads[graded->src].load[MEMORY]}, 1};
    if (nvlink && !analysis->gpus[graded->src].on_switch)
        return used;
    if (graded->src >= 0) {
        gpu_load *src = &loads[graded->src];
        used.loads[used.count++] = &src->load[nvlink ? NVLINK_OUT : SLOT_OUT];
        if (leaves_switch)
            used.loads[used.count++] = &loads[src->uplink].load[UPLINK_OUT];
        if (graded->route_class == P2P_ROUTE_PCIE_SOCKETS)
            used.loads[used.count++] = &loads[src->socket].load[SOCKET_OUT];
    }
    if (graded->dst >= 0) {
        gpu_load *dst = &loads[graded->dst];
        used.loads[used.count++] = &dst->load[nvlink ? NVLINK_IN : SLOT_IN];
        if (leaves_switch)
            used.loads[used.count++] = &loads[dst->uplink].load[UPLINK_IN];
    }
    return used;
}

/* The share of the round's waves in which a transfer runs. */
static double presence(const p2p_graded_row *graded, const gpu_load *loads)
{
    int executor = graded->row->test->op->executor == P2P_SIDE_DST ? graded->dst : graded->src;
    return executor < 0 || graded->row->test->pattern->user_defined
               ? 1
               : fmin(1, p2p_thresholds.transfers_at_once / P2P_MAX(loads[executor].transfers, 1));
}

static double fair_gbs(const p2p_graded_row *graded)
{
    return graded->alone_gbs / fmax(graded->sharers, 1);
}

static void count_sharers(const p2p_analysis *analysis, p2p_row_group round, gpu_load *loads)
{
    for (size_t i = 0; i < round.count; i++) {
        const p2p_graded_row *graded = row_at(analysis, round, i);
        if (p2p_is_between_gpus(graded))
            loads[graded->row->test->op->executor == P2P_SIDE_DST ? graded->dst : graded->src]
                .transfers++;
    }
    for (size_t i = 0; i < round.count; i++) {
        /* A transfer that delivered wrong data has no rate, yet it took its share. */
        p2p_graded_row transfer = *row_at(analysis, round, i);
        p2p_classify_row(analysis, &transfer);
        used_links used = links_used_by(analysis, &transfer, loads);
        for (int k = 0; k < used.count; k++)
            *used.loads[k] += presence(&transfer, loads);
    }
    for (size_t i = 0; i < round.count; i++) {
        p2p_graded_row *graded = row_at(analysis, round, i);
        used_links used = links_used_by(analysis, graded, loads);
        graded->sharers = 1;
        for (int k = 0; k < used.count; k++)
            graded->sharers = fmax(graded->sharers, *used.loads[k]);
    }
}

/* Transfers that were timed in one window all show the slowest one's rate, so they can be judged
 * only where all links are alike. */
static bool has_own_rate(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    return !isnan(graded->alone_gbs) && (graded->row->remark != P2P_REMARK_ONE_WINDOW ||
                                         (graded->route_class == P2P_ROUTE_NVLINK &&
                                          analysis->gpus[owner_of(graded)].on_switch));
}

static bool is_peer_traffic_through_cpu(const p2p_graded_row *graded)
{
    return p2p_takes_route(graded, P2P_ROUTES_PCIE_PEER & P2P_ROUTES_UPLINK);
}

static rate_sum *sum_of(const p2p_graded_row *graded, gpu_load *loads)
{
    gpu_load *owner = &loads[owner_of(graded)];
    return graded->route_class == P2P_ROUTE_NVLINK ? &owner->nvlink : &owner->others;
}

static void add_to_sum(const p2p_graded_row *graded, gpu_load *loads)
{
    /* A last, narrow wave shares little, and its rates must not make up for the others'. */
    double weight = presence(graded, loads), most = weight < 1 ? 2 * fair_gbs(graded) : INFINITY;
    sum_of(graded, loads)->measured += fmin(graded->row->value, most) * weight;
    sum_of(graded, loads)->fair += fair_gbs(graded) * weight;
    loads[owner_of(graded)].owned++;
    loads[owner_of(graded)].crosses_cpu |= is_peer_traffic_through_cpu(graded);
}

/* Whether all the links that the transfer shares are known. */
static bool is_mapped(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[p2p_first_gpu(graded)];
    if (!p2p_takes_route(graded, P2P_ROUTES_PCIE) || graded->route_class == P2P_ROUTE_HOST_C2C)
        return true;
    return p2p_takes_route(graded, P2P_ROUTES_PCIE_TREE | P2P_ROUTES_HOST) && gpu->pci_root[0] &&
           gpu->virtualized != 1;
}

static void set_known_limit(p2p_graded_row *graded, p2p_known_limit limit)
{
    graded->known_limit = limit;
    graded->known_limit_share =
        limit == P2P_LIMITED_BY_ROOT_COMPLEX ? p2p_thresholds.root_complex_share : 0;
}

/* A transfer of --transfers may be a copy or a kernel, so the lower floor holds. */
static void grade_lone_transfer(p2p_graded_row *graded)
{
    const p2p_route_rates *rates = &p2p_rate_table[graded->route_class];
    bool staged = p2p_takes_route(graded, P2P_ROUTES_STAGED);
    double floor = fmin(rates->copy.floor, rates->kernel.floor);
    graded->sharers = 0;
    p2p_grade_against_rate(
        graded, P2P_BASIS_LINK, graded->alone_gbs,
        (p2p_marks){floor * (staged ? p2p_thresholds.slack_staging : 1), rates->copy.floor_warn, 1},
        !staged && graded->route_class != P2P_ROUTE_UNKNOWN);
}

static void grade_transfer(const p2p_analysis *analysis, p2p_graded_row *graded, gpu_load *loads)
{
    const gpu_load *owner = &loads[owner_of(graded)];
    bool nvlink = graded->route_class == P2P_ROUTE_NVLINK;
    /* Stores that wait on PCIe can hold up the same GPU's stores to NVLink. */
    bool held_up = nvlink && owner->others.fair > 0 && !graded->row->test->pattern->user_defined;
    bool mapped = is_mapped(analysis, graded);
    double share = !mapped || held_up || graded->scope == P2P_SCOPE_HOST
                       ? p2p_thresholds.load_unmapped
                   : nvlink ? p2p_thresholds.load_nvlink
                            : p2p_thresholds.load_pcie;

    graded->loaded = graded->sharers > 1 || graded->measured_alone || owner->owned > 1;
    const rate_sum *sum = sum_of(graded, loads);
    if (is_peer_traffic_through_cpu(graded) || (owner->crosses_cpu && !owner->behind_switch))
        set_known_limit(graded, P2P_LIMITED_BY_ROOT_COMPLEX);
    else if (graded->sharers > 1 && sum->measured >= share * sum->fair &&
             (graded->measured_alone || !nvlink) && graded->scope != P2P_SCOPE_HOST)
        set_known_limit(graded, P2P_LIMITED_BY_SHARING);
    p2p_grade_against_rate(
        graded, P2P_BASIS_LOAD, fair_gbs(graded),
        (p2p_marks){share, nvlink && !held_up ? p2p_thresholds.load_nvlink_warn : 0, 1}, mapped);

    /* A transfer in a narrow last wave may run alone, so there its GPU's sum counts. */
    if (presence(graded, loads) < 1 && graded->known_limit == P2P_LIMITED_BY_NOTHING &&
        sum->measured < share * sum->fair * graded->slack && graded->row->value > fair_gbs(graded))
        p2p_set_grade(graded, P2P_GRADE_BAD, P2P_BASIS_LOAD, sum->measured, sum->fair);

    if (graded->scope == P2P_SCOPE_HOST)
        graded->similar_bad = p2p_thresholds.load_similar * graded->slack;
    else if (nvlink && !held_up && graded->sharers == 1)
        graded->similar_bad = p2p_rate_table[P2P_ROUTE_NVLINK].two_way_copy.similar * graded->slack;
    else if (p2p_takes_route(graded, P2P_ROUTES_PCIE_PEER) && !graded->measured_alone)
        graded->similar_bad = p2p_thresholds.load_similar_pcie * graded->slack;
}

/* The transfers of one GPU cannot add up to more than its links to the switch carry. */
static bool mark_too_fast(p2p_graded_row *graded, gpu_load *loads)
{
    double most = graded->nominal_gbs * p2p_thresholds.load_too_fast;
    if (graded->route_class == P2P_ROUTE_NVLINK && graded->sharers > 1 &&
        presence(graded, loads) == 1 && sum_of(graded, loads)->measured > most &&
        graded->row->value > most / graded->sharers)
        graded->most_gbs = most / graded->sharers;
    return graded->most_gbs > 0;
}

static bool counts_towards(const p2p_analysis *analysis, p2p_endpoint end, p2p_endpoint total_end)
{
    if (total_end.kind == P2P_END_ALL)
        return analysis->islands[end.host] == analysis->islands[total_end.host];
    return p2p_endpoint_equal(end, total_end);
}

/* A total is judged through its transfers. NAN if one of those has no expected rate. */
static double expected_total(const p2p_analysis *analysis, const p2p_row *total,
                             p2p_row_group round, const gpu_load *loads)
{
    double sum = 0;
    for (size_t i = 0; i < round.count; i++) {
        const p2p_graded_row *graded = row_at(analysis, round, i);
        const p2p_row *row = graded->row;
        if (!p2p_row_is_total(row) && counts_towards(analysis, row->src, total->src) &&
            counts_towards(analysis, row->dst, total->dst))
            sum += row->expected * presence(graded, loads);
    }
    return sum > 0 ? sum : NAN;
}

static void grade_round(const p2p_analysis *analysis, p2p_row_group round, gpu_load *loads)
{
    for (gpu_load *gpu = loads; gpu < loads + analysis->gpu_count; gpu++)
        *gpu = (gpu_load){gpu->uplink, gpu->socket, gpu->behind_switch, .transfers = 0};
    count_sharers(analysis, round, loads);
    size_t transfers = 0;
    for (size_t i = 0; i < round.count; i++) {
        const p2p_graded_row *graded = row_at(analysis, round, i);
        transfers += !p2p_row_is_total(graded->row);
        if (!p2p_row_is_total(graded->row) && has_own_rate(analysis, graded))
            add_to_sum(graded, loads);
    }
    for (size_t i = 0; i < round.count; i++) {
        p2p_graded_row *graded = row_at(analysis, round, i);
        /* An import may have a total without its transfers. */
        if (!has_own_rate(analysis, graded) || (p2p_row_is_total(graded->row) && transfers > 0))
            continue;
        if (transfers == 1 && analysis->run->source != P2P_SOURCE_IMPORTED)
            grade_lone_transfer(graded);
        else if (!mark_too_fast(graded, loads))
            grade_transfer(analysis, graded, loads);
    }
    for (size_t i = 0; i < round.count && transfers > 0; i++) {
        p2p_row *row = row_at(analysis, round, i)->row;
        if (p2p_row_is_total(row) && p2p_row_is_measured(row))
            row->expected = expected_total(analysis, row, round, loads);
    }
}

static void find_lone_rates(p2p_analysis *analysis)
{
    bool *alone = p2p_analysis_alloc(analysis, p2p_direction_count(analysis), sizeof *alone);
    p2p_graded_row *end = analysis->rows + analysis->row_count;
    for (const p2p_graded_row *graded = analysis->rows; alone && graded < end; graded++)
        alone[p2p_direction_index(analysis, graded)] |=
            !isnan(graded->row->expected) && graded->row->test->pattern->alone;
    for (p2p_graded_row *graded = analysis->rows; alone && graded < end; graded++)
        graded->measured_alone = alone[p2p_direction_index(analysis, graded)];
    free(alone);
}

static p2p_row_key key_of(const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    const struct p2p_pattern *pattern = row->test->pattern;
    return (p2p_row_key){{p2p_test_key(row->test), row->series,
                          row->series == P2P_SERIES_SIZE ? row->bytes : 0,
                          pattern->with_host && !pattern->two_way && row->dst.kind == P2P_END_NUMA,
                          pattern->hub != P2P_HUB_NONE ? owner_of(graded) : 0}};
}

void p2p_grade_simultaneous(p2p_analysis *analysis)
{
    p2p_row_index index;
    gpu_load *loads = p2p_analysis_alloc(analysis, (size_t)analysis->gpu_count, sizeof *loads);
    if (!loads || p2p_row_index_init(&index, analysis->row_count) != P2P_OK) {
        analysis->status = P2P_ERR_MEMORY;
        free(loads);
        return;
    }
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_row *row = analysis->rows[i].row;
        if (row->test->pattern->concurrent &&
            (p2p_row_is_measured(row) || row->status == P2P_ROW_CORRUPT))
            p2p_row_index_add(&index, row, (int)i, key_of(&analysis->rows[i]));
    }
    find_lone_rates(analysis);
    map_gpus(analysis, loads);
    p2p_row_group all = p2p_row_index_sort(&index);
    for (p2p_row_group round = {0}; p2p_next_group(all, SAME_ROUND, &round);)
        grade_round(analysis, round, loads);
    p2p_row_index_free(&index);
    free(loads);
}
