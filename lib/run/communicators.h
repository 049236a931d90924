/* NCCL's communicators. A stage has one for each set of GPUs that its jobs use. One that fails
 * ends only those jobs, and the run goes on. */
#ifndef P2P_RUN_COMMUNICATORS_H
#define P2P_RUN_COMMUNICATORS_H

#include "dist/nccl.h"
#include "run/core.h"

/* Collective: gives the NCCL jobs of a stage their communicators, or ends them. */
p2p_status p2p_communicators_open(p2p_runner *runner, const p2p_job *stage_of);
/* Ends all, unless they are of this stage. NULL is no stage. Returns whether there were any. */
bool p2p_communicators_close(p2p_runner *runner, const p2p_job *unless_of);

/* The rank that queues one of our flows; NULL if it has none, or no longer. */
p2p_nccl_rank *p2p_communicator_of(const p2p_runner *runner, const p2p_work *work);
/* Collective, once all processes have the results of the current sample: aborts the communicators
 * of flows that hung or failed, and ends their jobs. */
p2p_status p2p_communicators_end_failed(p2p_runner *runner, bool *any);

#endif
