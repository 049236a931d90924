/* Which nodes exchange data over the network. A few pairings cover a cluster of any size, so rounds
 * do not grow with it, and rows only in proportion. Nodes are numbered in the order of their ranks,
 * which schedulers keep close to that of the switches. */
#ifndef P2P_PLAN_PAIRING_H
#define P2P_PLAN_PAIRING_H

#include "model/test.h"

/* The node that one is paired with, or P2P_UNKNOWN if it sits out. The relation is mutual. */
int p2p_partner_of(int node, int nodes, p2p_pairing pairing);

/* A transfer between the same port of two nodes, and whether it was slow, wrong or stuck. */
typedef struct p2p_port_result {
    int from, to;
    bool suspect;
} p2p_port_result;

typedef struct p2p_retest {
    int near, far; /* the partners of a suspect node, each P2P_UNKNOWN if there is none */
} p2p_retest;

/* For one port number of every node: fills in `retests` by node. A suspect gets the nearest node
 * that passed, and one half a cluster away, new ones where possible. If none is left, two suspect
 * neighbours get each other. No node is the near partner of two suspects, or the far one. */
p2p_status p2p_pair_suspects(const p2p_port_result *results, size_t count, int nodes,
                             p2p_retest *retests);

/* A retest must not share a leaf's uplinks with others. Leaves may be unknown, so each block of
 * this many nodes in a row has one retest at a time. */
#define P2P_RETEST_BLOCK_NODES 32
#define P2P_RETEST_ROUNDS 16

/* The first round in which the blocks of both nodes are free, which it takes; P2P_UNKNOWN if there
 * is none. `taken` has a zeroed entry for each block. */
int p2p_take_retest_round(uint32_t *taken, int a, int b);

#endif
