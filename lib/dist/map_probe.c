/* Whether processes can map each other's memory. No query says: a GPU may claim fabric handles
 * that it cannot make, and CUDA knows nothing of GPUs that it does not list. So it is tried. */
#include "dist/map_probe.h"

#include "dist/cluster.h"
#include "dist/exchange.h"
#include "probe/cuda.h"

#include <stdlib.h>

typedef struct refusal {
    int16_t error;   /* CUDA's; 0 for none */
    bool unreceived; /* the process did not even get the memory, whichever GPU was to use it */
} refusal;

typedef struct trial {
    p2p_group *group;
    p2p_machine *machine;
    p2p_exchange exchange;
    int count;
    refusal *refusals; /* by accessor and peer; a GPU's own entry is for making a handle */
} trial;

static refusal *refusal_of(const trial *t, int accessor, int peer)
{
    return &t->refusals[accessor * t->count + peer];
}

static void note_refusal(trial *t, int accessor, int peer, const p2p_vmm *memory)
{
    refusal *noted = refusal_of(t, accessor, peer);
    noted->error = (int16_t)(memory->error ? memory->error : cudaErrorNotSupported);
    noted->unreceived = !memory->held;
}

static bool is_ours(const trial *t, int slot)
{
    const p2p_gpu *gpu = &t->machine->gpus[slot];
    return gpu->rank == t->group->rank && gpu->state == P2P_GPU_USED;
}

static bool is_on_trial(const trial *t, int accessor, int peer)
{
    const p2p_gpu *a = &t->machine->gpus[accessor], *b = &t->machine->gpus[peer];
    return a->state == P2P_GPU_USED && b->state == P2P_GPU_USED && a->rank != b->rank &&
           p2p_machine_link(t->machine, accessor, peer)->access == 1;
}

static bool crosses_hosts(const trial *t, int accessor, int peer)
{
    return t->machine->gpus[accessor].host != t->machine->gpus[peer].host;
}

static void find_takers(const trial *t, int slot, p2p_takers *takers)
{
    *takers = (p2p_takers){0};
    for (int accessor = 0; accessor < t->count; accessor++)
        if (is_on_trial(t, accessor, slot))
            p2p_takers_add(takers, &t->machine->gpus[accessor], &t->machine->gpus[slot]);
}

static p2p_status merge_refusals(trial *t)
{
    return p2p_group_merge(t->group, t->refusals,
                           (size_t)(t->count * t->count) * sizeof *t->refusals);
}

static void try_fabric_handle(trial *t, int slot)
{
    p2p_takers takers;
    find_takers(t, slot, &takers);
    if (!(takers.all_kinds & P2P_HANDLE_FABRIC))
        return;
    p2p_vmm memory = {0};
    p2p_fabric_handle handle;
    if (p2p_vmm_create(&memory, t->machine->gpus[slot].ordinal, 1, P2P_HANDLE_FABRIC) != P2P_OK ||
        p2p_vmm_export(&memory, P2P_HANDLE_FABRIC, &handle) != P2P_OK)
        note_refusal(t, slot, slot, &memory);
    p2p_vmm_release(&memory);
}

/* A GPU that cannot make a fabric handle keeps its links within its host. */
static p2p_status try_fabric(trial *t)
{
    for (int slot = 0; slot < t->count; slot++)
        if (is_ours(t, slot))
            try_fabric_handle(t, slot);
    P2P_TRY(merge_refusals(t));
    for (int slot = 0; slot < t->count; slot++) {
        const char *host = t->machine->hosts[t->machine->gpus[slot].host].name;
        int error = refusal_of(t, slot, slot)->error;
        p2p_label reason;
        if (error == cudaErrorNotPermitted)
            P2P_TEXT(reason.text, "no IMEX channel on %s", host);
        else
            P2P_TEXT(reason.text, "no fabric handles (CUDA error %d) on %s", error, host);
        for (int peer = 0; peer < t->count && error; peer++)
            if (is_on_trial(t, slot, peer) && crosses_hosts(t, slot, peer))
                p2p_cluster_cut(t->machine, slot, peer, reason.text);
    }
    return P2P_OK;
}

/* Without NVSwitch a GPU has few peers at a time, over all processes. Returns the accessor at
 * which the next turn begins. */
static int end_of_turn(const trial *t, int accessor, int slot)
{
    for (int peers = 0; accessor < t->count; accessor++) {
        peers += is_on_trial(t, accessor, slot) &&
                 p2p_machine_link(t->machine, accessor, slot)->path != P2P_PATH_NVSWITCH;
        if (peers > P2P_MAX_PEERS)
            break;
    }
    return accessor;
}

static void try_mapping(trial *t, int accessor, int slot, p2p_vmm *memory)
{
    if (!is_ours(t, accessor) || !is_on_trial(t, accessor, slot))
        return;
    if (!memory->held || p2p_vmm_map(memory, &t->machine->gpus[accessor].ordinal, 1) != P2P_OK)
        note_refusal(t, accessor, slot, memory);
    p2p_vmm_unmap(memory);
}

/* CUDA's refusals are noted; any other failure ends the run. */
static p2p_status try_memory_of(trial *t, int slot)
{
    const p2p_gpu *owner = &t->machine->gpus[slot];
    p2p_takers takers;
    find_takers(t, slot, &takers);
    if (!takers.all_kinds)
        return P2P_OK;
    p2p_vmm memory = {0};
    if (is_ours(t, slot)) /* a failure reaches the takers with the offer */
        (void)p2p_vmm_create(&memory, owner->ordinal, 1, takers.all_kinds);
    p2p_status status = p2p_exchange_pass(&t->exchange, owner->rank, &takers, &memory);
    if (memory.error)
        status = P2P_OK;
    int accessor = 0;
    do {
        for (int end = end_of_turn(t, accessor, slot); accessor < end; accessor++)
            try_mapping(t, accessor, slot, &memory);
        /* After the last turn too: a fabric handle is good only while its owner has the memory. */
        status = p2p_group_agree(t->group, status);
    } while (status == P2P_OK && accessor < t->count);
    p2p_vmm_release(&memory);
    return status;
}

/* Within a host, a GPU may lack access to a PCIe peer. What keeps any others apart, or a handle
 * from being imported, is the way that the job was launched. That is no fault of the links, and no
 * reason to pass without measuring them. */
static p2p_status judge_link(trial *t, int accessor, int peer)
{
    const refusal *refused = refusal_of(t, accessor, peer);
    int error = refused->error;
    if (!error || !is_on_trial(t, accessor, peer))
        return P2P_OK;
    p2p_path path = p2p_machine_link(t->machine, accessor, peer)->path;
    const p2p_gpu *gpus = t->machine->gpus;
    bool may_lack_access = path == P2P_PATH_PCIE || path == P2P_PATH_UNKNOWN;
    if (!crosses_hosts(t, accessor, peer) && (refused->unreceived || !may_lack_access))
        return p2p_fail(P2P_ERR_UNSUPPORTED,
                        "rank %d cannot map the memory of %s, which rank %d owns (CUDA error %d): "
                        "let each rank see all GPUs of its node, or start one rank on each node",
                        gpus[accessor].rank, p2p_gpu_label(t->machine, peer).text, gpus[peer].rank,
                        error);
    p2p_label reason;
    if (error == cudaErrorNotPermitted && crosses_hosts(t, accessor, peer))
        P2P_TEXT(reason.text, "their hosts have no IMEX channel in common");
    else
        P2P_TEXT(reason.text, "the other rank's memory cannot be mapped (CUDA error %d)", error);
    p2p_cluster_cut(t->machine, accessor, peer, reason.text);
    return P2P_OK;
}

static p2p_status try_all(trial *t)
{
    P2P_TRY(p2p_exchange_open(&t->exchange, t->group));
    P2P_TRY(try_fabric(t));
    for (int slot = 0; slot < t->count; slot++)
        P2P_TRY(try_memory_of(t, slot));
    P2P_TRY(merge_refusals(t));
    for (int pair = 0; pair < t->count * t->count; pair++)
        P2P_TRY(judge_link(t, pair / t->count, pair % t->count));
    return P2P_OK;
}

p2p_status p2p_group_try_links(p2p_group *group, p2p_machine *machine)
{
    trial t = {group, machine, .count = (int)machine->gpu_count};
    t.refusals = calloc(machine->gpu_count * machine->gpu_count, sizeof *t.refusals);
    p2p_status status = t.refusals ? P2P_OK : p2p_out_of_memory();
    p2p_context saved;
    bool entered = false;
    for (int slot = 0; slot < t.count && status == P2P_OK && !entered; slot++)
        if (is_ours(&t, slot)) {
            status = p2p_context_enter(machine->gpus[slot].ordinal, &saved);
            entered = status == P2P_OK;
        }
    status = p2p_group_agree(group, status);
    if (t.refusals && status == P2P_OK)
        status = try_all(&t);
    if (entered)
        p2p_context_restore(&saved);
    p2p_exchange_close(&t.exchange);
    free(t.refusals);
    return status;
}
