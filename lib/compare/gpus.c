/* Which GPU of an old run is which of a new one. Indices change between jobs; PCI addresses do not.
 */
#include "compare/steps.h"

#include "compare/positions.h"

#include <stdlib.h>
#include <string.h>

/* GPUs of one host, in PCI order. */
typedef struct gpu_list {
    const p2p_gpu *gpus[P2P_MAX_GPUS];
    size_t count;
} gpu_list;

typedef const char *gpu_identity(const p2p_gpu *gpu);

static const char *pci_of(const p2p_gpu *gpu)
{
    return gpu->info.pci;
}

static const char *uuid_of(const p2p_gpu *gpu)
{
    return gpu->info.uuid;
}

static bool was_given(const p2p_gpu *gpu)
{
    return gpu->state != P2P_GPU_HIDDEN && gpu->state != P2P_GPU_EXCLUDED;
}

static void list_gpus(const p2p_machine *machine, int host, bool given_only, gpu_list *list)
{
    list->count = 0;
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        if (gpu->host == host && (!given_only || was_given(gpu)))
            list->gpus[list->count++] = gpu;
    }
    p2p_sort_by_position(list->gpus, list->count);
}

/* Pairs the GPUs whose identity is the same. True if that leaves none over on the smaller side:
 * two hosts that share only some addresses have different numberings, not missing GPUs. */
static bool pair_by(gpu_identity *identity, const gpu_list *old, const gpu_list *new,
                    const p2p_gpu **partners)
{
    bool taken[P2P_MAX_GPUS] = {false};
    size_t paired = 0;
    for (size_t i = 0; i < old->count; i++) {
        const char *wanted = identity(old->gpus[i]);
        partners[i] = NULL;
        for (size_t j = 0; j < new->count &&*wanted && !partners[i]; j++)
            if (!taken[j] && strcmp(identity(new->gpus[j]), wanted) == 0) {
                partners[i] = new->gpus[j];
                taken[j] = true;
                paired++;
            }
    }
    return paired == P2P_MIN(old->count, new->count);
}

static void pair_in_order(const gpu_list *old, const gpu_list *new, const p2p_gpu **partners)
{
    for (size_t i = 0; i < old->count; i++)
        partners[i] = i < new->count ? new->gpus[i] : NULL;
}

static size_t count_given(const gpu_list *list)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        count += was_given(list->gpus[i]);
    return count;
}

/* A scheduler may give two jobs different GPUs of a host: as many as before, or none in common. */
static bool were_given_others(const gpu_list *old, const gpu_list *new, const p2p_gpu **partners)
{
    size_t common = 0, given = count_given(old);
    for (size_t i = 0; i < old->count; i++)
        common += was_given(old->gpus[i]) && partners[i] && was_given(partners[i]);
    return common == 0 || (common < given && given == count_given(new));
}

static void match_host(p2p_old_run *old_run, int host, const p2p_machine *machine, int *unpaired)
{
    const p2p_machine *old_machine = &old_run->run->machine;
    const p2p_gpu *partners[P2P_MAX_GPUS];
    gpu_list old, new;
    list_gpus(old_machine, host, false, &old);
    list_gpus(machine, old_run->hosts[host], false, &new);
    /* Until it has a partner, a GPU is numbered in PCI order, which the baseline's runs share. */
    for (size_t i = 0; i < old.count; i++)
        old_run->gpus[old.gpus[i] - old_machine->gpus] = (*unpaired)++;
    if (new.count == 0)
        return;
    if (!pair_by(pci_of, &old, &new, partners) && !pair_by(uuid_of, &old, &new, partners)) {
        pair_in_order(&old, &new, partners);
        if (old_run->mapping == P2P_MAPPED_BY_IDENTITY)
            old_run->mapping = P2P_MAPPED_BY_ORDER;
    }
    if (were_given_others(&old, &new, partners)) {
        list_gpus(old_machine, host, true, &old);
        list_gpus(machine, old_run->hosts[host], true, &new);
        pair_in_order(&old, &new, partners);
        old_run->mapping = P2P_MAPPED_TO_OTHER_GPUS;
    }
    for (size_t i = 0; i < old.count; i++)
        if (partners[i])
            old_run->gpus[old.gpus[i] - old_machine->gpus] = (int)(partners[i] - machine->gpus);
}

static bool is_taken(const p2p_old_run *old, size_t host)
{
    for (size_t i = 0; i < old->run->machine.host_count; i++)
        if (old->hosts[i] == (int)host)
            return true;
    return false;
}

/* By name, then the rest in order; a host with no partner gets a number that none has. */
static void match_hosts(p2p_old_run *old, const p2p_machine *machine)
{
    const p2p_machine *old_machine = &old->run->machine;
    for (size_t i = 0; i < old_machine->host_count; i++) {
        old->hosts[i] = P2P_UNKNOWN;
        for (size_t j = 0; j < machine->host_count; j++)
            if (strcmp(old_machine->hosts[i].name, machine->hosts[j].name) == 0)
                old->hosts[i] = (int)j;
    }
    size_t next = 0;
    for (size_t i = 0; i < old_machine->host_count; i++) {
        while (is_taken(old, next))
            next++;
        if (old->hosts[i] == P2P_UNKNOWN)
            old->hosts[i] = (int)next;
    }
}

p2p_status p2p_match_gpus(p2p_old_run *old, const p2p_machine *machine)
{
    const p2p_machine *old_machine = &old->run->machine;
    old->hosts = calloc(old_machine->host_count + 1, sizeof *old->hosts);
    old->gpus = calloc(old_machine->gpu_count + 1, sizeof *old->gpus);
    if (!old->hosts || !old->gpus)
        return p2p_out_of_memory();
    match_hosts(old, machine);
    int unpaired = (int)machine->gpu_count;
    for (size_t host = 0; host < old_machine->host_count; host++)
        match_host(old, (int)host, machine, &unpaired);
    return P2P_OK;
}
