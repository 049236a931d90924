/* What each node reaches in each figure, and its score. */
#include "fleet/steps.h"

#include "model/stats.h"

#include <math.h>
#include <stdlib.h>

/* `scratch` has room for three numbers for each column. */
static p2p_node_figure summarize_figure(const p2p_fleet_group *group,
                                        const p2p_fleet_figure *figure, const p2p_fleet_node *node,
                                        double *scratch)
{
    double *values = scratch, *medians = values + figure->column_count,
           *shares = medians + figure->column_count;
    size_t value_count = 0, median_count = 0, share_count = 0;
    p2p_node_figure found = {.worst_share = NAN};
    for (size_t i = 0; i < figure->column_count; i++) {
        size_t at = figure->columns[i];
        p2p_fleet_result result = p2p_fleet_result_at(node, at);
        double share = result.value / group->columns[at].reference;
        share = p2p_test_is_latency(figure->test) ? 1 / share : share;
        if (!isnan(result.value))
            values[value_count++] = result.value;
        if (!isnan(result.samples.median))
            medians[median_count++] = result.samples.median;
        if (isnan(share))
            continue;
        shares[share_count++] = share;
        if (!(found.worst_share <= share)) {
            found.worst_share = (float)share;
            found.worst_column = at;
        }
    }
    found.value = (float)p2p_median(values, value_count);
    found.sample_median = (float)p2p_median(medians, median_count);
    found.share = (float)p2p_median(shares, share_count);
    return found;
}

static p2p_status score_node(const p2p_fleet_group *group, p2p_fleet_node *node, double *scratch)
{
    node->figures = calloc(group->figure_count + 1, sizeof *node->figures);
    if (!node->figures)
        return p2p_out_of_memory();
    for (size_t i = 0; i < group->figure_count; i++) {
        node->figures[i] = summarize_figure(group, &group->figures[i], node, scratch);
        if (p2p_fleet_figure_is_judged(&group->figures[i]))
            node->score = fmin(node->score, node->figures[i].share);
    }
    return P2P_OK;
}

p2p_status p2p_fleet_score(p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count)
{
    double *scratch = calloc(3 * group->column_count + count + 1, sizeof *scratch);
    p2p_status status = scratch ? P2P_OK : p2p_out_of_memory();
    for (size_t i = 0; i < count && status == P2P_OK; i++)
        status = score_node(group, nodes[i], scratch);
    for (size_t figure = 0; figure < group->figure_count && status == P2P_OK; figure++) {
        size_t found = 0;
        for (size_t i = 0; i < count; i++)
            if (!nodes[i]->superseded && !isnan(nodes[i]->figures[figure].value))
                scratch[found++] = nodes[i]->figures[figure].value;
        group->figures[figure].median = p2p_median(scratch, found);
    }
    free(scratch);
    return status;
}
