/* A message is empty, and its tag says all, so no buffer has to outlive a send. */
#include "liveness.h"

#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define ANSWERING_PERIOD_NS 50000000

typedef struct member {
    int answers_owed;
    bool stuck;
} member;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    int rank, size;
    member *members;
    bool open, breaking_up;
    int exit_code;
    pthread_t answerer;
} roll;

void roll_lock_mpi(void)
{
    pthread_mutex_lock(&lock);
}

void roll_unlock_mpi(void)
{
    pthread_mutex_unlock(&lock);
}

static void post(int rank, int notice)
{
    MPI_Request request;
    if (MPI_Isend(NULL, 0, MPI_BYTE, rank, notice, MPI_COMM_WORLD, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
}

void roll_announce(int notice)
{
    for (int rank = 0; rank < roll.size; rank++)
        if (rank != roll.rank) {
            roll.members[rank].answers_owed += notice == ROLL_CALL;
            post(rank, notice);
        }
}

static bool receive(MPI_Status *envelope)
{
    int found = 0;
    return MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, envelope) ==
               MPI_SUCCESS &&
           found &&
           MPI_Recv(NULL, 0, MPI_BYTE, envelope->MPI_SOURCE, envelope->MPI_TAG, MPI_COMM_WORLD,
                    MPI_STATUS_IGNORE) == MPI_SUCCESS;
}

void roll_read(void)
{
    for (MPI_Status envelope; receive(&envelope);) {
        int notice = envelope.MPI_TAG;
        member *sender = &roll.members[envelope.MPI_SOURCE];
        if (notice == ROLL_CALL)
            post(envelope.MPI_SOURCE, ROLL_ANSWER);
        if (notice >= ROLL_EXIT_CODE)
            roll.exit_code = notice - ROLL_EXIT_CODE;
        sender->answers_owed -= notice == ROLL_ANSWER;
        sender->stuck |= notice == ROLL_STUCK;
        roll.breaking_up |= notice == ROLL_GAVE_UP || notice == ROLL_STUCK;
    }
}

static void *keep_answering(void *unused)
{
    for (bool open = true; open;) {
        nanosleep(&(struct timespec){.tv_nsec = ANSWERING_PERIOD_NS}, NULL);
        roll_lock_mpi();
        open = roll.open;
        if (open)
            roll_read();
        roll_unlock_mpi();
    }
    return unused;
}

bool roll_open(int rank, int size)
{
    roll.rank = rank;
    roll.size = size;
    roll.exit_code = P2P_UNKNOWN;
    roll.members = calloc((size_t)size, sizeof *roll.members);
    roll.open = roll.members && pthread_create(&roll.answerer, NULL, keep_answering, NULL) == 0;
    return roll.open;
}

/* A rank enters the barrier when its own calls are answered, and answers until all have. */
void roll_close(void)
{
    for (; !roll_all_have_answered(); roll_read())
        sched_yield();
    MPI_Request barrier;
    int error = MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; error == MPI_SUCCESS && !done; roll_read()) {
        sched_yield();
        error = MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
    }
    roll.open = false;
    roll_unlock_mpi();
    pthread_join(roll.answerer, NULL);
    roll_lock_mpi();
    free(roll.members);
}

bool roll_has_answered(int rank)
{
    return roll.members[rank].answers_owed == 0;
}

bool roll_all_have_answered(void)
{
    for (int rank = 0; rank < roll.size; rank++)
        if (!roll_has_answered(rank))
            return false;
    return true;
}

bool roll_is_stuck(int rank)
{
    return roll.members[rank].stuck;
}

bool roll_is_breaking_up(void)
{
    return roll.breaking_up;
}

int roll_exit_code(void)
{
    return roll.exit_code;
}
