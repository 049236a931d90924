/* A node's findings, its own and the fleet's, and the verdict that follows from them. */
#include "fleet/steps.h"

#include "compare/positions.h"
#include "verdict/summary.h"

#include <string.h>

p2p_finding *p2p_fleet_add_finding(p2p_fleet_node *node, const p2p_rule *rule,
                                   p2p_severity severity)
{
    p2p_finding *finding = P2P_APPEND(node->findings, node->finding_count);
    if (finding)
        p2p_finding_init(finding, rule, severity);
    return finding;
}

void p2p_fleet_name_gpu(p2p_finding *finding, const p2p_fleet_gpu *gpu)
{
    if (strcmp(finding->subject, P2P_SUBJECT_NODE) == 0)
        finding->subject[0] = '\0';
    P2P_TEXT_ADD(finding->subject, "->", "%s", gpu->name);
    if (gpu->identity[0])
        P2P_TEXT_ADD(finding->identity, " -> ", "%s", gpu->identity);
}

/* A finding that names none of the GPUs concerns them all. */
static void mark_failed_gpus(p2p_fleet_node *node, const p2p_finding *finding)
{
    bool any = false;
    for (size_t i = 0; i < node->gpu_count; i++)
        any |= p2p_finding_names(finding, node->gpus[i].name);
    for (size_t i = 0; i < node->gpu_count; i++)
        node->gpus[i].failed |= !any || p2p_finding_names(finding, node->gpus[i].name);
}

p2p_status p2p_fleet_keep_findings(p2p_fleet_node *node, const p2p_run *run)
{
    for (const p2p_finding *own = run->findings; own && own < run->findings + run->finding_count;
         own++) {
        if (own->severity == P2P_INFO)
            continue;
        p2p_finding *kept = P2P_APPEND(node->findings, node->finding_count);
        if (!kept)
            return P2P_ERR_MEMORY;
        *kept = *own;
        if (p2p_verdict_is_failure(p2p_finding_verdict(own)))
            mark_failed_gpus(node, own);
    }
    return P2P_OK;
}

/* The node's name for a host of its run, or NULL. */
static const char *find_host(const p2p_fleet_node *node, const char *name)
{
    p2p_phrase bare = p2p_host_short_name(name);
    for (size_t i = 0; i < node->hosts.count; i++)
        if (strcasecmp(node->hosts.items[i], name) == 0 ||
            strcasecmp(node->hosts.items[i], bare.text) == 0)
            return node->hosts.items[i];
    return NULL;
}

/* In a run of several hosts, a subject is as "node07", "node07:mlx5_3" or
 * "node07:gpu1->node09:gpu0". Any other, such as a switch, is no host's fault. */
p2p_status p2p_fleet_hosts_of(const p2p_fleet_node *node, const p2p_finding *finding,
                              p2p_hosts *hosts)
{
    if (node->hosts.count == 1 || strcmp(finding->subject, P2P_SUBJECT_NODE) == 0) {
        for (size_t i = 0; i < node->hosts.count; i++)
            P2P_TRY(p2p_hosts_add(hosts, node->hosts.items[i]));
        return P2P_OK;
    }
    const char *arrow = strstr(finding->subject, "->");
    const char *ends[] = {finding->subject, arrow ? arrow + strlen("->") : finding->subject};
    for (size_t i = 0; i < P2P_COUNT(ends); i++) {
        char name[sizeof finding->subject];
        P2P_TEXT(name, "%.*s", (int)strcspn(ends[i], ":"), ends[i]);
        if (find_host(node, name))
            P2P_TRY(p2p_hosts_add(hosts, find_host(node, name)));
    }
    return P2P_OK;
}

/* What a fault leaves unmeasured is not held against the other hosts. */
static bool decides_verdict(const p2p_fleet_node *node, const p2p_finding *finding)
{
    p2p_verdict verdict = p2p_finding_verdict(finding);
    if (verdict == P2P_VERDICT_PASS)
        return node->fail_on_warn;
    return verdict == node->verdict || p2p_verdict_is_failure(verdict);
}

p2p_status p2p_fleet_conclude_node(const p2p_fleet *fleet, p2p_fleet_node *node)
{
    P2P_TRY(p2p_findings_sort(node->findings, node->finding_count));
    p2p_source source = node->group < 0 ? P2P_SOURCE_HARDWARE : fleet->groups[node->group].source;
    node->verdict = p2p_conclude_findings(node->findings, node->finding_count, node->fail_on_warn,
                                          source, node->summary);
    if (node->verdict == P2P_VERDICT_PASS && node->finding_count > 0) {
        P2P_TEXT(node->summary, "PASS%s: no fault, with %zu warning%s, first %s on %.100s",
                 p2p_source_remark(source), node->finding_count, p2p_plural(node->finding_count),
                 node->findings[0].kind, node->findings[0].subject);
        p2p_end_summary(node->summary, "");
    }
    for (size_t i = 0; i < node->finding_count; i++)
        if (decides_verdict(node, &node->findings[i]))
            P2P_TRY(p2p_fleet_hosts_of(node, &node->findings[i], &node->faulty_hosts));
    return P2P_OK;
}

const char *p2p_fleet_reason(const char *summary)
{
    const char *colon = strstr(summary, ": ");
    return colon ? colon + strlen(": ") : summary;
}
