/* The fleet's verdict: the ranks of its nodes, and the hosts to look at.
 */
#include "fleet/steps.h"

#include "verdict/summary.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static p2p_status judge_group(p2p_fleet *fleet, int number, p2p_fleet_node **members)
{
    p2p_fleet_group *group = &fleet->groups[number];
    size_t count = 0;
    for (size_t i = 0; i < fleet->node_count; i++)
        if (fleet->nodes[i].group == number)
            members[count++] = &fleet->nodes[i];
    P2P_TRY(p2p_fleet_compare_state(fleet, members, count));
    P2P_TRY(p2p_fleet_set_references(group, members, count));
    P2P_TRY(p2p_fleet_score(group, members, count));
    P2P_TRY(p2p_fleet_compare_speed(group, members, count));
    return p2p_fleet_compare_coverage(fleet, members, count);
}

static int worst_first(const void *left, const void *right)
{
    const p2p_fleet_node *a = left, *b = right;
    if (a->verdict != b->verdict)
        return p2p_verdict_worse(a->verdict, b->verdict) == a->verdict ? -1 : 1;
    if ((a->finding_count > 0) != (b->finding_count > 0))
        return a->finding_count > 0 ? -1 : 1;
    double a_score = fmax(a->score, 0), b_score = fmax(b->score, 0);
    if (a_score != b_score)
        return a_score < b_score ? -1 : 1;
    int order = strverscmp(a->host, b->host);
    return order ? order : strcmp(a->dir ? a->dir : "", b->dir ? b->dir : "");
}

static void rank_nodes(p2p_fleet *fleet)
{
    qsort(fleet->nodes, fleet->node_count, sizeof *fleet->nodes, worst_first);
    for (size_t group = 0; group < fleet->group_count; group++) {
        int rank = (int)fleet->groups[group].node_count;
        for (size_t i = 0; i < fleet->node_count; i++)
            if (fleet->nodes[i].group == (int)group)
                fleet->nodes[i].rank = rank--;
    }
}

static p2p_status list_bad_hosts(p2p_fleet *fleet)
{
    p2p_hosts bad = {0};
    p2p_status status = P2P_OK;
    for (size_t i = 0; i < fleet->node_count && fleet->nodes[i].verdict != P2P_VERDICT_PASS; i++) {
        const p2p_fleet_node *node = &fleet->nodes[i];
        for (size_t k = 0; k < node->blamed.count && status == P2P_OK; k++)
            status = p2p_hosts_add(&bad, node->blamed.items[k]);
    }
    p2p_hosts_sort(&bad);
    fleet->bad_hosts = status == P2P_OK ? p2p_hosts_text(&bad) : NULL;
    p2p_strings_free(&bad);
    return fleet->bad_hosts ? P2P_OK : P2P_ERR_MEMORY;
}

static void summarize(p2p_fleet *fleet)
{
    enum {
        MAX_LISTED = 200
    };
    size_t failed = 0, unjudged = 0, warned = 0, alone = 0, count = fleet->node_count;
    for (size_t i = 0; i < count; i++) {
        const p2p_fleet_node *node = &fleet->nodes[i];
        failed += p2p_verdict_is_failure(node->verdict);
        unjudged += node->verdict == P2P_VERDICT_INCOMPLETE;
        warned += node->verdict == P2P_VERDICT_PASS && node->finding_count > 0;
        alone += node->group >= 0 && fleet->groups[node->group].node_count == 1;
    }
    p2p_label uncompared = {""};
    if (alone > 0 && count > 1)
        P2P_TEXT(uncompared.text, "; %zu had no similar node to be compared with", alone);
    const char *remark = p2p_source_remark(p2p_fleet_source(fleet));
    fleet->verdict = fleet->nodes[0].verdict;
    if (fleet->verdict == P2P_VERDICT_PASS)
        P2P_TEXT(fleet->summary, "PASS%s: %zu of %zu node%s passed, %zu with warnings%s.", remark,
                 count, count, p2p_plural(count), warned, uncompared.text);
    else
        P2P_TEXT(
            fleet->summary, "%s%s: of %zu node%s, %zu failed and %zu could not be judged: %s.",
            p2p_verdict_words[fleet->verdict], remark, count, p2p_plural(count), failed, unjudged,
            strlen(fleet->bad_hosts) <= MAX_LISTED ? fleet->bad_hosts : "--bad-hosts lists them");
}

p2p_source p2p_fleet_source(const p2p_fleet *fleet)
{
    p2p_source source = P2P_SOURCE_HARDWARE;
    for (size_t i = 0; i < fleet->group_count && source != P2P_SOURCE_SIMULATED; i++)
        if (fleet->groups[i].source != P2P_SOURCE_HARDWARE)
            source = fleet->groups[i].source;
    return source;
}

p2p_status p2p_fleet_judge(p2p_fleet *fleet)
{
    if (fleet->node_count == 0)
        return p2p_fail(P2P_ERR_USAGE, "a fleet needs at least one node");
    p2p_fleet_node **members =
        (p2p_fleet_node **)calloc(fleet->node_count, sizeof(p2p_fleet_node *));
    if (!members)
        return p2p_out_of_memory();
    p2p_status status = P2P_OK;
    for (size_t group = 0; group < fleet->group_count && status == P2P_OK; group++)
        status = judge_group(fleet, (int)group, members);
    free((void *)members);
    P2P_TRY(status);
    for (size_t i = 0; i < fleet->node_count; i++)
        P2P_TRY(p2p_fleet_conclude_node(fleet, &fleet->nodes[i]));
    rank_nodes(fleet);
    P2P_TRY(list_bad_hosts(fleet));
    summarize(fleet);
    return P2P_OK;
}
