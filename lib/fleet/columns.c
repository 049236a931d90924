/* A run's figures, in the columns that the nodes of its group have in common. */
#include "fleet/fleet.h"

#include "compare/positions.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct node_reader {
    p2p_fleet_group *group;
    p2p_fleet_node *node;
    const p2p_machine *machine;
    int positions[P2P_MAX_GPUS]; /* by slot: among the node's `gpus` */
    bool rechecked;
} node_reader;

/* Rows with the same key share a column. */
typedef struct column_key {
    p2p_row_key key;
    size_t column;
} column_key;

static int position_of(const node_reader *f, p2p_endpoint end)
{
    int slot = p2p_endpoint_slot(f->machine, end);
    return slot == P2P_UNKNOWN ? P2P_UNKNOWN : f->positions[slot];
}

/* An end as a number that means the same on every node, however each numbers GPUs and memory. */
static int64_t end_key(const node_reader *f, p2p_endpoint end, p2p_endpoint other_end)
{
    if (end.kind == P2P_END_GPU)
        end.index = position_of(f, end);
    else if (end.kind == P2P_END_NUMA && p2p_numa_is_nearest(f->machine, end.index, other_end))
        end.index = P2P_UNKNOWN;
    return p2p_endpoint_key(end);
}

/* Jobs that got different parts of a mesh have different links between their first two GPUs. On a
 * whole node the count is left out, so that a pair with a link too few is compared with intact
 * ones. */
static int nvlinks_of_subset(const node_reader *f, const p2p_row *row)
{
    const p2p_machine *machine = f->machine;
    if (row->path != P2P_PATH_NVLINK || !machine->links || f->node->gpu_count == machine->gpu_count)
        return P2P_UNKNOWN;
    int src = p2p_endpoint_slot(machine, row->src), dst = p2p_endpoint_slot(machine, row->dst);
    return src >= 0 && dst >= 0 ? p2p_machine_link(machine, src, dst)->nvlinks : P2P_UNKNOWN;
}

static p2p_status find_figure(p2p_fleet_group *group, const p2p_row *row, size_t *at)
{
    unsigned scope = p2p_row_scope(row);
    p2p_fleet_figure wanted = {.test = row->test,
                               .path = scope == P2P_SCOPE_HOST ? "host" : p2p_path_names[row->path],
                               .via_host = p2p_row_crosses_host(row)};
    for (*at = 0; *at < group->figure_count; ++*at)
        if (group->figures[*at].test == row->test &&
            strcmp(group->figures[*at].path, wanted.path) == 0)
            return P2P_OK;
    if (!P2P_APPEND(group->figures, group->figure_count))
        return P2P_ERR_MEMORY;
    group->figures[*at] = wanted;
    return P2P_OK;
}

static p2p_status find_column(const node_reader *f, const p2p_row *row, size_t *column)
{
    p2p_fleet_group *group = f->group;
    p2p_distance distance = p2p_row_distance(f->machine, row);
    column_key wanted = {{{end_key(f, row->src, row->dst), end_key(f, row->dst, row->src),
                           p2p_test_key(row->test), p2p_endpoint_equal(row->executor, row->dst),
                           row->bytes, row->path, distance, nvlinks_of_subset(f, row)}},
                         group->column_count};
    column_key *const *found =
        (column_key *const *)tfind(&wanted, &group->column_tree, p2p_row_key_compare);
    *column = found ? (*found)->column : wanted.column;
    if (found)
        return P2P_OK;
    size_t figure;
    P2P_TRY(find_figure(group, row, &figure));
    if (!P2P_APPEND(group->columns, group->column_count))
        return P2P_ERR_MEMORY;
    group->columns[*column] = (p2p_fleet_column){
        figure, position_of(f, row->src), position_of(f, row->dst), row->path, distance, NAN, NAN};
    column_key *kept = malloc(sizeof *kept);
    if (kept)
        *kept = wanted;
    if (kept && tsearch(kept, &group->column_tree, p2p_row_key_compare))
        return P2P_OK;
    free(kept);
    return p2p_out_of_memory();
}

/* Transfers that compete may share unfairly, so only their totals are compared. */
static bool is_comparable(const p2p_row *row)
{
    return row->status == P2P_ROW_OK && row->value > 0 && row->series == P2P_SERIES_NONE &&
           !row->test->pattern->user_defined &&
           row->test->pattern->concurrent == p2p_row_is_total(row);
}

static bool maybe_busy(const node_reader *f, p2p_endpoint end)
{
    int slot = p2p_endpoint_slot(f->machine, end);
    return slot >= 0 && p2p_gpu_maybe_busy(&f->machine->gpus[slot], f->rechecked);
}

static p2p_status keep_values(const node_reader *f, const p2p_run *run)
{
    p2p_fleet_node *node = f->node;
    size_t room = f->group->column_count + run->row_count + 1;
    node->values = malloc(room * sizeof *node->values);
    if (!node->values)
        return p2p_out_of_memory();
    for (size_t i = 0; i < room; i++)
        node->values[i] = NAN;
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++) {
        if (!is_comparable(row) || maybe_busy(f, row->src) || maybe_busy(f, row->dst))
            continue;
        size_t column;
        P2P_TRY(find_column(f, row, &column));
        node->values[column] = (float)row->value;
        node->value_count = P2P_MAX(node->value_count, column + 1);
    }
    float *smaller = realloc(node->values, (node->value_count + 1) * sizeof *node->values);
    node->values = smaller ? smaller : node->values;
    return P2P_OK;
}

static int count_peers(const p2p_machine *machine, int slot)
{
    int peers = 0;
    for (int peer = 0; peer < (int)machine->gpu_count; peer++) {
        if (peer == slot || machine->gpus[peer].state != P2P_GPU_USED)
            continue;
        int access = machine->links ? p2p_machine_link(machine, slot, peer)->access : P2P_UNKNOWN;
        if (access == P2P_UNKNOWN)
            return P2P_UNKNOWN;
        peers += access;
    }
    return peers;
}

static p2p_status keep_gpus(node_reader *f)
{
    const p2p_gpu *used[P2P_MAX_GPUS];
    size_t count = 0;
    for (size_t slot = 0; slot < f->machine->gpu_count; slot++) {
        f->positions[slot] = P2P_UNKNOWN;
        if (f->machine->gpus[slot].state == P2P_GPU_USED)
            used[count++] = &f->machine->gpus[slot];
    }
    p2p_sort_by_position(used, count);
    for (size_t i = 0; i < count; i++) {
        int slot = (int)(used[i] - f->machine->gpus);
        f->positions[slot] = (int)i;
        p2p_fleet_gpu *kept = P2P_APPEND(f->node->gpus, f->node->gpu_count);
        if (!kept)
            return P2P_ERR_MEMORY;
        *kept = (p2p_fleet_gpu){strdup(p2p_gpu_label(f->machine, slot).text),
                                strdup(used[i]->info.pci),
                                {used[i]->pcie_gen, used[i]->pcie_width, used[i]->nvlinks_active,
                                 count_peers(f->machine, slot)}};
        if (!kept->name || !kept->pci)
            return p2p_out_of_memory();
    }
    return P2P_OK;
}

p2p_status p2p_fleet_keep_figures(p2p_fleet_group *group, p2p_fleet_node *node, const p2p_run *run)
{
    node_reader f = {group, node, &run->machine, .rechecked = p2p_run_was_rechecked(run)};
    P2P_TRY(keep_gpus(&f));
    return run->source == P2P_SOURCE_SPLIT ? P2P_OK : keep_values(&f, run);
}

double p2p_fleet_value(const p2p_fleet_node *node, size_t column)
{
    return column < node->value_count ? node->values[column] : NAN;
}
