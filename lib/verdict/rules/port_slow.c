/* A GPU's network port has a lower line rate, or a slower PCIe link, than most ports like it. */
#include "store/cell.h"
#include "verdict/port_survey.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double line_rate(const p2p_port *port)
{
    return fmin(port->before.gbs, port->after.gbs);
}

/* In proportion to the link's rate. */
static double pcie_capacity(const p2p_port *port)
{
    return port->pcie_gen > 0 && port->pcie_width > 0 ? ldexp(port->pcie_width, port->pcie_gen)
                                                      : NAN;
}

/* The least of the ports that beat this one, if those are most of the others of its model. */
static const p2p_port *beaten_by_most(const p2p_port *const *ports, int count, const p2p_port *port,
                                      double (*measure)(const p2p_port *))
{
    const p2p_port *least = NULL;
    int better = 0, others = 0;
    for (int i = 0; i < count; i++) {
        const p2p_port *other = ports[i];
        if (!other || other == port || isnan(measure(other)) ||
            strcmp(other->model, port->model) != 0)
            continue;
        others++;
        if (!(measure(other) > measure(port)))
            continue;
        better++;
        least = !least || measure(other) < measure(least) ? other : least;
    }
    return better > 1 && 2 * better > others ? least : NULL;
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_port *ports[P2P_MAX_GPUS];
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        ports[slot] = p2p_own_port(analysis->machine, slot);
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_port *port = p2p_judged_port(analysis->machine, slot), *usual;
        if (!port || port->before.state != P2P_PORT_ACTIVE)
            continue;
        usual = beaten_by_most(ports, analysis->gpu_count, port, line_rate);
        if (usual)
            p2p_add_port_finding(findings, P2P_FAIL, slot,
                                 "runs at %s Gb/s; most other GPUs' ports run at %s",
                                 p2p_real_label(8 * line_rate(port)).text,
                                 p2p_real_label(8 * line_rate(usual)).text);
        usual = beaten_by_most(ports, analysis->gpu_count, port, pcie_capacity);
        if (!usual)
            continue;
        p2p_finding *finding = p2p_add_port_finding(
            findings, P2P_FAIL, slot,
            "has a PCIe %d x%d link; most other GPUs' ports have PCIe %d x%d", port->pcie_gen,
            port->pcie_width, usual->pcie_gen, usual->pcie_width);
        P2P_TEXT(finding->cause, "The network card's PCIe link has trained down");
        P2P_TEXT(finding->advice, "Confirm with lspci -vv -s %s; reseat the card and its riser",
                 port->pci);
    }
}

const p2p_rule p2p_rule_port_slow = {
    .name = "port-slow",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 74,
    .cause =
        "The link has trained to fewer lanes or a lower speed: a cable, transceiver or switch port",
    .advice = "See ibstat and mlxlink for the port; reseat its cable at both ends, then replace it",
    .check = check,
};
