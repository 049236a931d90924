/* The user's NCCL, loaded at run time.
 *
 * Communicators are non-blocking, so no call waits for another rank without a limit. A failure is
 * kept with the rank that met it, and later calls on that rank do nothing. The caller can so finish
 * queueing a sample, and then give up only that communicator. One thread makes all calls. */
#ifndef P2P_DIST_NCCL_H
#define P2P_DIST_NCCL_H

#include "model/util.h"
#include "ops/nccl.h"

typedef struct p2p_nccl_id {
    char bytes[128];
} p2p_nccl_id;

/* One rank of a communicator, in this process. This is the `communicator` of p2p_nccl_calls. */
typedef struct p2p_nccl_rank {
    void *handle; /* NULL before joining and after aborting */
    int index;
    bool point_to_point; /* there are two ranks, and any peer that a call names is the other */
    /* P2P_ERR_UNSUPPORTED for an error of the system or of usage, P2P_ERR_CUDA for any other error
     * of NCCL, or else the waiter's status. */
    p2p_status status;
    char reason[160];
    struct p2p_nccl_rank *next_in_group; /* private */
} p2p_nccl_rank;

/* Called again and again while the end of a group waits. A failure ends the wait. */
typedef p2p_status p2p_nccl_waiter(void *context, int64_t waited_ns);

/* P2P_ERR_UNSUPPORTED, with the remedy, if NCCL is missing or too old. 2.30.7 is version 23007. */
p2p_status p2p_nccl_load(int *version);
void p2p_nccl_set_waiter(p2p_nccl_waiter *waiter, void *context);

/* These never fail. A call outside a group, and the end of one, return once the kernels are in
 * their streams. */
extern const p2p_nccl_calls p2p_nccl;

p2p_status p2p_nccl_new_id(p2p_nccl_id *id);
/* Inside a group, with the rank's device current. The caller has set the rank's index. */
void p2p_nccl_join(p2p_nccl_rank *rank, const p2p_nccl_id *id, int size);
/* The rank's status, after asking NCCL about errors in the background. */
p2p_status p2p_nccl_poll(p2p_nccl_rank *rank);
/* Ends its kernels and frees it. Unlike ncclCommDestroy, this needs nothing of the other ranks. */
void p2p_nccl_abort(p2p_nccl_rank *rank);

#endif
