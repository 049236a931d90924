/* Which ranks are still there. A collective cannot say whom it is waiting for, so a rank that has
 * waited too long pings the others. A thread answers for each process, however busy the rest of it
 * is, so no answer means that the process is gone, and never that it is slow.
 *
 * MPI takes one thread at a time. Whoever calls it, or any function below but the first two,
 * holds the lock. */
#ifndef P2P_BENCH_MPI_LIVENESS_H
#define P2P_BENCH_MPI_LIVENESS_H

#include "model/util.h"

void liveness_lock_mpi(void);
void liveness_unlock_mpi(void);

/* Starts the thread. False if there is no memory for it. */
bool liveness_open(int rank, int size);
/* Collective, once no rank waits for anything else. It leaves no message under way. */
void liveness_close(void);

typedef enum liveness_message {
    LIVENESS_PING,     /* asks for an answer */
    LIVENESS_ANSWER,   /* sent by liveness_read() */
    LIVENESS_GAVE_UP,  /* the sender will join no more collectives */
    LIVENESS_STUCK,    /* nor can it do anything else */
    LIVENESS_EXIT_CODE /* plus the code: the run is saved, and the job is ending */
} liveness_message;

/* To all other ranks. It does not wait, since they may be dead. */
void liveness_notify(int message);
/* Reads what has come, and answers it. */
void liveness_read(void);

/* It has answered every ping of this rank. */
bool liveness_has_answered(int rank);
bool liveness_all_have_answered(void);
bool liveness_is_stuck(int rank);
/* Some other rank has given up, or is stuck. */
bool liveness_job_is_ending(void);
/* P2P_UNKNOWN until one is announced. */
int liveness_exit_code(void);

#endif
