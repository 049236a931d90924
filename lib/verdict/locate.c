#include "verdict/locate.h"

#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>

/* A link type is a path, or one of these two kinds of PCIe path. */
enum {
    IN_SWITCH = 30,
    BETWEEN_SOCKETS,
    LINK_TYPES
};
#define ANY_TYPE (~0U)

/* One direction between two GPUs. The diagonal holds what concerns one GPU alone. */
typedef struct grid_cell {
    bool tested, explained;
    int faults;
    double weight; /* of all its faults */
    p2p_observation example;
} grid_cell;

typedef struct path_grid {
    int gpu_count;
    const unsigned char *link_types;
    const p2p_machine *machine;
    grid_cell *cells;
} path_grid;

bool p2p_component_equal(p2p_component a, p2p_component b)
{
    return a.from == b.from && a.to == b.to;
}

p2p_component p2p_host_component(const p2p_machine *machine, int slot)
{
    int first = slot, last = slot, host = machine->gpus[slot].host;
    while (first > 0 && machine->gpus[first - 1].host == host)
        first--;
    while (last + 1 < (int)machine->gpu_count && machine->gpus[last + 1].host == host)
        last++;
    return machine->host_count > 1 ? P2P_HOST(first, last) : P2P_NODE;
}

int p2p_component_host_slot(p2p_component component)
{
    return component.from < P2P_UNKNOWN ? -2 - component.from : P2P_UNKNOWN;
}

bool p2p_component_covers(p2p_component component, int src, int dst)
{
    int first = p2p_component_host_slot(component), last = -2 - component.to;
    if (first >= 0)
        return (src >= first && src <= last) || (dst >= first && dst <= last);
    return (component.from < 0 || src == component.from || dst == component.from) &&
           (component.to < 0 || src == component.to || dst == component.to);
}

unsigned char p2p_link_type(p2p_path path, p2p_distance distance)
{
    if (path != P2P_PATH_PCIE)
        return path;
    if (distance == P2P_DISTANCE_PIX || distance == P2P_DISTANCE_PXB)
        return IN_SWITCH;
    return distance == P2P_DISTANCE_SYS ? BETWEEN_SOCKETS : P2P_PATH_PCIE;
}

static grid_cell *cell_at(const path_grid *grid, int from, int to)
{
    return &grid->cells[from * grid->gpu_count + to];
}

/* One bit for each link type. */
static unsigned type_at(const path_grid *grid, int from, int to)
{
    return 1U << grid->link_types[from * grid->gpu_count + to];
}

static void add_observation(path_grid *grid, const p2p_observation *seen)
{
    if (seen->src < 0 && seen->dst < 0)
        return;
    grid_cell *cell =
        cell_at(grid, seen->src < 0 ? seen->dst : seen->src, seen->dst < 0 ? seen->src : seen->dst);
    cell->tested = true;
    if (seen->weight <= 0)
        return;
    cell->faults++;
    cell->weight += seen->weight;
    if (seen->weight > cell->example.weight)
        cell->example = *seen;
}

static bool is_unexplained(const grid_cell *cell)
{
    return cell->faults > 0 && !cell->explained;
}

static void take(path_grid *grid, int from, int to, p2p_cause *cause)
{
    grid_cell *cell = cell_at(grid, from, to);
    if (cell->explained)
        return;
    cause->tested_paths += cell->tested && (from != to || cell->faults > 0 ||
                                            p2p_component_equal(cause->component, P2P_NODE));
    if (cell->faults == 0)
        return;
    cell->explained = true;
    cause->bad_paths++;
    cause->bad_observations += cell->faults;
    if (cell->example.weight > cause->example.weight)
        cause->example = cell->example;
}

static p2p_cause take_gpu(path_grid *grid, int slot)
{
    p2p_cause cause = {.component = P2P_GPU(slot)};
    for (int peer = 0; peer < grid->gpu_count; peer++) {
        take(grid, slot, peer, &cause);
        if (peer != slot)
            take(grid, peer, slot, &cause);
    }
    return cause;
}

static p2p_cause take_types(path_grid *grid, unsigned types)
{
    p2p_cause cause = {.component = P2P_NODE};
    for (int a = 0; a < grid->gpu_count; a++)
        for (int b = 0; b < grid->gpu_count; b++)
            if (types == ANY_TYPE || (a != b && (type_at(grid, a, b) & types)))
                take(grid, a, b, &cause);
    return cause;
}

/* The pairs on some link types. */
typedef struct pair_counts {
    int tested, bad, most_of_one_gpu;
} pair_counts;

static pair_counts count_pairs(const path_grid *grid, unsigned types)
{
    pair_counts found = {0};
    for (int a = 0; a < grid->gpu_count; a++) {
        int of_gpu = 0;
        for (int b = 0; b < grid->gpu_count; b++) {
            if (a == b)
                continue;
            bool sent = type_at(grid, a, b) & types, received = type_at(grid, b, a) & types;
            found.tested += sent && cell_at(grid, a, b)->tested;
            found.bad += sent && is_unexplained(cell_at(grid, a, b));
            of_gpu += (sent && is_unexplained(cell_at(grid, a, b))) +
                      (received && is_unexplained(cell_at(grid, b, a)));
        }
        found.most_of_one_gpu = P2P_MAX(found.most_of_one_gpu, of_gpu);
    }
    return found;
}

/* The link types whose pairs are all bad, unless one GPU is part of every such pair. They are
 * taken together: among a few GPUs, a type may have only one pair. */
static unsigned wholly_bad_types(const path_grid *grid)
{
    unsigned types = 0;
    for (int type = 0; type < LINK_TYPES; type++) {
        pair_counts pairs = count_pairs(grid, 1U << type);
        types |= pairs.bad > 0 && pairs.bad >= p2p_thresholds.shared_cause * pairs.tested
                     ? 1U << type
                     : 0;
    }
    pair_counts pairs = count_pairs(grid, types);
    return pairs.bad > pairs.most_of_one_gpu ? types : 0;
}

/* The share of a GPU's pairs that are bad, among the link types on which any is. */
static double bad_share_of(const path_grid *grid, int slot)
{
    int count = grid->gpu_count, partners = 0, bad = 0, tested = 0;
    unsigned types = 0;
    for (int peer = 0; peer < count; peer++) {
        int ways =
            is_unexplained(cell_at(grid, slot, peer)) + is_unexplained(cell_at(grid, peer, slot));
        if (peer == slot || ways == 0)
            continue;
        partners++;
        bad += ways;
        types |= type_at(grid, slot, peer);
    }
    for (int peer = 0; peer < count; peer++) {
        const grid_cell *out = cell_at(grid, slot, peer), *in = cell_at(grid, peer, slot);
        if (peer != slot && (type_at(grid, slot, peer) & types))
            tested += (out->tested && !out->explained) + (in->tested && !in->explained);
    }
    /* The count breaks ties between GPUs with the same share. */
    return partners > 1 ? (double)bad / P2P_MAX(tested, bad) + bad * 1e-6 : 0;
}

/* A GPU whose local or host transfers are bad needs no peer to explain that, so it scores above
 * all. */
static double suspicion_of(const path_grid *grid, int slot)
{
    return bad_share_of(grid, slot) + 2 * is_unexplained(cell_at(grid, slot, slot));
}

/* The host whose GPUs are all suspects, and more so than another host's; else the node. */
static p2p_component likeliest_host(const path_grid *grid)
{
    p2p_component found = P2P_NODE;
    if (!grid->machine || grid->machine->host_count < 2)
        return found;
    double most = p2p_thresholds.gpu_cause, least = INFINITY;
    for (int slot = 0; slot < grid->gpu_count;) {
        p2p_component host = p2p_host_component(grid->machine, slot);
        double lowest = INFINITY;
        int used = 0;
        for (; slot < grid->gpu_count && p2p_component_covers(host, slot, slot); slot++)
            if (grid->machine->gpus[slot].state == P2P_GPU_USED) {
                lowest = fmin(lowest, suspicion_of(grid, slot));
                used++;
            }
        least = fmin(least, lowest);
        if (used > 1 && lowest > most) {
            most = lowest;
            found = host;
        }
    }
    return least < p2p_thresholds.shared_cause * most ? found : P2P_NODE;
}

static int likeliest_gpu(const path_grid *grid)
{
    int found = P2P_UNKNOWN;
    double most = p2p_thresholds.gpu_cause;
    for (int slot = 0; slot < grid->gpu_count; slot++) {
        double share = suspicion_of(grid, slot);
        if (share > most) {
            most = share;
            found = slot;
        }
    }
    return found;
}

static p2p_component heaviest_pair(const path_grid *grid)
{
    p2p_component found = P2P_NODE;
    double most = 0;
    for (int a = 0; a < grid->gpu_count; a++)
        for (int b = 0; b < grid->gpu_count; b++)
            if (is_unexplained(cell_at(grid, a, b)) && cell_at(grid, a, b)->weight > most) {
                most = cell_at(grid, a, b)->weight;
                found = (p2p_component){a, b};
            }
    return found;
}

/* False once every bad cell has its cause. */
static bool take_next_component(path_grid *grid, p2p_cause *cause)
{
    p2p_component host = likeliest_host(grid);
    if (!p2p_component_equal(host, P2P_NODE)) {
        *cause = (p2p_cause){.component = host};
        for (int a = 0; a < grid->gpu_count; a++)
            for (int b = 0; b < grid->gpu_count; b++)
                if (p2p_component_covers(host, a, b))
                    take(grid, a, b, cause);
        return true;
    }
    int slot = likeliest_gpu(grid);
    if (slot >= 0) {
        *cause = take_gpu(grid, slot);
        return true;
    }
    p2p_component pair = heaviest_pair(grid);
    if (pair.from < 0)
        return false;
    *cause = (p2p_cause){.component = pair};
    take(grid, pair.from, pair.to, cause);
    p2p_cause forward = *cause;
    take(grid, pair.to, pair.from, cause);
    cause->example = forward.example;
    /* Two-way tests and round trips feel one bad direction from both sides. */
    if (forward.example.one_way && !cell_at(grid, pair.to, pair.from)->example.one_way)
        cause->bad_paths = forward.bad_paths;
    return true;
}

static bool every_gpu_fails_alone(const path_grid *grid)
{
    int tested = 0, bad = 0;
    for (int slot = 0; slot < grid->gpu_count; slot++) {
        tested += cell_at(grid, slot, slot)->tested;
        bad += is_unexplained(cell_at(grid, slot, slot));
    }
    return bad > 1 && bad == tested;
}

/* Starts afresh: one cause for all pairs on links of these `types`, if any, and then one for each
 * component. Returns how many there are, or more than `most`. */
static int take_causes(path_grid *grid, unsigned types, p2p_cause *causes, int most)
{
    for (int i = 0; i < grid->gpu_count * grid->gpu_count; i++)
        grid->cells[i].explained = false;
    int count = 0;
    if (types)
        causes[count++] = take_types(grid, types);
    while (count <= most && take_next_component(grid, &causes[count]))
        count++;
    return count;
}

static int find_causes(path_grid *grid, p2p_cause *causes, int most)
{
    if (every_gpu_fails_alone(grid))
        return take_causes(grid, ANY_TYPE, causes, most);
    /* The fewest causes are the likeliest: two slow GPUs can make every bridged pair slow. */
    unsigned whole = wholly_bad_types(grid);
    if (whole && take_causes(grid, 0, causes, most) < take_causes(grid, whole, causes, most))
        whole = 0;
    int count = take_causes(grid, whole, causes, most);
    return count > most ? take_causes(grid, ANY_TYPE, causes, most) : count;
}

p2p_status p2p_locate(const p2p_observation *observations, size_t count, p2p_wiring wiring,
                      p2p_causes *causes)
{
    *causes = (p2p_causes){NULL, 0};
    bool any_bad = false;
    for (size_t i = 0; i < count; i++)
        any_bad |= observations[i].weight > 0;
    if (!any_bad)
        return P2P_OK;

    size_t gpus = (size_t)wiring.gpu_count;
    int most = (int)P2P_MAX(p2p_thresholds.most_causes, p2p_thresholds.most_causes_per_gpu * gpus);
    path_grid grid = {wiring.gpu_count, wiring.link_types, wiring.machine,
                      calloc(gpus * gpus + 1, sizeof(grid_cell))};
    causes->items = grid.cells ? calloc((size_t)most + 1, sizeof *causes->items) : NULL;
    for (size_t i = 0; causes->items && i < count; i++)
        add_observation(&grid, &observations[i]);
    if (causes->items)
        causes->count = (size_t)find_causes(&grid, causes->items, most);
    free(grid.cells);
    return causes->items ? P2P_OK : p2p_out_of_memory();
}
