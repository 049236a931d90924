#include "plan/pairing.h"

#include <stdlib.h>

/* Pairs the first half of a range of nodes with the second; an odd range leaves its last out. */
static int across(int node, int first, int count)
{
    int half = count / 2, place = node - first;
    if (place >= 2 * half)
        return P2P_UNKNOWN;
    return place < half ? node + half : node - half;
}

/* With an odd number of nodes, each pairing leaves another one out. */
int p2p_partner_of(int node, int nodes, p2p_pairing pairing)
{
    int odd = nodes % 2, lower = nodes / 4 * 2;
    switch (pairing) {
    case P2P_PAIRING_NEXT:
        return (node ^ 1) < nodes ? node ^ 1 : P2P_UNKNOWN;
    case P2P_PAIRING_PREVIOUS:
        if (node == 0)
            return odd ? P2P_UNKNOWN : nodes - 1;
        return node % 2 ? (node + 1) % nodes : node - 1;
    case P2P_PAIRING_QUARTER:
        /* An odd node out is the last of the lower part. */
        lower += odd;
        return node < lower ? across(node, 0, lower) : across(node, lower, nodes - lower);
    case P2P_PAIRING_HALF:
        if (odd && node == nodes / 2)
            return P2P_UNKNOWN;
        return node < nodes / 2 ? node + nodes / 2 + odd : node - nodes / 2 - odd;
    case P2P_PAIRING_COUNT:
        break;
    }
    return P2P_UNKNOWN;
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

/* Takes the free port that passed and is nearest to `around`, other than `except`. */
static int take_partner(port *ports, int nodes, int suspect, int around, int except)
{
    int best = P2P_UNKNOWN;
    for (int step = 0; step < 2 * nodes; step++) {
        int node = around + (step % 2 ? -(step + 1) / 2 : step / 2);
        if (node < 0 || node >= nodes || node == except || !ports[node].passed || ports[node].taken)
            continue;
        bool is_new = !have_met(suspect, node, nodes);
        if (best < 0 || is_new)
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
    free(ports);
    return P2P_OK;
}
