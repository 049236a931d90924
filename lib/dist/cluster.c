#include "dist/cluster.h"

#include "probe/select.h"

#include <stdlib.h>
#include <string.h>

#define NOBODY (-1)

/* One host, with each GPU once, however its ranks number them. */
typedef struct node {
    const p2p_rank_probe *probes;
    int rank_count;
    p2p_machine machine;
} node;

static bool is_on(const node *host, int rank)
{
    return strcmp(host->probes[rank].machine.hosts->name, host->machine.hosts->name) == 0;
}

/* Of a lost GPU only the address may be known, or nothing. */
static int find_gpu(const p2p_machine *machine, const p2p_gpu *wanted)
{
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        const p2p_device_info *info = &machine->gpus[slot].info;
        if (strcmp(info->uuid, wanted->info.uuid) == 0 && strcmp(info->pci, wanted->info.pci) == 0)
            return (int)slot;
    }
    return P2P_UNKNOWN;
}

/* The CUDA ordinal of a node's GPU in one rank, or P2P_UNKNOWN if that rank cannot use it. */
static int ordinal_in(const node *host, int rank, int slot)
{
    const p2p_rank_probe *probe = &host->probes[rank];
    if (probe->status != P2P_OK || !is_on(host, rank))
        return P2P_UNKNOWN;
    int found = find_gpu(&probe->machine, &host->machine.gpus[slot]);
    return found == P2P_UNKNOWN ? P2P_UNKNOWN : probe->machine.gpus[found].ordinal;
}

static p2p_status note_gpu(node *host, int rank, const p2p_gpu *seen, bool listed_by_cuda)
{
    int slot = find_gpu(&host->machine, seen);
    if (slot != P2P_UNKNOWN && host->machine.gpus[slot].state != P2P_GPU_HIDDEN)
        return P2P_OK;
    if (slot == P2P_UNKNOWN) {
        slot = (int)host->machine.gpu_count;
        if (!p2p_machine_add_gpu(&host->machine, 0, slot))
            return P2P_ERR_MEMORY;
    }
    p2p_gpu *gpu = &host->machine.gpus[slot];
    *gpu = *seen;
    gpu->index = slot;
    gpu->ordinal = listed_by_cuda ? slot : P2P_UNKNOWN;
    gpu->rank = rank;
    return P2P_OK;
}

/* A rank in which CUDA did not start must not go unnoticed, even if it knows of no GPU. */
static p2p_status note_failure(node *host, int rank)
{
    p2p_machine *machine = &host->machine;
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (machine->gpus[slot].rank == rank && machine->gpus[slot].state == P2P_GPU_UNAVAILABLE)
            return P2P_OK;
    p2p_gpu *gpu = p2p_machine_add_gpu(machine, 0, (int)machine->gpu_count);
    if (!gpu)
        return P2P_ERR_MEMORY;
    gpu->rank = rank;
    gpu->state = P2P_GPU_UNAVAILABLE;
    P2P_TEXT(gpu->reason, "rank %d: %s", rank, host->probes[rank].message);
    return P2P_OK;
}

/* First those that CUDA lists in some rank, in the order of the ranks, and then the rest. */
static p2p_status list_gpus(node *host)
{
    for (int listed = 1; listed >= 0; listed--)
        for (int rank = 0; rank < host->rank_count; rank++) {
            const p2p_rank_probe *probe = &host->probes[rank];
            for (size_t i = 0; is_on(host, rank) && i < probe->machine.gpu_count; i++) {
                const p2p_gpu *seen = &probe->machine.gpus[i];
                if ((probe->status == P2P_OK && seen->ordinal != P2P_UNKNOWN) == listed)
                    P2P_TRY(note_gpu(host, rank, seen, listed));
            }
        }
    return P2P_OK;
}

static void join_by_switch(const p2p_gpu *a, const p2p_gpu *b, p2p_link *link)
{
    int links = P2P_MIN(a->nvlinks_to_switch, b->nvlinks_to_switch);
    link->path = P2P_PATH_NVSWITCH;
    link->nvlinks = links > 0 ? links : P2P_UNKNOWN;
}

/* CUDA's answer, from a rank that has both GPUs; or else what NVML has traced. */
static void read_link(node *host, int accessor, int peer)
{
    const p2p_gpu *a = &host->machine.gpus[accessor], *b = &host->machine.gpus[peer];
    p2p_link *link = p2p_machine_link(&host->machine, accessor, peer);
    for (int rank = 0; rank < host->rank_count && link->access == P2P_UNKNOWN; rank++) {
        const p2p_machine *seen = &host->probes[rank].machine;
        int from = is_on(host, rank) ? find_gpu(seen, a) : P2P_UNKNOWN;
        int to = from == P2P_UNKNOWN ? P2P_UNKNOWN : find_gpu(seen, b);
        const p2p_link *known = to == P2P_UNKNOWN ? NULL : p2p_machine_link(seen, from, to);
        if (known && (known->access != P2P_UNKNOWN || link->path == P2P_PATH_UNKNOWN))
            *link = *known;
    }
    if (link->access != P2P_UNKNOWN || accessor == peer || a->ordinal == P2P_UNKNOWN ||
        b->ordinal == P2P_UNKNOWN)
        return;
    if (link->path == P2P_PATH_UNKNOWN && a->nvlinks_to_switch > 0 && b->nvlinks_to_switch > 0)
        join_by_switch(a, b, link);
    link->access = 1;
    if (p2p_path_is_nvlink(link->path))
        link->atomics = 1;
}

static p2p_status describe_node(node *host, int first_rank, const p2p_selection *selection)
{
    p2p_machine *machine = &host->machine;
    if (!p2p_machine_add_host(machine, ""))
        return P2P_ERR_MEMORY;
    *machine->hosts = *host->probes[first_rank].machine.hosts;
    P2P_TRY(list_gpus(host));
    bool started = false;
    for (int rank = first_rank; rank < host->rank_count; rank++) {
        if (is_on(host, rank) && host->probes[rank].status != P2P_OK)
            P2P_TRY(note_failure(host, rank));
        started |= is_on(host, rank) && host->probes[rank].status == P2P_OK;
    }
    P2P_TRY(p2p_machine_add_links(machine));
    for (int a = 0; a < (int)machine->gpu_count; a++)
        for (int b = 0; b < (int)machine->gpu_count; b++)
            read_link(host, a, b);
    return started && selection ? p2p_select(machine, selection) : P2P_OK;
}

static bool can_take(const node *host, int rank, int slot)
{
    return host->machine.gpus[slot].state == P2P_GPU_USED &&
           ordinal_in(host, rank, slot) != P2P_UNKNOWN;
}

/* A rank takes the first of the free GPUs that it sees, and leaves even shares to the later ranks
 * that see them too. Returns how many it took. */
static int take_share(const node *host, int rank, int *owners)
{
    int count = (int)host->machine.gpu_count, free_count = 0, candidates = 0, first = NOBODY;
    for (int slot = count - 1; slot >= 0; slot--)
        if (owners[slot] == NOBODY && can_take(host, rank, slot)) {
            first = slot;
            free_count++;
        }
    for (int other = rank; other < host->rank_count && first != NOBODY; other++)
        candidates += can_take(host, other, first);
    int taken = 0;
    for (int slot = 0; slot < count && taken * candidates < free_count; slot++)
        if (owners[slot] == NOBODY && can_take(host, rank, slot)) {
            owners[slot] = rank;
            taken++;
        }
    return taken;
}

/* Appends a node's GPU to the machine, for `owner` to use, or NOBODY. */
static p2p_status add_gpu(p2p_machine *machine, const node *host, int slot, int index, int owner)
{
    int host_index = (int)machine->host_count - 1;
    p2p_gpu *gpu = p2p_machine_add_gpu(machine, host_index, index);
    if (!gpu)
        return machine->gpu_count == P2P_MAX_GPUS ? P2P_ERR_USAGE : P2P_ERR_MEMORY;
    *gpu = host->machine.gpus[slot];
    gpu->host = host_index;
    gpu->index = index;
    gpu->rank = owner == NOBODY ? gpu->rank : owner;
    gpu->ordinal = owner == NOBODY ? P2P_UNKNOWN : ordinal_in(host, owner, slot);
    return P2P_OK;
}

/* The GPU with the fewest users among those that a rank sees, or NOBODY. */
static int least_shared(const node *host, int rank, const int *sharers)
{
    int best = NOBODY;
    for (int slot = 0; slot < (int)host->machine.gpu_count; slot++)
        if (can_take(host, rank, slot) && (best == NOBODY || sharers[slot] < sharers[best]))
            best = slot;
    return best;
}

static p2p_status add_node(p2p_machine *machine, const node *host)
{
    int count = (int)host->machine.gpu_count, owners[P2P_MAX_GPUS], sharers[P2P_MAX_GPUS] = {0};
    bool has_gpu[P2P_MAX_GPUS];
    for (int slot = 0; slot < count; slot++)
        owners[slot] = NOBODY;
    for (int rank = 0; rank < host->rank_count; rank++)
        has_gpu[rank] = take_share(host, rank, owners) > 0;

    p2p_host *added = p2p_machine_add_host(machine, "");
    if (!added)
        return P2P_ERR_MEMORY;
    *added = *host->machine.hosts;
    for (int slot = 0; slot < count; slot++) {
        /* Where the ranks' lists overlap only in part, even shares may leave one over. */
        for (int rank = 0; rank < host->rank_count && owners[slot] == NOBODY; rank++)
            owners[slot] = can_take(host, rank, slot) ? rank : NOBODY;
        P2P_TRY(add_gpu(machine, host, slot, slot, owners[slot]));
    }
    for (int rank = 0, index = count; rank < host->rank_count; rank++) {
        int slot = has_gpu[rank] ? NOBODY : least_shared(host, rank, sharers);
        if (slot == NOBODY)
            continue;
        sharers[slot]++;
        P2P_TRY(add_gpu(machine, host, slot, index++, rank));
    }
    return P2P_OK;
}

void p2p_cluster_cut(p2p_machine *machine, int a, int b, const char *reason)
{
    p2p_link *links[] = {p2p_machine_link(machine, a, b), p2p_machine_link(machine, b, a)};
    for (size_t i = 0; i < P2P_COUNT(links); i++) {
        links[i]->path = P2P_PATH_STAGED;
        links[i]->access = links[i]->atomics = links[i]->nvlinks = 0;
        P2P_TEXT(links[i]->reason, "%s", reason);
    }
}

static void link_hosts(p2p_machine *machine, int accessor, int peer)
{
    const p2p_gpu *a = &machine->gpus[accessor], *b = &machine->gpus[peer];
    p2p_link *link = p2p_machine_link(machine, accessor, peer);
    if (a->state != P2P_GPU_USED || b->state != P2P_GPU_USED)
        return;
    if (a->clique[0] && strcmp(a->clique, b->clique) == 0) {
        join_by_switch(a, b, link);
        link->access = link->atomics = 1;
    } else {
        p2p_cluster_cut(machine, accessor, peer,
                        a->clique[0] || b->clique[0] ? "they are in different NVLink cliques"
                                                     : "NVLink does not join their hosts");
    }
}

static p2p_status link_gpus(p2p_machine *machine, const node *nodes)
{
    int count = (int)machine->gpu_count, originals[P2P_MAX_GPUS];
    P2P_TRY(p2p_machine_add_links_by_island(machine));
    for (int slot = 0; slot < count; slot++)
        originals[slot] = p2p_machine_original(machine, slot);
    for (int a = 0; a < count; a++)
        for (int b = 0; b < count; b++) {
            if (!p2p_machine_holds_link(machine, a, b))
                continue;
            const p2p_gpu *from = &machine->gpus[a], *to = &machine->gpus[b];
            p2p_link *link = p2p_machine_link(machine, a, b);
            if (originals[a] == originals[b]) {
                link->path = P2P_PATH_LOCAL;
                link->access = link->atomics = a == b ? P2P_UNKNOWN : 1;
            } else if (originals[a] != a || originals[b] != b) {
                continue; /* a GPU's links are measured once, by the first of its ranks */
            } else if (from->host == to->host) {
                *link = *p2p_machine_link(&nodes[from->host].machine, from->index, to->index);
            } else {
                link_hosts(machine, a, b);
            }
        }
    return P2P_OK;
}

p2p_status p2p_cluster_assemble(const p2p_rank_probe *probes, int rank_count,
                                const p2p_selection *selection, p2p_machine *machine)
{
    node *nodes = calloc((size_t)rank_count, sizeof *nodes);
    p2p_status status = nodes ? P2P_OK : p2p_out_of_memory();
    int count = 0;
    for (int rank = 0; rank < rank_count && status == P2P_OK; rank++) {
        bool known = false;
        for (int i = 0; i < count && !known; i++)
            known = is_on(&nodes[i], rank);
        if (known)
            continue;
        node *host = &nodes[count++];
        *host = (node){.probes = probes, .rank_count = rank_count};
        status = describe_node(host, rank, selection);
        if (status == P2P_OK)
            status = add_node(machine, host);
    }
    if (status == P2P_OK)
        status = link_gpus(machine, nodes);
    for (int i = 0; i < count; i++)
        p2p_machine_free(&nodes[i].machine);
    free(nodes);
    return status;
}
