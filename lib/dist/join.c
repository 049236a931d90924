#include "dist/join.h"

#include "dist/cluster.h"
#include "dist/map_probe.h"
#include "probe/os.h"

#include <stdlib.h>
#include <string.h>

/* The part of a probe that has the same size in every process. */
typedef struct probe_header {
    p2p_host host;
    size_t gpu_count;
    p2p_status status;
    char message[P2P_ERROR_MAX];
} probe_header;

static size_t gpu_bytes(const probe_header *header)
{
    return header->gpu_count * sizeof(p2p_gpu);
}

static size_t link_bytes(const probe_header *header)
{
    return header->gpu_count * header->gpu_count * sizeof(p2p_link);
}

static void probe_host(p2p_set **set, probe_header *own)
{
    own->status = p2p_set_probe(NULL, set);
    P2P_TEXT(own->message, "%s", own->status == P2P_OK ? "" : p2p_last_error());
    if (*set) {
        p2p_set_trace_hidden_links(*set);
        own->host = *p2p_set_machine(*set)->hosts;
        own->gpu_count = p2p_set_machine(*set)->gpu_count;
    }
    p2p_os_host_name(own->host.name, sizeof own->host.name);
}

/* Points each probe at its part of two arrays. */
static void lay_out_probes(probe_header *headers, int count, p2p_gpu *gpus, p2p_link *links,
                           p2p_rank_probe *probes)
{
    for (int rank = 0; rank < count; rank++) {
        probe_header *header = &headers[rank];
        probes[rank] = (p2p_rank_probe){{.hosts = &header->host,
                                         .host_count = 1,
                                         .gpus = gpus,
                                         .gpu_count = header->gpu_count,
                                         .links = links},
                                        .status = header->status};
        P2P_TEXT(probes[rank].message, "%s", header->message);
        gpus += header->gpu_count;
        links += header->gpu_count * header->gpu_count;
    }
}

static p2p_status assemble(p2p_group *group, probe_header *headers, const p2p_selection *selection,
                           p2p_set *set, p2p_machine *machine)
{
    size_t all_gpu_bytes = 0, all_link_bytes = 0;
    for (int rank = 0; rank < group->size; rank++) {
        all_gpu_bytes += gpu_bytes(&headers[rank]);
        all_link_bytes += link_bytes(&headers[rank]);
    }
    p2p_rank_probe *probes = calloc((size_t)group->size, sizeof *probes);
    p2p_gpu *gpus = calloc(all_gpu_bytes + sizeof *gpus, 1);
    p2p_link *links = calloc(all_link_bytes + sizeof *links, 1);
    bool allocated = probes && gpus && links;
    p2p_status status = p2p_group_agree(group, allocated ? P2P_OK : p2p_out_of_memory());
    if (allocated && status == P2P_OK) {
        lay_out_probes(headers, group->size, gpus, links, probes);
        const p2p_machine *own = &probes[group->rank].machine;
        if (own->gpu_count > 0) {
            memcpy(own->gpus, p2p_set_machine(set)->gpus, gpu_bytes(&headers[group->rank]));
            memcpy(own->links, p2p_set_machine(set)->links, link_bytes(&headers[group->rank]));
        }
        status = p2p_group_merge(group, gpus, all_gpu_bytes);
    }
    if (status == P2P_OK)
        status = p2p_group_merge(group, links, all_link_bytes);
    if (status == P2P_OK)
        status =
            p2p_group_agree(group, p2p_cluster_assemble(probes, group->size, selection, machine));
    free(probes);
    free(gpus);
    free(links);
    return status;
}

/* Narrows the set to this process's GPUs, and starts them. One that refuses is marked so. */
static void start_own_gpus(int rank, p2p_set *set, const p2p_machine *machine)
{
    p2p_machine *own = p2p_set_machine(set);
    for (size_t device = 0; device < own->gpu_count; device++)
        own->gpus[device].state = P2P_GPU_EXCLUDED;
    for (int slot = 0; slot < (int)machine->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        if (gpu->rank != rank || gpu->state != P2P_GPU_USED)
            continue;
        int original = p2p_machine_original(machine, slot), other_ranks = 0;
        for (int other = 0; other < (int)machine->gpu_count; other++)
            other_ranks += other != slot && p2p_machine_original(machine, other) == original;
        own->gpus[gpu->ordinal].state = P2P_GPU_USED;
        p2p_set_expect_other_ranks(set, gpu->ordinal, other_ranks);
    }
    if (p2p_set_size(set) > 0)
        (void)p2p_set_start(set);
}

static p2p_status require_gpu(const p2p_machine *machine, const probe_header *first)
{
    const p2p_gpu *named = NULL; /* a GPU that was wanted says more than one that was not */
    for (const p2p_gpu *gpu = machine->gpus; gpu < machine->gpus + machine->gpu_count; gpu++) {
        if (gpu->state == P2P_GPU_USED)
            return P2P_OK;
        if (!named || (named->state == P2P_GPU_EXCLUDED && gpu->state != P2P_GPU_EXCLUDED))
            named = gpu;
    }
    if (first->status != P2P_OK || !named)
        return p2p_fail(first->status, "%s", first->message);
    return p2p_fail(P2P_ERR_NO_GPU, "no GPU is left to use (%s: %s)",
                    p2p_endpoint_full_label(machine, p2p_gpu_endpoint(named)).text, named->reason);
}

static p2p_status start(p2p_group *group, probe_header *headers, const p2p_selection *selection,
                        p2p_set **set, p2p_machine *machine)
{
    /* No process has a context before all have probed, so none counts another as a foreign process.
     */
    probe_host(set, &headers[group->rank]);
    P2P_TRY(p2p_group_merge(group, headers, (size_t)group->size * sizeof *headers));
    p2p_status status = assemble(group, headers, selection, *set, machine);
    if (status != P2P_OK) {
        p2p_machine_free(machine);
        return status;
    }
    if (*set)
        start_own_gpus(group->rank, *set, machine);
    P2P_TRY(p2p_group_share_gpus(group, *set, machine));
    P2P_TRY(require_gpu(machine, &headers[0]));
    return p2p_group_try_links(group, machine);
}

p2p_status p2p_group_start(p2p_group *group, const p2p_selection *selection, p2p_set **set,
                           p2p_machine *machine)
{
    *set = NULL;
    if (group->size > P2P_MAX_GPUS)
        return p2p_fail(P2P_ERR_USAGE, "one run takes at most %d ranks", P2P_MAX_GPUS);
    probe_header *headers = calloc((size_t)group->size, sizeof *headers);
    p2p_status status = p2p_group_agree(group, headers ? P2P_OK : p2p_out_of_memory());
    if (headers && status == P2P_OK)
        status = start(group, headers, selection, set, machine);
    free(headers);
    return status;
}
