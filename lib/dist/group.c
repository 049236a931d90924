/* What processes tell each other, all by merging. */
#include "dist/group.h"

#include "probe/os.h"

#include <stdlib.h>
#include <string.h>

int p2p_group_rank(const p2p_group *group)
{
    return group ? group->rank : 0;
}

bool p2p_group_uses(const p2p_group *group, const p2p_gpu *gpu)
{
    return gpu->state == P2P_GPU_USED && gpu->rank == p2p_group_rank(group);
}

p2p_status p2p_group_merge(p2p_group *group, void *data, size_t bytes)
{
    return group && bytes > 0 ? group->merge(group, data, bytes) : P2P_OK;
}

p2p_status p2p_group_broadcast(p2p_group *group, int from_rank, void *data, size_t bytes)
{
    if (p2p_group_rank(group) != from_rank)
        memset(data, 0, bytes);
    return p2p_group_merge(group, data, bytes);
}

/* Called once merging has shown that some process has failed. */
static p2p_status share_failure(p2p_group *group, p2p_status status)
{
    if (!group || group->size == 1)
        return status;
    char message[P2P_ERROR_MAX], host[sizeof((p2p_host *)0)->name];
    p2p_os_host_name(host, sizeof host);
    P2P_TEXT(message, "rank %d on %.80s: %s", group->rank, host, p2p_last_error());

    unsigned char statuses[P2P_MAX_GPUS] = {0};
    statuses[group->rank] = (unsigned char)status;
    P2P_TRY(p2p_group_merge(group, statuses, (size_t)group->size));
    /* A signal goes to all processes, and says less than any failure. */
    for (int rank = 0; rank < group->size; rank++)
        if (statuses[rank] != P2P_OK && statuses[rank] != P2P_ERR_INTERRUPTED) {
            P2P_TRY(p2p_group_broadcast(group, rank, message, sizeof message));
            return p2p_fail((p2p_status)statuses[rank], "%s", message);
        }
    return p2p_fail(P2P_ERR_INTERRUPTED, "interrupted");
}

p2p_status p2p_group_agree(p2p_group *group, p2p_status status)
{
    bool failed = status != P2P_OK;
    P2P_TRY(p2p_group_merge(group, &failed, sizeof failed));
    return failed ? share_failure(group, status) : status;
}

p2p_status p2p_group_sync(p2p_group *group, p2p_status status, void *data, size_t bytes,
                          int64_t *now_ns)
{
    p2p_sync_trailer trailer = {p2p_group_rank(group) == 0 ? *now_ns : 0, status != P2P_OK};
    memcpy((char *)data + bytes, &trailer, sizeof trailer);
    P2P_TRY(p2p_group_merge(group, data, bytes + sizeof trailer));
    memcpy(&trailer, (char *)data + bytes, sizeof trailer);
    *now_ns = trailer.now_ns;
    return trailer.failed ? share_failure(group, status) : P2P_OK;
}

/* Takes over what the set has read of our GPUs, keeping their place in the machine. */
static void update_own_gpus(int rank, p2p_set *set, p2p_machine *machine)
{
    for (p2p_gpu *gpu = machine->gpus; gpu < machine->gpus + machine->gpu_count; gpu++) {
        if (gpu->rank != rank || gpu->ordinal == P2P_UNKNOWN)
            continue;
        p2p_gpu latest = p2p_set_machine(set)->gpus[gpu->ordinal];
        latest.host = gpu->host;
        latest.index = gpu->index;
        latest.rank = gpu->rank;
        *gpu = latest;
    }
}

/* The process that reports on a host is that of its first GPU in use; P2P_UNKNOWN if it has none.
 */
static int reporting_rank(const p2p_machine *machine, int host)
{
    for (const p2p_gpu *gpu = machine->gpus; gpu < machine->gpus + machine->gpu_count; gpu++)
        if (gpu->host == host && gpu->ordinal != P2P_UNKNOWN)
            return gpu->rank;
    return P2P_UNKNOWN;
}

static p2p_status share_ports(p2p_group *group, p2p_set *set, p2p_machine *machine)
{
    p2p_host *hosts = calloc(machine->host_count + 1, sizeof *hosts);
    for (int host = 0; hosts && host < (int)machine->host_count; host++)
        if (reporting_rank(machine, host) == p2p_group_rank(group))
            hosts[host] = *p2p_set_machine(set)->hosts;
    p2p_status status = p2p_group_agree(group, hosts ? P2P_OK : p2p_out_of_memory());
    if (status == P2P_OK)
        status = p2p_group_merge(group, hosts, machine->host_count * sizeof *hosts);
    for (size_t host = 0; hosts && status == P2P_OK && host < machine->host_count; host++)
        if (hosts[host].port_count == machine->hosts[host].port_count)
            memcpy(machine->hosts[host].ports, hosts[host].ports, sizeof hosts->ports);
    free(hosts);
    return status;
}

p2p_status p2p_group_share_gpus(p2p_group *group, p2p_set *set, p2p_machine *machine)
{
    update_own_gpus(p2p_group_rank(group), set, machine);
    P2P_TRY(share_ports(group, set, machine));
    if (!group)
        return P2P_OK;
    p2p_gpu *gpus = calloc(machine->gpu_count + 1, sizeof *gpus);
    for (size_t slot = 0; gpus && slot < machine->gpu_count; slot++)
        if (machine->gpus[slot].rank == group->rank)
            gpus[slot] = machine->gpus[slot];
    p2p_status status = p2p_group_agree(group, gpus ? P2P_OK : p2p_out_of_memory());
    if (status == P2P_OK)
        status = p2p_group_merge(group, gpus, machine->gpu_count * sizeof *gpus);
    if (status == P2P_OK && gpus)
        memcpy(machine->gpus, gpus, machine->gpu_count * sizeof *gpus);
    free(gpus);
    return status;
}
