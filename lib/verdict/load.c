/* Transfers that run together: what each should get of the links that it shares, and whether a
 * GPU's transfers add up to that. Sums are judged, since no link promises to be fair. */
#include "model/row_groups.h"
#include "model/stats.h"
#include "verdict/grading.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TRANSFERS_AT_ONCE 7.0 /* for each GPU; more than that run in waves */

/* How many fields of the key agree among rows of one test and size, and among those of them that
 * ran at the same time. */
enum {
    SAME_BATCH = 4,
    SAME_ROUND = 5
};

typedef enum resource {
    NVLINK_OUT,
    NVLINK_IN,
    SLOT_OUT,
    SLOT_IN,
    UPLINK_OUT, /* kept under the first GPU behind that uplink */
    UPLINK_IN,
    SOCKET_OUT, /* and under the first GPU of that socket */
    RESOURCE_COUNT
} resource;

typedef struct gpu_load {
    int uplink, socket;
    int transfers;
    double load[RESOURCE_COUNT];
    /* Over a whole test, of the transfers that are counted under this GPU: [0] others, [1] NVLink.
     */
    double measured[2], fair[2];
    bool unmapped;
} gpu_load;

typedef struct used_links {
    double *loads[5];
    int count;
} used_links;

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
        }
    }
}

static used_links links_used_by(const p2p_analysis *analysis, const p2p_graded_row *graded,
                                gpu_load *loads)
{
    used_links used = {.count = 0};
    bool nvlink = graded->route_class == P2P_ROUTE_NVLINK;
    bool leaves_switch = !nvlink && graded->route_class != P2P_ROUTE_PCIE_SWITCH;
    if (graded->route_class == P2P_ROUTE_LOCAL ||
        (nvlink && !analysis->gpus[graded->src].on_switch))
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

static bool is_transfer(const p2p_graded_row *graded)
{
    return !p2p_row_is_total(graded->row) && graded->route_class != P2P_ROUTE_NONE;
}

/* The share of the round's waves in which a transfer runs. */
static double presence(const p2p_graded_row *graded, const gpu_load *loads)
{
    return graded->src < 0 ? 1 : fmin(1, TRANSFERS_AT_ONCE / loads[graded->src].transfers);
}

static void share_links(const p2p_analysis *analysis, p2p_row_group round, gpu_load *loads)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        loads[slot].transfers = 0;
        memset(loads[slot].load, 0, sizeof loads[slot].load);
    }
    for (size_t i = 0; i < round.count; i++) {
        const p2p_graded_row *graded = &analysis->rows[round.rows[i].tag];
        if (is_transfer(graded) && graded->src >= 0)
            loads[graded->src].transfers++;
    }
    for (size_t i = 0; i < round.count; i++) {
        const p2p_graded_row *graded = &analysis->rows[round.rows[i].tag];
        used_links used =
            is_transfer(graded) ? links_used_by(analysis, graded, loads) : (used_links){0};
        for (int k = 0; k < used.count; k++)
            *used.loads[k] += presence(graded, loads);
    }
    for (size_t i = 0; i < round.count; i++) {
        const p2p_graded_row *graded = &analysis->rows[round.rows[i].tag];
        if (!is_transfer(graded) || graded->route_class == P2P_ROUTE_LOCAL)
            continue;
        used_links used = links_used_by(analysis, graded, loads);
        double sharers = 1;
        for (int k = 0; k < used.count; k++)
            sharers = fmax(sharers, *used.loads[k]);
        graded->row->expected = graded->alone_gbs / sharers;
    }
}

static bool counts_towards(const p2p_analysis *analysis, p2p_endpoint end, p2p_endpoint total_end)
{
    if (total_end.kind == P2P_END_ALL)
        return analysis->islands[end.host] == analysis->islands[total_end.host];
    return p2p_endpoint_equal(end, total_end);
}

/* Returns false if the round holds none of the total's transfers, as in an import. */
static bool expect_total(const p2p_analysis *analysis, p2p_row *total, p2p_row_group round,
                         const gpu_load *loads)
{
    double sum = 0;
    bool found = false;
    for (size_t i = 0; i < round.count; i++) {
        const p2p_graded_row *graded = &analysis->rows[round.rows[i].tag];
        const p2p_row *row = graded->row;
        if (p2p_row_is_total(row) || !counts_towards(analysis, row->src, total->src) ||
            !counts_towards(analysis, row->dst, total->dst))
            continue;
        sum += is_transfer(graded) ? row->expected * presence(graded, loads) : NAN;
        found = true;
    }
    total->expected = found ? sum : NAN;
    return found;
}

static bool is_unmapped(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    if (row->test->pattern->user_defined || graded->scope == P2P_SCOPE_HOST)
        return true;
    return graded->route_class != P2P_ROUTE_NVLINK &&
           (!p2p_takes_route(graded, P2P_ROUTES_PCIE_TREE) ||
            !analysis->machine->gpus[graded->src].pci_root[0]);
}

static void sum_round(const p2p_analysis *analysis, p2p_row_group round, gpu_load *loads)
{
    share_links(analysis, round, loads);
    for (size_t i = 0; i < round.count; i++) {
        const p2p_graded_row *graded = &analysis->rows[round.rows[i].tag];
        double weight = 1;
        if (!p2p_row_is_total(graded->row))
            weight = is_transfer(graded) ? presence(graded, loads) : 0;
        else if (expect_total(analysis, graded->row, round, loads))
            continue;
        else
            graded->row->expected = graded->alone_gbs;
        if (isnan(graded->row->expected))
            continue;
        gpu_load *owner = &loads[owner_of(graded)];
        /* A last, narrow wave shares little, and its rates must not make up for the others'. */
        double most = weight < 1 ? 2 * graded->row->expected : INFINITY;
        owner->measured[graded->route_class == P2P_ROUTE_NVLINK] +=
            fmin(graded->row->value, most) * weight;
        owner->fair[graded->route_class == P2P_ROUTE_NVLINK] += graded->row->expected * weight;
        owner->unmapped |= is_unmapped(analysis, graded);
    }
}

/* Stores that wait on PCIe can hold up a GPU's NVLink stores, so those can fail only alone. */
static bool is_all_nvlink(const gpu_load *gpu)
{
    return gpu->fair[0] == 0 && gpu->fair[1] > 0;
}

static double typical_switch_share(const p2p_analysis *analysis, const gpu_load *loads,
                                   double *scratch)
{
    size_t count = 0;
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (is_all_nvlink(&loads[slot]) && analysis->gpus[slot].on_switch && !loads[slot].unmapped)
            scratch[count++] = loads[slot].measured[1] / loads[slot].fair[1];
    return count > 2 ? fmin(p2p_median(scratch, count), 1) : 0;
}

static void grade_batch(const p2p_analysis *analysis, p2p_row_group batch, gpu_load *loads,
                        double *scratch)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        loads[slot] = (gpu_load){.uplink = loads[slot].uplink, .socket = loads[slot].socket};
    for (p2p_row_group round = {0}; p2p_next_group(batch, SAME_ROUND, &round);)
        sum_round(analysis, round, loads);
    double nvlink_share =
        fmax(p2p_thresholds.load_nvlink,
             p2p_thresholds.load_similar * typical_switch_share(analysis, loads, scratch));
    for (size_t i = 0; i < batch.count; i++) {
        p2p_graded_row *graded = &analysis->rows[batch.rows[i].tag];
        if (owner_of(graded) < 0 || isnan(graded->row->expected))
            continue;
        const gpu_load *owner = &loads[owner_of(graded)];
        bool nvlink = is_all_nvlink(owner);
        double share = owner->unmapped ? p2p_thresholds.load_unmapped
                       : nvlink        ? nvlink_share
                                       : p2p_thresholds.load_pcie;
        bool own = graded->route_class == P2P_ROUTE_NVLINK;
        if (owner->measured[own] <
            (own == nvlink ? share : p2p_thresholds.load_unmapped) * owner->fair[own])
            p2p_set_grade(graded, own == nvlink ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL,
                          P2P_BASIS_LOAD, graded->row->value, graded->row->expected);
    }
}

/* A transfer that delivered wrong data has no figure, yet it took its share of the links. */
static bool has_corrupt_row(const p2p_analysis *analysis, const p2p_test *test)
{
    for (size_t i = 0; i < analysis->row_count; i++)
        if (analysis->rows[i].row->test == test && analysis->rows[i].row->status == P2P_ROW_CORRUPT)
            return true;
    return false;
}

static p2p_row_key key_of(const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    return (p2p_row_key){{p2p_test_key(row->test), row->series,
                          row->series == P2P_SERIES_SIZE ? row->bytes : 0,
                          row->test->pattern->with_host && row->dst.kind == P2P_END_NUMA,
                          row->test->pattern->hub != P2P_HUB_NONE ? owner_of(graded) : 0}};
}

void p2p_grade_loads(p2p_analysis *analysis)
{
    p2p_row_index index;
    gpu_load *loads = p2p_analysis_alloc(analysis, (size_t)analysis->gpu_count, sizeof *loads);
    if (!loads ||
        p2p_row_index_init(&index, analysis->row_count + (size_t)analysis->gpu_count) != P2P_OK) {
        analysis->status = P2P_ERR_MEMORY;
        free(loads);
        return;
    }
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_row *row = analysis->rows[i].row;
        if (row->test->pattern->concurrent && p2p_row_is_measured(row))
            p2p_row_index_add(&index, row, (int)i, key_of(&analysis->rows[i]));
    }
    map_gpus(analysis, loads);
    p2p_row_group all = p2p_row_index_sort(&index);
    for (p2p_row_group batch = {0}; p2p_next_group(all, SAME_BATCH, &batch);)
        if (!has_corrupt_row(analysis, batch.rows[0].row->test))
            grade_batch(analysis, batch, loads, index.scratch);
    p2p_row_index_free(&index);
    free(loads);
}
