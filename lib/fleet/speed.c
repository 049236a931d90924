/* Each node's figures against the same figures of its group. This finds what no run can see by
 * itself: a node that is evenly slow, and a component that is slow by less than its own rules
 * allow. */
#include "fleet/steps.h"

#include "compare/attribution.h"
#include "model/stats.h"
#include "store/cell.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>

/* The median of what a node reaches in some columns of one figure. */
typedef struct node_rate {
    const p2p_fleet_figure *figure;
    size_t count, column; /* one of them */
    double value, share, spread;
    bool of_one_pair;
    bool barely_sampled;        /* it rests on one or two samples, or on one moment of the host */
    const p2p_low_samples *low; /* set if `value` is that of low samples, and not the headline */
} node_rate;

typedef struct workspace {
    const p2p_fleet_group *group;
    p2p_fleet_node *node;
    bool skip_failed;  /* leave out what the node's own failures explain */
    bool against_best; /* compare one-way rates with the fastest node's, not with the reference */
    double *shares, *spreads, *values;
    p2p_low_samples *lows; /* by column */
    /* Each of the node's results of single links, and what shows it to be slow. */
    p2p_compared *results;
    node_rate *evidence;
    size_t result_count;
    node_rate *sent, *received; /* by GPU, in the current figure; read when first needed */
} workspace;

static bool is_explained(const p2p_fleet_node *node, const p2p_fleet_column *column)
{
    for (int gpu = 0; gpu < (int)node->gpu_count && column->involves_all; gpu++)
        if (node->gpus[gpu].failed)
            return true;
    return (column->src >= 0 && node->gpus[column->src].failed) ||
           (column->dst >= 0 && node->gpus[column->dst].failed);
}

/* The node's value over what it is held to; NAN if the column does not count. */
static double share_at(const workspace *work, size_t at)
{
    const p2p_fleet_column *column = &work->group->columns[at];
    if (work->skip_failed && is_explained(work->node, column))
        return NAN;
    return p2p_fleet_result_at(work->node, at).value /
           (work->against_best ? column->best : column->reference);
}

static bool counts(const workspace *work, const p2p_fleet_figure *figure)
{
    return p2p_fleet_figure_is_judged(figure) &&
           (!work->against_best || figure->test->pattern->alone);
}

/* The columns from the GPU `src` and to the GPU `dst`; P2P_UNKNOWN stands for any end. */
static node_rate median_rate(const workspace *work, const p2p_fleet_figure *figure, int src,
                             int dst)
{
    node_rate found = {.figure = figure};
    for (size_t i = 0; i < figure->column_count; i++) {
        size_t at = figure->columns[i];
        const p2p_fleet_column *column = &work->group->columns[at];
        if ((src >= 0 && src != column->src) || (dst >= 0 && dst != column->dst) ||
            isnan(share_at(work, at)))
            continue;
        found.column = at;
        work->values[found.count] = work->node->results[at].value;
        work->shares[found.count] = share_at(work, at);
        work->spreads[found.count++] = column->spread;
    }
    found.barely_sampled = work->node->barely_sampled && (found.count <= 2 || figure->via_host);
    found.value = p2p_median(work->values, found.count);
    found.share = p2p_median(work->shares, found.count);
    found.spread = p2p_median(work->spreads, found.count);
    return found;
}

/* Faults spread a fleet's rates too, so for a one-way rate the spread counts only up to a point. */
static double allowed_loss(const node_rate *rate)
{
    bool alone = rate->figure->test->pattern->alone;
    double tolerance = rate->figure->via_host ? p2p_thresholds.fleet_host_tolerance
                                              : p2p_thresholds.fleet_tolerance;
    double for_spread = fmin(p2p_thresholds.fleet_sigmas * rate->spread,
                             alone ? p2p_thresholds.fleet_most_spread * tolerance : 1);
    if (rate->barely_sampled)
        for_spread = fmax(for_spread,
                          -expm1(-p2p_thresholds.regression_sigmas *
                                 (rate->figure->via_host ? p2p_thresholds.deviation_one_host_sample
                                                         : p2p_thresholds.deviation_one_sample)));
    return fmax(for_spread,
                tolerance * (rate->of_one_pair || !alone ? p2p_thresholds.fleet_wider : 1));
}

static bool is_slow(const node_rate *rate)
{
    return rate->share < 1 - allowed_loss(rate);
}

static node_rate rate_at(const workspace *work, size_t at)
{
    const p2p_fleet_column *column = &work->group->columns[at];
    return (node_rate){.figure = &work->group->figures[column->figure],
                       .count = 1,
                       .column = at,
                       .barely_sampled = work->node->barely_sampled &&
                                         p2p_fleet_result_at(work->node, at).samples.count < 3,
                       .value = p2p_fleet_result_at(work->node, at).value,
                       .share = share_at(work, at),
                       .spread = column->spread,
                       .of_one_pair =
                           column->src >= 0 && column->dst >= 0 && column->src != column->dst};
}

static p2p_status find_low_samples(const workspace *work)
{
    for (size_t at = 0; at < work->group->column_count; at++) {
        const p2p_fleet_column *column = &work->group->columns[at];
        node_rate own = rate_at(work, at);
        own.of_one_pair =
            false; /* the count guards against chance, so the tolerance need not be wider */
        /* Where even healthy nodes' samples spread, some lie far below the 10th percentile. */
        double for_jitter =
            column->variability == P2P_SAMPLES_STEADY
                ? p2p_thresholds.regression_sigmas * (1 - column->reference_p10 / column->reference)
                : 0;
        double usual = work->against_best || isnan(own.share) ? NAN : column->reference_p10;
        work->lows[at] = p2p_count_low_samples(column->src, column->dst, column->variability,
                                               p2p_fleet_result_at(work->node, at).samples, usual,
                                               fmax(allowed_loss(&own), for_jitter));
    }
    return p2p_test_low_samples(work->lows, work->group->column_count, (int)work->node->gpu_count);
}

/* The slower of the GPUs at the ends of a pair's column, each by its median. */
static const node_rate *slower_gpu(workspace *work, const p2p_fleet_figure *figure,
                                   const p2p_fleet_column *column)
{
    node_rate *sent = &work->sent[column->src], *received = &work->received[column->dst];
    if (sent->count == 0)
        *sent = median_rate(work, figure, column->src, P2P_UNKNOWN);
    if (received->count == 0)
        *received = median_rate(work, figure, P2P_UNKNOWN, column->dst);
    return sent->share < received->share ? sent : received;
}

/* Whether a column is slow: by itself, or a little and with the rest of its GPU, or in too many of
 * its samples. */
static bool find_evidence(workspace *work, size_t at, node_rate *evidence)
{
    const p2p_fleet_column *column = &work->group->columns[at];
    *evidence = rate_at(work, at);
    bool one_way = p2p_test_tells_direction(evidence->figure->test);
    if (one_way && is_slow(evidence))
        return true;
    if (one_way && evidence->of_one_pair &&
        evidence->share < 1 - p2p_thresholds.fleet_tolerance / 2) {
        const node_rate *gpu = slower_gpu(work, evidence->figure, column);
        if (gpu->count > 1 && is_slow(gpu)) {
            *evidence = *gpu;
            return true;
        }
    }
    evidence->low = &work->lows[at];
    evidence->value = evidence->low->rate;
    evidence->share = evidence->value / column->reference;
    return evidence->low->significant;
}

static void compare_columns(workspace *work, const p2p_fleet_figure *figure)
{
    for (size_t gpu = 0; gpu < work->node->gpu_count; gpu++)
        work->sent[gpu].count = work->received[gpu].count = 0;
    for (size_t i = 0; i < figure->column_count; i++) {
        size_t at = figure->columns[i];
        const p2p_fleet_column *column = &work->group->columns[at];
        if (isnan(share_at(work, at)) || column->involves_all)
            continue;
        node_rate *evidence = &work->evidence[work->result_count];
        double loss = 0;
        if (find_evidence(work, at, evidence))
            loss = 1 - (evidence->low ? evidence->share : share_at(work, at));
        work->results[work->result_count++] =
            (p2p_compared){.seen = {column->src, column->dst, .weight = loss},
                           .test = figure->test,
                           .path = column->path,
                           .distance = column->distance};
    }
}

/* A component of a node, its lowest rate, and how many figures show it slow. */
typedef struct slow_component {
    p2p_component component;
    node_rate worst;
    int slow_count;
    bool several_figures;
    bool direct; /* one of them does not pass through host memory */
} slow_component;

/* A low headline is better evidence than low samples. */
static void add_evidence(slow_component *found, const node_rate *rate)
{
    found->several_figures |= found->slow_count > 0 && rate->figure != found->worst.figure;
    bool same_kind = !rate->low == !found->worst.low;
    if (found->slow_count++ == 0 || (same_kind ? rate->share < found->worst.share : !rate->low))
        found->worst = *rate;
    found->direct |= !rate->figure->via_host;
}

static p2p_status report_slow(const workspace *work, const slow_component *found, const char *lead)
{
    p2p_fleet_node *node = work->node;
    const node_rate *rate = &found->worst;
    const p2p_fleet_column *column = &work->group->columns[rate->column];
    const p2p_fleet_figure *figure = &work->group->figures[column->figure];
    /* A lone figure through host memory may have met other traffic, and a lone fast node may be the
     * odd one. */
    bool sure =
        work->group->one_model && (found->direct || found->several_figures) && !work->against_best;
    p2p_finding *finding =
        p2p_fleet_add_finding(node, &p2p_rule_fleet_slow, sure ? P2P_FAIL : P2P_WARN);
    if (!finding)
        return P2P_ERR_MEMORY;
    if (found->component.from != P2P_UNKNOWN)
        p2p_fleet_name_gpu(finding, &node->gpus[found->component.from]);
    if (found->component.to != P2P_UNKNOWN)
        p2p_fleet_name_gpu(finding, &node->gpus[found->component.to]);
    P2P_TEXT(finding->evidence, "%s%s%s (%s) reaches %s GB/s (%.0f%%); %s %s", lead,
             rate->low ? p2p_low_samples_lead(rate->low) : "", figure->test->name, figure->path,
             p2p_figure_label(rate->value).text, 100 * rate->share,
             work->against_best ? "the fastest similar node reaches"
                                : "healthy similar nodes reach",
             p2p_figure_label(rate->value / rate->share).text);
    return p2p_fleet_note_faulty(node, column);
}

/* One finding for each slow component. It clears the weights of the results. */
static p2p_status report_components(workspace *work)
{
    p2p_compared *results = work->results;
    P2P_TRY(p2p_attribute(results, work->result_count, (int)work->node->gpu_count, NULL));
    for (size_t first = 0; first < work->result_count; first++) {
        if (results[first].seen.weight == 0)
            continue;
        slow_component found = {.component = results[first].component};
        for (size_t i = first; i < work->result_count; i++)
            if (results[i].seen.weight > 0 &&
                p2p_component_equal(results[i].component, found.component)) {
                add_evidence(&found, &work->evidence[i]);
                results[i].seen.weight = 0;
            }
        P2P_TRY(report_slow(work, &found, ""));
    }
    return P2P_OK;
}

/* Two-way rates of healthy nodes differ by pair, so only their low samples can name a component.
 * The result is of all the slow components together. */
static p2p_status find_slow_components(workspace *work, slow_component *components)
{
    const p2p_fleet_group *group = work->group;
    P2P_TRY(find_low_samples(work));
    work->result_count = 0;
    for (size_t i = 0; i < group->figure_count; i++)
        if (counts(work, &group->figures[i]))
            compare_columns(work, &group->figures[i]);
    *components = (slow_component){.component = P2P_NODE};
    for (size_t i = 0; i < work->result_count; i++)
        if (work->results[i].seen.weight > 0)
            add_evidence(components, &work->evidence[i]);
    return P2P_OK;
}

static p2p_status report_node(workspace *work)
{
    const p2p_fleet_group *group = work->group;
    slow_component even = {.component = P2P_NODE}, direct = {.component = P2P_NODE}, components;
    for (size_t i = 0; i < group->figure_count; i++) {
        const p2p_fleet_figure *figure = &group->figures[i];
        if (!counts(work, figure))
            continue;
        node_rate all = median_rate(work, figure, P2P_UNKNOWN, P2P_UNKNOWN);
        if (is_slow(&all))
            add_evidence(&even, &all);
        if (is_slow(&all) && !figure->via_host && figure->test->pattern->alone)
            add_evidence(&direct, &all);
    }
    P2P_TRY(find_slow_components(work, &components));
    /* A slow GPU also lowers totals, and on a small node the medians: the component comes first,
     * unless the node's direct pairs are as slow as it is. */
    bool evenly =
        direct.slow_count > 0 &&
        !(components.slow_count > 0 &&
          components.worst.share < direct.worst.share - p2p_thresholds.fleet_tolerance / 2);
    if (!evenly && components.slow_count > even.slow_count)
        return report_components(work);
    return even.slow_count > 0 ? report_slow(work, evenly ? &direct : &even, "it is evenly slow: ")
                               : P2P_OK;
}

static p2p_status compare_node(workspace *work, p2p_fleet_node *node)
{
    work->node = node;
    slow_component components;
    P2P_TRY(find_slow_components(work, &components));
    if (components.slow_count > 0)
        node->score = fmin(node->score, components.worst.share);
    size_t findings = node->finding_count;
    work->skip_failed = true;
    P2P_TRY(report_node(work));
    work->against_best = true;
    return node->finding_count == findings ? report_node(work) : P2P_OK;
}

p2p_status p2p_fleet_compare_speed(const p2p_fleet_group *group, p2p_fleet_node **nodes,
                                   size_t count)
{
    size_t room = group->column_count + 1, gpus = (size_t)group->gpus_used;
    double *numbers = calloc(3 * room, sizeof *numbers);
    p2p_low_samples *lows = calloc(room, sizeof *lows);
    p2p_compared *results = calloc(room, sizeof *results);
    node_rate *rates = calloc(room + 2 * gpus, sizeof *rates);
    p2p_status status = numbers && lows && results && rates ? P2P_OK : p2p_out_of_memory();
    for (size_t i = 0; i < count && status == P2P_OK; i++) {
        workspace work = {.group = group,
                          .shares = numbers,
                          .spreads = numbers + room,
                          .values = numbers + 2 * room,
                          .lows = lows,
                          .results = results,
                          .evidence = rates,
                          .sent = rates + room,
                          .received = rates + room + gpus};
        status = compare_node(&work, nodes[i]);
    }
    free(numbers);
    free(lows);
    free(results);
    free(rates);
    return status;
}
