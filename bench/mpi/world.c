/* All that measuring asks of MPI is one reduction.
 *
 * A rank waits in it for as long as the others answer its pings: whether one of them is stuck is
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
/* The time from one ping to the next, by which all must have answered. When a rank dies,
 * mpirun leaves the others one second between SIGTERM and SIGKILL. */
#define ANSWER_SECONDS 7.5
#define SIGNALLED_ANSWER_SECONDS 0.25
/* For a rank that is alive but never reaches the next MPI call, as when its file system hangs. */
#define LONGEST_WAIT_SECONDS 600

enum {
    HOST_NAME_BYTES = 64
};

static struct {
    bench_mpi_job job;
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

/* The watchdog may hold its own lock and want MPI's, so heartbeats are given without that. */
static void sleep_briefly(void)
{
    const p2p_observer *observer = world.job.observer;
    liveness_unlock_mpi();
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    if (observer)
        (void)observer->progress(observer->context, NULL, 0);
    liveness_lock_mpi();
    liveness_read();
    if (liveness_exit_code() != P2P_UNKNOWN)
        _exit(liveness_exit_code());
}

static void idle(stopwatch *waited)
{
    if (waited->seconds < SPIN_SECONDS)
        sched_yield();
    else
        sleep_briefly();
    double now = MPI_Wtime();
    waited->seconds += P2P_MIN(now - waited->last, 0.1);
    waited->last = now;
}

static bool is_signalled(void)
{
    return world.job.observer && *world.job.observer->stop;
}

/* One wait for a reduction. */
typedef struct reduction_wait {
    stopwatch waited;
    double pinged_seconds; /* when it last pinged the others, or 0 */
    bool pinged_since_signal;
    int error; /* MPI's */
} reduction_wait;

/* When this is true, the last ping has had its time, so the answers show which ranks are left. */
static bool should_give_up(reduction_wait *wait)
{
    double seconds = wait->waited.seconds;
    if (seconds < SPIN_SECONDS)
        return false;
    bool signalled = is_signalled(), pinged = wait->pinged_seconds > 0;
    bool ending =
        wait->error != MPI_SUCCESS || liveness_job_is_ending() || seconds > LONGEST_WAIT_SECONDS;
    bool due =
        seconds - wait->pinged_seconds > (signalled ? SIGNALLED_ANSWER_SECONDS : ANSWER_SECONDS);
    if (pinged && !liveness_all_have_answered())
        return due;
    world.outlived_signal |= wait->pinged_since_signal;
    if (pinged && ending)
        return true;
    if (due || ending) {
        liveness_notify(LIVENESS_PING);
        wait->pinged_seconds = seconds;
        wait->pinged_since_signal = signalled;
    }
    return false;
}

static bool is_lost(int rank)
{
    return liveness_is_stuck(rank) || !liveness_has_answered(rank);
}

static void name_lost_ranks(int first)
{
    int others = 0;
    for (int rank = first + 1; rank < world.job.group.size; rank++)
        others += is_lost(rank);
    P2P_TEXT(world.loss, "rank %d on %s %s", first,
             world.hosts[first][0] ? world.hosts[first] : "an unknown host",
             liveness_is_stuck(first) ? "is stuck in a call to CUDA" : "died or stopped answering");
    if (others > 0)
        P2P_TEXT_ADD(world.loss, ", ", "and %d more are lost", others);
}

static void describe_loss(int error)
{
    int first = 0, length;
    while (first < world.job.group.size && !is_lost(first))
        first++;
    char reason[MPI_MAX_ERROR_STRING];
    if (world.outlived_signal)
        P2P_TEXT(world.loss, "interrupted");
    else if (first < world.job.group.size)
        name_lost_ranks(first);
    else if (error != MPI_SUCCESS && MPI_Error_string(error, reason, &length) == MPI_SUCCESS)
        P2P_TEXT(world.loss, "MPI: %s", reason);
    else
        P2P_TEXT(world.loss, "the ranks lost step");
}

static void mark_broken(int error)
{
    world.job.broken = true;
    liveness_notify(LIVENESS_GAVE_UP);
    describe_loss(error);
    while (is_lost(world.job.writer))
        world.job.writer++;
}

static bool reduce(int bytes)
{
    MPI_Request request;
    reduction_wait wait = {.waited = start_stopwatch()};
    wait.error = MPI_Iallreduce(MPI_IN_PLACE, world.buffer, bytes, MPI_BYTE, MPI_BOR,
                                MPI_COMM_WORLD, &request);
    for (int done = 0; !should_give_up(&wait); idle(&wait.waited)) {
        if (wait.error == MPI_SUCCESS)
            wait.error = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        if (wait.error == MPI_SUCCESS && done)
            return true;
    }
    mark_broken(wait.error);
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
    bench_say("rank %d: %s", world.job.group.rank, otherwise);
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
    liveness_lock_mpi();
    bool merged = !world.job.broken && merge_by_copy(data, bytes);
    liveness_unlock_mpi();
    return merged ? P2P_OK : p2p_fail(P2P_ERR_INTERRUPTED, "%s", world.loss);
}

static void wait_for_exit_code(double seconds)
{
    for (stopwatch waited = start_stopwatch(); waited.seconds < seconds;)
        idle(&waited);
}

/* No rank may end before the writer has saved, or the launcher would kill that too. Its exit
 * code has to reach the others before they miss it, or the next of them would save again. Only
 * MPI_Abort() ends a rank that hangs. */
static _Noreturn void end_broken_job(int code)
{
    if (world.job.group.rank == world.job.writer) {
        liveness_notify(LIVENESS_EXIT_CODE + code);
        wait_for_exit_code(SIGNALLED_ANSWER_SECONDS);
        abort_job(code);
    }
    if (!world.loss[0]) /* so it was the watchdog that broke the job */
        liveness_notify(LIVENESS_STUCK);
    wait_for_exit_code(LONGEST_WAIT_SECONDS);
    abort_job(BENCH_EXIT_INCOMPLETE);
}

/* The watchdog's thread may call this too, but only in a broken job, and so never finalizes. */
static int finish(bench_mpi_job *job, int code)
{
    int writers_code = code;
    liveness_lock_mpi();
    job->observer = NULL;
    liveness_unlock_mpi();
    (void)fflush(stdout);
    p2p_status status = p2p_group_broadcast(&job->group, 0, &writers_code, sizeof code);
    liveness_lock_mpi();
    if (status != P2P_OK)
        end_broken_job(code);
    liveness_close();
    MPI_Finalize();
    liveness_unlock_mpi();
    free(world.hosts);
    free(world.buffer);
    return writers_code;
}

bench_mpi_job *bench_mpi_start(int *argc, char ***argv)
{
    bench_mpi_job *job = &world.job;
    p2p_group *group = &job->group;
    *job = (bench_mpi_job){.group.merge = merge, .finish = finish};
    int provided;
    liveness_lock_mpi();
    MPI_Init_thread(argc, argv, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &group->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &group->size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    require(provided >= MPI_THREAD_SERIALIZED,
            "this MPI library lacks MPI_THREAD_SERIALIZED; build with one that supports threads");
    size_t size = (size_t)group->size;
    world.hosts = calloc(size, sizeof *world.hosts);
    require(world.hosts && liveness_open(group->rank, group->size), "out of host memory");
    liveness_unlock_mpi();

    p2p_os_host_name(world.hosts[group->rank], sizeof *world.hosts);
    /* If this fails, so does the next merge. */
    (void)p2p_group_merge(group, world.hosts, size * sizeof *world.hosts);
    return job;
}
