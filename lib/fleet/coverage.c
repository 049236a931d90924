/* Nodes that escaped the comparison because they measured less than similar nodes, or otherwise. */
#include "fleet/steps.h"

#include "verdict/summary.h"

#include <math.h>
#include <string.h>

/* Whether at least half of the group has the figure, and the node has none of it in common with
 * another host. Another size or route is another column. */
static bool lacks_figure(const p2p_fleet_group *group, const p2p_fleet_figure *figure,
                         const p2p_fleet_node *node)
{
    const double rounding = 1e-3;
    bool common = false;
    for (size_t i = 0; i < figure->column_count; i++) {
        double hosts = group->columns[figure->columns[i]].hosts;
        bool own = !isnan(p2p_fleet_result_at(node, figure->columns[i]).value);
        if (own && hosts > 1 + rounding)
            return false;
        common |= !own && 2 * hosts + rounding >= (double)group->host_count;
    }
    return common;
}

static p2p_status report_missing_figures(const p2p_fleet_group *group, p2p_fleet_node *node)
{
    const p2p_fleet_figure *first = NULL;
    size_t missing = 0;
    for (const p2p_fleet_figure *figure = group->figures;
         figure && figure < group->figures + group->figure_count; figure++)
        if (p2p_fleet_figure_is_judged(figure) && lacks_figure(group, figure, node) &&
            missing++ == 0)
            first = figure;
    if (!first)
        return P2P_OK;
    p2p_finding *finding = p2p_fleet_add_finding(node, &p2p_rule_fleet_partial, P2P_WARN);
    if (!finding)
        return P2P_ERR_MEMORY;
    P2P_TEXT(finding->evidence, "it did not measure %s (%s) as similar nodes did",
             first->test->name, first->path);
    if (missing > 1)
        P2P_TEXT_ADD(finding->evidence, ", ", "nor %zu more of their rates", missing - 1);
    return P2P_OK;
}

/* Groups go by the GPUs in use, so leaving one out takes a node out of its group. */
static p2p_status report_unused_gpus(const p2p_fleet *fleet, p2p_fleet_node *node)
{
    const p2p_fleet_group *own = &fleet->groups[node->group];
    for (const p2p_fleet_group *other = fleet->groups;
         other && other < fleet->groups + fleet->group_count; other++) {
        if (other->gpus_used <= own->gpus_used || other->gpus_used > node->gpus_installed ||
            other->node_count < own->node_count || other->source != own->source ||
            strcmp(other->model, own->model) != 0)
            continue;
        p2p_finding *finding = p2p_fleet_add_finding(node, &p2p_rule_fleet_partial, P2P_WARN);
        if (!finding)
            return P2P_ERR_MEMORY;
        P2P_TEXT(finding->evidence,
                 "it measured %d of its %d GPUs, against %d on %zu node%s of this model",
                 own->gpus_used, node->gpus_installed, other->gpus_used, other->node_count,
                 p2p_plural(other->node_count));
        break;
    }
    return P2P_OK;
}

p2p_status p2p_fleet_compare_coverage(const p2p_fleet *fleet, p2p_fleet_node **nodes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const p2p_fleet_group *group = &fleet->groups[nodes[i]->group];
        /* Otherwise a finding already says why results are missing. */
        if (nodes[i]->verdict != P2P_VERDICT_PASS || nodes[i]->lacks_links)
            continue;
        P2P_TRY(report_unused_gpus(fleet, nodes[i]));
        if (group->host_count > 1)
            P2P_TRY(report_missing_figures(group, nodes[i]));
    }
    return P2P_OK;
}
