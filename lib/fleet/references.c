/* What a healthy node of a group reaches in each column, going by the nodes that passed. */
#include "fleet/steps.h"

#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#define MAD_TO_SIGMA 1.4826
#define ROUNDING 1e-9 /* in a sum of weights */

/* Each host has one vote, which its runs share: a suspect is often measured again and again. */
typedef struct vote {
    double value, weight;
    bool usual_driver;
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

/* A node's share of its host's runs, and of those among them that passed. */
typedef struct weight {
    double of_all, of_passed;
} weight;

/* Returns the number of hosts. */
static size_t weigh(p2p_fleet_node **nodes, size_t count, weight *weights)
{
    size_t hosts = 0;
    qsort((void *)nodes, count, sizeof(p2p_fleet_node *), by_host);
    for (size_t start = 0, end = 0; start < count; start = end) {
        int runs = 0, passed = 0;
        for (; end < count && by_host((void *)&nodes[start], (void *)&nodes[end]) == 0; end++) {
            runs += !nodes[end]->superseded;
            passed += !nodes[end]->superseded && nodes[end]->verdict == P2P_VERDICT_PASS;
        }
        hosts += runs > 0;
        for (size_t i = start; i < end; i++)
            if (!nodes[i]->superseded)
                weights[i] =
                    (weight){1.0 / runs, nodes[i]->verdict == P2P_VERDICT_PASS ? 1.0 / passed : 0};
    }
    return hosts;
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

/* What the fastest host reaches, or in a large group the second fastest, since one odd run must not
 * fail all the others. 0 if so many do not have the group's usual driver: another may be faster. */
static double value_of_fastest(const p2p_fleet_group *group, const vote *votes, size_t count)
{
    double wanted = (double)group->host_count > p2p_thresholds.fleet_hosts_for_one ? 2 : 1,
           hosts = 0;
    while (count-- > 0) {
        hosts += votes[count].usual_driver ? votes[count].weight : 0;
        if (hosts + ROUNDING >= wanted)
            return votes[count].value;
    }
    return 0;
}

/* A one-way rate between GPUs or within one. */
static bool is_one_gpu_link(const p2p_fleet_group *group, const p2p_fleet_column *column)
{
    const p2p_fleet_figure *figure = &group->figures[column->figure];
    return figure->test->pattern->alone && !figure->via_host && !p2p_test_is_latency(figure->test);
}

/* With an even count the better of the middle two counts, so that of two nodes one is named. Chance
 * does not make a link between GPUs faster than it is, so there the faster nodes are the reference,
 * and a fault that most nodes share is found too. Of NVLink, one or two hosts are proof enough,
 * except in other tools' rougher results. */
static double reference_of(const p2p_fleet_group *group, const p2p_fleet_column *column,
                           const vote *votes, size_t count)
{
    if (!is_one_gpu_link(group, column))
        return value_past(votes, count, 0.5 + ROUNDING);
    double high = value_past(votes, count, p2p_thresholds.fleet_quantile - ROUNDING);
    bool exact = p2p_path_is_nvlink(column->path) && group->source != P2P_SOURCE_IMPORTED;
    double fastest = exact ? value_of_fastest(group, votes, count) : 0;
    return fastest > 0 ? fmax(fastest, value_past(votes, count, 0.5 + ROUNDING)) : high;
}

/* It overwrites the sorted votes. */
static double spread_of(const p2p_fleet_group *group, const p2p_fleet_column *column, vote *votes,
                        size_t count)
{
    /* Healthy NVLinks all reach the same rate, so any spread among them comes from faults. */
    if ((double)count < p2p_thresholds.fleet_fewest_for_spread ||
        (is_one_gpu_link(group, column) && p2p_path_is_nvlink(column->path)))
        return 0;
    double median = value_past(votes, count, 0.5 + ROUNDING);
    for (size_t i = 0; i < count; i++)
        votes[i].value = fabs(votes[i].value / median - 1);
    qsort(votes, count, sizeof *votes, by_value);
    return MAD_TO_SIGMA * value_past(votes, count, 0.5 - ROUNDING);
}

typedef struct voters {
    p2p_fleet_node **nodes;
    size_t count;
    weight *weights;
    vote *votes;
} voters;

/* Sorts the votes on one column's values, or on their 10th percentiles, and returns their number.
 */
static size_t collect_votes(const voters *all, size_t column, bool p10)
{
    size_t found = 0;
    for (size_t i = 0; i < all->count; i++) {
        p2p_fleet_result result = p2p_fleet_result_at(all->nodes[i], column);
        double value = p10 ? result.samples.p10 : result.value;
        if (all->weights[i].of_passed > 0 && !isnan(value))
            all->votes[found++] =
                (vote){value, all->weights[i].of_passed, !all->nodes[i]->other_driver};
    }
    qsort(all->votes, found, sizeof *all->votes, by_value);
    return found;
}

static void set_column(p2p_fleet_group *group, const voters *all, size_t at)
{
    p2p_fleet_column *column = &group->columns[at];
    for (size_t i = 0; i < all->count; i++)
        if (!all->nodes[i]->lacks_links && !isnan(p2p_fleet_result_at(all->nodes[i], at).value))
            column->hosts += (float)all->weights[i].of_all;
    size_t count = collect_votes(all, at, false);
    if (count == 0)
        return;
    column->reference = (float)reference_of(group, column, all->votes, count);
    column->best = (float)all->votes[count - 1].value;
    column->spread = (float)spread_of(group, column, all->votes, count);
    count = column->variability == P2P_SAMPLES_NOT_JUDGED ? 0 : collect_votes(all, at, true);
    if (count > 0)
        column->reference_p10 = (float)value_past(
            all->votes, count, is_one_gpu_link(group, column) ? 0.75 : 0.5 + ROUNDING);
}

p2p_status p2p_fleet_set_references(p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count)
{
    voters all = {nodes, count, calloc(count + 1, sizeof(weight)), calloc(count + 1, sizeof(vote))};
    bool ready = all.weights && all.votes;
    if (ready)
        group->host_count = weigh(nodes, count, all.weights);
    for (size_t at = 0; ready && at < group->column_count; at++)
        set_column(group, &all, at);
    free(all.weights);
    free(all.votes);
    return ready ? P2P_OK : p2p_out_of_memory();
}
