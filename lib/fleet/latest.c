/* Judging each host by its newest run, and what became of it since the run before. */
#include "fleet/steps.h"

#include <stdlib.h>
#include <strings.h>

const char *const p2p_progress_names[] = {[P2P_PROGRESS_NONE] = "",
                                          [P2P_PROGRESS_NEW] = "new",
                                          [P2P_PROGRESS_STILL_BAD] = "still bad",
                                          [P2P_PROGRESS_FIXED] = "fixed",
                                          NULL};

int p2p_fleet_by_host_and_time(const void *left, const void *right)
{
    const p2p_fleet_node *a = left, *b = right;
    int order = strcasecmp(a->host, b->host);
    return order || !a->dir || !b->dir ? order : p2p_run_time_compare(a->time, b->time);
}

void p2p_fleet_supersede(p2p_fleet *fleet)
{
    qsort(fleet->nodes, fleet->node_count, sizeof *fleet->nodes, p2p_fleet_by_host_and_time);
    for (p2p_fleet_node *node = fleet->nodes; node + 1 < fleet->nodes + fleet->node_count; node++) {
        node->superseded = strcasecmp(node->host, node[1].host) == 0;
        if (node->superseded && node->group >= 0)
            fleet->groups[node->group].node_count--;
    }
}

static int by_host(const void *a, const void *b)
{
    return strcasecmp(((const p2p_fleet_node *)a)->host, ((const p2p_fleet_node *)b)->host);
}

/* The host's last earlier run that could be judged, or else its last; NULL if it has none. */
static const p2p_fleet_node *previous_run(const p2p_fleet *fleet, const p2p_fleet_node *node)
{
    const p2p_fleet_node *first = fleet->nodes + fleet->node_count,
                         *end = first + fleet->superseded_count;
    const p2p_fleet_node *last =
        bsearch(node, first, fleet->superseded_count, sizeof *node, by_host);
    while (last && last + 1 < end && by_host(last + 1, node) == 0)
        last++;
    for (size_t i = last ? (size_t)(last - first) + 1 : 0;
         i-- > 0 && by_host(&first[i], node) == 0;)
        if (first[i].verdict != P2P_VERDICT_INCOMPLETE)
            return &first[i];
    return last;
}

/* Whether a host that had no earlier run was last measured before any other was measured again. */
static bool is_from_first_round(const p2p_fleet_node *node, const p2p_fleet_node *first_retest)
{
    return first_retest && (!node->dir || p2p_run_time_compare(node->time, first_retest->time) < 0);
}

void p2p_fleet_find_progress(p2p_fleet *fleet)
{
    const p2p_fleet_node *first_retest = NULL;
    p2p_fleet_node *end = fleet->nodes + fleet->node_count;
    for (p2p_fleet_node *node = fleet->nodes; node < end; node++) {
        node->previous = previous_run(fleet, node);
        if (node->previous &&
            (!first_retest || p2p_run_time_compare(node->time, first_retest->time) < 0))
            first_retest = node;
    }
    for (p2p_fleet_node *node = fleet->nodes; node < end; node++) {
        bool was_bad = node->previous ? node->previous->verdict != P2P_VERDICT_PASS
                                      : is_from_first_round(node, first_retest);
        if (node->verdict != P2P_VERDICT_PASS)
            node->progress = was_bad ? P2P_PROGRESS_STILL_BAD : P2P_PROGRESS_NEW;
        else if (node->previous && was_bad)
            node->progress = P2P_PROGRESS_FIXED;
    }
}
