/* The fleet's verdict: the ranks of its nodes, and the hosts to look at. */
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
    if (a->superseded != b->superseded)
        return a->superseded - b->superseded;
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
    for (; fleet->nodes[fleet->node_count - 1].superseded; fleet->node_count--)
        fleet->superseded_count++;
    for (size_t group = 0; group < fleet->group_count; group++) {
        int rank = (int)fleet->groups[group].node_count;
        for (size_t i = 0; i < fleet->node_count; i++)
            if (fleet->nodes[i].group == (int)group)
                fleet->nodes[i].rank = rank--;
    }
}

static bool is_unjudged(const p2p_fleet_node *node)
{
    return node->verdict == P2P_VERDICT_INCOMPLETE;
}

/* A run that was busy or interrupted neither marks its host as bad nor clears an earlier failure. A
 * host that left no readable run may be down. */
static bool is_bad(const p2p_fleet_node *node)
{
    bool failed_before = node->progress == P2P_PROGRESS_STILL_BAD;
    return p2p_verdict_is_failure(node->verdict) ||
           (is_unjudged(node) && (node->group < 0 || failed_before));
}

static bool did_not_pass(const p2p_fleet_node *node)
{
    return node->verdict != P2P_VERDICT_PASS;
}

static char *list_hosts(const p2p_fleet *fleet, bool (*wanted)(const p2p_fleet_node *))
{
    p2p_hosts hosts = {0};
    p2p_status status = P2P_OK;
    for (const p2p_fleet_node *node = fleet->nodes; node < fleet->nodes + fleet->node_count; node++)
        for (size_t k = 0; k < node->faulty_hosts.count && wanted(node) && status == P2P_OK; k++)
            status = p2p_hosts_add(&hosts, node->faulty_hosts.items[k]);
    p2p_hosts_sort(&hosts);
    char *text = status == P2P_OK ? p2p_hosts_text(&hosts) : NULL;
    p2p_strings_free(&hosts);
    return text;
}

const char *p2p_fleet_noun(const p2p_fleet *fleet)
{
    for (size_t i = 0; i < fleet->group_count; i++)
        if (fleet->groups[i].host_count < fleet->groups[i].node_count)
            return "run";
    return "node";
}

static void summarize(p2p_fleet *fleet)
{
    enum {
        MAX_LISTED = 60
    };
    size_t failed = 0, unjudged = 0, warned = 0, alone = 0, fixed = 0, count = fleet->node_count;
    for (const p2p_fleet_node *node = fleet->nodes; node < fleet->nodes + count; node++) {
        failed += p2p_verdict_is_failure(node->verdict);
        unjudged += is_unjudged(node);
        warned += node->verdict == P2P_VERDICT_PASS && node->finding_count > 0;
        alone += node->group >= 0 && fleet->groups[node->group].node_count == 1;
        fixed += node->progress == P2P_PROGRESS_FIXED;
    }
    fleet->verdict = fleet->nodes[0].verdict;
    P2P_TEXT(fleet->summary, "%s%s: ", p2p_verdict_words[fleet->verdict],
             p2p_source_remark(p2p_fleet_source(fleet)));
    if (fleet->verdict == P2P_VERDICT_PASS) {
        P2P_TEXT_ADD(fleet->summary, "", "%zu of %zu %s%s passed, %zu with warnings", count, count,
                     p2p_fleet_noun(fleet), p2p_plural(count), warned);
        if (alone > 0 && count > 1)
            P2P_TEXT_ADD(fleet->summary, "; ", "%zu had no similar node to be compared with",
                         alone);
    } else {
        char *all = list_hosts(fleet, did_not_pass);
        const char *hosts =
            all && strlen(all) <= MAX_LISTED ? all : "see --bad-hosts and --retest-hosts";
        P2P_TEXT_ADD(fleet->summary, "", "of %zu %s%s, %zu failed and %zu could not be judged: %s",
                     count, p2p_fleet_noun(fleet), p2p_plural(count), failed, unjudged,
                     *hosts ? hosts : fleet->nodes[0].findings[0].subject);
        free(all);
    }
    if (fixed > 0)
        P2P_TEXT_ADD(fleet->summary, "; ", "%zu fixed", fixed);
    p2p_end_summary(fleet->summary, "");
}

p2p_source p2p_fleet_source(const p2p_fleet *fleet)
{
    p2p_source source = P2P_SOURCE_HARDWARE;
    for (size_t i = 0; i < fleet->group_count && source != P2P_SOURCE_SIMULATED; i++)
        if (fleet->groups[i].source != P2P_SOURCE_HARDWARE)
            source = fleet->groups[i].source;
    return source;
}

p2p_status p2p_fleet_judge(p2p_fleet *fleet, p2p_hosts *expected)
{
    if (fleet->node_count == 0)
        return p2p_fail(P2P_ERR_USAGE, "a fleet needs at least one node");
    P2P_TRY(p2p_fleet_name_hosts(fleet, expected));
    if (fleet->latest)
        p2p_fleet_supersede(fleet);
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
    if (fleet->latest)
        P2P_TRY(p2p_fleet_find_progress(fleet));
    rank_nodes(fleet);
    fleet->bad_hosts = list_hosts(fleet, is_bad);
    fleet->retest_hosts = list_hosts(fleet, is_unjudged);
    if (!fleet->bad_hosts || !fleet->retest_hosts)
        return P2P_ERR_MEMORY;
    summarize(fleet);
    return P2P_OK;
}
