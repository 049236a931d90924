/* What the fleet keeps of each run. */
#include "fleet/steps.h"

#include "compare/positions.h"
#include "verdict/summary.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* Takes over `hosts`. NULL with the error set. */
static p2p_fleet_node *add_node(p2p_fleet *fleet, p2p_hosts *hosts, const p2p_run *run,
                                const char *dir)
{
    p2p_fleet_node *node = P2P_APPEND(fleet->nodes, fleet->node_count);
    if (!node) {
        p2p_strings_free(hosts);
        return NULL;
    }
    *node = (p2p_fleet_node){
        .dir = dir ? strdup(dir) : NULL, .hosts = *hosts, .group = P2P_UNKNOWN, .score = NAN};
    if (node->dir)
        node->time = p2p_time_of_run(run, node->dir);
    if (node->dir || !dir)
        return node;
    (void)p2p_out_of_memory();
    return NULL;
}

static p2p_status add_without_run(p2p_fleet *fleet, p2p_hosts *hosts, const char *dir,
                                  const p2p_rule *kind, const char *why)
{
    p2p_fleet_node *node = add_node(fleet, hosts, NULL, dir);
    p2p_finding *finding = node ? p2p_fleet_add_finding(node, kind, P2P_WARN) : NULL;
    if (!finding)
        return P2P_ERR_MEMORY;
    P2P_TEXT(finding->evidence, "%s", why);
    return P2P_OK;
}

p2p_status p2p_fleet_add_unreadable(p2p_fleet *fleet, const char *dir, const char *why)
{
    p2p_hosts hosts = {0};
    P2P_TRY(p2p_hosts_add(&hosts, p2p_folder_host(dir).text));
    return add_without_run(fleet, &hosts, dir, &p2p_rule_unreadable, why);
}

static p2p_status list_reported(const p2p_fleet *fleet, p2p_hosts *reported)
{
    for (size_t i = 0; i < fleet->node_count; i++)
        for (size_t k = 0; k < fleet->nodes[i].hosts.count; k++)
            P2P_TRY(p2p_hosts_add(reported, fleet->nodes[i].hosts.items[k]));
    return P2P_OK;
}

static p2p_status name_hosts(p2p_fleet *fleet, p2p_hosts *expected, p2p_hosts *reported,
                             p2p_hosts *shared)
{
    P2P_TRY(list_reported(fleet, reported));
    P2P_TRY(p2p_hosts_find_shared(reported, shared));
    P2P_TRY(p2p_hosts_find_shared(expected, shared));
    p2p_hosts_shorten(reported, shared);
    p2p_hosts_shorten(expected, shared);
    p2p_hosts none = {0}, bare = {0};
    p2p_status status = list_reported(fleet, &bare);
    p2p_hosts_shorten(&bare, &none);
    for (size_t i = 0; i < expected->count && status == P2P_OK; i++) {
        const char *name = expected->items[i];
        if (p2p_hosts_contain(reported, name) || p2p_hosts_contain(&bare, name))
            continue;
        p2p_hosts absent = {0};
        status = p2p_hosts_add(&absent, name);
        if (status == P2P_OK)
            status = add_without_run(fleet, &absent, NULL, &p2p_rule_no_report,
                                     "this host is expected, but no run is from it");
    }
    p2p_strings_free(&bare);
    for (p2p_fleet_node *node = fleet->nodes;
         node < fleet->nodes + fleet->node_count && status == P2P_OK; node++) {
        p2p_hosts_shorten(&node->hosts, shared);
        node->host = p2p_hosts_text(&node->hosts);
        status = node->host ? P2P_OK : P2P_ERR_MEMORY;
    }
    return status;
}

p2p_status p2p_fleet_name_hosts(p2p_fleet *fleet, p2p_hosts *expected)
{
    p2p_hosts reported = {0}, shared = {0};
    p2p_status status = name_hosts(fleet, expected, &reported, &shared);
    p2p_strings_free(&reported);
    p2p_strings_free(&shared);
    return status;
}

static void describe_group(const p2p_run *run, p2p_fleet_group *group)
{
    const p2p_machine *machine = &run->machine;
    int used = 0;
    bool mixed = false;
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        group->gpus_installed++;
        if (gpu->state != P2P_GPU_USED)
            continue;
        if (used++ == 0)
            P2P_TEXT(group->model, "%s", gpu->info.name);
        mixed |= strcmp(group->model, gpu->info.name) != 0;
    }
    const char *cpu = machine->host_count > 0 ? machine->hosts[0].cpu : "";
    const char *origin = p2p_run_fact(run, P2P_FACT_IMPORT_TOOL);
    if (!origin)
        origin = run->source == P2P_SOURCE_HARDWARE ? "" : p2p_source_names[run->source];
    group->source = run->source;
    group->gpus_used = used;
    group->one_model = group->model[0] && !mixed;
    P2P_TEXT(group->cpu, "%s", cpu);
    P2P_TEXT(group->name, "%d x %s%s%s%s%s%s", used, group->model[0] ? group->model : "GPU",
             mixed ? " and others" : "", *cpu ? ", " : "", cpu, *origin ? ", " : "", origin);
}

static p2p_status join_group(p2p_fleet *fleet, p2p_fleet_node *node, const p2p_run *run)
{
    p2p_fleet_group wanted = {0};
    describe_group(run, &wanted);
    size_t at = 0;
    while (at < fleet->group_count && strcmp(fleet->groups[at].name, wanted.name) != 0)
        at++;
    if (at == fleet->group_count) {
        if (!P2P_APPEND(fleet->groups, fleet->group_count))
            return P2P_ERR_MEMORY;
        fleet->groups[at] = wanted;
    }
    p2p_fleet_group *group = &fleet->groups[at];
    group->node_count++;
    group->gpus_installed = P2P_MAX(group->gpus_installed, wanted.gpus_installed);
    node->group = (int)at;
    node->gpus_installed = wanted.gpus_installed;
    return P2P_OK;
}

p2p_status p2p_fleet_add_run(p2p_fleet *fleet, const p2p_run *judged, const char *dir)
{
    const p2p_machine *machine = &judged->machine;
    p2p_hosts hosts = {0};
    const char *first = p2p_run_host(judged);
    p2p_status status = p2p_hosts_add(&hosts, *first ? first : p2p_folder_host(dir).text);
    for (size_t i = 1; i < machine->host_count && status == P2P_OK; i++)
        status = p2p_hosts_add(&hosts, machine->hosts[i].name);
    p2p_fleet_node *node = add_node(fleet, &hosts, judged, dir);
    if (!node || status != P2P_OK)
        return P2P_ERR_MEMORY;
    node->verdict = judged->verdict;
    node->fail_on_warn = p2p_run_fails_on_warn(judged);
    P2P_TEXT(node->summary, "%s", judged->summary);
    P2P_TEXT(node->driver, "%s", machine->host_count > 0 ? machine->hosts[0].driver : "");
    P2P_TRY(join_group(fleet, node, judged));
    P2P_TRY(p2p_fleet_keep_figures(&fleet->groups[node->group], node, judged));
    if (fleet->latest)
        P2P_TRY(p2p_fleet_keep_measurements(node, judged));
    P2P_TRY(p2p_fleet_keep_ports(node, judged));
    return p2p_fleet_keep_findings(node, judged);
}

void p2p_fleet_free(p2p_fleet *fleet)
{
    for (size_t i = 0; i < fleet->node_count + fleet->superseded_count; i++) {
        p2p_fleet_node *node = &fleet->nodes[i];
        free(node->host);
        free(node->ports);
        free(node->measured);
        free(node->faulty);
        free(node->dir);
        p2p_strings_free(&node->hosts);
        p2p_strings_free(&node->faulty_hosts);
        for (size_t k = 0; k < node->gpu_count; k++) {
            free(node->gpus[k].name);
            free(node->gpus[k].identity);
        }
        free(node->gpus);
        free(node->results);
        free(node->findings);
        free(node->figures);
    }
    for (size_t i = 0; i < fleet->group_count; i++) {
        for (size_t k = 0; k < fleet->groups[i].figure_count; k++)
            free(fleet->groups[i].figures[k].columns);
        free(fleet->groups[i].figures);
        free(fleet->groups[i].columns);
        tdestroy(fleet->groups[i].column_tree, free);
    }
    free(fleet->nodes);
    free(fleet->groups);
    free(fleet->bad_hosts);
    free(fleet->retest_hosts);
    *fleet = (p2p_fleet){0};
}
