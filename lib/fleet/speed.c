/* Each node's figures against the same figures of its group. This finds what no run can see by
 * itself: a node that is evenly slow, and a component that is slow by less than its own rules
 * allow. */
#include "fleet/fleet.h"

#include "compare/attribution.h"
#include "model/stats.h"
#include "store/cell.h"
#include "verdict/summary.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>

/* The median of what a node reaches in some columns of one figure. */
typedef struct node_rate {
    size_t figure;
    size_t count;
    double value, share, spread;
    bool of_one_pair;
} node_rate;

typedef struct workspace {
    p2p_fleet_group *group;
    size_t *by_figure;     /* the columns, ordered by their figure */
    size_t *figure_starts; /* where each figure begins in that, and where the last ends */
    double *shares, *spreads, *values;
    /* Of the current node: each of its one-way results, and what shows it to be slow. */
    p2p_compared *results;
    node_rate *evidence;
    size_t result_count;
    node_rate *sent, *received; /* by GPU, in the current figure; read when first needed */
} workspace;

/* Latencies and pageable copies vary too much between healthy nodes. */
static bool is_judged(const p2p_fleet_figure *figure)
{
    return p2p_test_unit(figure->test) == P2P_UNIT_GBS &&
           figure->test->op->judged != P2P_JUDGED_NOT_ON_SPEED;
}

/* The columns from the GPU `src` and to the GPU `dst`; P2P_UNKNOWN stands for any end. */
static node_rate median_rate(const workspace *work, const p2p_fleet_node *node, size_t figure,
                             int src, int dst)
{
    node_rate found = {.figure = figure};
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

static bool is_slow(const p2p_fleet_group *group, const node_rate *rate)
{
    const p2p_fleet_figure *figure = &group->figures[rate->figure];
    double tolerance =
        figure->via_host ? p2p_thresholds.fleet_host_tolerance : p2p_thresholds.fleet_tolerance;
    if (rate->of_one_pair || !figure->test->pattern->alone)
        tolerance *= p2p_thresholds.fleet_wider;
    return is_judged(figure) &&
           rate->share < 1 - fmax(tolerance, p2p_thresholds.fleet_sigmas * rate->spread);
}

/* The evidence for one low column: its GPU's median if that is low too, else itself. */
static node_rate evidence_for(workspace *work, const p2p_fleet_node *node, size_t at)
{
    const p2p_fleet_column *column = &work->group->columns[at];
    bool two_gpus = column->src >= 0 && column->dst >= 0 && column->src != column->dst;
    node_rate own = {column->figure,   1,
                     node->values[at], node->values[at] / column->reference,
                     column->spread,   two_gpus};
    if (!two_gpus || is_slow(work->group, &own))
        return own;
    node_rate *sent = &work->sent[column->src], *received = &work->received[column->dst];
    if (sent->count == 0)
        *sent = median_rate(work, node, column->figure, column->src, P2P_UNKNOWN);
    if (received->count == 0)
        *received = median_rate(work, node, column->figure, P2P_UNKNOWN, column->dst);
    const node_rate *gpu = sent->share < received->share ? sent : received;
    return gpu->count > 1 ? *gpu : own;
}

static void compare_columns(workspace *work, const p2p_fleet_node *node, size_t figure)
{
    for (size_t gpu = 0; gpu < node->gpu_count; gpu++)
        work->sent[gpu].count = work->received[gpu].count = 0;
    for (size_t i = work->figure_starts[figure]; i < work->figure_starts[figure + 1]; i++) {
        size_t at = work->by_figure[i];
        const p2p_fleet_column *column = &work->group->columns[at];
        double loss = 1 - p2p_fleet_value(node, at) / column->reference;
        if (isnan(loss) || (column->src < 0 && column->dst < 0))
            continue;
        node_rate *evidence = &work->evidence[work->result_count];
        if (loss > p2p_thresholds.fleet_tolerance / 2)
            *evidence = evidence_for(work, node, at);
        bool bad = loss > p2p_thresholds.fleet_tolerance / 2 && is_slow(work->group, evidence);
        work->results[work->result_count++] =
            (p2p_compared){.seen = {column->src, column->dst, bad ? loss : 0},
                           .test = work->group->figures[figure].test,
                           .path = column->path,
                           .distance = column->distance};
    }
}

/* A component of a node, its lowest rate, and how many figures show it slow. */
typedef struct suspect {
    p2p_component component;
    node_rate worst;
    int slow_count;
    bool direct; /* one of them does not pass through host memory */
} suspect;

static void add_evidence(const p2p_fleet_group *group, suspect *found, const node_rate *rate)
{
    if (found->slow_count++ == 0 || rate->share < found->worst.share)
        found->worst = *rate;
    found->direct |= !group->figures[rate->figure].via_host;
}

static p2p_status report_slow(const p2p_fleet_group *group, p2p_fleet_node *node,
                              const suspect *found, const char *lead)
{
    const node_rate *rate = &found->worst;
    const p2p_fleet_figure *figure = &group->figures[rate->figure];
    /* A lone figure through host memory may have met other traffic. */
    bool sure = group->one_model && (found->direct || found->slow_count > 1);
    p2p_finding *finding =
        p2p_fleet_add_finding(node, &p2p_rule_fleet_slow, sure ? P2P_FAIL : P2P_WARN);
    if (!finding)
        return P2P_ERR_MEMORY;
    if (found->component.from != P2P_UNKNOWN)
        p2p_fleet_name_gpu(finding, &node->gpus[found->component.from]);
    if (found->component.to != P2P_UNKNOWN)
        p2p_fleet_name_gpu(finding, &node->gpus[found->component.to]);
    P2P_TEXT(finding->evidence, "%s%s (%s) reaches %s GB/s, %.0f%% of the %s of %zu similar node%s",
             lead, figure->test->name, figure->path, p2p_figure_label(rate->value).text,
             100 * rate->share, p2p_figure_label(rate->value / rate->share).text,
             group->node_count - 1, p2p_plural(group->node_count - 1));
    return P2P_OK;
}

/* One finding for each slow component. It clears the weights of the results. */
static p2p_status report_components(workspace *work, p2p_fleet_node *node)
{
    p2p_compared *results = work->results;
    P2P_TRY(p2p_attribute(results, work->result_count, (int)node->gpu_count));
    for (size_t first = 0; first < work->result_count; first++) {
        if (results[first].seen.weight == 0)
            continue;
        suspect found = {.component = results[first].component};
        for (size_t i = first; i < work->result_count; i++)
            if (results[i].seen.weight > 0 &&
                p2p_component_equal(results[i].component, found.component)) {
                add_evidence(work->group, &found, &work->evidence[i]);
                results[i].seen.weight = 0;
            }
        P2P_TRY(report_slow(work->group, node, &found, ""));
    }
    return P2P_OK;
}

/* Two-way rates of healthy nodes differ by pair, so only one-way rows can name a component. The
 * result is of all the slow components together. */
static suspect find_slow_components(workspace *work, const p2p_fleet_node *node)
{
    const p2p_fleet_group *group = work->group;
    work->result_count = 0;
    for (size_t i = 0; i < group->figure_count; i++)
        if (p2p_test_tells_direction(group->figures[i].test) && is_judged(&group->figures[i]))
            compare_columns(work, node, i);
    suspect components = {.component = P2P_NODE};
    for (size_t i = 0; i < work->result_count; i++)
        if (work->results[i].seen.weight > 0)
            add_evidence(group, &components, &work->evidence[i]);
    return components;
}

static p2p_status compare_node(workspace *work, p2p_fleet_node *node)
{
    const p2p_fleet_group *group = work->group;
    node->figures = calloc(group->figure_count + 1, sizeof *node->figures);
    if (!node->figures)
        return p2p_out_of_memory();
    suspect even = {.component = P2P_NODE}, direct = {.component = P2P_NODE};
    for (size_t i = 0; i < group->figure_count; i++) {
        const p2p_fleet_figure *figure = &group->figures[i];
        node_rate all = median_rate(work, node, i, P2P_UNKNOWN, P2P_UNKNOWN);
        node->figures[i] = (p2p_node_figure){
            (float)all.value,
            (float)(p2p_test_is_latency(figure->test) ? 1 / all.share : all.share)};
        if (is_judged(figure))
            node->score = fmin(node->score, all.share);
        if (!is_slow(group, &all))
            continue;
        add_evidence(group, &even, &all);
        if (!figure->via_host && figure->test->pattern->alone)
            add_evidence(group, &direct, &all);
    }
    suspect components = find_slow_components(work, node);
    if (components.slow_count > 0)
        node->score = fmin(node->score, components.worst.share);
    /* A node that failed has been named for that, and one that was busy cannot be blamed. */
    if (node->verdict != P2P_VERDICT_PASS)
        return P2P_OK;
    /* A slow GPU also lowers totals, and on a small node the medians: the component comes first,
     * unless the node's direct pairs are as slow as it is. */
    bool evenly =
        direct.slow_count > 0 &&
        !(components.slow_count > 0 &&
          components.worst.share < direct.worst.share - p2p_thresholds.fleet_tolerance / 2);
    if (!evenly && components.slow_count > even.slow_count)
        return report_components(work, node);
    return even.slow_count > 0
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
            if (!isnan(nodes[i]->figures[figure].value))
                work->values[found++] = nodes[i]->figures[figure].value;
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
    p2p_compared *results = calloc(room, sizeof *results);
    node_rate *rates = calloc(room + 2 * gpus, sizeof *rates);
    p2p_status status = indices && numbers && results && rates ? P2P_OK : p2p_out_of_memory();
    if (status == P2P_OK) {
        workspace work = {.group = group,
                          .by_figure = indices,
                          .figure_starts = indices + room,
                          .shares = numbers,
                          .spreads = numbers + room,
                          .values = numbers + 2 * room,
                          .results = results,
                          .evidence = rates,
                          .sent = rates + room,
                          .received = rates + room + gpus};
        status = compare_all(&work, nodes, count);
    }
    free(indices);
    free(numbers);
    free(results);
    free(rates);
    return status;
}
