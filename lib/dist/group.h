/* Several processes that measure one machine together. Each plans the whole machine, runs the
 * flows of its own GPUs, and learns all results, so that all make the same decisions.
 *
 * A collective call must be made by every process, in the same order and with the same sizes.
 * A NULL group is one process alone. */
#ifndef P2P_DIST_GROUP_H
#define P2P_DIST_GROUP_H

#include "probe/set.h"

typedef struct p2p_group {
    int rank, size;
    /* Collective: every process gets the bitwise OR of all processes' bytes. If one is lost this
     * fails, naming it and leaving the bytes alone, and so does every later call, at once. */
    p2p_status (*merge)(struct p2p_group *group, void *data, size_t bytes);
} p2p_group;

/* Room for what p2p_group_sync() adds to the caller's data. */
typedef struct p2p_sync_trailer {
    int64_t now_ns;
    bool failed;
} p2p_sync_trailer;

int p2p_group_rank(const p2p_group *group);
/* Whether this process measures with that GPU. */
bool p2p_group_uses(const p2p_group *group, const p2p_gpu *gpu);

/* These are all collective. */

p2p_status p2p_group_merge(p2p_group *group, void *data, size_t bytes);
/* Every process gets the bytes of one. */
p2p_status p2p_group_broadcast(p2p_group *group, int from_rank, void *data, size_t bytes);
/* P2P_OK if `status` is that everywhere. Otherwise all fail alike, with the name and the message
 * of the lowest process that has failed. */
p2p_status p2p_group_agree(p2p_group *group, p2p_status status);
/* The same, a merge and a broadcast of rank 0's time, all in one round trip. `data` must be
 * followed by room for a p2p_sync_trailer. */
p2p_status p2p_group_sync(p2p_group *group, p2p_status status, void *data, size_t bytes,
                          int64_t *now_ns);

/* Brings each GPU and port of the machine up to date with what its owner's set has read. The set
 * may be NULL in a process that owns none. */
p2p_status p2p_group_share_gpus(p2p_group *group, p2p_set *set, p2p_machine *machine);

#endif
