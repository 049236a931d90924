/* A plan's buffers that other processes map. Their handles are passed once. An importer maps them
 * stage by stage, for just the GPUs that need them, since mappings count against the peer limit. */
#ifndef P2P_DIST_SHARED_H
#define P2P_DIST_SHARED_H

#include "dist/exchange.h"
#include "plan/plan.h"

/* Every buffer that peers use, shared or not, has this much more behind its planned bytes. */
#define P2P_SCRATCH_BYTES ((size_t)P2P_MIB)

static inline size_t p2p_scratch_offset(const p2p_buffer *buffer)
{
    return p2p_round_up((uint64_t)buffer->bytes, 4 * P2P_KIB);
}

static inline size_t p2p_bytes_with_scratch(const p2p_buffer *buffer)
{
    return p2p_scratch_offset(buffer) + P2P_SCRATCH_BYTES;
}

typedef struct p2p_shared {
    p2p_group *group;
    const p2p_machine *machine;
    const p2p_plan *plan;
    int devices[P2P_MAX_GPUS]; /* by slot: the CUDA ordinal of our GPUs, or P2P_NONE */
    int any_device;            /* the first of those */
    p2p_exchange exchange;
    p2p_vmm *memory;    /* by buffer */
    p2p_vmm *multicast; /* by the first buffer of each multicast group */
} p2p_shared;

/* These two call nothing in CUDA. All zero may be freed too. */
p2p_status p2p_shared_init(p2p_shared *shared, p2p_group *group, const p2p_machine *machine,
                           const p2p_plan *plan);
void p2p_shared_free(p2p_shared *shared);

/* Collective: allocates the buffers and passes their handles. */
p2p_status p2p_shared_open(p2p_shared *shared);
/* Maps a buffer for these devices, if it was imported from another process. */
p2p_status p2p_shared_map(p2p_shared *shared, size_t buffer, const int *devices, int count);
/* Unmaps all that were imported. */
p2p_status p2p_shared_unmap(p2p_shared *shared);
/* Needs a current context. */
void p2p_shared_release(p2p_shared *shared);

#endif
