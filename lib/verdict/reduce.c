#include "verdict/reduce.h"

#include <stdlib.h>

#define WHOLE_SHARE 0.9 /* of the pairs of one kind: then they share a cause */
#define GPU_SHARE 0.5   /* of a GPU's pairs: all that it sends, or all that it receives */

enum {
    IN_SWITCH = P2P_PATH_STAGED + 1,
    BETWEEN_SOCKETS,
    ROUTE_KINDS,
    ANY_KIND = (1 << ROUTE_KINDS) - 1
};

bool p2p_grid_open(p2p_grid *grid, p2p_inquiry *inquiry)
{
    size_t gpus = (size_t)inquiry->gpu_count;
    *grid =
        (p2p_grid){inquiry, p2p_inquiry_alloc(inquiry, gpus * gpus, sizeof(p2p_grid_cell)), false};
    return grid->cells != NULL;
}

static p2p_grid_cell *cell_at(const p2p_grid *grid, int from, int to)
{
    return &grid->cells[from * grid->inquiry->gpu_count + to];
}

void p2p_grid_note(p2p_grid *grid, int from, int to, double weight, const p2p_row_view *example)
{
    p2p_grid_cell *cell = cell_at(grid, from, to);
    cell->tested = true;
    if (weight <= 0)
        return;
    grid->any_fault = true;
    cell->faults++;
    cell->weight += weight;
    if (weight > cell->gravest) {
        cell->gravest = weight;
        cell->example = example;
    }
}

void p2p_grid_note_row(p2p_grid *grid, const p2p_row_view *view, double weight)
{
    if (view->src >= 0 || view->dst >= 0)
        p2p_grid_note(grid, view->src < 0 ? view->dst : view->src,
                      view->dst < 0 ? view->src : view->dst, weight, view);
}

/* One bit for each kind of route. PCIe within a switch and between sockets count apart. */
static unsigned kind_at(const p2p_grid *grid, int from, int to)
{
    p2p_path path = p2p_route_of(grid->inquiry, from, to)->path;
    if (path != P2P_PATH_PCIE)
        return 1U << path;
    if (p2p_share_a_switch(grid->inquiry, from, to))
        return 1U << IN_SWITCH;
    bool far = p2p_link_of(grid->inquiry, from, to)->distance == P2P_DISTANCE_SYS;
    return 1U << (far ? BETWEEN_SOCKETS : P2P_PATH_PCIE);
}

static bool is_open(const p2p_grid_cell *cell)
{
    return cell->faults > 0 && !cell->taken;
}

static void take(p2p_grid *grid, int from, int to, p2p_old_cause *cause)
{
    p2p_grid_cell *cell = cell_at(grid, from, to);
    if (cell->taken)
        return;
    cause->tested += cell->tested && (from != to || cell->faults > 0 || cause->part.from < 0);
    if (cell->faults == 0)
        return;
    cell->taken = true;
    cause->cells++;
    cause->faults += cell->faults;
    if (cell->gravest > cause->gravest) {
        cause->gravest = cell->gravest;
        cause->example = cell->example;
        cause->worst = (p2p_component){from, to};
    }
}

static p2p_old_cause take_gpu(p2p_grid *grid, int slot)
{
    p2p_old_cause cause = {.part = P2P_GPU(slot)};
    for (int peer = 0; peer < grid->inquiry->gpu_count; peer++) {
        take(grid, slot, peer, &cause);
        if (peer != slot)
            take(grid, peer, slot, &cause);
    }
    return cause;
}

static p2p_old_cause take_kinds(p2p_grid *grid, unsigned kinds)
{
    p2p_old_cause cause = {.part = P2P_NODE};
    for (int a = 0; a < grid->inquiry->gpu_count; a++)
        for (int b = 0; b < grid->inquiry->gpu_count; b++)
            if (kinds == ANY_KIND || (a != b && (kind_at(grid, a, b) & kinds)))
                take(grid, a, b, &cause);
    return cause;
}

/* The pairs on some kinds of route. */
typedef struct census {
    int tested, bad, most_of_one_gpu;
} census;

static census census_of(const p2p_grid *grid, unsigned kinds)
{
    census found = {0};
    for (int a = 0; a < grid->inquiry->gpu_count; a++) {
        int of_gpu = 0;
        for (int b = 0; b < grid->inquiry->gpu_count; b++) {
            if (a == b)
                continue;
            bool sent = kind_at(grid, a, b) & kinds, received = kind_at(grid, b, a) & kinds;
            found.tested += sent && cell_at(grid, a, b)->tested;
            found.bad += sent && is_open(cell_at(grid, a, b));
            of_gpu +=
                (sent && is_open(cell_at(grid, a, b))) + (received && is_open(cell_at(grid, b, a)));
        }
        found.most_of_one_gpu = P2P_MAX(found.most_of_one_gpu, of_gpu);
    }
    return found;
}

/* The kinds of route whose pairs are all bad, unless one GPU is part of every such pair. They are
 * taken together: among a few GPUs, a kind may have only one pair. */
static unsigned wholly_bad_kinds(const p2p_grid *grid)
{
    unsigned kinds = 0;
    for (int kind = 0; kind < ROUTE_KINDS; kind++) {
        census pairs = census_of(grid, 1U << kind);
        kinds |= pairs.bad > 0 && pairs.bad >= WHOLE_SHARE * pairs.tested ? 1U << kind : 0;
    }
    census pairs = census_of(grid, kinds);
    return pairs.bad > pairs.most_of_one_gpu ? kinds : 0;
}

/* The share of a GPU's pairs that are bad, among the kinds of route on which any is. */
static double bad_share_of(const p2p_grid *grid, int slot)
{
    int count = grid->inquiry->gpu_count, partners = 0, bad = 0, tested = 0;
    unsigned kinds = 0;
    for (int peer = 0; peer < count; peer++) {
        int open = is_open(cell_at(grid, slot, peer)) + is_open(cell_at(grid, peer, slot));
        if (peer == slot || open == 0)
            continue;
        partners++;
        bad += open;
        kinds |= kind_at(grid, slot, peer);
    }
    for (int peer = 0; peer < count; peer++) {
        const p2p_grid_cell *out = cell_at(grid, slot, peer), *in = cell_at(grid, peer, slot);
        if (peer != slot && (kind_at(grid, slot, peer) & kinds))
            tested += (out->tested && !out->taken) + (in->tested && !in->taken);
    }
    /* The count breaks ties between GPUs with the same share. */
    return partners > 1 ? (double)bad / P2P_MAX(tested, bad) + bad * 1e-6 : 0;
}

static int guiltiest_gpu(const p2p_grid *grid)
{
    int found = P2P_UNKNOWN;
    double most = GPU_SHARE;
    for (int slot = 0; slot < grid->inquiry->gpu_count; slot++) {
        double share = bad_share_of(grid, slot);
        if (is_open(cell_at(grid, slot, slot)))
            share += 2; /* what fails without a partner needs none to explain it */
        if (share > most) {
            most = share;
            found = slot;
        }
    }
    return found;
}

static p2p_component heaviest_pair(const p2p_grid *grid)
{
    p2p_component found = P2P_NODE;
    double most = 0;
    for (int a = 0; a < grid->inquiry->gpu_count; a++)
        for (int b = 0; b < grid->inquiry->gpu_count; b++)
            if (is_open(cell_at(grid, a, b)) && cell_at(grid, a, b)->weight > most) {
                most = cell_at(grid, a, b)->weight;
                found = (p2p_component){a, b};
            }
    return found;
}

static bool is_one_way(const p2p_row_view *example)
{
    return !example || p2p_test_tells_direction(example->row->test);
}

/* False once every bad cell has its cause. */
static bool take_next_part(p2p_grid *grid, p2p_old_cause *cause)
{
    int slot = guiltiest_gpu(grid);
    if (slot >= 0) {
        *cause = take_gpu(grid, slot);
        return true;
    }
    p2p_component pair = heaviest_pair(grid);
    if (pair.from < 0)
        return false;
    *cause = (p2p_old_cause){.part = pair};
    take(grid, pair.from, pair.to, cause);
    p2p_old_cause forward = *cause;
    take(grid, pair.to, pair.from, cause);
    cause->example = forward.example;
    cause->worst = forward.worst;
    /* Two-way tests and round trips feel one bad direction from both sides. */
    if (is_one_way(forward.example) && !is_one_way(cell_at(grid, pair.to, pair.from)->example))
        cause->cells = forward.cells;
    return true;
}

static bool every_gpu_fails_alone(const p2p_grid *grid)
{
    int tested = 0, bad = 0;
    for (int slot = 0; slot < grid->inquiry->gpu_count; slot++) {
        tested += cell_at(grid, slot, slot)->tested;
        bad += is_open(cell_at(grid, slot, slot));
    }
    return bad > 1 && bad == tested;
}

/* Starts afresh: one cause for all pairs on `kinds` of route, if any, and then one for each part.
 * Returns how many there are, or more than `most`. */
static int take_causes(p2p_grid *grid, unsigned kinds, p2p_old_cause *causes, int most)
{
    for (int i = 0; i < grid->inquiry->gpu_count * grid->inquiry->gpu_count; i++)
        grid->cells[i].taken = false;
    int count = 0;
    if (kinds)
        causes[count++] = take_kinds(grid, kinds);
    while (count <= most && take_next_part(grid, &causes[count]))
        count++;
    return count;
}

static int find_causes(p2p_grid *grid, p2p_old_cause *causes, int most)
{
    if (every_gpu_fails_alone(grid))
        return take_causes(grid, ANY_KIND, causes, most);
    /* The fewest causes are the likeliest: two slow GPUs may have all bridges between them. */
    unsigned whole = wholly_bad_kinds(grid);
    if (whole && take_causes(grid, 0, causes, most) < take_causes(grid, whole, causes, most))
        whole = 0;
    int count = take_causes(grid, whole, causes, most);
    return count > most ? take_causes(grid, ANY_KIND, causes, most) : count;
}

void p2p_grid_reduce(p2p_grid *grid, p2p_cause_handler *handle, const void *context)
{
    /* So many separate parts do not fail at once. */
    int most = P2P_MAX(3, grid->inquiry->gpu_count / 4);
    p2p_old_cause *causes =
        grid->any_fault ? p2p_inquiry_alloc(grid->inquiry, (size_t)most + 1, sizeof *causes) : NULL;
    int count = causes ? find_causes(grid, causes, most) : 0;
    for (int i = 0; i < count; i++)
        handle(grid->inquiry, &causes[i], context);
    free(causes);
    free(grid->cells);
}

void p2p_add_extent(p2p_finding *finding, const p2p_old_cause *cause)
{
    if (cause->cells < 2)
        return;
    if (cause->part.to >= 0)
        p2p_add_evidence(finding, "the other direction is affected too");
    else
        p2p_add_evidence(finding, "%d of %s%d paths are affected", cause->cells,
                         cause->part.from >= 0 ? "its " : "", cause->tested);
}
