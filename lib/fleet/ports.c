/* What the fleet keeps of each GPU's network port. */
#include "fleet/steps.h"

#include "model/stats.h"

#include <math.h>
#include <string.h>

static int severity_of(const p2p_run *run, const char *host, const char *port)
{
    p2p_phrase subject;
    P2P_TEXT(subject.text, "%s:%s", host, port);
    for (const p2p_finding *f = run->findings; f && f < run->findings + run->finding_count; f++)
        if (f->severity != P2P_INFO &&
            (strcmp(f->subject, subject.text) == 0 || strcmp(f->subject, port) == 0))
            return (int)f->severity;
    return P2P_UNKNOWN;
}

/* A healthy port is slow with a bad partner, so each has its best rate in its worse direction. */
static void find_rates(const p2p_run *run, double *rates)
{
    double sent[P2P_MAX_GPUS], received[P2P_MAX_GPUS];
    for (size_t slot = 0; slot < run->machine.gpu_count; slot++)
        sent[slot] = received[slot] = NAN;
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        if (!row->test->op->network || row->status != P2P_ROW_OK || p2p_test_is_latency(row->test))
            continue;
        int src = p2p_endpoint_slot(&run->machine, row->src),
            dst = p2p_endpoint_slot(&run->machine, row->dst);
        if (src >= 0 && dst >= 0) {
            sent[src] = fmax(sent[src], row->value);
            received[dst] = fmax(received[dst], row->value);
        }
    }
    for (size_t slot = 0; slot < run->machine.gpu_count; slot++)
        rates[slot] = fmin(sent[slot], received[slot]);
}

p2p_status p2p_fleet_keep_ports(p2p_fleet_node *node, const p2p_run *run)
{
    const p2p_machine *machine = &run->machine;
    double rates[P2P_MAX_GPUS], measured[P2P_MAX_GPUS];
    size_t count = 0;
    find_rates(run, rates);
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (!isnan(rates[slot]))
            measured[count++] = rates[slot];
    double typical = p2p_median(measured, count);
    for (int slot = 0; slot < (int)machine->gpu_count; slot++) {
        const p2p_port *port = p2p_gpu_port(machine, slot);
        if (!port)
            continue;
        p2p_fleet_port *kept = P2P_APPEND(node->ports, node->port_count);
        if (!kept)
            return P2P_ERR_MEMORY;
        const char *host = machine->hosts[machine->gpus[slot].host].name;
        *kept = (p2p_fleet_port){
            .gpu = p2p_endpoint_label(p2p_gpu_endpoint(&machine->gpus[slot])),
            .state = port->after.state != P2P_PORT_UNKNOWN ? port->after.state : port->before.state,
            .gbs = (float)port->before.gbs,
            .value = (float)rates[slot],
            .share = (float)(rates[slot] / typical),
            .severity = severity_of(run, host, port->name)};
        P2P_TEXT(kept->host.text, "%s", host);
        P2P_TEXT(kept->name, "%s", port->name);
    }
    return P2P_OK;
}
