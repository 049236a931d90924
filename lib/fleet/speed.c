/* Each node's figures against the same figures of its group. This finds what no run can see by
 * itself: a node that is evenly slow, and a part that is slow by less than its own rules allow. */
#include "fleet/fleet.h"

#include "compare/blame.h"
#include "model/stats.h"
#include "store/cell.h"
#include "verdict/summary.h"

#include <math.h>
#include <stdlib.h>

/* How far below its like a figure may lie. docs/findings.md gives the sources. */
#define TOLERANCE 0.06
#define TOLERANCE_VIA_HOST 0.15
#define WIDER 1.6 /* for one pair, and for transfers that run together */
#define SPREADS 5 /* or this many of the group's own standard deviations, if that is more */

/* What a node reaches in some columns of one figure. */
typedef struct reading {
    size_t figure;
    size_t count;
    double value, share, spread;
    bool of_one_pair;
} reading;

typedef struct workspace {
    p2p_fleet_group *group;
    size_t *by_figure;     /* the columns, ordered by their figure */
    size_t *figure_starts; /* where each figure begins in that, and where the last ends */
    double *shares, *spreads, *values;
    /* Of the node at hand: a witness for each of its one-way figures, and what makes it bad. */
    p2p_witness *witnesses;
    reading *evidence;
    size_t witness_count;
    reading *sent, *received; /* by GPU, in the figure at hand; read when first needed */
} workspace;

/* Latencies and pageable copies vary too much between healthy nodes. */
static bool is_judged(const p2p_fleet_figure *figure)
{
    return p2p_test_unit(figure->test) == P2P_UNIT_GBS && !p2p_ops[figure->test->op].pageable;
}

/* The columns from the GPU `src` and to the GPU `dst`; P2P_UNKNOWN stands for any end. */
static reading read_part(const workspace *work, const p2p_fleet_node *node, size_t figure, int src,
                         int dst)
{
    reading found = {.figure = figure};
    for (size_t i = work->figure_starts[figure]; i < work->figure_starts[figure + 1]; i++) {
        const p2p_fleet_column *column = &work->group->columns[work->by_figure[i]];
        double value = p2p_fleet_value(node, work->by_figure[i]);
        if (isnan(value) || isnan(column->reference) || (src >= 0 && src != column->src) ||
            (dst >= 0 && dst != column->dst))
            continue;
        work->values[found.count] = value;
        work->shares[found.count] = value / column->reference;
        work->spreads[found.count++] = column->spread;
    }
    found.value = p2p_median(work->values, found.count);
    found.share = p2p_median(work->shares, found.count);
    found.spread = p2p_median(work->spreads, found.count);
    return found;
}

static bool is_slow(const p2p_fleet_group *group, const reading *part)
{
    const p2p_fleet_figure *figure = &group->figures[part->figure];
    double tolerance = figure->via_host ? TOLERANCE_VIA_HOST : TOLERANCE;
    if (part->of_one_pair || figure->test->pattern != P2P_PATTERN_PAIRS)
        tolerance *= WIDER;
    return is_judged(figure) && part->share < 1 - fmax(tolerance, SPREADS * part->spread);
}

/* What speaks against one low column: its GPU's median if that is low too, else itself. */
static reading reading_behind(workspace *work, const p2p_fleet_node *node, size_t at)
{
    const p2p_fleet_column *column = &work->group->columns[at];
    bool two_gpus = column->src >= 0 && column->dst >= 0 && column->src != column->dst;
    reading own = {column->figure, 1,       node->values[at], node->values[at] / column->reference,
                   column->spread, two_gpus};
    if (!two_gpus || is_slow(work->group, &own))
        return own;
    reading *sent = &work->sent[column->src], *received = &work->received[column->dst];
    if (sent->count == 0)
        *sent = read_part(work, node, column->figure, column->src, P2P_UNKNOWN);
    if (received->count == 0)
        *received = read_part(work, node, column->figure, P2P_UNKNOWN, column->dst);
    const reading *gpu = sent->share < received->share ? sent : received;
    return gpu->count > 1 ? *gpu : own;
}

static void call_witnesses(workspace *work, const p2p_fleet_node *node, size_t figure)
{
    for (size_t gpu = 0; gpu < node->gpu_count; gpu++)
        work->sent[gpu].count = work->received[gpu].count = 0;
    for (size_t i = work->figure_starts[figure]; i < work->figure_starts[figure + 1]; i++) {
        size_t at = work->by_figure[i];
        const p2p_fleet_column *column = &work->group->columns[at];
        double loss = 1 - p2p_fleet_value(node, at) / column->reference;
        if (isnan(loss) || (column->src < 0 && column->dst < 0))
            continue;
        reading *evidence = &work->evidence[work->witness_count];
        if (loss > TOLERANCE / 2)
            *evidence = reading_behind(work, node, at);
        bool bad = loss > TOLERANCE / 2 && is_slow(work->group, evidence);
        work->witnesses[work->witness_count++] =
            (p2p_witness){.test = work->group->figures[figure].test,
                          .src = column->src,
                          .dst = column->dst,
                          .path = column->path,
                          .distance = column->distance,
                          .loss = bad ? loss : 0};
    }
}

/* A part of a node, its lowest reading, and how many figures show it slow. */
typedef struct suspect {
    p2p_component part;
    reading worst;
    int sightings;
    bool direct; /* one of them does not pass through host memory */
} suspect;

static void sight(const p2p_fleet_group *group, suspect *found, const reading *part)
{
    if (found->sightings++ == 0 || part->share < found->worst.share)
        found->worst = *part;
    found->direct |= !group->figures[part->figure].via_host;
}

static p2p_status report_slow(const p2p_fleet_group *group, p2p_fleet_node *node,
                              const suspect *found, const char *lead)
{
    const reading *part = &found->worst;
    const p2p_fleet_figure *figure = &group->figures[part->figure];
    /* A lone figure through host memory may have met other traffic. */
    bool sure = group->alike && (found->direct || found->sightings > 1);
    p2p_finding *finding =
        p2p_fleet_report(node, P2P_FINDING_FLEET_SLOW, sure ? P2P_FAIL : P2P_WARN);
    if (!finding)
        return P2P_ERR_MEMORY;
    if (found->part.from != P2P_UNKNOWN)
        p2p_fleet_name_gpu(finding, &node->gpus[found->part.from]);
    if (found->part.to != P2P_UNKNOWN)
        p2p_fleet_name_gpu(finding, &node->gpus[found->part.to]);
    P2P_TEXT(finding->evidence, "%s%s (%s) reaches %s GB/s, %.0f%% of the %s of %zu similar node%s",
             lead, figure->test->name, figure->path, p2p_figure_label(part->value).text,
             100 * part->share, p2p_figure_label(part->value / part->share).text,
             group->node_count - 1, p2p_plural(group->node_count - 1));
    return P2P_OK;
}

/* One finding for each part that is blamed. It uses the witnesses up. */
static p2p_status report_parts(workspace *work, p2p_fleet_node *node)
{
    p2p_witness *witnesses = work->witnesses;
    P2P_TRY(p2p_share_out_blame(witnesses, work->witness_count, (int)node->gpu_count));
    for (size_t first = 0; first < work->witness_count; first++) {
        if (witnesses[first].loss == 0)
            continue;
        suspect found = {.part = witnesses[first].blamed};
        for (size_t i = first; i < work->witness_count; i++)
            if (witnesses[i].loss > 0 && p2p_component_equal(witnesses[i].blamed, found.part)) {
                sight(work->group, &found, &work->evidence[i]);
                witnesses[i].loss = 0;
            }
        P2P_TRY(report_slow(work->group, node, &found, ""));
    }
    return P2P_OK;
}

/* Two-way rates of healthy nodes differ by pair, so only one-way rows can name a part. The result
 * is of all the slow parts together. */
static suspect find_slow_parts(workspace *work, const p2p_fleet_node *node)
{
    const p2p_fleet_group *group = work->group;
    work->witness_count = 0;
    for (size_t i = 0; i < group->figure_count; i++)
        if (p2p_test_tells_direction(group->figures[i].test) && is_judged(&group->figures[i]))
            call_witnesses(work, node, i);
    suspect parts = {.part = P2P_NODE};
    for (size_t i = 0; i < work->witness_count; i++)
        if (work->witnesses[i].loss > 0)
            sight(group, &parts, &work->evidence[i]);
    return parts;
}

static p2p_status compare_node(workspace *work, p2p_fleet_node *node)
{
    const p2p_fleet_group *group = work->group;
    node->standings = calloc(group->figure_count + 1, sizeof *node->standings);
    if (!node->standings)
        return p2p_out_of_memory();
    suspect even = {.part = P2P_NODE}, direct = {.part = P2P_NODE};
    for (size_t i = 0; i < group->figure_count; i++) {
        const p2p_fleet_figure *figure = &group->figures[i];
        reading all = read_part(work, node, i, P2P_UNKNOWN, P2P_UNKNOWN);
        node->standings[i] =
            (p2p_standing){(float)all.value,
                           (float)(p2p_test_is_latency(figure->test) ? 1 / all.share : all.share)};
        if (is_judged(figure))
            node->score = fmin(node->score, all.share);
        if (!is_slow(group, &all))
            continue;
        sight(group, &even, &all);
        if (!figure->via_host && figure->test->pattern == P2P_PATTERN_PAIRS)
            sight(group, &direct, &all);
    }
    suspect parts = find_slow_parts(work, node);
    if (parts.sightings > 0)
        node->score = fmin(node->score, parts.worst.share);
    /* A node that failed has been named for that, and one that was busy cannot be blamed. */
    if (node->verdict != P2P_VERDICT_PASS)
        return P2P_OK;
    /* A slow GPU also lowers totals, and on a small node the medians: the part comes first,
     * unless the node's direct pairs are as slow as it is. */
    bool evenly = direct.sightings > 0 &&
                  !(parts.sightings > 0 && parts.worst.share < direct.worst.share - TOLERANCE / 2);
    if (!evenly && parts.sightings > even.sightings)
        return report_parts(work, node);
    return even.sightings > 0
               ? report_slow(group, node, evenly ? &direct : &even, "it is evenly slow: ")
               : P2P_OK;
}

static void order_columns(workspace *work)
{
    const p2p_fleet_group *group = work->group;
    size_t placed = 0;
    for (size_t figure = 0; figure < group->figure_count; figure++) {
        for (size_t column = 0; column < group->column_count; column++)
            if (group->columns[column].figure == figure)
                work->by_figure[placed++] = column;
        work->figure_starts[figure + 1] = placed;
    }
}

static void set_figure_medians(workspace *work, p2p_fleet_node **nodes, size_t count)
{
    for (size_t figure = 0; figure < work->group->figure_count; figure++) {
        size_t found = 0;
        for (size_t i = 0; i < count; i++)
            if (!isnan(nodes[i]->standings[figure].value))
                work->values[found++] = nodes[i]->standings[figure].value;
        work->group->figures[figure].median = p2p_median(work->values, found);
    }
}

static p2p_status compare_all(workspace *work, p2p_fleet_node **nodes, size_t count)
{
    order_columns(work);
    for (size_t i = 0; i < count; i++)
        P2P_TRY(compare_node(work, nodes[i]));
    set_figure_medians(work, nodes, count);
    return P2P_OK;
}

p2p_status p2p_fleet_compare_speed(p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count)
{
    size_t room = P2P_MAX(group->column_count, count) + 1;
    size_t *indices = calloc(room + group->figure_count + 1, sizeof *indices);
    double *numbers = calloc(3 * room, sizeof *numbers);
    size_t gpus = nodes[0]->gpu_count; /* the same throughout a group */
    p2p_witness *witnesses = calloc(room, sizeof *witnesses);
    reading *readings = calloc(room + 2 * gpus, sizeof *readings);
    p2p_status status = indices && numbers && witnesses && readings ? P2P_OK : p2p_out_of_memory();
    if (status == P2P_OK) {
        workspace work = {.group = group,
                          .by_figure = indices,
                          .figure_starts = indices + room,
                          .shares = numbers,
                          .spreads = numbers + room,
                          .values = numbers + 2 * room,
                          .witnesses = witnesses,
                          .evidence = readings,
                          .sent = readings + room,
                          .received = readings + room + gpus};
        status = compare_all(&work, nodes, count);
    }
    free(indices);
    free(numbers);
    free(witnesses);
    free(readings);
    return status;
}
