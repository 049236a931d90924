/* An RDMA network port (InfiniBand or RoCE) as plain data: a line of ports.csv. */
#ifndef P2P_MODEL_PORT_H
#define P2P_MODEL_PORT_H

#include "model/units.h"

#define P2P_MAX_PORTS 32 /* of one host; virtual functions beyond that are left out */
#define P2P_PORT_NAME 32

/* How far apart two devices are in the PCIe tree, in the terms of `nvidia-smi topo -m`. */
typedef enum p2p_distance {
    P2P_DISTANCE_UNKNOWN,
    P2P_DISTANCE_PIX,  /* one switch */
    P2P_DISTANCE_PXB,  /* several switches */
    P2P_DISTANCE_PHB,  /* a host bridge */
    P2P_DISTANCE_NODE, /* two host bridges of one NUMA node */
    P2P_DISTANCE_SYS   /* two NUMA nodes */
} p2p_distance;
extern const char *const p2p_distance_names[];
static inline bool p2p_distance_shares_a_switch(p2p_distance distance)
{
    return distance == P2P_DISTANCE_PIX || distance == P2P_DISTANCE_PXB;
}

typedef enum p2p_port_state {
    P2P_PORT_UNKNOWN,
    P2P_PORT_ACTIVE,
    P2P_PORT_INITIALIZING, /* the cable works, but no subnet manager has set the port up */
    P2P_PORT_DOWN,
    P2P_PORT_DISABLED /* down, and not looking for a partner */
} p2p_port_state;
extern const char *const p2p_port_state_names[];

typedef struct p2p_port_bytes {
    int64_t sent, received;
} p2p_port_bytes;

/* What is read both before and after a run. */
typedef struct p2p_port_health {
    p2p_port_state state;
    double gbs;         /* the line rate, one way: 50 for 400 Gb/s */
    int64_t errors;     /* symbol, receive and link integrity errors, and link recoveries */
    int64_t link_downs; /* how often the link has failed */
    p2p_port_bytes bytes;
} p2p_port_health;

typedef struct p2p_port {
    char name[P2P_PORT_NAME]; /* "mlx5_3", or "mlx4_0:2" for a device's second port */
    char link_layer[16];      /* "InfiniBand" or "Ethernet" */
    char model[24];           /* the PCI vendor and device, as "15b3:1021" */
    char pci[20];
    int numa_node;
    char nearest_gpu[20];  /* its PCI address */
    p2p_distance distance; /* to that GPU */
    int pcie_gen, pcie_width, pcie_max_gen, pcie_max_width;
    p2p_port_health before, after;
} p2p_port;

#endif
