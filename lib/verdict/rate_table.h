/* What each kind of transfer should reach on each class of route, and how far below that is a
 * fault. docs/thresholds.md is generated from this table. */
#ifndef P2P_VERDICT_RATE_TABLE_H
#define P2P_VERDICT_RATE_TABLE_H

#include "model/util.h"

typedef enum p2p_route_class {
    P2P_ROUTE_NONE, /* the row's speed is not judged */
    P2P_ROUTE_LOCAL,
    P2P_ROUTE_HOST_PCIE,
    P2P_ROUTE_HOST_C2C,
    P2P_ROUTE_STAGED,
    P2P_ROUTE_DETOUR, /* staged, although the pair may have peer access */
    P2P_ROUTE_UNKNOWN,
    P2P_ROUTE_NVLINK,
    P2P_ROUTE_PCIE, /* at an unknown distance */
    P2P_ROUTE_PCIE_SOCKETS,
    P2P_ROUTE_PCIE_ROOT,
    P2P_ROUTE_PCIE_SWITCH,
    P2P_ROUTE_NETWORK, /* it has thresholds of its own, and no line in the table */
    P2P_ROUTE_COUNT
} p2p_route_class;

/* Sets of route classes. */
typedef enum p2p_routes {
    P2P_ROUTES_ALL =
        (1 << P2P_ROUTE_COUNT) - 1 - (1 << P2P_ROUTE_NETWORK), /* within a node or rack */
    P2P_ROUTES_LOCAL = 1 << P2P_ROUTE_LOCAL,
    P2P_ROUTES_HOST = 1 << P2P_ROUTE_HOST_PCIE | 1 << P2P_ROUTE_HOST_C2C,
    P2P_ROUTES_PEER = P2P_ROUTES_ALL & ~P2P_ROUTES_LOCAL & ~P2P_ROUTES_HOST,
    P2P_ROUTES_NVLINK = 1 << P2P_ROUTE_NVLINK,
    P2P_ROUTES_DETOUR = 1 << P2P_ROUTE_DETOUR,
    P2P_ROUTES_STAGED = 1 << P2P_ROUTE_STAGED | P2P_ROUTES_DETOUR,
    /* Direct peer traffic over PCIe, where the tree is known; and at any distance. */
    P2P_ROUTES_PCIE_TREE =
        1 << P2P_ROUTE_PCIE_SOCKETS | 1 << P2P_ROUTE_PCIE_ROOT | 1 << P2P_ROUTE_PCIE_SWITCH,
    P2P_ROUTES_PCIE_PEER = P2P_ROUTES_PCIE_TREE | 1 << P2P_ROUTE_PCIE,
    /* All that crosses a GPU's host link; and all that goes on to the CPU. */
    P2P_ROUTES_PCIE = P2P_ROUTES_ALL & ~P2P_ROUTES_LOCAL & ~P2P_ROUTES_NVLINK,
    P2P_ROUTES_UPLINK = P2P_ROUTES_PCIE & ~(1 << P2P_ROUTE_PCIE_SWITCH)
} p2p_routes;

typedef struct p2p_rate_rule {
    double efficiency;        /* of the nominal rate; for NVLink and C2C, of the product's figure */
    double floor, floor_warn; /* shares of what is expected */
    double similar, similar_warn; /* shares of what similar links reach */
} p2p_rate_rule;

typedef struct p2p_route_rates {
    const char *name;
    double low; /* a sample is low below this share of its row's usual rate */
    p2p_rate_rule copy, kernel, two_way_copy;
    p2p_rate_rule other_kernel; /* two-way kernels, and those for which nothing is published */
    const char *source;
} p2p_route_rates;

extern const p2p_route_rates p2p_rate_table[P2P_ROUTE_COUNT];

#endif
