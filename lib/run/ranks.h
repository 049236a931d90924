/* The operations whose ranks wait for each other: collectives, and network transfers. */
#ifndef P2P_RUN_RANKS_H
#define P2P_RUN_RANKS_H

#include "run/core.h"

#define P2P_RANKS_STALLED "its kernels did not all run at the same time"

/* The work of the first flow of a work's job; the others follow it. */
static inline const p2p_work *p2p_first_work(const p2p_runner *runner, const p2p_work *work)
{
    return work - (work->flow - &runner->plan.flows[work->job->first_flow]);
}

/* Where a flow's region lies in the current sample, which its job's algorithm may decide. */
p2p_region p2p_region_in_use(const p2p_runner *runner, const p2p_work *work, p2p_region region);

/* These queue for one of this process's ranks of a collective. */
cudaError_t p2p_fill_rank(const p2p_runner *runner, const p2p_work *work);
cudaError_t p2p_verify_rank(const p2p_runner *runner, const p2p_work *work);

/* Called for the first of this process's ranks, it queues for all of them; otherwise nothing. */
cudaError_t p2p_enqueue_ranks(const p2p_runner *runner, p2p_work *work, p2p_amount amount);

/* Gives every rank of the job that begins at `first` the slowest one's time. If a kernel gave up
 * waiting, all count as stalled, and their unfinished outputs are not wrong data; it then returns
 * true. */
bool p2p_combine_ranks(const p2p_work *first);

#endif
