/* Reading the files of a run folder that describe the machine. */
#include "store/loader.h"

#include <stdlib.h>
#include <string.h>

p2p_status p2p_load_host(p2p_loader *l, void *data)
{
    p2p_host_line *line = data;
    p2p_host *host = p2p_machine_add_host(&l->run->machine, "");
    if (!host)
        return P2P_ERR_MEMORY;
    *host = line->host;
    char *end;
    for (const char *text = line->numa_nodes; *text; text = end) {
        long node = strtol(text, &end, 10);
        if (end == text || node < 0 || node > INT_MAX || host->numa_count == P2P_MAX_NUMA_NODES)
            return p2p_fail(P2P_ERR_INPUT, "numa_nodes '%.60s' is not a list such as '0 1'",
                            line->numa_nodes);
        host->numa_nodes[host->numa_count++] = (int)node;
    }
    return P2P_OK;
}

static p2p_status add_gpu(p2p_machine *machine, p2p_endpoint end)
{
    if (p2p_machine_add_gpu(machine, end.host, end.index))
        return P2P_OK;
    return machine->gpu_count == P2P_MAX_GPUS ? P2P_ERR_INPUT : P2P_ERR_MEMORY;
}

p2p_status p2p_load_device(p2p_loader *l, void *data)
{
    p2p_device_line *line = data;
    p2p_machine *machine = &l->run->machine;
    if (line->name.kind != P2P_END_GPU)
        return p2p_fail(P2P_ERR_INPUT, "%s is not a GPU", p2p_endpoint_label(line->name).text);
    if (p2p_endpoint_slot(machine, line->name) >= 0)
        return p2p_fail(P2P_ERR_INPUT, "%s is listed twice", p2p_endpoint_label(line->name).text);
    P2P_TRY(add_gpu(machine, line->name));
    line->gpu.host = line->name.host;
    line->gpu.index = line->name.index;
    line->gpu.ordinal = P2P_UNKNOWN;
    machine->gpus[machine->gpu_count - 1] = line->gpu;
    return P2P_OK;
}

p2p_status p2p_load_ensure_gpu(p2p_loader *l, p2p_endpoint end)
{
    p2p_machine *machine = &l->run->machine;
    if (end.kind != P2P_END_GPU || p2p_endpoint_slot(machine, end) >= 0)
        return P2P_OK;
    P2P_NOTE_DAMAGE(l, "devices.csv lacks %s", p2p_endpoint_full_label(machine, end).text);
    return add_gpu(machine, end);
}

int p2p_load_slot_of(p2p_loader *l, p2p_endpoint end)
{
    int slot = p2p_endpoint_slot(&l->run->machine, end);
    if (slot < 0)
        P2P_NOTE_DAMAGE(l, "devices.csv lacks %s", p2p_endpoint_label(end).text);
    return slot;
}

p2p_status p2p_load_link(p2p_loader *l, void *data)
{
    const p2p_link_line *line = data;
    int accessor = p2p_load_slot_of(l, line->src), peer = p2p_load_slot_of(l, line->dst);
    if (accessor < 0 || peer < 0)
        return P2P_OK;
    if (!p2p_machine_holds_link(&l->run->machine, accessor, peer))
        P2P_TRY(p2p_machine_hold_all_links(&l->run->machine));
    *p2p_machine_link(&l->run->machine, accessor, peer) = line->link;
    return P2P_OK;
}

p2p_status p2p_load_nvlink(p2p_loader *l, void *data)
{
    const p2p_nvlink_line *line = data;
    int slot = p2p_load_slot_of(l, line->gpu), number = line->link.number;
    if (number >= P2P_MAX_NVLINKS)
        return p2p_fail(P2P_ERR_INPUT, "link %d is past the limit of %d", number,
                        P2P_MAX_NVLINKS - 1);
    if (slot < 0)
        return P2P_OK;
    /* In the order of their numbers, however the file is sorted. */
    p2p_gpu *gpu = &l->run->machine.gpus[slot];
    int at = gpu->nvlink_count;
    while (at > 0 && gpu->nvlinks[at - 1].number > number)
        at--;
    if (at > 0 && gpu->nvlinks[at - 1].number == number)
        return p2p_fail(P2P_ERR_INPUT, "link %d of %s is listed twice", number,
                        p2p_endpoint_label(line->gpu).text);
    memmove(&gpu->nvlinks[at + 1], &gpu->nvlinks[at],
            (size_t)(gpu->nvlink_count++ - at) * sizeof *gpu->nvlinks);
    gpu->nvlinks[at] = line->link;
    return P2P_OK;
}

p2p_status p2p_load_xid(p2p_loader *l, void *data)
{
    const p2p_xid_line *line = data;
    int slot = p2p_load_slot_of(l, line->gpu);
    if (slot >= 0)
        p2p_gpu_add_xid(&l->run->machine.gpus[slot], line->xid.code, line->xid.count);
    return P2P_OK;
}

p2p_status p2p_load_port(p2p_loader *l, void *data)
{
    const p2p_port_line *line = data;
    p2p_host *host = &l->run->machine.hosts[line->host.host];
    if (p2p_host_port(host, line->port.name))
        return p2p_fail(P2P_ERR_INPUT, "%s is listed twice", line->port.name);
    p2p_port *port = p2p_host_add_port(host, "");
    if (!port)
        return p2p_fail(P2P_ERR_INPUT, "a host has more than the limit of %d ports", P2P_MAX_PORTS);
    *port = line->port;
    return P2P_OK;
}
