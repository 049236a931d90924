/* The way that data takes between two members of a collective. */
#include "sim/model/collective.h"

#include "probe/os.h"
#include "sim/model/nccl.h"

#include <stdio.h>
#include <strings.h>

static bool is_set(const char *name, const char *value)
{
    return sim_setting(name) && strcasecmp(sim_setting(name), value) == 0;
}

static bool lacks_imex(int gpu)
{
    return sim_find_fault(SIM_NO_IMEX, sim_world->gpus[gpu].node, SIM_ANY);
}

static bool nccl_uses_p2p(int a, int b)
{
    bool same_node = sim_world->gpus[a].node == sim_world->gpus[b].node;
    return sim_gpu_link(a, b).access && sim_gpu_link(b, a).access &&
           (same_node || !(lacks_imex(a) || lacks_imex(b))) && !is_set("NCCL_P2P_DISABLE", "1") &&
           !sim_find_fault(SIM_NCCL_NO_P2P, SIM_ANY, SIM_ANY);
}

static bool uses_network(int a, int b)
{
    return sim_world->gpus[a].node != sim_world->gpus[b].node && !nccl_uses_p2p(a, b);
}

bool sim_nccl_uses_ports(void)
{
    return sim_world->machine.nic_gbs > 0 && !is_set("NCCL_IB_DISABLE", "1");
}

bool sim_nccl_uses_nvlink(int a, int b)
{
    return nccl_uses_p2p(a, b) && sim_peer_tier(a, b) == SIM_TIER_NVLINK;
}

bool sim_nccl_uses_multicast(void)
{
    return sim_has_multicast() && !is_set("NCCL_NVLS_ENABLE", "0") &&
           !sim_find_fault(SIM_NO_MULTICAST, SIM_ANY, SIM_ANY);
}

double sim_nearness(int a, int b)
{
    if (sim_nccl_uses_nvlink(a, b))
        return sim_world->gpus[a].links[b];
    const sim_gpu *first = &sim_world->gpus[a], *second = &sim_world->gpus[b];
    return -(first->uplink != second->uplink) - (first->socket != second->socket);
}

sim_work sim_transfer_between(int from, int to, bool loading, bool by_nccl)
{
    /* Routing looks only at the owners, and at whether there is an address. */
    sim_operand source = {{.at = sim_world, .bytes = 1}, .owner = from}, destination = source;
    destination.owner = to;
    if (by_nccl && from != to && !nccl_uses_p2p(from, to))
        return (sim_work){.kind = SIM_PEER_COPY,
                          .device = from,
                          .to = destination,
                          .from = source,
                          .by_network = uses_network(from, to),
                          .staged = true};
    if (loading)
        return (sim_work){SIM_LOAD_STORE, to, .from = source};
    return (sim_work){SIM_LOAD_STORE, from, .to = destination};
}

static void name_transport(int gpu, int peer, char *name, size_t size)
{
    int port = sim_port_of(gpu);
    bool direct = !sim_find_fault(SIM_NO_GPUDIRECT, sim_world->gpus[gpu].node, SIM_ANY);
    if (!uses_network(gpu, peer))
        p2p_text(name, size, "%s", nccl_uses_p2p(gpu, peer) ? "P2P/CUMEM" : "SHM/direct/direct");
    else if (port == SIM_ANY || sim_port_of(peer) == SIM_ANY)
        p2p_text(name, size, "NET/Socket/0");
    else
        p2p_text(name, size, "NET/IB/%d%s", port % sim_world->machine.gpus,
                 direct ? "/GDRDMA" : "");
}

void sim_log_connection(const sim_communicator *own, int peer, bool sending)
{
    const char *path = sim_setting("NCCL_DEBUG_FILE");
    int gpu = own->gpus[own->rank], from = sending ? own->rank : peer,
        to = sending ? peer : own->rank;
    bool network = uses_network(gpu, own->gpus[peer]);
    FILE *log =
        path && is_set("NCCL_DEBUG", "INFO") && (network || sending) ? fopen(path, "ae") : NULL;
    if (!log)
        return;
    char host[64], transport[32];
    p2p_os_host_name(host, sizeof host);
    name_transport(gpu, own->gpus[peer], transport, sizeof transport);
    int per_node = sim_world->machine.gpus;
    fprintf(log, "%s:1:1 [%d] NCCL INFO Channel 00/1 : %d[%d] -> %d[%d] %svia %s\n", host,
            own->device, from, own->gpus[from] % per_node, to, own->gpus[to] % per_node,
            !network  ? ""
            : sending ? "[send] "
                      : "[receive] ",
            transport);
    fclose(log);
}
