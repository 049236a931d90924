/* What routes.c, within a node, shares with network.c, between nodes. */
#ifndef SIM_MODEL_ROUTES_H
#define SIM_MODEL_ROUTES_H

#include "sim/model/world.h"

/* A flow whose loads are not known yet, since they follow from its narrowest resource. */
typedef struct route {
    sim_flow *flow;
    double capacities[SIM_MAX_USES];
    double factor; /* of faults and noise: the flow takes its share and delivers less */
} route;

static inline void use(route *path, sim_shared kind, int instance, double gbs)
{
    sim_flow *flow = path->flow;
    path->capacities[flow->use_count] = gbs;
    flow->uses[flow->use_count++].resource = (int)kind * SIM_MAX_GPUS + instance;
    flow->rate = P2P_MIN(flow->rate, gbs);
}

/* What a GPU's PCIe link carries, as a share of what it would at its full width and speed. */
double sim_pcie_share(int index);
/* Routes a flow from one GPU's memory to that of a GPU on another node. */
void sim_route_by_network(route *path, int from, int to);

#endif
