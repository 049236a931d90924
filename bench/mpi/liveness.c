/* A message is empty, and its tag says all, so no buffer has to outlive a send. */
#include "liveness.h"

#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#define ANSWERING_PERIOD_NS 50000000

typedef struct rank_state {
    int answers_owed;
    bool stuck;
} rank_state;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    int rank, size;
    rank_state *ranks;
    bool open, job_ending;
    int exit_code;
    pthread_t answerer;
} state;

void liveness_lock_mpi(void)
{
    pthread_mutex_lock(&lock);
}

void liveness_unlock_mpi(void)
{
    pthread_mutex_unlock(&lock);
}

static void post(int rank, int message)
{
    MPI_Request request;
    if (MPI_Isend(NULL, 0, MPI_BYTE, rank, message, MPI_COMM_WORLD, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
}

void liveness_notify(int message)
{
    for (int rank = 0; rank < state.size; rank++)
        if (rank != state.rank) {
            state.ranks[rank].answers_owed += message == LIVENESS_PING;
            post(rank, message);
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

void liveness_read(void)
{
    for (MPI_Status envelope; receive(&envelope);) {
        int message = envelope.MPI_TAG;
        rank_state *sender = &state.ranks[envelope.MPI_SOURCE];
        if (message == LIVENESS_PING)
            post(envelope.MPI_SOURCE, LIVENESS_ANSWER);
        if (message >= LIVENESS_EXIT_CODE)
            state.exit_code = message - LIVENESS_EXIT_CODE;
        sender->answers_owed -= message == LIVENESS_ANSWER;
        sender->stuck |= message == LIVENESS_STUCK;
        state.job_ending |= message == LIVENESS_GAVE_UP || message == LIVENESS_STUCK;
    }
}

static void *keep_answering(void *unused)
{
    for (bool open = true; open;) {
        nanosleep(&(struct timespec){.tv_nsec = ANSWERING_PERIOD_NS}, NULL);
        liveness_lock_mpi();
        open = state.open;
        if (open)
            liveness_read();
        liveness_unlock_mpi();
    }
    return unused;
}

bool liveness_open(int rank, int size)
{
    state.rank = rank;
    state.size = size;
    state.exit_code = P2P_UNKNOWN;
    state.ranks = calloc((size_t)size, sizeof *state.ranks);
    state.open = state.ranks && pthread_create(&state.answerer, NULL, keep_answering, NULL) == 0;
    return state.open;
}

/* A rank enters the barrier when its own pings are answered, and answers until all have. */
void liveness_close(void)
{
    for (; !liveness_all_have_answered(); liveness_read())
        sched_yield();
    MPI_Request barrier;
    int error = MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; error == MPI_SUCCESS && !done; liveness_read()) {
        sched_yield();
        error = MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
    }
    state.open = false;
    liveness_unlock_mpi();
    pthread_join(state.answerer, NULL);
    liveness_lock_mpi();
    free(state.ranks);
}

bool liveness_has_answered(int rank)
{
    return state.ranks[rank].answers_owed == 0;
}

bool liveness_all_have_answered(void)
{
    for (int rank = 0; rank < state.size; rank++)
        if (!liveness_has_answered(rank))
            return false;
    return true;
}

bool liveness_is_stuck(int rank)
{
    return state.ranks[rank].stuck;
}

bool liveness_job_is_ending(void)
{
    return state.job_ending;
}

int liveness_exit_code(void)
{
    return state.exit_code;
}
