/* Waiting for GPUs, always with a deadline, and noting which flows hung or failed. */
#ifndef P2P_RUN_WAIT_H
#define P2P_RUN_WAIT_H

#include "run/core.h"

/* A sample that was sized for a healthy link still ends in this time if it falls to the slowest. */
#define P2P_SAMPLE_TIMEOUT_NS (5 * P2P_SECOND)

/* Whether this process queues the flow. Some flows are part of another's kernel. */
static inline bool p2p_queues_here(const p2p_runner *runner, const p2p_flow *flow)
{
    return flow->role != P2P_ROLE_FUSED && flow->role != P2P_ROLE_RECEIVER &&
           p2p_is_ours(runner, flow->executor);
}

static inline const p2p_stream_slot *p2p_stream_of(const p2p_runner *runner, const p2p_flow *flow)
{
    return &runner->gpus[flow->executor].streams[flow->stream_slot];
}

/* p2p_cuda(), with the flow's name as the context. */
p2p_status p2p_flow_failed(const p2p_runner *runner, const p2p_work *work, cudaError_t error);
/* Records the event that ends a phase, in the flow's stream. */
p2p_status p2p_record_phase(const p2p_runner *runner, p2p_work *work, int phase);

/* cudaErrorNotReady if the deadline passes first. */
cudaError_t p2p_await_event(p2p_runner *runner, cudaEvent_t event, int64_t deadline_ns);
/* Waits for the last event of every flow, and marks all that do not reach it as hung. A flow
 * whose communicator can still be aborted is marked nccl_failed instead, which is no failure. */
p2p_status p2p_await_flows(p2p_runner *runner, int64_t timeout_ns);
/* Waits for the filling or verifying whose queueing ended with `queued`. */
p2p_status p2p_await_owners(p2p_runner *runner, p2p_status queued);

/* Most errors are a refusal of one call. A sticky one, which later calls repeat, came from work on
 * a GPU, and is the fault of some flow among `count`. Returns `status`. */
p2p_status p2p_note_sticky_error(p2p_runner *runner, p2p_status status, p2p_work *work,
                                 size_t count);
/* Collective: ends a step, merges the results and ends the rows of flows that failed. */
p2p_status p2p_share_results(p2p_runner *runner, p2p_status status);
/* The same for a status that all processes have agreed on; it merges only if a GPU failed. */
p2p_status p2p_share_gpu_failure(p2p_runner *runner, p2p_status status);

#endif
