/* Transfers between nodes, against the line rate of their ports and against similar ports. */
#include "verdict/network.h"
#include "model/row_groups.h"
#include "model/stats.h"
#include "verdict/grading.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How many fields of the key agree among rows of one size and line rate, of similar ports, and of
 * one round between two nodes. */
enum {
    SAME_LINE_RATE = 2,
    SIMILAR_PORTS = 4,
    SAME_NODES = 8
};

bool p2p_uses_sockets(const p2p_gpu *gpu)
{
    return strcmp(gpu->nccl_network, "Socket") == 0;
}

bool p2p_lacks_gpudirect(const p2p_gpu *gpu)
{
    return gpu->nccl_gpudirect == 0 && !p2p_uses_sockets(gpu);
}

static bool is_transfer(const p2p_graded_row *graded)
{
    return graded->row->test->op->network && p2p_is_between_gpus(graded) &&
           p2p_row_is_measured(graded->row);
}

/* The port that carries one GPU's traffic. */
typedef struct port_use {
    const char *name; /* NULL if unknown */
    double line_gbs;
    int gpus; /* that send through it at the same time */
} port_use;

static void note_port(const p2p_analysis *analysis, port_use *uses, int slot, const char *name)
{
    const p2p_host *host = &analysis->machine->hosts[analysis->machine->gpus[slot].host];
    for (const p2p_port *port = host->ports; port < host->ports + host->port_count; port++)
        if (strcmp(port->name, name) == 0 && port->before.state == P2P_PORT_ACTIVE)
            uses[slot] = (port_use){port->name, port->before.gbs, 0};
}

/* NCCL sends through another port if a GPU's own is down, and the byte counters show which. */
static void find_ports(const p2p_analysis *analysis, port_use *uses)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_port *port = p2p_gpu_port(analysis->machine, slot);
        uses[slot].line_gbs = NAN;
        if (port && gpus[slot].state == P2P_GPU_USED)
            note_port(analysis, uses, slot, port->name);
    }
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (is_transfer(graded)) {
            note_port(analysis, uses, graded->src, graded->row->src_port);
            note_port(analysis, uses, graded->dst, graded->row->dst_port);
        }
    }
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        for (int other = 0; other < analysis->gpu_count; other++) {
            /* A GPU whose port is down, and whose traffic was not traced, may use any other. */
            bool untraced = !uses[other].name && p2p_gpu_port(analysis->machine, other);
            uses[slot].gpus += gpus[other].host == gpus[slot].host &&
                               gpus[other].state == P2P_GPU_USED &&
                               (other == slot || untraced ||
                                (uses[slot].name && uses[other].name == uses[slot].name));
        }
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (!uses[slot].name && p2p_gpu_port(analysis->machine, slot))
            uses[slot].gpus = P2P_MAX(uses[slot].gpus, 2);
}

static void set_rates(const p2p_analysis *analysis, p2p_graded_row *graded, const port_use *uses)
{
    const port_use *src = &uses[graded->src], *dst = &uses[graded->dst];
    const p2p_gpu *gpus = analysis->machine->gpus;
    const p2p_row *row = graded->row;
    double line_gbs = fmin(src->line_gbs, dst->line_gbs);
    if (row->value > line_gbs * p2p_thresholds.too_fast && row->src_port[0] && row->dst_port[0]) {
        graded->most_gbs = line_gbs * p2p_thresholds.too_fast;
        return;
    }
    graded->sharers = row->rechecked ? 1 : P2P_MAX(src->gpus, dst->gpus); /* a retest runs alone */
    graded->nominal_gbs = line_gbs;
    for (const int *slot = (int[]){graded->src, graded->dst, P2P_UNKNOWN}; *slot >= 0; slot++)
        if (!analysis->gpus[*slot].pcie_inferred &&
            analysis->gpus[*slot].slot_gbs < graded->nominal_gbs)
            graded->nominal_gbs = analysis->gpus[*slot].slot_gbs;
    graded->start_ns = p2p_thresholds.nccl_start_ns;
    bool direct =
        !p2p_lacks_gpudirect(&gpus[graded->src]) && !p2p_lacks_gpudirect(&gpus[graded->dst]);
    graded->far = !direct; /* through host memory */
    graded->slack = direct ? 1 : p2p_thresholds.slack_far;
    graded->peak_gbs = graded->nominal_gbs * p2p_thresholds.network_efficiency / graded->sharers;
    graded->alone_gbs =
        p2p_after_start_up(graded->peak_gbs, row->bytes, p2p_thresholds.network_start_ns);
}

static p2p_graded_row *row_at(const p2p_analysis *analysis, p2p_row_group group, size_t i)
{
    return &analysis->rows[group.rows[i].tag];
}

/* Line rate caps a port, so the best rows stand for all, however many are slow. */
static double best_gbs(p2p_row_group rows, double *scratch)
{
    for (size_t i = 0; i < rows.count; i++)
        scratch[i] = rows.rows[i].row->value;
    p2p_sort(scratch, rows.count);
    return scratch[rows.count - 1 - (rows.count > 2)];
}

bool p2p_are_neighbours(const p2p_machine *machine, const p2p_row *row)
{
    int apart = abs(row->src.host - row->dst.host);
    return apart == 1 || apart == (int)machine->host_count - 1;
}

bool p2p_may_share_uplinks(const p2p_machine *machine, const p2p_row *row)
{
    const char *leaf = machine->hosts[row->src.host].leaf;
    return !row->rechecked && machine->host_count > 2 &&
           !(leaf[0] && strcmp(leaf, machine->hosts[row->dst.host].leaf) == 0);
}

/* Full uplinks slow all ports of two nodes alike. A row that is no slower than the rest of its pair
 * of nodes may show only that, until a retest has it run alone. */
static void grade_pair(const p2p_analysis *analysis, p2p_row_group pair, double similar_gbs,
                       double *scratch)
{
    for (size_t i = 0; i < pair.count; i++)
        scratch[i] = pair.rows[i].row->value;
    p2p_sort(scratch, pair.count);
    double pair_gbs = scratch[pair.count / 2];
    for (size_t i = 0; i < pair.count; i++) {
        p2p_graded_row *graded = row_at(analysis, pair, i);
        p2p_row *row = graded->row;
        double ns = (double)row->bytes / similar_gbs;
        double shared = graded->sharers > 1 ? p2p_thresholds.slack_shared_port : 1;
        double leeway =
            fmax(p2p_thresholds.least_leeway, ns / (ns + p2p_thresholds.start_spread_ns)) * shared;
        p2p_grade_against(graded, P2P_BASIS_SIMILAR, row->value, similar_gbs,
                          (p2p_marks){similar_gbs * p2p_thresholds.network_similar,
                                      similar_gbs * p2p_thresholds.network_similar_warn, leeway});
        p2p_grade_against_rate(
            graded, P2P_BASIS_LINK, graded->alone_gbs,
            (p2p_marks){p2p_thresholds.network_floor, p2p_thresholds.network_floor_warn, shared},
            true);
        graded->loaded = graded->grade != P2P_GRADE_FINE &&
                         p2p_may_share_uplinks(analysis->machine, row) &&
                         row->value >= pair_gbs * p2p_thresholds.network_similar * leeway;
        if (graded->loaded) {
            graded->grade = P2P_GRADE_FINE;
            row->expected = NAN;
        }
    }
}

static void grade_line_rate(const p2p_analysis *analysis, p2p_row_group rows, double *scratch)
{
    double best = best_gbs(rows, scratch);
    for (p2p_row_group similar = {0}; p2p_next_group(rows, SIMILAR_PORTS, &similar);) {
        const p2p_graded_row *first = row_at(analysis, similar, 0);
        double similar_gbs =
            fmax(best_gbs(similar, scratch), first->far ? 0 : best / first->sharers);
        for (p2p_row_group pair = {0}; p2p_next_group(similar, SAME_NODES, &pair);)
            grade_pair(analysis, pair, similar_gbs, scratch);
    }
    for (size_t i = 0; i < rows.count; i++) {
        p2p_graded_row *graded = row_at(analysis, rows, i);
        graded->held_back =
            graded->grade == P2P_GRADE_FINE &&
            (graded->loaded || graded->row->value < p2p_thresholds.network_similar * best);
    }
}

/* Retests are few, so they go to where the uplinks are least likely to be the cause: to slow
 * neighbours, and to all partners of a node that is slow with both of its neighbours. */
static void mark_loaded_suspects(p2p_analysis *analysis)
{
    unsigned slow_sides[P2P_MAX_GPUS] = {0}; /* by host: 1 for the one before it, 2 for the next */
    int hosts = (int)analysis->machine->host_count;
    for (size_t i = 0; i < analysis->row_count; i++) {
        p2p_row *row = analysis->rows[i].row;
        if (analysis->rows[i].route_class != P2P_ROUTE_NETWORK || !analysis->rows[i].loaded ||
            !p2p_are_neighbours(analysis->machine, row))
            continue;
        bool forwards = (row->src.host + 1) % hosts == row->dst.host;
        slow_sides[row->src.host] |= forwards ? 2 : 1;
        slow_sides[row->dst.host] |= forwards ? 1 : 2;
        row->suspect = true;
    }
    for (size_t i = 0; i < analysis->row_count; i++) {
        p2p_row *row = analysis->rows[i].row;
        row->suspect |= analysis->rows[i].route_class == P2P_ROUTE_NETWORK &&
                        analysis->rows[i].loaded &&
                        (slow_sides[row->src.host] == 3 || slow_sides[row->dst.host] == 3);
    }
}

static void grade_transfers(p2p_analysis *analysis, const port_use *uses, p2p_row_index *index)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    for (size_t i = 0; i < analysis->row_count; i++) {
        p2p_graded_row *graded = &analysis->rows[i];
        const p2p_row *row = graded->row;
        if (!is_transfer(graded) || p2p_uses_sockets(&gpus[graded->src]) ||
            p2p_uses_sockets(&gpus[graded->dst]))
            continue;
        graded->route_class = P2P_ROUTE_NETWORK;
        if (p2p_test_is_latency(row->test) && row->value > p2p_thresholds.most_latency_ns)
            p2p_set_grade(graded, P2P_GRADE_BAD, P2P_BASIS_LATENCY, row->value,
                          p2p_thresholds.most_latency_ns);
        if (p2p_row_shows_rate(row))
            set_rates(analysis, graded, uses);
        if (graded->slack > 0)
            p2p_row_index_add(
                index, row, (int)i,
                (p2p_row_key){{row->bytes,
                               isnan(graded->nominal_gbs) ? 0 : llround(graded->nominal_gbs),
                               graded->far, llround(graded->sharers), row->src.host, row->dst.host,
                               p2p_test_key(row->test), row->rechecked}});
    }
    p2p_row_group all = p2p_row_index_sort(index);
    for (p2p_row_group rows = {0}; p2p_next_group(all, SAME_LINE_RATE, &rows);)
        grade_line_rate(analysis, rows, index->scratch);
    mark_loaded_suspects(analysis);
}

void p2p_grade_network(p2p_analysis *analysis)
{
    if (analysis->machine->host_count < 2)
        return;
    p2p_row_index index;
    port_use *uses = p2p_analysis_alloc(analysis, (size_t)analysis->gpu_count, sizeof *uses);
    if (!uses || p2p_row_index_init(&index, analysis->row_count) != P2P_OK) {
        analysis->status = P2P_ERR_MEMORY;
        free(uses);
        return;
    }
    find_ports(analysis, uses);
    grade_transfers(analysis, uses, &index);
    p2p_row_index_free(&index);
    free(uses);
}
