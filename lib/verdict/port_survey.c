#include "verdict/port_survey.h"

#include <stdarg.h>
#include <stdio.h>

const p2p_port *p2p_own_port(const p2p_machine *machine, int slot)
{
    const p2p_port *port = p2p_gpu_port(machine, slot);
    return port && p2p_port_gpu(machine, machine->gpus[slot].host, port) == slot ? port : NULL;
}

const p2p_port *p2p_judged_port(const p2p_machine *machine, int slot)
{
    const p2p_port *port = p2p_own_port(machine, slot);
    for (int user = slot; port && user < (int)machine->gpu_count; user++)
        if (p2p_gpu_is_wanted(&machine->gpus[user]) && p2p_gpu_port(machine, user) == port)
            return port;
    return NULL;
}

p2p_finding *p2p_add_port_finding(p2p_findings *findings, p2p_severity severity, int slot,
                                  const char *evidence, ...)
{
    const p2p_machine *machine = findings->analysis->machine;
    const p2p_gpu *gpu = &machine->gpus[slot];
    const p2p_port *port = p2p_gpu_port(machine, slot);
    p2p_phrase text;
    va_list args;
    va_start(args, evidence);
    vsnprintf(text.text, sizeof text.text, evidence, args);
    va_end(args);
    p2p_finding *finding =
        p2p_add_finding(findings, severity, P2P_NODE, "the port of %s %s",
                        p2p_endpoint_label(p2p_gpu_endpoint(gpu)).text, text.text);
    P2P_TEXT(finding->subject, "%.160s:%s", machine->hosts[gpu->host].name, port->name);
    P2P_TEXT(finding->identity, "%s", port->pci);
    return finding;
}
