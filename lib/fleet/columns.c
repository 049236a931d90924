/* A run's figures, in the columns that the nodes of its group have in common. */
#include "fleet/steps.h"

#include "compare/positions.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct node_reader {
    p2p_fleet_group *group;
    p2p_fleet_node *node;
    const p2p_machine *machine;
    int positions[P2P_MAX_GPUS];       /* by slot: among the node's `gpus` */
    bool busy[P2P_MAX_GPUS], any_busy; /* other work may have slowed the GPU in that slot */
    bool stopped;
} node_reader;

/* Rows with the same key share a column. */
typedef struct column_key {
    p2p_row_key key;
    size_t column;
} column_key;

static int position_of(const node_reader *reader, p2p_endpoint end)
{
    int slot = p2p_endpoint_slot(reader->machine, end);
    return slot == P2P_UNKNOWN ? P2P_UNKNOWN : reader->positions[slot];
}

/* Jobs that got different parts of a mesh have different links between their first two GPUs. On a
 * whole node the count is left out, so that a pair with a link too few is compared with intact
 * ones. */
static int nvlinks_of_subset(const node_reader *reader, const p2p_row *row)
{
    const p2p_machine *machine = reader->machine;
    const p2p_fleet_layout *layout = &reader->node->layout;
    if (row->path != P2P_PATH_NVLINK || !machine->links ||
        (layout->positions == 0 && !layout->nvlinks_leave))
        return P2P_UNKNOWN;
    int src = p2p_endpoint_slot(machine, row->src), dst = p2p_endpoint_slot(machine, row->dst);
    return src >= 0 && dst >= 0 ? p2p_machine_link(machine, src, dst)->nvlinks : P2P_UNKNOWN;
}

static p2p_status find_figure(p2p_fleet_group *group, const p2p_row *row, size_t *at)
{
    unsigned scope = p2p_row_scope(row);
    p2p_fleet_figure wanted = {.test = row->test,
                               .path = scope == P2P_SCOPE_HOST ? "host" : p2p_path_names[row->path],
                               .via_host = p2p_row_crosses_host(row) || scope == P2P_SCOPE_NETWORK};
    for (*at = 0; *at < group->figure_count; ++*at)
        if (group->figures[*at].test == row->test &&
            strcmp(group->figures[*at].path, wanted.path) == 0)
            return P2P_OK;
    if (!P2P_APPEND(group->figures, group->figure_count))
        return P2P_ERR_MEMORY;
    group->figures[*at] = wanted;
    return P2P_OK;
}

static p2p_status find_column(const node_reader *reader, const p2p_row *row, size_t *column)
{
    p2p_fleet_group *group = reader->group;
    p2p_distance distance = p2p_row_distance(reader->machine, row);
    column_key wanted = {
        {{p2p_place_key(reader->machine, row->src, position_of(reader, row->src), row->dst),
          p2p_place_key(reader->machine, row->dst, position_of(reader, row->dst), row->src),
          p2p_test_key(row->test), p2p_endpoint_equal(row->executor, row->dst), row->bytes,
          row->path, distance, nvlinks_of_subset(reader, row), row->series}},
        group->column_count};
    column_key *const *found =
        (column_key *const *)tfind(&wanted, &group->column_tree, p2p_row_key_compare);
    *column = found ? (*found)->column : wanted.column;
    if (found)
        return P2P_OK;
    size_t figure;
    P2P_TRY(find_figure(group, row, &figure));
    p2p_fleet_figure *owner = &group->figures[figure];
    if (!P2P_APPEND(group->columns, group->column_count) ||
        !P2P_APPEND(owner->columns, owner->column_count))
        return P2P_ERR_MEMORY;
    owner->columns[owner->column_count - 1] = *column;
    group->columns[*column] =
        (p2p_fleet_column){.figure = figure,
                           .src = position_of(reader, row->src),
                           .dst = position_of(reader, row->dst),
                           .path = row->path,
                           .distance = distance,
                           .variability = p2p_row_variability(row),
                           .measurement = p2p_fleet_measurement_of(reader->machine, row, NULL),
                           .involves_all = p2p_row_involves_all(row),
                           .reference = NAN,
                           .reference_p10 = NAN,
                           .best = NAN};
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
    return p2p_row_has_figure(row) && !row->test->pattern->whole_memory && row->value > 0 &&
           (!p2p_row_is_swept(row) || (row->test->op->collective && !p2p_row_is_small(row))) &&
           !row->test->pattern->user_defined &&
           row->test->pattern->concurrent == p2p_row_is_total(row);
}

static bool is_busy(const node_reader *reader, p2p_endpoint end)
{
    int slot = p2p_endpoint_slot(reader->machine, end);
    return slot >= 0 && reader->busy[slot];
}

/* Whether something other than the hardware may have lowered the row. */
static bool is_disturbed(const node_reader *reader, const p2p_row *row)
{
    return is_busy(reader, row->src) || is_busy(reader, row->dst) ||
           (reader->any_busy && (p2p_row_involves_all(row) || p2p_row_crosses_host(row))) ||
           (reader->stopped && row->sample_count == 1);
}

static const p2p_fleet_result no_result = {NAN, {NAN, NAN, .count = 0}};

static p2p_status keep_results(const node_reader *reader, const p2p_run *run)
{
    p2p_fleet_node *node = reader->node;
    size_t room = reader->group->column_count + run->row_count + 1;
    node->results = malloc(room * sizeof *node->results);
    if (!node->results)
        return p2p_out_of_memory();
    for (size_t i = 0; i < room; i++)
        node->results[i] = no_result;
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        if (!is_comparable(row) || is_disturbed(reader, row))
            continue;
        size_t column;
        P2P_TRY(find_column(reader, row, &column));
        node->results[column] = (p2p_fleet_result){(float)row->value, p2p_row_sample_summary(row)};
        node->barely_sampled |= p2p_row_is_barely_sampled(run, row);
        node->result_count = P2P_MAX(node->result_count, column + 1);
    }
    p2p_fleet_result *smaller = realloc(node->results, (node->result_count + 1) * sizeof *smaller);
    node->results = smaller ? smaller : node->results;
    return P2P_OK;
}

static int add_known(int sum, int amount)
{
    return sum < 0 || amount < 0 ? P2P_UNKNOWN : sum + amount;
}

/* Also adds the GPU's pairs to the layout. */
static p2p_fleet_links read_links(const p2p_machine *machine, int slot, p2p_fleet_layout *layout)
{
    enum {
        BITS_FOR_EACH_DISTANCE = 10
    };
    const p2p_gpu *gpu = &machine->gpus[slot];
    p2p_fleet_links links = {gpu->pcie_gen, gpu->pcie_width, gpu->nvlinks_active,
                             .port_gbps = P2P_UNKNOWN};
    const p2p_port *port = p2p_gpu_port(machine, slot);
    if (port && port->before.state != P2P_PORT_UNKNOWN)
        links.port_gbps = port->before.state == P2P_PORT_ACTIVE
                              ? (int)fmin(fmax(8 * port->before.gbs, 0), INT16_MAX)
                              : 0;
    if (!machine->links)
        links.peers = links.nvlink_peers = P2P_UNKNOWN;
    int nvlinks_inside = P2P_MAX(gpu->nvlinks_to_switch, 0);
    for (int peer = 0; machine->links && peer < (int)machine->gpu_count; peer++) {
        if (peer == slot || machine->gpus[peer].state != P2P_GPU_USED)
            continue;
        const p2p_link *link = p2p_machine_link(machine, slot, peer);
        links.peers = add_known(links.peers, link->access);
        links.nvlink_peers = add_known(links.nvlink_peers, link->path == P2P_PATH_UNKNOWN
                                                               ? P2P_UNKNOWN
                                                               : p2p_path_is_nvlink(link->path));
        nvlinks_inside += P2P_MAX(link->nvlinks, 0);
        layout->distances += UINT64_C(1) << (BITS_FOR_EACH_DISTANCE * link->distance);
    }
    layout->nvlinks_leave |= gpu->nvlinks_active > nvlinks_inside;
    return links;
}

static p2p_status keep_gpu(node_reader *reader, int slot, int place)
{
    p2p_fleet_node *node = reader->node;
    reader->positions[slot] = (int)node->gpu_count;
    p2p_fleet_gpu *kept = P2P_APPEND(node->gpus, node->gpu_count);
    if (!kept)
        return P2P_ERR_MEMORY;
    p2p_finding named = {.subject = P2P_SUBJECT_NODE};
    p2p_finding_name_gpu(&named, reader->machine, slot);
    *kept = (p2p_fleet_gpu){.name = strdup(named.subject),
                            .identity = strdup(named.identity),
                            .place = place,
                            .link = read_links(reader->machine, slot, &node->layout)};
    return kept->name && kept->identity ? P2P_OK : p2p_out_of_memory();
}

static p2p_status keep_gpus(node_reader *reader, bool rechecked)
{
    enum {
        HASH_FACTOR = 1031,
        FEW_GPUS = 4
    };
    int slots[P2P_MAX_GPUS];
    p2p_slots_by_position(reader->machine, slots);
    for (size_t i = 0; i < reader->machine->gpu_count; i++) {
        int slot = slots[i];
        const p2p_gpu *gpu = &reader->machine->gpus[slot];
        reader->positions[slot] = P2P_UNKNOWN;
        if (gpu->state != P2P_GPU_USED) {
            reader->node->layout.positions = reader->node->layout.positions * HASH_FACTOR + i + 1;
            continue;
        }
        reader->busy[slot] = p2p_gpu_maybe_busy(gpu, rechecked);
        reader->any_busy |= reader->busy[slot];
        P2P_TRY(keep_gpu(reader, slot, (int)i));
        /* So few GPUs may be what a container got of a larger node. */
        for (const char *c = gpu->info.pci; *c && reader->machine->gpu_count < FEW_GPUS; c++)
            reader->node->layout.distances =
                reader->node->layout.distances * HASH_FACTOR + (uint64_t)*c;
    }
    return P2P_OK;
}

p2p_status p2p_fleet_keep_figures(p2p_fleet_group *group, p2p_fleet_node *node, const p2p_run *run)
{
    node_reader reader = {group, node, &run->machine,
                          .stopped = p2p_run_fact(run, P2P_FACT_STOPPED) &&
                                     run->source != P2P_SOURCE_IMPORTED};
    P2P_TRY(keep_gpus(&reader, p2p_run_was_rechecked(run)));
    return run->source == P2P_SOURCE_SPLIT ? P2P_OK : keep_results(&reader, run);
}

p2p_fleet_result p2p_fleet_result_at(const p2p_fleet_node *node, size_t column)
{
    return column < node->result_count ? node->results[column] : no_result;
}

bool p2p_fleet_figure_is_judged(const p2p_fleet_figure *figure)
{
    return p2p_test_unit(figure->test) == P2P_UNIT_GBS &&
           figure->test->op->judged != P2P_JUDGED_NOT_ON_SPEED;
}
