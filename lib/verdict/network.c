/* Transfers between nodes, against the line rate of their ports and against similar ports. */
#include "verdict/network.h"
#include "model/row_groups.h"
#include "model/stats.h"
#include "verdict/grading.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

/* In a round of distant pairs all nodes send at once, which fills the uplinks of their leaves. */
static bool loads_uplinks(const p2p_analysis *analysis, const p2p_row *row)
{
    const p2p_host *hosts = analysis->machine->hosts;
    const char *leaf = hosts[row->src.host].leaf;
    if (row->rechecked || (leaf[0] && strcmp(leaf, hosts[row->dst.host].leaf) == 0))
        return false;
    int apart = abs(row->src.host - row->dst.host);
    return apart > 1 && apart < (int)analysis->machine->host_count - 1;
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
    graded->sharers = P2P_MAX(src->gpus, dst->gpus);
    graded->loaded = loads_uplinks(analysis, row);
    graded->nominal_gbs = line_gbs;
    for (const int *slot = (int[]){graded->src, graded->dst, P2P_UNKNOWN}; *slot >= 0; slot++)
        if (!analysis->gpus[*slot].pcie_inferred &&
            analysis->gpus[*slot].slot_gbs < graded->nominal_gbs)
            graded->nominal_gbs = analysis->gpus[*slot].slot_gbs;
    graded->slack = 1;
    graded->start_ns = p2p_thresholds.nccl_start_ns;
    bool direct =
        !p2p_lacks_gpudirect(&gpus[graded->src]) && !p2p_lacks_gpudirect(&gpus[graded->dst]);
    graded->far = !direct; /* through host memory */
    graded->peak_gbs = graded->nominal_gbs * p2p_thresholds.network_efficiency / graded->sharers;
    graded->alone_gbs =
        p2p_after_start_up(graded->peak_gbs, row->bytes, p2p_thresholds.network_start_ns);
}

static p2p_graded_row *row_at(const p2p_analysis *analysis, p2p_row_group group, size_t i)
{
    return &analysis->rows[group.rows[i].tag];
}

/* The upper quartile of the rows that load the uplinks, or of the others, as whole ports. */
static double typical_gbs(const p2p_analysis *analysis, p2p_row_group similar, bool loaded,
                          double *scratch)
{
    size_t count = 0;
    for (size_t i = 0; i < similar.count; i++) {
        const p2p_graded_row *graded = row_at(analysis, similar, i);
        if (graded->loaded == loaded && graded->sharers == 1)
            scratch[count++] = graded->row->value;
    }
    p2p_sort(scratch, count);
    return count > 0 ? scratch[count * 3 / 4] : NAN;
}

/* A fabric may be oversubscribed by design, so a row that loads the uplinks is held only to others
 * that do. */
static void grade_similar(const p2p_analysis *analysis, p2p_row_group similar, double *scratch)
{
    double alone = typical_gbs(analysis, similar, false, scratch);
    double loaded = fmin(alone, typical_gbs(analysis, similar, true, scratch));
    for (size_t i = 0; i < similar.count; i++) {
        p2p_graded_row *graded = row_at(analysis, similar, i);
        const p2p_row *row = graded->row;
        double typical = (graded->loaded ? loaded : alone) / graded->sharers;
        double ns = (double)row->bytes / typical;
        double leeway =
            fmax(p2p_thresholds.least_leeway, ns / (ns + p2p_thresholds.start_spread_ns));
        if (graded->sharers > 1)
            leeway *= p2p_thresholds.slack_shared_port;
        graded->oversubscribed =
            graded->loaded &&
            row->value < p2p_thresholds.network_similar_warn * alone / graded->sharers;
        p2p_grade_against(graded, P2P_BASIS_SIMILAR, row->value, typical,
                          (p2p_marks){typical * p2p_thresholds.network_similar,
                                      typical * p2p_thresholds.network_similar_warn, leeway});
        if (!graded->far && !graded->oversubscribed)
            p2p_grade_against_rate(graded, P2P_BASIS_LINK, graded->alone_gbs,
                                   (p2p_marks){p2p_thresholds.network_floor,
                                               p2p_thresholds.network_floor_warn,
                                               graded->sharers > 1 ? leeway : 1},
                                   true);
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
                (p2p_row_key){{row->bytes, graded->far,
                               isnan(graded->nominal_gbs) ? 0 : llround(graded->nominal_gbs)}});
    }
    p2p_row_group all = p2p_row_index_sort(index);
    for (p2p_row_group similar = {0}; p2p_next_group(all, P2P_ROW_KEY_FIELDS, &similar);)
        grade_similar(analysis, similar, index->scratch);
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
