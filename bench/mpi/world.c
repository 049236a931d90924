/* All that measuring asks of MPI is one reduction.
 *
 * A rank waits in it for as long as the others answer the roll: whether one of them is stuck is
 * for its own watchdog to say. Every rank holds all figures, so the lowest that is left saves. */
#include "world.h"

#include "bench/commands.h"
#include "liveness.h"
#include "probe/os.h"

#include <limits.h>
#include <mpi.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Gates open as a merge ends, so a short wait must not sleep. */
#define SPIN_SECONDS 0.05
/* The time from one roll call to the next, by which all must have answered. When a rank dies,
 * mpirun leaves the others one second between SIGTERM and SIGKILL. */
#define ANSWER_SECONDS 7.5
#define SIGNALLED_ANSWER_SECONDS 0.25
/* For a rank that answers and yet never comes, as when its file system hangs. */
#define LONGEST_WAIT_SECONDS 600

enum {
    HOST_NAME_BYTES = 64
};

static struct {
    bench_mpi_job crew;
    char (*hosts)[HOST_NAME_BYTES]; /* by rank */
    void *buffer;                   /* MPI keeps that of a merge that is given up */
    size_t buffer_bytes;
    bool outlived_signal;     /* all ranks have answered since, so no death had caused it */
    char loss[P2P_ERROR_MAX]; /* empty unless a merge has failed */
} world;

/* Real time spent waiting. A long gap counts as a short one: the whole job was suspended. */
typedef struct stopwatch {
    double seconds, last;
} stopwatch;

static stopwatch start_stopwatch(void)
{
    return (stopwatch){0, MPI_Wtime()};
}

/* The watchdog may hold its own lock and want MPI's, so signs of life are given without that. */
static void doze(void)
{
    const p2p_observer *observer = world.crew.observer;
    roll_unlock_mpi();
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    if (observer)
        (void)observer->progress(observer->context, NULL, 0);
    roll_lock_mpi();
    roll_read();
    if (roll_exit_code() != P2P_UNKNOWN)
        _exit(roll_exit_code());
}

static void idle(stopwatch *waited)
{
    if (waited->seconds < SPIN_SECONDS)
        sched_yield();
    else
        doze();
    double now = MPI_Wtime();
    waited->seconds += P2P_MIN(now - waited->last, 0.1);
    waited->last = now;
}

static bool is_signalled(void)
{
    return world.crew.observer && *world.crew.observer->stop;
}

/* One wait for a reduction. */
typedef struct vigil {
    stopwatch waited;
    double called_seconds; /* when it last called the roll, or 0 */
    bool called_since_signal;
    int error; /* MPI's */
} vigil;

/* When it is, the last roll call has had its time, and shows who is left. */
static bool is_hopeless(vigil *wait)
{
    double seconds = wait->waited.seconds;
    if (seconds < SPIN_SECONDS)
        return false;
    bool signalled = is_signalled(), called = wait->called_seconds > 0;
    bool ending =
        wait->error != MPI_SUCCESS || roll_is_breaking_up() || seconds > LONGEST_WAIT_SECONDS;
    bool due =
        seconds - wait->called_seconds > (signalled ? SIGNALLED_ANSWER_SECONDS : ANSWER_SECONDS);
    if (called && !roll_all_have_answered())
        return due;
    world.outlived_signal |= wait->called_since_signal;
    if (called && ending)
        return true;
    if (due || ending) {
        roll_announce(ROLL_CALL);
        wait->called_seconds = seconds;
        wait->called_since_signal = signalled;
    }
    return false;
}

static bool is_lost(int rank)
{
    return roll_is_stuck(rank) || !roll_has_answered(rank);
}

static void name_the_lost(int first)
{
    int others = 0;
    for (int rank = first + 1; rank < world.crew.group.size; rank++)
        others += is_lost(rank);
    P2P_TEXT(world.loss, "rank %d on %s %s", first,
             world.hosts[first][0] ? world.hosts[first] : "an unknown host",
             roll_is_stuck(first) ? "is stuck in a call to CUDA" : "died or stopped answering");
    if (others > 0)
        P2P_TEXT_ADD(world.loss, ", ", "and %d more are lost", others);
}

static void describe_loss(int error)
{
    int first = 0, length;
    while (first < world.crew.group.size && !is_lost(first))
        first++;
    char reason[MPI_MAX_ERROR_STRING];
    if (world.outlived_signal)
        P2P_TEXT(world.loss, "interrupted");
    else if (first < world.crew.group.size)
        name_the_lost(first);
    else if (error != MPI_SUCCESS && MPI_Error_string(error, reason, &length) == MPI_SUCCESS)
        P2P_TEXT(world.loss, "MPI: %s", reason);
    else
        P2P_TEXT(world.loss, "the ranks lost step");
}

static void break_up(int error)
{
    world.crew.broken = true;
    roll_announce(ROLL_GAVE_UP);
    describe_loss(error);
    while (is_lost(world.crew.speaker))
        world.crew.speaker++;
}

static bool reduce(int bytes)
{
    MPI_Request request;
    vigil wait = {.waited = start_stopwatch()};
    wait.error = MPI_Iallreduce(MPI_IN_PLACE, world.buffer, bytes, MPI_BYTE, MPI_BOR,
                                MPI_COMM_WORLD, &request);
    for (int done = 0; !is_hopeless(&wait); idle(&wait.waited)) {
        if (wait.error == MPI_SUCCESS)
            wait.error = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        if (wait.error == MPI_SUCCESS && done)
            return true;
    }
    break_up(wait.error);
    return false;
}

/* MPI_Abort() is only a best attempt. */
static _Noreturn void abort_job(int code)
{
    MPI_Abort(MPI_COMM_WORLD, code);
    _exit(code);
}

/* For what keeps a rank from even telling the others. */
static void require(bool met, const char *otherwise)
{
    if (met)
        return;
    bench_say("rank %d: %s", world.crew.group.rank, otherwise);
    abort_job(BENCH_EXIT_INCOMPLETE);
}

static bool merge_by_copy(void *data, size_t bytes)
{
    if (bytes > world.buffer_bytes) {
        free(world.buffer);
        world.buffer = malloc(bytes);
        world.buffer_bytes = bytes;
        require(world.buffer, "out of host memory");
    }
    memcpy(world.buffer, data, bytes);
    if (!reduce((int)bytes))
        return false;
    memcpy(data, world.buffer, bytes);
    return true;
}

static p2p_status merge(p2p_group *group, void *data, size_t bytes)
{
    (void)group;
    if (bytes > INT_MAX)
        return p2p_fail(P2P_ERR_USAGE, "the ranks have too much to tell each other; start fewer");
    roll_lock_mpi();
    bool merged = !world.crew.broken && merge_by_copy(data, bytes);
    roll_unlock_mpi();
    return merged ? P2P_OK : p2p_fail(P2P_ERR_INTERRUPTED, "%s", world.loss);
}

static void linger(double seconds)
{
    for (stopwatch waited = start_stopwatch(); waited.seconds < seconds;)
        idle(&waited);
}

/* No rank may end before the speaker has saved, or the launcher would kill that too. Its exit
 * code has to reach the others before they miss it, or the next of them would save again. Only
 * MPI_Abort() ends a rank that hangs. */
static _Noreturn void disband(int code)
{
    if (world.crew.group.rank == world.crew.speaker) {
        roll_announce(ROLL_EXIT_CODE + code);
        linger(SIGNALLED_ANSWER_SECONDS);
        abort_job(code);
    }
    if (!world.loss[0]) /* so it was the watchdog that broke the crew */
        roll_announce(ROLL_STUCK);
    linger(LONGEST_WAIT_SECONDS);
    abort_job(BENCH_EXIT_INCOMPLETE);
}

/* The watchdog's thread may call this too, but only in a broken crew, and so never finalizes. */
static int finish(bench_mpi_job *crew, int code)
{
    int speakers_code = code;
    roll_lock_mpi();
    crew->observer = NULL;
    roll_unlock_mpi();
    (void)fflush(stdout);
    p2p_status status = p2p_group_broadcast(&crew->group, 0, &speakers_code, sizeof code);
    roll_lock_mpi();
    if (status != P2P_OK)
        disband(code);
    roll_close();
    MPI_Finalize();
    roll_unlock_mpi();
    free(world.hosts);
    free(world.buffer);
    return speakers_code;
}

bench_mpi_job *mpi_crew_start(int *argc, char ***argv)
{
    bench_mpi_job *crew = &world.crew;
    p2p_group *group = &crew->group;
    *crew = (bench_mpi_job){.group.merge = merge, .finish = finish};
    int provided;
    roll_lock_mpi();
    MPI_Init_thread(argc, argv, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &group->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &group->size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    require(provided >= MPI_THREAD_SERIALIZED,
            "this MPI library lacks MPI_THREAD_SERIALIZED; build with one that supports threads");
    size_t size = (size_t)group->size;
    world.hosts = calloc(size, sizeof *world.hosts);
    require(world.hosts && roll_open(group->rank, group->size), "out of host memory");
    roll_unlock_mpi();

    p2p_os_host_name(world.hosts[group->rank], sizeof *world.hosts);
    /* If this fails, so does the next merge. */
    (void)p2p_group_merge(group, world.hosts, size * sizeof *world.hosts);
    return crew;
}
