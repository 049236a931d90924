/* A model of NCCL behind its own ABI: what its files share. It needs no nccl.h. */
#ifndef SIM_MODEL_NCCL_H
#define SIM_MODEL_NCCL_H

#include "sim/model/world.h"

typedef enum sim_nccl_result {
    SIM_NCCL_SUCCESS = 0,
    SIM_NCCL_CUDA_ERROR = 1,
    SIM_NCCL_INVALID_ARGUMENT = 4,
    SIM_NCCL_INVALID_USAGE = 5,
    SIM_NCCL_IN_PROGRESS = 7
} sim_nccl_result;

/* One rank's handle. */
typedef struct sim_communicator {
    uint64_t group; /* 0 while the slot is free */
    int rank, ranks, device;
    bool blocking;
    sim_nccl_start *starting; /* until all ranks have joined, and the start-up time has passed */
    bool announced;           /* a call has returned "in progress" for its start */
    bool launching;           /* it does not block, and its last calls have not been queued yet */
    sim_nccl_result error;
    unsigned connected;       /* a bit for each sim_exchange */
    short gpus[SIM_MAX_GPUS]; /* by rank */
    uint64_t collectives, sends[SIM_MAX_GPUS], receives[SIM_MAX_GPUS];
} sim_communicator;

/* nccl_communicators.c */

/* Ends the process unless the handle is a live communicator's. */
sim_communicator *sim_communicator_of(void *handle);
/* At the end of a group: waits for the blocking communicators that it has begun. */
sim_nccl_result sim_finish_starts(void);

/* transports.c */

/* Adds to NCCL_DEBUG_FILE the line that NCCL writes when it connects to a peer. */
void sim_log_connection(const sim_communicator *own, int peer, bool sending);

/* nccl_calls.c */

extern const sim_driver_function sim_nccl_calls[];
bool sim_in_nccl_group(void);
/* Queues the calls of non-blocking communicators, as NCCL's own thread would have by now. */
void sim_launch_pending_calls(void);
/* Those of one communicator; NULL for all, and the thread's open group too. */
void sim_drop_pending_calls(const sim_communicator *communicator);

#endif
