#ifndef P2P_RUN_ENQUEUE_H
#define P2P_RUN_ENQUEUE_H

#include "run/core.h"

/* Makes the flow's executor current, and queues its operations in the flow's stream. */
cudaError_t p2p_enqueue(const p2p_runner *runner, p2p_work *work, p2p_amount amount);

#endif
