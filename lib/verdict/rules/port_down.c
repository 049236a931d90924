/* A GPU's network port is down although most of the others are up, or it went down in the run. */
#include "verdict/port_survey.h"

typedef struct port_counts {
    int up, down;
} port_counts;

static bool is_down(p2p_port_state state)
{
    return state != P2P_PORT_ACTIVE && state != P2P_PORT_UNKNOWN;
}

static port_counts count_ports(const p2p_machine *machine, int host, bool elsewhere)
{
    port_counts counts = {0};
    for (int slot = 0; slot < (int)machine->gpu_count; slot++) {
        const p2p_port *port =
            (machine->gpus[slot].host != host) == elsewhere ? p2p_own_port(machine, slot) : NULL;
        counts.up += port && port->before.state == P2P_PORT_ACTIVE;
        counts.down += port && is_down(port->before.state);
    }
    return counts;
}

static void check_drop(p2p_findings *findings, int slot, const p2p_port *port)
{
    const p2p_port_health *before = &port->before, *after = &port->after;
    if (before->state != P2P_PORT_ACTIVE)
        return;
    if (is_down(after->state))
        p2p_add_port_finding(findings, P2P_FAIL, slot, "went down during the run");
    else if (before->link_downs >= 0 && after->link_downs > before->link_downs)
        p2p_add_port_finding(findings, P2P_FAIL, slot,
                             "lost its link during the run: link_downed rose by %lld",
                             (long long)(after->link_downs - before->link_downs));
}

static void report_down(p2p_findings *findings, int slot, const p2p_port *port, port_counts here)
{
    p2p_finding *finding = p2p_add_port_finding(
        findings, P2P_FAIL, slot, "is %s; %d of the node's %d GPU ports are active",
        p2p_port_state_names[port->before.state], here.up, here.up + here.down);
    if (port->before.state == P2P_PORT_INITIALIZING) {
        P2P_TEXT(finding->cause, "The link is up, but no subnet manager has configured the port");
        P2P_TEXT(finding->advice, "Check the subnet manager with sminfo, and that the cable leads "
                                  "to the right switch");
    }
}

/* Nodes are also built with cables on half of their ports, and used alone with none. */
static p2p_severity severity_of_many_down(port_counts here, bool other_nodes_are_up)
{
    if (other_nodes_are_up)
        return here.down == here.up ? P2P_WARN : P2P_FAIL;
    return here.down == here.up || here.up == 0 ? P2P_INFO : P2P_WARN;
}

static void check_host(const p2p_analysis *analysis, p2p_findings *findings, int host)
{
    const p2p_machine *machine = analysis->machine;
    port_counts here = count_ports(machine, host, false);
    bool few_down = here.down < here.up, noted = false;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_port *port =
            machine->gpus[slot].host == host ? p2p_judged_port(machine, slot) : NULL;
        if (!port)
            continue;
        check_drop(findings, slot, port);
        if (!is_down(port->before.state) || noted)
            continue;
        if (few_down) {
            report_down(findings, slot, port, here);
            continue;
        }
        noted = true;
        port_counts others = count_ports(machine, host, true);
        bool others_are_up = others.up > others.down;
        p2p_severity severity = severity_of_many_down(here, others_are_up);
        p2p_finding *finding = p2p_add_finding(
            findings, severity, p2p_host_component(machine, slot),
            "%d of its %d GPU ports are not active", here.down, here.up + here.down);
        if (others_are_up)
            p2p_add_evidence(finding, "on the other nodes, %d of %d are active", others.up,
                             others.up + others.down);
        if (severity != P2P_FAIL)
            P2P_TEXT(finding->cause, "They may have no cable by design");
        if (severity != P2P_FAIL)
            P2P_TEXT(finding->advice, "Compare `p2pbench topo` with the node's cabling plan");
    }
}

/* A card that has fallen off the bus has no port to be down. It shows where nearly every GPU has a
 * port of its own behind its PCIe switch. */
static void check_missing_cards(const p2p_analysis *analysis, p2p_findings *findings, int host)
{
    const p2p_machine *machine = analysis->machine;
    int gpus = 0, cards = 0;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        if (machine->gpus[slot].host != host || analysis->gpus[slot].repeated)
            continue;
        const p2p_port *port = p2p_own_port(machine, slot);
        gpus++;
        cards += port && p2p_distance_shares_a_switch(port->distance);
    }
    if (cards < p2p_thresholds.cards_doubtful * gpus)
        return;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        bool line_is_lost = machine->gpus[slot].port[0] && !p2p_gpu_port(machine, slot);
        if (machine->gpus[slot].host != host || analysis->gpus[slot].repeated || line_is_lost ||
            !p2p_gpu_is_wanted(&machine->gpus[slot]) || p2p_own_port(machine, slot))
            continue;
        p2p_finding *finding = p2p_add_finding(
            findings, cards < p2p_thresholds.cards_bad * gpus ? P2P_WARN : P2P_FAIL, P2P_GPU(slot),
            "it has no network port of its own; %d of the node's %d GPUs have one", cards, gpus);
        P2P_TEXT(finding->cause,
                 "A network card has fallen off the PCIe bus, or its driver did not start");
        P2P_TEXT(finding->advice,
                 "Compare ibstat with lspci and dmesg; power-cycle the node, then reseat the card");
    }
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    for (int host = 0; host < (int)analysis->machine->host_count; host++) {
        check_host(analysis, findings, host);
        check_missing_cards(analysis, findings, host);
    }
}

const p2p_rule p2p_rule_port_down = {
    .name = "port-down",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 38,
    .cause = "A loose or faulty cable, transceiver or switch port",
    .advice = "See ibstat and mlxlink for the port; reseat its cable at both ends, then replace it",
    .check = check,
};
