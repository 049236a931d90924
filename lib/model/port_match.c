#include "model/port_match.h"

#include <math.h>
#include <string.h>

/* A counter may lag behind the transfer a little. */
#define LEAST_SHARE_COUNTED 0.9

typedef struct matching {
    p2p_machine *machine;
    const p2p_host *host;
    const p2p_distance *distances;
    bool has_switches;            /* some port shares a PCIe switch with a GPU */
    bool for_gpus[P2P_MAX_PORTS]; /* it may be a GPU's */
    int times_taken[P2P_MAX_PORTS];
} matching;

static p2p_distance distance_of(const matching *m, size_t slot, int port)
{
    return m->distances[slot * P2P_MAX_PORTS + (size_t)port];
}

/* Lower is nearer. */
static int rank_of(p2p_distance distance)
{
    static const int ranks[] = {
        [P2P_DISTANCE_PIX] = 0,  [P2P_DISTANCE_PXB] = 1,     [P2P_DISTANCE_PHB] = 2,
        [P2P_DISTANCE_NODE] = 3, [P2P_DISTANCE_UNKNOWN] = 4, [P2P_DISTANCE_SYS] = 5};
    return ranks[distance];
}

static void find_nearest_gpu(const matching *m, int index)
{
    p2p_port *port = &m->machine->hosts->ports[index];
    for (size_t slot = 0; slot < m->machine->gpu_count; slot++) {
        p2p_distance distance = distance_of(m, slot, index);
        if (distance == P2P_DISTANCE_UNKNOWN ||
            (port->nearest_gpu[0] && rank_of(distance) >= rank_of(port->distance)))
            continue;
        P2P_TEXT(port->nearest_gpu, "%s", m->machine->gpus[slot].info.pci);
        port->distance = distance;
    }
}

/* A card's ports have one PCI address, but for the function's number. */
static int ports_on_card(const p2p_host *host, const p2p_port *port)
{
    int count = 0;
    for (int i = 0; i < host->port_count; i++)
        count += strncmp(host->ports[i].pci, port->pci, strcspn(port->pci, ".")) == 0;
    return count;
}

static bool are_alike(const p2p_host *host, const p2p_port *a, const p2p_port *b)
{
    return strcmp(a->model, b->model) == 0 && strcmp(a->link_layer, b->link_layer) == 0 &&
           ports_on_card(host, a) == ports_on_card(host, b);
}

static bool is_candidate(const matching *m, const p2p_port *port)
{
    return port->pci[0] && (!m->has_switches || p2p_distance_shares_a_switch(port->distance));
}

/* How many cards have a candidate port like this one. */
static int count_cards_like(const matching *m, const p2p_port *port)
{
    int count = 0;
    for (const p2p_port *other = m->host->ports; other < m->host->ports + m->host->port_count;
         other++)
        count += is_candidate(m, other) && are_alike(m->host, port, other);
    return (count - 1) / ports_on_card(m->host, port) + 1;
}

/* The GPUs' ports are of the commonest kind of card among those next to GPUs. Where no switch
 * joins them, a port that is down counts only if there is a card for every GPU. */
static void find_gpu_ports(matching *m)
{
    const p2p_port *ports = m->host->ports, *usual = NULL;
    int most = 0;
    for (const p2p_port *port = ports; port < ports + m->host->port_count; port++) {
        int cards = is_candidate(m, port) ? count_cards_like(m, port) : 0;
        if (cards > most ||
            (cards == most && usual && port->before.gbs > fmax(usual->before.gbs, 0))) {
            usual = port;
            most = cards;
        }
    }
    bool counts_down = m->has_switches || (size_t)most == m->machine->gpu_count;
    for (int i = 0; usual && i < m->host->port_count; i++)
        m->for_gpus[i] = is_candidate(m, &ports[i]) && are_alike(m->host, usual, &ports[i]) &&
                         (counts_down || ports[i].before.state == P2P_PORT_ACTIVE);
}

/* Behind switches any port that is free beats sharing one; elsewhere the nearest comes first. */
static bool is_better(const matching *m, size_t slot, int a, int b)
{
    int nearer = rank_of(distance_of(m, slot, b)) - rank_of(distance_of(m, slot, a));
    int freer = m->times_taken[b] - m->times_taken[a];
    if (freer != 0 && (m->has_switches || nearer == 0))
        return freer > 0;
    if (nearer != 0)
        return nearer > 0;
    return m->host->ports[a].before.gbs > fmax(m->host->ports[b].before.gbs, 0);
}

void p2p_match_ports(p2p_machine *machine, const p2p_distance *distances)
{
    matching m = {machine, machine->hosts, .distances = distances};
    for (int i = 0; i < m.host->port_count; i++) {
        find_nearest_gpu(&m, i);
        m.has_switches |= p2p_distance_shares_a_switch(m.host->ports[i].distance);
    }
    find_gpu_ports(&m);
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        int best = P2P_UNKNOWN;
        for (int i = 0; i < m.host->port_count; i++)
            if (m.for_gpus[i] &&
                (!m.has_switches || p2p_distance_shares_a_switch(distance_of(&m, slot, i))) &&
                (best < 0 || is_better(&m, slot, i, best)))
                best = i;
        if (best < 0)
            continue;
        m.times_taken[best]++;
        P2P_TEXT(machine->gpus[slot].port, "%s", m.host->ports[best].name);
    }
}

const char *p2p_carrying_port(const p2p_host *host, const char *expected,
                              const p2p_port_bytes *before, const p2p_port_bytes *after,
                              bool sending, int64_t bytes)
{
    const char *found = "";
    int count = 0;
    for (int i = 0; i < host->port_count; i++) {
        int64_t first = sending ? before[i].sent : before[i].received;
        int64_t last = sending ? after[i].sent : after[i].received;
        if (first < 0 || last <= first ||
            (double)(last - first) < LEAST_SHARE_COUNTED * (double)bytes)
            continue;
        found = host->ports[i].name;
        if (strcmp(found, expected) == 0)
            return found;
        count++;
    }
    return count == 1 ? found : "";
}
