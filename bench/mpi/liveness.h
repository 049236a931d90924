/* Which ranks are still there. A collective cannot say whom it is waiting for, so a rank that has
 * waited long calls the roll. A thread answers for each process, however busy the rest of it is:
 * silence means that the process is gone, and never that it is slow.
 *
 * MPI takes one thread at a time. Whoever calls it, or any function below but the first two,
 * holds the lock. */
#ifndef P2P_BENCH_MPI_LIVENESS_H
#define P2P_BENCH_MPI_LIVENESS_H

#include "model/util.h"

void roll_lock_mpi(void);
void roll_unlock_mpi(void);

/* Starts the thread. False if there is no memory for it. */
bool roll_open(int rank, int size);
/* Collective, once no rank waits for anything else. It leaves no message under way. */
void roll_close(void);

typedef enum roll_notice {
    ROLL_CALL,     /* asks for an answer */
    ROLL_ANSWER,   /* the roll's own business */
    ROLL_GAVE_UP,  /* the sender will join no more collectives */
    ROLL_STUCK,    /* nor can it do anything else */
    ROLL_EXIT_CODE /* plus the code: the run is saved, and the job is ending */
} roll_notice;

/* To all other ranks. It does not wait, since they may be dead. */
void roll_announce(int notice);
/* Reads what has come, and answers it. */
void roll_read(void);

/* It has answered every call of this rank. */
bool roll_has_answered(int rank);
bool roll_all_have_answered(void);
bool roll_is_stuck(int rank);
/* Some other rank has given up, or is stuck. */
bool roll_is_breaking_up(void);
/* P2P_UNKNOWN until one is announced. */
int roll_exit_code(void);

#endif
