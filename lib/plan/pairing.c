#include "plan/pairing.h"

#include <stdlib.h>

/* Pairs the first half of an even range of nodes with the second. */
static int across(int node, int first, int count)
{
    return node - first < count / 2 ? node + count / 2 : node - count / 2;
}

static int partner_among_even(int node, int nodes, p2p_pairing pairing)
{
    int lower = nodes / 4 * 2;
    switch (pairing) {
    case P2P_PAIRING_NEXT:
        return node ^ 1;
    case P2P_PAIRING_PREVIOUS:
        return (node + (node % 2 ? 1 : nodes - 1)) % nodes;
    case P2P_PAIRING_QUARTER:
        return node < lower ? across(node, 0, lower) : across(node, lower, nodes - lower);
    default:
        return across(node, 0, nodes);
    }
}

int p2p_partner_of(int node, int nodes, p2p_pairing pairing)
{
    if (nodes % 2 == 0)
        return partner_among_even(node, nodes, pairing);
    /* Each pairing leaves another node out, and pairs the rest. */
    const int idle[] = {[P2P_PAIRING_NEXT] = nodes - 1,
                        [P2P_PAIRING_PREVIOUS] = 0,
                        [P2P_PAIRING_QUARTER] = nodes / 4,
                        [P2P_PAIRING_HALF] = nodes / 2};
    if (node == idle[pairing])
        return P2P_UNKNOWN;
    /* Without node 0, the next of the rest are the previous of all. */
    int partner = partner_among_even(node - (node > idle[pairing]), nodes - 1,
                                     pairing == P2P_PAIRING_PREVIOUS ? P2P_PAIRING_NEXT : pairing);
    return partner + (partner >= idle[pairing]);
}

typedef struct port {
    int results, bad;
    bool suspect, passed, taken;
} port;

static bool is_mostly_bad(const port *p)
{
    return 2 * p->bad > p->results;
}

/* A bad result is charged to an end whose results are mostly bad, or else to both ends. A port has
 * passed if nothing is charged to it and it has a good result. */
static void find_suspects(const p2p_port_result *results, size_t count, port *ports, int nodes)
{
    for (const p2p_port_result *r = results; r < results + count; r++) {
        ports[r->from].results++;
        ports[r->to].results++;
        ports[r->from].bad += r->suspect;
        ports[r->to].bad += r->suspect;
    }
    for (const p2p_port_result *r = results; r < results + count; r++) {
        port *from = &ports[r->from], *to = &ports[r->to];
        from->suspect |= r->suspect && (is_mostly_bad(from) || !is_mostly_bad(to));
        to->suspect |= r->suspect && (is_mostly_bad(to) || !is_mostly_bad(from));
    }
    for (port *p = ports; p < ports + nodes; p++)
        p->passed = !p->suspect && p->bad < p->results;
}

static bool have_met(int a, int b, int nodes)
{
    for (int pairing = 0; pairing < P2P_PAIRING_COUNT; pairing++)
        if (p2p_partner_of(a, nodes, pairing) == b)
            return true;
    return false;
}

/* Takes the free port that passed and is nearest to `around`, other than `except`: one that is new
 * to the suspect if there is any. */
static int take_partner(port *ports, int nodes, int suspect, int around, int except)
{
    int best = P2P_UNKNOWN;
    for (int step = 0; step < 2 * nodes; step++) {
        int node = around + (step % 2 ? -(step + 1) / 2 : step / 2);
        if (node < 0 || node >= nodes || node == except || !ports[node].passed || ports[node].taken)
            continue;
        bool is_new = !have_met(suspect, node, nodes);
        if (is_new || best < 0)
            best = node;
        if (is_new)
            break;
    }
    if (best >= 0)
        ports[best].taken = true;
    return best;
}

p2p_status p2p_pair_suspects(const p2p_port_result *results, size_t count, int nodes,
                             p2p_retest *retests)
{
    port *ports = calloc((size_t)nodes, sizeof *ports);
    if (!ports)
        return p2p_out_of_memory();
    find_suspects(results, count, ports, nodes);
    for (int node = 0; node < nodes; node++) {
        retests[node] = (p2p_retest){P2P_UNKNOWN, P2P_UNKNOWN};
        if (ports[node].suspect)
            retests[node].near = take_partner(ports, nodes, node, node, P2P_UNKNOWN);
    }
    for (int node = 0; node < nodes; node++)
        ports[node].taken = false;
    for (int node = 0; node < nodes; node++)
        if (ports[node].suspect)
            retests[node].far =
                take_partner(ports, nodes, node, (node + nodes / 2) % nodes, retests[node].near);
    /* Where no good partner is left, as on two nodes, neighbours at least show if it lasts. */
    for (int node = 0; node + 1 < nodes; node += 2)
        if (ports[node].suspect && ports[node + 1].suspect && retests[node].near < 0 &&
            retests[node + 1].near < 0)
            retests[node].near = node + 1;
    free(ports);
    return P2P_OK;
}

int p2p_take_retest_round(uint32_t *taken, int a, int b)
{
    uint32_t *one = &taken[a / P2P_RETEST_BLOCK_NODES], *other = &taken[b / P2P_RETEST_BLOCK_NODES];
    for (int round = 0; round < P2P_RETEST_ROUNDS; round++)
        if (!((*one | *other) >> round & 1)) {
            *one |= 1U << round;
            *other |= 1U << round;
            return round;
        }
    return P2P_UNKNOWN;
}
