#include "verdict/finding.h"

#include <string.h>

void p2p_finding_set_rule(p2p_finding *finding, const p2p_rule *rule)
{
    P2P_TEXT(finding->kind, "%s", rule->name);
    P2P_TEXT(finding->cause, "%s", rule->cause);
    P2P_TEXT(finding->advice, "%s", rule->advice);
}

void p2p_finding_init(p2p_finding *finding, const p2p_rule *rule, p2p_severity severity)
{
    *finding = (p2p_finding){.severity = severity, .subject = P2P_SUBJECT_NODE};
    p2p_finding_set_rule(finding, rule);
}

void p2p_finding_name_gpu(p2p_finding *finding, const p2p_machine *machine, int slot)
{
    const p2p_gpu *gpu = &machine->gpus[slot];
    const p2p_device_info *info = &gpu->info;
    if (strcmp(finding->subject, P2P_SUBJECT_NODE) == 0)
        finding->subject[0] = '\0';
    P2P_TEXT_ADD(finding->subject, "->", "%s", p2p_gpu_label(machine, slot).text);
    if (info->pci[0] || info->uuid[0])
        P2P_TEXT_ADD(finding->identity, " -> ", "%s%s%s", info->pci,
                     info->pci[0] && info->uuid[0] ? " " : "", info->uuid);
    if (gpu->serial[0])
        P2P_TEXT_ADD(finding->identity, " ", "serial %s", gpu->serial);
    if (gpu->module_id >= 0)
        P2P_TEXT_ADD(finding->identity, " ", "module %d", gpu->module_id);
}

void p2p_finding_name(p2p_finding *finding, const p2p_machine *machine, p2p_component component)
{
    int on_host = p2p_component_host_slot(component);
    if (on_host >= 0)
        P2P_TEXT(finding->subject, "%s", machine->hosts[machine->gpus[on_host].host].name);
    if (component.from >= 0)
        p2p_finding_name_gpu(finding, machine, component.from);
    if (component.to >= 0)
        p2p_finding_name_gpu(finding, machine, component.to);
}

bool p2p_finding_from_baseline(const p2p_finding *finding)
{
    return strncmp(finding->kind, "baseline-", strlen("baseline-")) == 0;
}
