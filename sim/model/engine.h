/* What the engine shares with rendezvous.c, which runs the work that waits for other GPUs' work. */
#ifndef SIM_MODEL_ENGINE_H
#define SIM_MODEL_ENGINE_H

#include "sim/model/world.h"

static inline sim_op *sim_head(const sim_queue *queue)
{
    return &sim_world->ops[queue->first];
}

static inline sim_queue *sim_active_queue(int position)
{
    return &sim_world->queues[sim_world->active[position]];
}

static inline void sim_enter_phase(sim_queue *queue, sim_phase phase, double duration_ns)
{
    double due_ns = sim_world->now_ns + duration_ns;
    queue->phase = phase;
    sim_world->due_ns[queue->position] = due_ns;
    sim_world->next_due_ns = P2P_MIN(sim_world->next_due_ns, due_ns);
}

/* engine.c */

void sim_start_flow(sim_queue *queue);
/* Ends all work of the current process with the error. */
void sim_poison(cudaError_t error);

/* rendezvous.c */

/* Starts the queue's first work if it is of a kind that needs other ranks; returns whether it is.
 */
bool sim_meet_other_ranks(sim_queue *queue);
/* The work's time is up. Returns false if it has to wait for a receive still. */
bool sim_leave_other_ranks(sim_queue *queue);
/* Ends this process's work in an NCCL communicator, and what is queued of it. */
void sim_abort_group(uint64_t group, int rank);

#endif
