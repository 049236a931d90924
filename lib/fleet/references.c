/* What a healthy node of a group reaches in each column, going by the nodes that passed. */
#include "fleet/fleet.h"

#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#define MAD_TO_SIGMA 1.4826
#define ROUNDING 1e-9 /* in a sum of weights */

/* Each host has one vote, which its runs share: a suspect is often measured again and again. */
typedef struct vote {
    double value, weight;
} vote;

static int by_host(const void *a, const void *b)
{
    return strcasecmp((*(p2p_fleet_node *const *)a)->host, (*(p2p_fleet_node *const *)b)->host);
}

static int by_value(const void *left, const void *right)
{
    const vote *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

/* Gives each node its weight; one that did not pass has none. */
static void weigh(p2p_fleet_node **nodes, size_t count, double *weights)
{
    qsort((void *)nodes, count, sizeof(p2p_fleet_node *), by_host);
    for (size_t start = 0, end = 0; start < count; start = end) {
        int passed = 0;
        for (; end < count && by_host((void *)&nodes[start], (void *)&nodes[end]) == 0; end++)
            passed += nodes[end]->verdict == P2P_VERDICT_PASS;
        for (size_t i = start; i < end; i++)
            weights[i] = nodes[i]->verdict == P2P_VERDICT_PASS ? 1.0 / passed : 0;
    }
}

/* The first of the sorted votes that takes their weight past `share` of the whole. */
static double value_past(const vote *votes, size_t count, double share)
{
    double left = 0;
    for (size_t i = 0; i < count; i++)
        left += share * votes[i].weight;
    size_t at = 0;
    while (at + 1 < count && (left -= votes[at].weight) >= 0)
        at++;
    return votes[at].value;
}

/* With an even count the better of the middle two counts, so that of two nodes one is named. No
 * chance makes a link between GPUs faster than it is, so there the upper quartile is the reference,
 * and a fault that most nodes share is found too. */
static void set_reference(const p2p_fleet_figure *figure, vote *votes, size_t count,
                          p2p_fleet_column *column)
{
    bool one_link = figure->test->pattern->alone && !figure->via_host && column->src != column->dst;
    qsort(votes, count, sizeof *votes, by_value);
    double median = value_past(votes, count, 0.5 + ROUNDING);
    column->reference = (float)(one_link ? value_past(votes, count, 0.75 - ROUNDING) : median);
    column->spread = 0;
    /* Healthy NVLinks all reach the same rate, so any spread among them comes from faults. */
    if ((double)count < p2p_thresholds.fleet_fewest_for_spread ||
        (one_link && p2p_path_is_nvlink(column->path)))
        return;
    for (size_t i = 0; i < count; i++)
        votes[i].value = fabs(votes[i].value / median - 1);
    qsort(votes, count, sizeof *votes, by_value);
    column->spread = (float)(MAD_TO_SIGMA * value_past(votes, count, 0.5 - ROUNDING));
}

static void set_references(p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count,
                           double *weights, vote *votes)
{
    weigh(nodes, count, weights);
    for (size_t at = 0; at < group->column_count; at++) {
        size_t found = 0;
        for (size_t i = 0; i < count; i++)
            if (weights[i] > 0 && !isnan(p2p_fleet_value(nodes[i], at)))
                votes[found++] = (vote){p2p_fleet_value(nodes[i], at), weights[i]};
        if (found > 0)
            set_reference(&group->figures[group->columns[at].figure], votes, found,
                          &group->columns[at]);
    }
}

p2p_status p2p_fleet_set_references(p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count)
{
    double *weights = calloc(count + 1, sizeof *weights);
    vote *votes = calloc(count + 1, sizeof *votes);
    bool ready = weights && votes;
    if (ready)
        set_references(group, nodes, count, weights, votes);
    free(weights);
    free(votes);
    return ready ? P2P_OK : p2p_out_of_memory();
}
