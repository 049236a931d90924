/* What differs between similar nodes other than their rates: drivers, links and GPU counts. */
#include "fleet/steps.h"

#include "verdict/summary.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int by_driver(const void *a, const void *b)
{
    return strverscmp((*(p2p_fleet_node *const *)a)->driver, (*(p2p_fleet_node *const *)b)->driver);
}

/* A tie goes to the newer driver. */
static const char *commonest_driver(p2p_fleet_node **nodes, size_t count, size_t *users)
{
    qsort((void *)nodes, count, sizeof(p2p_fleet_node *), by_driver);
    const char *found = "";
    *users = 0;
    for (size_t start = 0, end = 0; start < count; start = end) {
        size_t current = 0;
        for (; end < count && strcmp(nodes[start]->driver, nodes[end]->driver) == 0; end++)
            current += !nodes[end]->superseded;
        if (current >= *users) {
            *users = current;
            found = nodes[start]->driver;
        }
    }
    return found;
}

static p2p_status compare_drivers(const p2p_fleet_group *group, p2p_fleet_node **nodes,
                                  size_t count)
{
    size_t users;
    const char *usual = commonest_driver(nodes, count, &users);
    for (size_t i = 0; i < count && *usual; i++) {
        nodes[i]->other_driver = nodes[i]->driver[0] && strcmp(nodes[i]->driver, usual) != 0;
        if (!nodes[i]->other_driver)
            continue;
        p2p_finding *finding = p2p_fleet_add_finding(nodes[i], &p2p_rule_fleet_driver, P2P_WARN);
        if (!finding)
            return P2P_ERR_MEMORY;
        P2P_TEXT(finding->evidence, "it has driver %s, where %zu of %zu similar nodes have %s",
                 nodes[i]->driver, users, group->node_count, usual);
    }
    return P2P_OK;
}

/* Something that a GPU has more or less of. Nodes are compared by the sum over their GPUs, since
 * two healthy nodes may have their bridges on different cards. */
typedef struct link_property {
    int (*amount)(const p2p_fleet_links *links);         /* P2P_UNKNOWN if it was not read */
    const char *noun;                                    /* of one, if it is a count */
    p2p_label (*describe)(const p2p_fleet_links *links); /* if it is not */
    bool needs_same_layout; /* it depends on where the GPUs are, and on which ones a job got */
} link_property;

static int active_nvlinks(const p2p_fleet_links *links)
{
    return links->nvlinks;
}

static int accessible_peers(const p2p_fleet_links *links)
{
    return links->peers;
}

static int peers_over_nvlink(const p2p_fleet_links *links)
{
    return links->nvlink_peers;
}

/* Each generation doubles the rate of a lane. */
static int pcie_capacity(const p2p_fleet_links *links)
{
    enum {
        LAST_GENERATION = 10,
        MOST_LANES = 64
    };
    bool known = links->pcie_gen > 0 && links->pcie_gen <= LAST_GENERATION &&
                 links->pcie_width > 0 && links->pcie_width <= MOST_LANES;
    return known ? links->pcie_width << links->pcie_gen : P2P_UNKNOWN;
}

static p2p_label describe_pcie(const p2p_fleet_links *links)
{
    p2p_label text;
    P2P_TEXT(text.text, "PCIe Gen%d x%d", links->pcie_gen, links->pcie_width);
    return text;
}

static int port_rate(const p2p_fleet_links *links)
{
    return links->port_gbps;
}

static p2p_label describe_port(const p2p_fleet_links *links)
{
    p2p_label text = {"no active network port"};
    if (links->port_gbps > 0)
        P2P_TEXT(text.text, "a network port of %d Gb/s", links->port_gbps);
    return text;
}

/* The likeliest cause first. */
static const link_property properties[] = {
    {active_nvlinks, .noun = "active NVLink"},
    {accessible_peers, .noun = "P2P peer", .needs_same_layout = true},
    {peers_over_nvlink, .noun = "NVLink peer", .needs_same_layout = true},
    {pcie_capacity, .describe = describe_pcie},
    {port_rate, .describe = describe_port}};

static int64_t total_of(const link_property *property, const p2p_fleet_node *node)
{
    int64_t total = 0;
    for (size_t i = 0; i < node->gpu_count; i++) {
        int amount = property->amount(&node->gpus[i].link);
        if (amount < 0)
            return P2P_UNKNOWN;
        total += amount;
    }
    return total;
}

/* Whether a node must have all that `better` has. A slower PCIe slot or port may be by design; if
 * it matters, the rates fail. */
static bool must_match(const link_property *property, const p2p_fleet_node *node,
                       const p2p_fleet_node *better)
{
    const p2p_fleet_layout *own = &node->layout, *other = &better->layout;
    if (!property->noun || own->positions != other->positions)
        return false;
    return !property->needs_same_layout ||
           (own->distances == other->distances && !own->nvlinks_leave);
}

static p2p_label describe_amount(const link_property *property, const p2p_fleet_links *links)
{
    if (property->describe)
        return property->describe(links);
    p2p_label text;
    int amount = property->amount(links);
    P2P_TEXT(text.text, "%d %s%s", amount, property->noun, p2p_plural((size_t)amount));
    return text;
}

/* The similar nodes that have more of a property than one node. */
typedef struct shortfall {
    const p2p_fleet_node *example;
    size_t better_nodes;
    bool fails;
    double share; /* of what the example has */
} shortfall;

static shortfall find_shortfall(const link_property *property, p2p_fleet_node **nodes,
                                const int64_t *totals, size_t count, size_t own)
{
    shortfall found = {0};
    for (size_t i = 0; i < count; i++) {
        if (totals[i] <= totals[own] || nodes[i]->superseded)
            continue;
        found.better_nodes++;
        bool fails = must_match(property, nodes[own], nodes[i]);
        double share = (double)totals[own] / (double)totals[i];
        if (!found.example || (fails != found.fails ? fails : share < found.share))
            found = (shortfall){nodes[i], found.better_nodes, fails, share};
    }
    return found;
}

static p2p_status report_shortfall(const link_property *property, p2p_fleet_node *node,
                                   shortfall found)
{
    size_t worst = 0, short_gpus = 0;
    int most_missing = 0;
    bool explained = true; /* by a failure of its own run */
    for (size_t i = 0; i < node->gpu_count; i++) {
        int missing =
            property->amount(&found.example->gpus[i].link) - property->amount(&node->gpus[i].link);
        short_gpus += missing > 0;
        explained &= missing <= 0 || node->gpus[i].failed;
        worst = missing > most_missing ? i : worst;
        most_missing = P2P_MAX(most_missing, missing);
    }
    if (found.fails)
        node->score = fmin(node->score, found.share);
    node->lacks_links |= property->noun != NULL;
    if (explained)
        return P2P_OK;
    p2p_finding *finding =
        p2p_fleet_add_finding(node, &p2p_rule_fleet_link_state, found.fails ? P2P_FAIL : P2P_WARN);
    if (!finding)
        return P2P_ERR_MEMORY;
    if (short_gpus == 1)
        p2p_fleet_name_gpu(finding, &node->gpus[worst]);
    P2P_TEXT(finding->evidence, "%s has %s, against %s on %.100s", node->gpus[worst].name,
             describe_amount(property, &node->gpus[worst].link).text,
             describe_amount(property, &found.example->gpus[worst].link).text, found.example->host);
    if (short_gpus > 1)
        P2P_TEXT_ADD(finding->evidence, "; ", "%zu GPUs have less", short_gpus);
    if (found.better_nodes > 1)
        P2P_TEXT_ADD(finding->evidence, "; ", "%zu similar nodes have more", found.better_nodes);
    return P2P_OK;
}

/* A node is held to the best of its group, not to the commonest: most may share the fault. */
static p2p_status compare_property(const p2p_fleet_group *group, const link_property *property,
                                   p2p_fleet_node **nodes, int64_t *totals, size_t count)
{
    int64_t most = 0;
    for (size_t i = 0; i < count; i++) {
        totals[i] = total_of(property, nodes[i]);
        most = P2P_MAX(most, totals[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (totals[i] == P2P_UNKNOWN || totals[i] == most)
            continue;
        shortfall found = find_shortfall(property, nodes, totals, count, i);
        found.fails &= group->one_model;
        /* Lost NVLinks also cost peers, which needs no finding of its own unless only that fails.
         */
        bool reported =
            property->noun && nodes[i]->lacks_links && (!found.fails || nodes[i]->score < 1);
        if (found.example && !reported)
            P2P_TRY(report_shortfall(property, nodes[i], found));
    }
    return P2P_OK;
}

static p2p_status compare_links(const p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count)
{
    int64_t *totals = calloc(count + 1, sizeof *totals);
    p2p_status status = totals ? P2P_OK : p2p_out_of_memory();
    for (size_t i = 0; i < P2P_COUNT(properties) && status == P2P_OK; i++)
        status = compare_property(group, &properties[i], nodes, totals, count);
    free(totals);
    return status;
}

/* The largest group of the same model with more GPUs, or NULL. Twice as many is another kind of
 * node. */
static const p2p_fleet_group *fuller_group(const p2p_fleet *fleet, const p2p_fleet_node *node)
{
    const p2p_fleet_group *own = &fleet->groups[node->group], *found = NULL;
    for (size_t i = 0; i < fleet->group_count; i++) {
        const p2p_fleet_group *other = &fleet->groups[i];
        if (other != own && other->node_count > 0 && strcmp(other->model, own->model) == 0 &&
            other->source == own->source && node->gpus_installed < other->gpus_installed &&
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
    if (!other || node->hosts.count != 1)
        return P2P_OK;
    bool same_cpu = strcmp(other->cpu, own->cpu) == 0;
    if (other->node_count < own->node_count && !same_cpu)
        return P2P_OK;
    bool odd = own->node_count == 1
                   ? other->node_count > 1
                   : (double)other->node_count >=
                         p2p_thresholds.fleet_outnumbered * (double)own->node_count;
    bool sure = odd && own->model[0] && same_cpu;
    p2p_finding *finding =
        p2p_fleet_add_finding(node, &p2p_rule_fleet_gpu_count, sure ? P2P_FAIL : P2P_WARN);
    if (!finding)
        return P2P_ERR_MEMORY;
    P2P_TEXT(finding->evidence, "it has %d GPUs, against %d on %zu node%s of this model",
             node->gpus_installed, other->gpus_installed, other->node_count,
             p2p_plural(other->node_count));
    return P2P_OK;
}

p2p_status p2p_fleet_compare_state(const p2p_fleet *fleet, p2p_fleet_node **nodes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        P2P_TRY(compare_gpu_counts(fleet, nodes[i]));
    const p2p_fleet_group *group = &fleet->groups[nodes[0]->group];
    P2P_TRY(compare_drivers(group, nodes, count));
    return compare_links(group, nodes, count);
}
