/* Transfers that run together: what each should get of the links that it shares, and whether a
 * GPU's transfers add up to that. Sums are judged, since no link promises to be fair. */
#include "model/stats.h"
#include "verdict/inquiry.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TRANSFERS_AT_ONCE 7.0 /* for each GPU; more than that run in waves */

/* Shares of the fair sum below which a load has collapsed. The published collapse gives 0.07. */
#define NVLINK_SHARE 0.4
#define PCIE_SHARE 0.3
#define UNMAPPED_SHARE 0.12 /* what is shared is unknown, or host memory may be the limit */
#define LIKE_SHARE 0.6      /* of the other GPUs of a switch; healthy ones differ by 17% */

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
    /* Over a whole test, of the transfers that this GPU answers for: [0] others, [1] NVLink. */
    double measured[2], fair[2];
    bool unmapped;
} gpu_load;

typedef struct claim {
    double *loads[5];
    int count;
} claim;

/* The GPU that a transfer is counted under. */
static int owner_of(const p2p_row_view *view)
{
    return view->src < 0 || view->row->test->pattern == P2P_PATTERN_FAN_IN ? view->dst : view->src;
}

/* Rows with the same number ran at the same time, given the same batch. */
static int round_of(const p2p_row_view *view)
{
    p2p_pattern pattern = view->row->test->pattern;
    return pattern == P2P_PATTERN_FAN_IN || pattern == P2P_PATTERN_FAN_OUT ? owner_of(view) : 0;
}

static int compare_batches(const p2p_row *a, const p2p_row *b)
{
    if (a->test != b->test)
        return a->test < b->test ? -1 : 1;
    if (a->series != b->series)
        return (int)a->series - (int)b->series;
    if (a->series == P2P_SERIES_SIZE && a->bytes != b->bytes)
        return a->bytes < b->bytes ? -1 : 1;
    if (a->test->pattern != P2P_PATTERN_ALL_HOST)
        return 0;
    return (a->dst.kind == P2P_END_NUMA) - (b->dst.kind == P2P_END_NUMA);
}

static int by_round(const void *left, const void *right)
{
    const p2p_row_view *a = *(p2p_row_view *const *)left, *b = *(p2p_row_view *const *)right;
    int order = compare_batches(a->row, b->row);
    if (order == 0)
        order = round_of(a) - round_of(b);
    return order != 0 ? order : (a > b) - (a < b);
}

static void map_gpus(const p2p_inquiry *inquiry, gpu_load *loads)
{
    const p2p_gpu *gpus = inquiry->machine->gpus;
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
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

static claim claim_of(const p2p_inquiry *inquiry, const p2p_row_view *view, gpu_load *loads)
{
    claim made = {.count = 0};
    bool nvlink = view->lane == P2P_ROUTE_NVLINK;
    bool leaves_switch = !nvlink && view->lane != P2P_ROUTE_PCIE_SWITCH;
    if (view->lane == P2P_ROUTE_LOCAL || (nvlink && !inquiry->gpus[view->src].on_switch))
        return made;
    if (view->src >= 0) {
        gpu_load *src = &loads[view->src];
        made.loads[made.count++] = &src->load[nvlink ? NVLINK_OUT : SLOT_OUT];
        if (leaves_switch)
            made.loads[made.count++] = &loads[src->uplink].load[UPLINK_OUT];
        if (view->lane == P2P_ROUTE_PCIE_SOCKETS)
            made.loads[made.count++] = &loads[src->socket].load[SOCKET_OUT];
    }
    if (view->dst >= 0) {
        gpu_load *dst = &loads[view->dst];
        made.loads[made.count++] = &dst->load[nvlink ? NVLINK_IN : SLOT_IN];
        if (leaves_switch)
            made.loads[made.count++] = &loads[dst->uplink].load[UPLINK_IN];
    }
    return made;
}

static bool is_transfer(const p2p_row_view *view)
{
    return !p2p_row_is_total(view->row) && view->lane != P2P_ROUTE_NONE;
}

/* The share of the round's waves in which a transfer runs. */
static double presence(const p2p_row_view *view, const gpu_load *loads)
{
    return view->src < 0 ? 1 : fmin(1, TRANSFERS_AT_ONCE / loads[view->src].transfers);
}

static void share_links(const p2p_inquiry *inquiry, p2p_row_view **round, size_t count,
                        gpu_load *loads)
{
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        loads[slot].transfers = 0;
        memset(loads[slot].load, 0, sizeof loads[slot].load);
    }
    for (size_t i = 0; i < count; i++)
        if (is_transfer(round[i]) && round[i]->src >= 0)
            loads[round[i]->src].transfers++;
    for (size_t i = 0; i < count; i++) {
        claim made = is_transfer(round[i]) ? claim_of(inquiry, round[i], loads) : (claim){0};
        for (int k = 0; k < made.count; k++)
            *made.loads[k] += presence(round[i], loads);
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_transfer(round[i]) || round[i]->lane == P2P_ROUTE_LOCAL)
            continue;
        claim made = claim_of(inquiry, round[i], loads);
        double sharers = 1;
        for (int k = 0; k < made.count; k++)
            sharers = fmax(sharers, *made.loads[k]);
        round[i]->row->expected = round[i]->alone_gbs / sharers;
    }
}

static bool counts_towards(const p2p_inquiry *inquiry, p2p_endpoint end, p2p_endpoint total_end)
{
    if (total_end.kind == P2P_END_ALL)
        return inquiry->islands[end.host] == inquiry->islands[total_end.host];
    return p2p_endpoint_equal(end, total_end);
}

/* Returns false if the round holds none of the total's transfers, as in an import. */
static bool expect_total(const p2p_inquiry *inquiry, p2p_row *total, p2p_row_view **round,
                         size_t count, const gpu_load *loads)
{
    double sum = 0;
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        const p2p_row *row = round[i]->row;
        if (p2p_row_is_total(row) || !counts_towards(inquiry, row->src, total->src) ||
            !counts_towards(inquiry, row->dst, total->dst))
            continue;
        sum += is_transfer(round[i]) ? row->expected * presence(round[i], loads) : NAN;
        found = true;
    }
    total->expected = found ? sum : NAN;
    return found;
}

static bool is_unmapped(const p2p_inquiry *inquiry, const p2p_row_view *view)
{
    const p2p_row *row = view->row;
    if (row->test->pattern == P2P_PATTERN_CUSTOM || view->scope == P2P_SCOPE_HOST)
        return true;
    return view->lane != P2P_ROUTE_NVLINK &&
           (view->lane <= P2P_ROUTE_PCIE || !inquiry->machine->gpus[view->src].pci_root[0]);
}

static void tally_round(const p2p_inquiry *inquiry, p2p_row_view **round, size_t count,
                        gpu_load *loads)
{
    share_links(inquiry, round, count, loads);
    for (size_t i = 0; i < count; i++) {
        p2p_row_view *view = round[i];
        double weight = 1;
        if (!p2p_row_is_total(view->row))
            weight = is_transfer(view) ? presence(view, loads) : 0;
        else if (expect_total(inquiry, view->row, round, count, loads))
            continue;
        else
            view->row->expected = view->alone_gbs;
        if (isnan(view->row->expected))
            continue;
        gpu_load *owner = &loads[owner_of(view)];
        /* A last, narrow wave shares little, and its rates must not make up for the others'. */
        double most = weight < 1 ? 2 * view->row->expected : INFINITY;
        owner->measured[view->lane == P2P_ROUTE_NVLINK] += fmin(view->row->value, most) * weight;
        owner->fair[view->lane == P2P_ROUTE_NVLINK] += view->row->expected * weight;
        owner->unmapped |= is_unmapped(inquiry, view);
    }
}

/* Stores that wait on PCIe can hold up a GPU's NVLink stores, so those can fail only alone. */
static bool is_all_nvlink(const gpu_load *gpu)
{
    return gpu->fair[0] == 0 && gpu->fair[1] > 0;
}

static double typical_switch_share(const p2p_inquiry *inquiry, const gpu_load *loads,
                                   double *scratch)
{
    size_t count = 0;
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (is_all_nvlink(&loads[slot]) && inquiry->gpus[slot].on_switch && !loads[slot].unmapped)
            scratch[count++] = loads[slot].measured[1] / loads[slot].fair[1];
    return count > 2 ? fmin(p2p_median(scratch, count), 1) : 0;
}

static void grade_batch(const p2p_inquiry *inquiry, p2p_row_view **batch, size_t count,
                        gpu_load *loads, double *scratch)
{
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        loads[slot] = (gpu_load){.uplink = loads[slot].uplink, .socket = loads[slot].socket};
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && round_of(batch[end]) == round_of(batch[start]);)
            end++;
        tally_round(inquiry, batch + start, end - start, loads);
    }
    double nvlink_share =
        fmax(NVLINK_SHARE, LIKE_SHARE * typical_switch_share(inquiry, loads, scratch));
    for (size_t i = 0; i < count; i++) {
        if (owner_of(batch[i]) < 0 || isnan(batch[i]->row->expected))
            continue;
        const gpu_load *owner = &loads[owner_of(batch[i])];
        bool nvlink = is_all_nvlink(owner);
        double share = owner->unmapped ? UNMAPPED_SHARE : nvlink ? nvlink_share : PCIE_SHARE;
        bool own = batch[i]->lane == P2P_ROUTE_NVLINK;
        if (owner->measured[own] < (own == nvlink ? share : UNMAPPED_SHARE) * owner->fair[own])
            p2p_view_mark(batch[i], own == nvlink ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL,
                          P2P_BASIS_LOAD, batch[i]->row->value, batch[i]->row->expected);
    }
}

/* A transfer that delivered wrong data has no figure, yet it took its share of the links. */
static bool has_corrupt_row(const p2p_inquiry *inquiry, const p2p_test *test)
{
    for (size_t i = 0; i < inquiry->row_count; i++)
        if (inquiry->rows[i].row->test == test && inquiry->rows[i].row->status == P2P_ROW_CORRUPT)
            return true;
    return false;
}

static void grade_all(p2p_inquiry *inquiry, p2p_row_view **views, gpu_load *loads, double *scratch)
{
    size_t count = 0;
    for (size_t i = 0; i < inquiry->row_count; i++)
        if (p2p_test_is_collective(inquiry->rows[i].row->test) &&
            p2p_view_is_measured(&inquiry->rows[i]))
            views[count++] = &inquiry->rows[i];
    qsort(views, count, sizeof(p2p_row_view *), by_round);
    map_gpus(inquiry, loads);
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1;
             end < count && compare_batches(views[start]->row, views[end]->row) == 0;)
            end++;
        if (!has_corrupt_row(inquiry, views[start]->row->test))
            grade_batch(inquiry, views + start, end - start, loads, scratch);
    }
}

void p2p_grade_loads(p2p_inquiry *inquiry)
{
    size_t gpus = (size_t)inquiry->gpu_count;
    p2p_row_view **views = p2p_inquiry_alloc(inquiry, inquiry->row_count, sizeof(p2p_row_view *));
    gpu_load *loads = p2p_inquiry_alloc(inquiry, gpus, sizeof *loads);
    double *scratch = p2p_inquiry_alloc(inquiry, gpus, sizeof *scratch);
    if (views && loads && scratch)
        grade_all(inquiry, views, loads, scratch);
    free(views);
    free(loads);
    free(scratch);
}
