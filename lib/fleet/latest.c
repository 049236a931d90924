/* Judging each host by its newest run, and what became of it since the run before. */
#include "fleet/steps.h"

#include <stdlib.h>
#include <strings.h>

const char *const p2p_progress_names[] = {[P2P_PROGRESS_NONE] = "",
                                          [P2P_PROGRESS_NEW] = "new",
                                          [P2P_PROGRESS_STILL_BAD] = "still bad",
                                          [P2P_PROGRESS_FIXED] = "fixed",
                                          NULL};

static int by_host_and_time(const void *left, const void *right)
{
    const p2p_fleet_node *a = left, *b = right;
    int order = strcasecmp(a->host, b->host);
    return order || !a->dir || !b->dir ? order : p2p_run_time_compare(a->time, b->time);
}

void p2p_fleet_supersede(p2p_fleet *fleet)
{
    qsort(fleet->nodes, fleet->node_count, sizeof *fleet->nodes, by_host_and_time);
    for (p2p_fleet_node *node = fleet->nodes; node + 1 < fleet->nodes + fleet->node_count; node++) {
        node->superseded = strcasecmp(node->host, node[1].host) == 0;
        if (node->superseded && node->group >= 0)
            fleet->groups[node->group].node_count--;
    }
}

/* Of a host's runs from `first` to `newest`: the last failure that no later run has retested. */
static const p2p_fleet_node *find_open_failure(const p2p_fleet_node *first,
                                               const p2p_fleet_node *newest)
{
    for (size_t i = (size_t)(newest - first); i-- > 0;) {
        bool open = p2p_verdict_is_failure(first[i].verdict);
        for (const p2p_fleet_node *later = &first[i + 1]; open && later <= newest; later++)
            open = !p2p_fleet_retests(&first[i], later);
        if (open)
            return &first[i];
    }
    return NULL;
}

static p2p_status report_open_failure(const p2p_fleet *fleet, p2p_fleet_node *node,
                                      const p2p_fleet_node *failed)
{
    p2p_finding *finding = p2p_fleet_add_finding(node, &p2p_rule_not_retested, P2P_WARN);
    if (!finding)
        return P2P_ERR_MEMORY;
    const p2p_finding *fault = &failed->findings[0];
    P2P_TEXT(finding->subject, "%s", fault->subject);
    P2P_TEXT(finding->identity, "%s", fault->identity);
    P2P_TEXT(finding->evidence,
             "it failed with %s, and no later run could have shown that again; see %.200s",
             fault->kind, failed->dir);
    return p2p_fleet_conclude_node(fleet, node);
}

/* The last of a host's earlier runs that could be judged; NULL if there is none. */
static const p2p_fleet_node *last_judged(const p2p_fleet_node *first, const p2p_fleet_node *newest)
{
    for (size_t i = (size_t)(newest - first); i-- > 0;)
        if (first[i].verdict != P2P_VERDICT_INCOMPLETE)
            return &first[i];
    return NULL;
}

static p2p_status follow_host(const p2p_fleet *fleet, const p2p_fleet_node *first,
                              p2p_fleet_node *newest, const p2p_fleet_node *first_retest)
{
    bool fails = p2p_verdict_is_failure(newest->verdict);
    const p2p_fleet_node *open = find_open_failure(first, newest),
                         *failed = open ? open : last_judged(first, newest);
    if (failed && !p2p_verdict_is_failure(failed->verdict))
        failed = NULL;
    /* A narrow run may lie between the failure and the run that cleared it. */
    if (!failed && first < newest)
        failed = find_open_failure(first, newest - 1);
    if (failed) {
        newest->previous_dir = failed->dir;
        P2P_TEXT(newest->previous_summary, "%s", failed->summary);
    }
    bool from_first_round = first == newest && first_retest && fails &&
                            p2p_run_time_compare(newest->time, first_retest->time) < 0;
    if (fails || open)
        newest->progress = failed || from_first_round ? P2P_PROGRESS_STILL_BAD : P2P_PROGRESS_NEW;
    else if (failed && newest->verdict == P2P_VERDICT_PASS)
        newest->progress = P2P_PROGRESS_FIXED;
    return open && !fails ? report_open_failure(fleet, newest, open) : P2P_OK;
}

p2p_status p2p_fleet_find_progress(p2p_fleet *fleet)
{
    p2p_fleet_node *nodes = fleet->nodes;
    const p2p_fleet_node *first_retest = NULL;
    for (size_t i = 1; i < fleet->node_count; i++)
        if (nodes[i - 1].superseded && !nodes[i].superseded &&
            (!first_retest || p2p_run_time_compare(nodes[i].time, first_retest->time) < 0))
            first_retest = &nodes[i];
    for (size_t first = 0, i = 0; i < fleet->node_count; i++)
        if (!nodes[i].superseded) {
            P2P_TRY(follow_host(fleet, &nodes[first], &nodes[i], first_retest));
            first = i + 1;
        }
    return P2P_OK;
}
