/* What each operation queues. */
#ifndef P2P_RUN_OPERATIONS_H
#define P2P_RUN_OPERATIONS_H

#include "run/core.h"

typedef struct p2p_operation {
    /* With the executor current, queues one operation, or all of `amount` if `one_launch`. */
    cudaError_t (*enqueue)(const p2p_runner *runner, p2p_work *work, p2p_amount amount);
    bool traced;     /* one kernel makes all operations, and times each */
    bool one_launch; /* the count costs no room in the queue */
    bool updates;    /* its destination starts as the pattern, not as poison */
} p2p_operation;
const p2p_operation *p2p_operation_of(const p2p_flow *flow);

#endif
