/* Whether processes can map each other's memory. No query says: a GPU may claim fabric handles
 * that it cannot make, and CUDA knows nothing of GPUs that it does not list. So it is tried. */
#include "dist/map_probe.h"

#include "dist/cluster.h"
#include "dist/exchange.h"
#include "probe/cuda.h"

#include <stdlib.h>

typedef struct refusal {
    int16_t error;      /* CUDA's; 0 for none */
    bool import_failed; /* the process did not even get the memory, whichever GPU was to use it */
} refusal;

typedef struct map_probe {
    p2p_group *group;
    p2p_machine *machine;
    p2p_exchange exchange;
    int count;
    refusal *refusals; /* by accessor and peer; a GPU's own entry is for making a handle */
} map_probe;

static refusal *refusal_of(const map_probe *probe, int accessor, int peer)
{
    return &probe->refusals[accessor * probe->count + peer];
}

static void note_refusal(map_probe *probe, int accessor, int peer, const p2p_vmm *memory)
{
    refusal *noted = refusal_of(probe, accessor, peer);
    noted->error = (int16_t)(memory->error ? memory->error : cudaErrorNotSupported);
    noted->import_failed = !memory->held;
}

static bool is_ours(const map_probe *probe, int slot)
{
    return p2p_group_uses(probe->group, &probe->machine->gpus[slot]);
}

static bool needs_mapping(const map_probe *probe, int accessor, int peer)
{
    const p2p_gpu *a = &probe->machine->gpus[accessor], *b = &probe->machine->gpus[peer];
    return a->state == P2P_GPU_USED && b->state == P2P_GPU_USED && a->rank != b->rank &&
           p2p_machine_link(probe->machine, accessor, peer)->access == 1;
}

static bool crosses_hosts(const map_probe *probe, int accessor, int peer)
{
    return probe->machine->gpus[accessor].host != probe->machine->gpus[peer].host;
}

static void find_importers(const map_probe *probe, int slot, p2p_importers *importers)
{
    *importers = (p2p_importers){0};
    for (int accessor = 0; accessor < probe->count; accessor++)
        if (needs_mapping(probe, accessor, slot))
            p2p_importers_add(importers, &probe->machine->gpus[accessor],
                              &probe->machine->gpus[slot]);
}

static p2p_status merge_refusals(map_probe *probe)
{
    return p2p_group_merge(probe->group, probe->refusals,
                           (size_t)(probe->count * probe->count) * sizeof *probe->refusals);
}

static void try_fabric_handle(map_probe *probe, int slot)
{
    p2p_importers importers;
    find_importers(probe, slot, &importers);
    if (!(importers.all_kinds & P2P_HANDLE_FABRIC))
        return;
    p2p_vmm memory = {0};
    p2p_fabric_handle handle;
    if (p2p_vmm_create(&memory, probe->machine->gpus[slot].ordinal, 1, P2P_HANDLE_FABRIC) !=
            P2P_OK ||
        p2p_vmm_export(&memory, P2P_HANDLE_FABRIC, &handle) != P2P_OK)
        note_refusal(probe, slot, slot, &memory);
    p2p_vmm_release(&memory);
}

/* A GPU that cannot make a fabric handle keeps its links within its host. */
static p2p_status try_fabric(map_probe *probe)
{
    for (int slot = 0; slot < probe->count; slot++)
        if (is_ours(probe, slot))
            try_fabric_handle(probe, slot);
    P2P_TRY(merge_refusals(probe));
    for (int slot = 0; slot < probe->count; slot++) {
        const char *host = probe->machine->hosts[probe->machine->gpus[slot].host].name;
        int error = refusal_of(probe, slot, slot)->error;
        p2p_label reason;
        if (error == cudaErrorNotPermitted)
            P2P_TEXT(reason.text, "no IMEX channel on %s", host);
        else
            P2P_TEXT(reason.text, "no fabric handles (CUDA error %d) on %s", error, host);
        for (int peer = 0; peer < probe->count && error; peer++)
            if (needs_mapping(probe, slot, peer) && crosses_hosts(probe, slot, peer))
                p2p_cluster_cut(probe->machine, slot, peer, reason.text);
    }
    return P2P_OK;
}

/* Without NVSwitch a GPU has few peers at a time, over all processes. Returns the accessor at
 * which the next turn begins. */
static int end_of_turn(const map_probe *probe, int accessor, int slot)
{
    for (int peers = 0; accessor < probe->count; accessor++) {
        peers += needs_mapping(probe, accessor, slot) &&
                 p2p_machine_link(probe->machine, accessor, slot)->path != P2P_PATH_NVSWITCH;
        if (peers > P2P_MAX_PEERS)
            break;
    }
    return accessor;
}

static void try_mapping(map_probe *probe, int accessor, int slot, p2p_vmm *memory)
{
    if (!is_ours(probe, accessor) || !needs_mapping(probe, accessor, slot))
        return;
    if (!memory->held || p2p_vmm_map(memory, &probe->machine->gpus[accessor].ordinal, 1) != P2P_OK)
        note_refusal(probe, accessor, slot, memory);
    p2p_vmm_unmap(memory);
}

/* CUDA's refusals are noted; any other failure ends the run. */
static p2p_status try_memory_of(map_probe *probe, int slot)
{
    const p2p_gpu *owner = &probe->machine->gpus[slot];
    p2p_importers importers;
    find_importers(probe, slot, &importers);
    if (!importers.all_kinds)
        return P2P_OK;
    p2p_vmm memory = {0};
    if (is_ours(probe, slot)) /* a failure reaches the importers with the export */
        (void)p2p_vmm_create(&memory, owner->ordinal, 1, importers.all_kinds);
    p2p_status status = p2p_exchange_pass(&probe->exchange, owner->rank, &importers, &memory);
    if (memory.error)
        status = P2P_OK;
    int accessor = 0;
    do {
        for (int end = end_of_turn(probe, accessor, slot); accessor < end; accessor++)
            try_mapping(probe, accessor, slot, &memory);
        /* After the last turn too: a fabric handle is good only while its owner has the memory. */
        status = p2p_group_agree(probe->group, status);
    } while (status == P2P_OK && accessor < probe->count);
    p2p_vmm_release(&memory);
    return status;
}

/* Within a host, a GPU may lack access to a PCIe peer. What keeps any others apart, or a handle
 * from being imported, is the way that the job was launched. That is no fault of the links, and no
 * reason to pass without measuring them. */
static p2p_status apply_refusal(map_probe *probe, int accessor, int peer)
{
    const refusal *refused = refusal_of(probe, accessor, peer);
    int error = refused->error;
    if (!error || !needs_mapping(probe, accessor, peer))
        return P2P_OK;
    /* Broken hardware keeps its link, so that the run meets the refusal again and fails its rows.
     */
    if (!refused->import_failed &&
        (error == cudaErrorMapBufferObjectFailed || error == cudaErrorECCUncorrectable ||
         error == cudaErrorNvlinkUncorrectable))
        return P2P_OK;
    p2p_path path = p2p_machine_link(probe->machine, accessor, peer)->path;
    const p2p_gpu *gpus = probe->machine->gpus;
    bool may_lack_access = path == P2P_PATH_PCIE || path == P2P_PATH_UNKNOWN;
    if (!crosses_hosts(probe, accessor, peer) && (refused->import_failed || !may_lack_access))
        return p2p_fail(P2P_ERR_UNSUPPORTED,
                        "rank %d cannot map the memory of %s, which rank %d owns (CUDA error %d): "
                        "let each rank see all GPUs of its node, or start one rank on each node",
                        gpus[accessor].rank, p2p_gpu_label(probe->machine, peer).text,
                        gpus[peer].rank, error);
    p2p_label reason;
    if (error == cudaErrorNotPermitted && crosses_hosts(probe, accessor, peer))
        P2P_TEXT(reason.text, "their hosts have no IMEX channel in common");
    else
        P2P_TEXT(reason.text, "the other rank's memory cannot be mapped (CUDA error %d)", error);
    p2p_cluster_cut(probe->machine, accessor, peer, reason.text);
    return P2P_OK;
}

static p2p_status try_all(map_probe *probe)
{
    P2P_TRY(p2p_exchange_open(&probe->exchange, probe->group));
    P2P_TRY(try_fabric(probe));
    for (int slot = 0; slot < probe->count; slot++)
        P2P_TRY(try_memory_of(probe, slot));
    P2P_TRY(merge_refusals(probe));
    for (int pair = 0; pair < probe->count * probe->count; pair++)
        P2P_TRY(apply_refusal(probe, pair / probe->count, pair % probe->count));
    return P2P_OK;
}

p2p_status p2p_group_try_links(p2p_group *group, p2p_machine *machine)
{
    map_probe probe = {group, machine, .count = (int)machine->gpu_count};
    probe.refusals = calloc(machine->gpu_count * machine->gpu_count, sizeof *probe.refusals);
    p2p_status status = probe.refusals ? P2P_OK : p2p_out_of_memory();
    p2p_context saved;
    bool entered = false;
    for (int slot = 0; slot < probe.count && status == P2P_OK && !entered; slot++)
        if (is_ours(&probe, slot)) {
            status = p2p_context_enter(machine->gpus[slot].ordinal, &saved);
            entered = status == P2P_OK;
        }
    status = p2p_group_agree(group, status);
    if (probe.refusals && status == P2P_OK)
        status = try_all(&probe);
    if (entered)
        p2p_context_restore(&saved);
    p2p_exchange_close(&probe.exchange);
    free(probe.refusals);
    return status;
}
