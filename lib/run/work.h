/* One flow in the current sample: what it queues, and what came of it. */
#ifndef P2P_RUN_WORK_H
#define P2P_RUN_WORK_H

#include "kernels/kernels.h"
#include "plan/plan.h"

/* What a flow queues for one sample, in this order. Where flows must overlap, the events after
 * START and TAIL show when each began and ended. A collective's START wakes its links. */
typedef enum p2p_phase {
    P2P_START,
    P2P_LEAD, /* warms up */
    P2P_TIMED,
    P2P_TAIL,
    P2P_PHASE_COUNT
} p2p_phase;

/* Processes merge these by bitwise OR, so each leaves at 0 what it does not know. */
typedef struct p2p_flow_result {
    int64_t after_ns[P2P_PHASE_COUNT];    /* on a clock that the flows of a job share */
    p2p_verify_counts executor_counts;    /* from the flow's own kernels */
    p2p_verify_counts owner_counts;       /* from the destination's owner, afterwards */
    uint64_t executor_bytes, owner_bytes; /* how much those two should have compared */
    uint64_t added;                       /* atomic adds to each word */
    uint64_t sm_mhz;                      /* of the executor, lately */
    uint64_t expired, blocked, hung, nccl_failed;
    uint64_t executor_hung, peer_hung; /* while filling or checking its own memory */
    uint64_t sticky_errors; /* how many flows of its process met a sticky error, if this one did */
    double traced_ns;       /* the mean of single operations */
    double percentile_ns[P2P_PERCENTILE_COUNT];
} p2p_flow_result;

typedef struct p2p_amount {
    size_t bytes;
    unsigned count;
} p2p_amount;

typedef struct p2p_work {
    const p2p_flow *flow;
    const p2p_job *job;
    struct p2p_work *partner; /* the other flow of a duplex or a ping-pong; a receiver's source */
    p2p_flow_result *result;
    p2p_amount amounts[P2P_PHASE_COUNT];
    p2p_span src, dst;
    bool verifies; /* its destination is poisoned before, and compared after */
    bool under_way;
    unsigned queued;                 /* operations of a collective, so far */
    cudaEvent_t last_event;          /* recorded, and not yet seen to have been reached */
    int executor_index, owner_index; /* into those GPUs' p2p_kernel_output.counts */
} p2p_work;

#endif
