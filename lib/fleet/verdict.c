/* The fleet's verdict: what differs between similar nodes, their ranks, and the hosts to look at.
 */
#include "fleet/fleet.h"

#include "verdict/summary.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef int node_order(const void *, const void *);

static const p2p_fleet_node *node_at(const void *element)
{
    return *(p2p_fleet_node *const *)element;
}

static int by_driver(const void *a, const void *b)
{
    return strcmp(node_at(a)->driver, node_at(b)->driver);
}

static int by_links(const void *left, const void *right)
{
    const p2p_fleet_node *a = node_at(left), *b = node_at(right);
    int order = (a->gpu_count > b->gpu_count) - (a->gpu_count < b->gpu_count);
    for (size_t i = 0; i < a->gpu_count && order == 0; i++)
        order = memcmp(&a->gpus[i].link, &b->gpus[i].link, sizeof(p2p_fleet_links));
    return order;
}

/* Sorts the nodes, and returns one of the most numerous kind and how many of those there are. */
static const p2p_fleet_node *commonest(p2p_fleet_node **nodes, size_t count, node_order *order,
                                       size_t *sharing)
{
    qsort((void *)nodes, count, sizeof(p2p_fleet_node *), order);
    const p2p_fleet_node *found = nodes[0];
    *sharing = 0;
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1;
             end < count && order((void *)&nodes[start], (void *)&nodes[end]) == 0;)
            end++;
        if (end - start >= *sharing) { /* a tie goes to the newer driver or the better link */
            *sharing = end - start;
            found = nodes[start];
        }
    }
    return found;
}

static p2p_status compare_drivers(p2p_fleet_node **nodes, size_t count)
{
    size_t sharing;
    const char *usual = commonest(nodes, count, by_driver, &sharing)->driver;
    for (size_t i = 0; i < count && *usual; i++) {
        if (!nodes[i]->driver[0] || strcmp(nodes[i]->driver, usual) == 0)
            continue;
        p2p_finding *finding = p2p_fleet_add_finding(nodes[i], &p2p_rule_fleet_driver, P2P_WARN);
        if (!finding)
            return P2P_ERR_MEMORY;
        P2P_TEXT(finding->evidence, "it has driver %s, where %zu of %zu similar nodes have %s",
                 nodes[i]->driver, sharing, count, usual);
    }
    return P2P_OK;
}

static bool differ(int a, int b)
{
    return a >= 0 && b >= 0 && a != b;
}

/* "" if nothing that both know differs. */
static p2p_label link_difference(const p2p_fleet_links *own, const p2p_fleet_links *usual)
{
    p2p_label text = {""};
    if (differ(own->nvlinks, usual->nvlinks))
        P2P_TEXT(text.text, "%d active NVLinks, not %d", own->nvlinks, usual->nvlinks);
    else if (differ(own->pcie_gen, usual->pcie_gen) || differ(own->pcie_width, usual->pcie_width))
        P2P_TEXT(text.text, "PCIe Gen%d x%d, not Gen%d x%d", own->pcie_gen, own->pcie_width,
                 usual->pcie_gen, usual->pcie_width);
    else if (differ(own->peers, usual->peers))
        P2P_TEXT(text.text, "access to %d peers, not %d", own->peers, usual->peers);
    return text;
}

static p2p_status compare_links_of(p2p_fleet_node *node, const p2p_fleet_node *usual,
                                   size_t sharing)
{
    p2p_finding *finding = NULL;
    for (size_t i = 0; i < node->gpu_count && i < usual->gpu_count; i++) {
        p2p_label difference = link_difference(&node->gpus[i].link, &usual->gpus[i].link);
        if (!difference.text[0])
            continue;
        if (finding) {
            P2P_TEXT(finding->subject, P2P_SUBJECT_NODE);
            finding->identity[0] = '\0';
            break;
        }
        finding = p2p_fleet_add_finding(node, &p2p_rule_fleet_link_state, P2P_WARN);
        if (!finding)
            return P2P_ERR_MEMORY;
        p2p_fleet_name_gpu(finding, &node->gpus[i]);
        P2P_TEXT(finding->evidence, "%s has %s as on %zu like node%s", node->gpus[i].name,
                 difference.text, sharing, p2p_plural(sharing));
    }
    return P2P_OK;
}

static p2p_status compare_links(p2p_fleet_node **nodes, size_t count)
{
    size_t sharing;
    const p2p_fleet_node *usual = commonest(nodes, count, by_links, &sharing);
    for (size_t i = 0; i < count; i++)
        P2P_TRY(compare_links_of(nodes[i], usual, sharing));
    return P2P_OK;
}

/* The largest group of the same model with more GPUs, or NULL. Twice as many is another kind of
 * node. */
static const p2p_fleet_group *fuller_group(const p2p_fleet *fleet, const p2p_fleet_node *node)
{
    const p2p_fleet_group *own = &fleet->groups[node->group], *found = NULL;
    for (size_t i = 0; i < fleet->group_count; i++) {
        const p2p_fleet_group *other = &fleet->groups[i];
        if (other != own && strcmp(other->model, own->model) == 0 && other->source == own->source &&
            node->gpus_installed < other->gpus_installed &&
            2 * node->gpus_installed > other->gpus_installed &&
            (!found || other->node_count > found->node_count))
            found = other;
    }
    return found;
}

/* A GPU that the driver never saw leaves a node that looks healthy by itself. A shape that many
 * nodes share, or another CPU, may be another kind of node. */
static p2p_status compare_gpu_counts(const p2p_fleet *fleet, p2p_fleet_node *node)
{
    const p2p_fleet_group *own = &fleet->groups[node->group], *other = fuller_group(fleet, node);
    if (!other || other->node_count < own->node_count || node->hosts.count != 1)
        return P2P_OK;
    bool odd = own->node_count == 1
                   ? other->node_count > 1
                   : (double)other->node_count >=
                         p2p_thresholds.fleet_outnumbered * (double)own->node_count;
    bool sure = odd && own->model[0] && strcmp(other->cpu, own->cpu) == 0;
    p2p_finding *finding =
        p2p_fleet_add_finding(node, &p2p_rule_fleet_gpu_count, sure ? P2P_FAIL : P2P_WARN);
    if (!finding)
        return P2P_ERR_MEMORY;
    P2P_TEXT(finding->evidence, "it has %d GPUs, against %d on %zu node%s of this model",
             node->gpus_installed, other->gpus_installed, other->node_count,
             p2p_plural(other->node_count));
    return P2P_OK;
}

/* The fleet's findings may overrule the node's own verdict. */
static p2p_status conclude_node(const p2p_fleet *fleet, p2p_fleet_node *node)
{
    P2P_TRY(p2p_findings_sort(node->findings, node->finding_count));
    if (node->finding_count == 0 || p2p_finding_verdict(&node->findings[0]) <= node->verdict)
        return P2P_OK;
    p2p_run as_run = {.source =
                          node->group < 0 ? P2P_SOURCE_HARDWARE : fleet->groups[node->group].source,
                      .findings = node->findings,
                      .finding_count = node->finding_count};
    p2p_conclude(&as_run);
    node->verdict = as_run.verdict;
    P2P_TEXT(node->summary, "%s", as_run.summary);
    p2p_strings_free(&node->blamed);
    for (size_t i = 0; i < node->finding_count; i++)
        if (p2p_finding_verdict(&node->findings[i]) == node->verdict)
            P2P_TRY(p2p_fleet_blame_hosts(node, &node->findings[i]));
    return P2P_OK;
}

static p2p_status judge_group(p2p_fleet *fleet, int group, p2p_fleet_node **members)
{
    size_t count = 0;
    for (size_t i = 0; i < fleet->node_count; i++)
        if (fleet->nodes[i].group == group)
            members[count++] = &fleet->nodes[i];
    P2P_TRY(p2p_fleet_set_references(&fleet->groups[group], members, count));
    P2P_TRY(p2p_fleet_compare_speed(&fleet->groups[group], members, count));
    for (size_t i = 0; i < count; i++)
        P2P_TRY(compare_gpu_counts(fleet, members[i]));
    if (count < 2)
        return P2P_OK;
    P2P_TRY(compare_drivers(members, count));
    return compare_links(members, count);
}

static int worst_first(const void *left, const void *right)
{
    const p2p_fleet_node *a = left, *b = right;
    if (a->verdict != b->verdict)
        return (int)b->verdict - (int)a->verdict;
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
        const p2p_hosts *hosts = node->blamed.count > 0 ? &node->blamed : &node->hosts;
        for (size_t k = 0; k < hosts->count && status == P2P_OK; k++)
            status = p2p_hosts_add(&bad, hosts->items[k]);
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
    size_t failed = 0, unjudged = 0, warned = 0, count = fleet->node_count;
    for (size_t i = 0; i < count; i++) {
        const p2p_fleet_node *node = &fleet->nodes[i];
        failed += p2p_verdict_is_failure(node->verdict);
        unjudged += node->verdict == P2P_VERDICT_INCOMPLETE;
        warned += node->verdict == P2P_VERDICT_PASS && node->finding_count > 0;
    }
    const char *remark = p2p_source_remark(p2p_fleet_source(fleet));
    fleet->verdict = fleet->nodes[0].verdict;
    if (fleet->verdict == P2P_VERDICT_PASS)
        P2P_TEXT(fleet->summary, "PASS%s: %zu of %zu node%s passed, %zu with warnings.", remark,
                 count, count, p2p_plural(count), warned);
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
        P2P_TRY(conclude_node(fleet, &fleet->nodes[i]));
    rank_nodes(fleet);
    P2P_TRY(list_bad_hosts(fleet));
    summarize(fleet);
    return P2P_OK;
}
