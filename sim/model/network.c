/* The network between nodes, as NCCL uses it: a port for each GPU, leaf switches and their uplinks;
 * or, without ports, TCP. */
#include "sim/model/collective.h"
#include "sim/model/routes.h"

#include <math.h>

#define PAYLOAD_SHARE 0.96 /* of the line rate; acceptance tests ask for 0.90 to 0.95 */
#define STAGED_FACTOR 0.5  /* without GPUDirect RDMA */
#define PORT_TRIP_NS (4 * SIM_US)
#define SPINE_NS SIM_US
#define STAGED_NS (3 * SIM_US)
#define TCP_GBS 3.0
#define TCP_TRIP_NS (60 * SIM_US)

/* NCCL lists the ports that are up when it starts. A GPU whose own is not takes the next of its
 * node. */
int sim_port_of(int gpu)
{
    int per_node = sim_world->machine.gpus, first = gpu / per_node * per_node;
    for (int step = 0; step < per_node && sim_nccl_uses_ports(); step++) {
        int port = first + (gpu + step) % per_node;
        const sim_fault *down = sim_find_fault(SIM_NIC_DOWN, port, SIM_ANY);
        if (!down || down->onset_ns > 0)
            return port;
    }
    return SIM_ANY;
}

/* Several faults on one component multiply. */
static double factor_of(sim_fault_kind kind, int component)
{
    double factor = 1;
    for (size_t i = 0; i < sim_world->faults.count; i++) {
        const sim_fault *fault = &sim_world->faults.list[i];
        if (fault->kind == kind && fault->a == component && fault->onset_ns <= sim_world->now_ns)
            factor *= fault->factor;
    }
    return factor;
}

static int leaf_of(int gpu)
{
    return sim_world->gpus[gpu].node / P2P_MAX(sim_world->machine.nodes_per_leaf, 1);
}

/* One end of the route. The slowest component on the way sets the flow's factor. */
static void use_port(route *path, int gpu, int port, bool sending, bool across_leaves)
{
    const sim_machine *machine = &sim_world->machine;
    sim_flow *flow = path->flow;
    const sim_fault *narrow = sim_find_fault(SIM_NIC_WIDTH, port, SIM_ANY);
    double share = fmin(factor_of(SIM_NIC_RATE, port),
                        narrow ? (double)narrow->number / SIM_PCIE_WIDTH_MAX : 1);
    use(path, sending ? SIM_PORT_OUT : SIM_PORT_IN, port, machine->nic_gbs * share * PAYLOAD_SHARE);
    use(path, sending ? SIM_SLOT_OUT : SIM_SLOT_IN, gpu,
        fmax(machine->rates[SIM_TIER_HOST].push, machine->nic_gbs) * sim_pcie_share(gpu));
    path->factor = fmin(path->factor, factor_of(SIM_SLOW_NIC, port));
    flow->hangs |= sim_find_fault(SIM_NIC_DOWN, port, SIM_ANY) != NULL;
    flow->damages_stores |= sim_find_fault(SIM_CORRUPT_NIC, port, SIM_ANY) != NULL;
    if (sim_find_fault(SIM_NO_GPUDIRECT, sim_world->gpus[gpu].node, SIM_ANY)) {
        path->factor = fmin(path->factor, STAGED_FACTOR);
        flow->trip_ns += STAGED_NS;
    }
    if (!across_leaves)
        return;
    if (machine->leaf_uplink_gbs > 0)
        use(path, sending ? SIM_LEAF_OUT : SIM_LEAF_IN, leaf_of(gpu),
            machine->leaf_uplink_gbs * PAYLOAD_SHARE);
    path->factor = fmin(path->factor, factor_of(SIM_SLOW_LEAF, leaf_of(gpu)));
}

void sim_route_by_network(route *path, int from, int to)
{
    sim_flow *flow = path->flow;
    int out = sim_port_of(from), in = sim_port_of(to);
    bool across_leaves = leaf_of(from) != leaf_of(to);
    path->factor = 1;
    if (sim_find_fault(SIM_MISSING, from, SIM_ANY))
        flow->poison = cudaErrorIllegalAddress;
    flow->hangs = sim_find_fault(SIM_MISSING, to, SIM_ANY);
    if (out == SIM_ANY || in == SIM_ANY) {
        flow->trip_ns = TCP_TRIP_NS;
        use(path, SIM_TCP_OUT, sim_world->gpus[from].node, TCP_GBS);
        use(path, SIM_TCP_IN, sim_world->gpus[to].node, TCP_GBS);
        return;
    }
    flow->trip_ns = PORT_TRIP_NS + across_leaves * SPINE_NS;
    flow->ports[0] = out;
    flow->ports[1] = in;
    use_port(path, from, out, true, across_leaves);
    use_port(path, to, in, false, across_leaves);
}

void sim_count_port_bytes(const sim_flow *flow, double bytes)
{
    if (flow->ports[0] == SIM_ANY)
        return;
    sim_world->gpus[flow->ports[0]].port_sent_bytes += bytes;
    sim_world->gpus[flow->ports[1]].port_received_bytes += bytes;
}
