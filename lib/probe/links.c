/* The link matrix: what each GPU may do with each other one, and by which path. */
#include "probe/set_private.h"
#include "probe/topology.h"

#include <string.h>

typedef struct link_end {
    const p2p_gpu *gpu;
    const p2p_monitored *monitored;
} link_end;

/* The GPU's active links that lead straight to another GPU: to `to`, or to any if that is NULL. */
static int direct_links(const p2p_gpu *from, const p2p_gpu *to)
{
    int count = 0;
    for (const p2p_nvlink *link = from->nvlinks; link < from->nvlinks + from->nvlink_count; link++)
        count += link->remote == P2P_REMOTE_GPU &&
                 (!to || (to->info.pci[0] && strcmp(link->remote_pci, to->info.pci) == 0));
    return count;
}

/* Whether it is known where each of the GPU's NVLinks leads. In a virtual machine the far
 * addresses may be the host's, which match no GPU here. */
static bool wiring_is_known(const p2p_machine *machine, link_end end)
{
    /* No GPU of these generations (Pascal GeForce, Ada, Blackwell RTX) has NVLink. */
    int capability = end.gpu->info.compute_capability;
    if (capability == 61 || capability == 89 || capability == 120)
        return true;
    if (end.gpu->nvlinks_active == P2P_UNKNOWN)
        return false;
    int traced = 0;
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        traced += direct_links(end.gpu, &machine->gpus[slot]);
    return traced >= direct_links(end.gpu, NULL);
}

static bool refuses_nvlink(link_end end)
{
    return end.monitored && end.monitored->nvlink_refused;
}

/* For a pair whose links cannot be traced. NVLink always brings native atomics, but their absence
 * is only taken for PCIe when NVML agrees. */
static p2p_path infer_path(link_end from, link_end to, int atomics)
{
    int joined = p2p_monitor_joined_by_nvlink(from.monitored, to.monitored);
    if (joined == 1) {
        bool on_fabric = from.gpu->fabric_ready == 1 && to.gpu->fabric_ready == 1;
        return on_fabric ? P2P_PATH_NVSWITCH : P2P_PATH_NVLINK;
    }
    if (atomics == 0 && (joined == 0 || (refuses_nvlink(from) && refuses_nvlink(to))))
        return P2P_PATH_PCIE;
    return P2P_PATH_UNKNOWN;
}

static void find_path(const p2p_machine *machine, link_end from, link_end to, p2p_link *link)
{
    int direct = direct_links(from.gpu, to.gpu);
    int switched = P2P_MIN(from.gpu->nvlinks_to_switch, to.gpu->nvlinks_to_switch);
    if (direct > 0) {
        link->path = P2P_PATH_NVLINK;
        link->nvlinks = direct;
    } else if (switched > 0) {
        link->path = P2P_PATH_NVSWITCH;
        link->nvlinks = switched;
    } else if (from.gpu->c2c == 1 && to.gpu->c2c == 1) {
        link->path = infer_path(from, to, P2P_UNKNOWN); /* it may lead through the CPUs */
    } else if ((wiring_is_known(machine, from) && from.gpu->nvlinks_to_switch <= 0) ||
               (wiring_is_known(machine, to) && to.gpu->nvlinks_to_switch <= 0)) {
        link->path = P2P_PATH_PCIE;
    } else {
        link->path = infer_path(from, to, link->atomics);
    }
    if (link->path == P2P_PATH_PCIE)
        link->nvlinks = 0;
}

static const char *why_no_access(link_end from, link_end to)
{
    if (from.gpu->mig == 1 || to.gpu->mig == 1)
        return "MIG instances have no peer access";
    const char *reason = p2p_monitor_why_no_access(from.monitored, to.monitored);
    return reason ? reason : "the driver offers no peer access";
}

static p2p_status read_link(p2p_set *set, int accessor, int peer, p2p_link *link)
{
    link_end from = {&set->machine.gpus[accessor], set->slots[accessor].monitored};
    link_end to = {&set->machine.gpus[peer], set->slots[peer].monitored};
    link->distance = p2p_topology_distance(set->topology, from.gpu, to.gpu);
    if (accessor >= set->device_count || peer >= set->device_count ||
        from.gpu->state == P2P_GPU_LOST || to.gpu->state == P2P_GPU_LOST)
        return P2P_OK;

    p2p_link_info info;
    P2P_TRY(p2p_peer_get_link(accessor, peer, &info));
    link->access = info.access;
    link->atomics = info.native_atomics;
    link->array_access = info.array_access;
    link->performance_rank = info.performance_rank;
    if (info.access) {
        find_path(&set->machine, from, to, link);
    } else {
        link->path = P2P_PATH_STAGED;
        link->nvlinks = direct_links(from.gpu, to.gpu);
        P2P_TEXT(link->reason, "%s", why_no_access(from, to));
    }
    return P2P_OK;
}

p2p_status p2p_set_read_links(p2p_set *set)
{
    P2P_TRY(p2p_machine_add_links(&set->machine));
    int count = (int)set->machine.gpu_count;
    for (int accessor = 0; accessor < count; accessor++) {
        for (int peer = 0; peer < count; peer++) {
            p2p_link *link = p2p_machine_link(&set->machine, accessor, peer);
            if (accessor == peer)
                link->path = P2P_PATH_LOCAL;
            else
                P2P_TRY(read_link(set, accessor, peer, link));
        }
    }
    return P2P_OK;
}

void p2p_set_trace_hidden_links(p2p_set *set)
{
    const p2p_machine *machine = &set->machine;
    for (int accessor = 0; accessor < set->device_count; accessor++)
        for (int peer = set->device_count; peer < (int)machine->gpu_count; peer++)
            if (machine->gpus[peer].state == P2P_GPU_HIDDEN)
                find_path(machine,
                          (link_end){&machine->gpus[accessor], set->slots[accessor].monitored},
                          (link_end){&machine->gpus[peer], set->slots[peer].monitored},
                          p2p_machine_link(machine, accessor, peer));
}
