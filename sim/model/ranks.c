/* One clock for several ranks.
 *
 * Each rank runs ahead by what its own calls cost, and the GPUs catch up only when no rank is
 * running: each is then polling a GPU or waiting in a collective. The last one to stop advances
 * time for all. So a result does not depend on how the real machine schedules the ranks. */
#include "sim/model/ranks.h"

#include "sim/model/world.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define COLLECTIVE_NS (20 * SIM_US)
#define REAL_WAIT_NS 20000000L
#define POLL_GAP_SECONDS 0.06 /* a little more than a rank with a core of its own leaves */

static sim_process_state *rank_at(int rank)
{
    return &sim_processes[rank];
}

static bool is_due(const sim_process_state *process)
{
    return sim_world->now_ns >= process->own_ns &&
           (process->noticed || sim_world->now_ns >= process->until_ns);
}

/* A rank that polls may notice late, so those wake together. One that blocks may not. */
static bool time_to_wake(double *limit_ns)
{
    bool all = true;
    *limit_ns = INFINITY;
    for (int rank = 0; rank < sim_world->ranks; rank++) {
        const sim_process_state *process = rank_at(rank);
        if (process->activity != SIM_POLLING && process->activity != SIM_BLOCKED)
            continue;
        if (is_due(process) && process->activity == SIM_BLOCKED)
            return true;
        if (!is_due(process))
            *limit_ns = fmin(*limit_ns, process->noticed ? process->own_ns : process->until_ns);
        all &= is_due(process);
    }
    return all;
}

static void wake(sim_process_state *process)
{
    process->activity = SIM_RUNNING;
    process->own_ns = sim_world->now_ns;
    sem_post(&process->wakings);
}

static void serve_waiters(void)
{
    /* A rank that blocks on what is due at this very instant would otherwise wake in vain. */
    while (sim_world->next_due_ns <= sim_world->now_ns)
        sim_step();
    for (double limit_ns; !time_to_wake(&limit_ns);) {
        sim_world->notices = 0;
        while (sim_world->next_due_ns <= limit_ns && sim_world->notices == 0)
            sim_step();
        if (sim_world->notices == 0)
            sim_world->now_ns = limit_ns;
    }
    for (int rank = 0; rank < sim_world->ranks; rank++)
        if ((rank_at(rank)->activity == SIM_POLLING || rank_at(rank)->activity == SIM_BLOCKED) &&
            is_due(rank_at(rank)))
            wake(rank_at(rank));
}

static void end_collective(void)
{
    double end_ns = sim_world->now_ns;
    for (int rank = 0; rank < sim_world->ranks; rank++)
        end_ns = fmax(end_ns, rank_at(rank)->own_ns);
    end_ns += COLLECTIVE_NS;
    while (sim_world->next_due_ns <= end_ns)
        sim_step();
    sim_world->now_ns = end_ns;
    sim_world->collectives_ended++;
    for (int rank = 0; rank < sim_world->ranks; rank++)
        wake(rank_at(rank));
}

/* A collective that lacks a rank never ends. */
static void advance_if_all_wait(void)
{
    int counts[SIM_ACTIVITY_COUNT] = {0};
    for (int rank = 0; rank < sim_world->ranks; rank++)
        counts[rank_at(rank)->activity]++;
    if (counts[SIM_RUNNING] > 0)
        return;
    sim_check_gates();
    if (counts[SIM_POLLING] + counts[SIM_BLOCKED] > 0)
        serve_waiters();
    else if (counts[SIM_COLLECTING] == sim_world->ranks)
        end_collective();
}

static bool await_waking(sim_process_state *self)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += REAL_WAIT_NS;
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    return sem_timedwait(&self->wakings, &until) == 0;
}

/* Dead, or stopped from outside; however long a rank waits for a core, it is neither. */
static bool is_gone(const sim_process_state *process)
{
    char path[32], line[128] = "";
    P2P_TEXT(path, "/proc/%d/stat", (int)process->pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return true;
    const char *name_end = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    return !name_end || strchr("ZXT", name_end[2]);
}

static void mark_absent_ranks(void)
{
    for (int rank = 0; rank < sim_world->ranks; rank++)
        if (rank_at(rank)->activity == SIM_RUNNING && is_gone(rank_at(rank)))
            rank_at(rank)->activity = SIM_ABSENT;
}

void sim_idle_with_others(double until_ns, sim_activity how)
{
    sim_process_state *self = sim_process;
    self->until_ns = until_ns;
    self->activity = how;
    for (;;) {
        advance_if_all_wait();
        sim_release_world();
        bool woken = await_waking(self);
        sim_take_world();
        if (woken)
            return;
        mark_absent_ranks();
    }
}

void sim_leave_world(void)
{
    sim_process->activity = SIM_ABSENT;
    if (sim_world->ranks > 1)
        advance_if_all_wait();
}

void sim_arrive(void)
{
    sim_world_lock();
    sim_spend(0, 0);
    sim_process->activity = SIM_COLLECTING;
    sim_process->collecting = true;
    if (sim_world->ranks > 1)
        advance_if_all_wait();
    else
        wake(sim_process);
    sim_unlock();
}

bool sim_all_have_arrived(void)
{
    if (sim_process->collecting && await_waking(sim_process))
        sim_process->collecting = false;
    return !sim_process->collecting;
}

bool sim_mpi_has_threads(void)
{
    return !sim_find_fault(SIM_NO_MPI_THREADS, SIM_ANY, SIM_ANY);
}

static double real_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void sim_note_message_poll(void)
{
    sim_process->polled_seconds = real_seconds();
}

double sim_mpi_seconds(void)
{
    sim_note_message_poll(); /* only a rank that is waiting asks */
    double seconds = sim_process->polled_seconds;
    for (int rank = 0; rank < sim_world->ranks; rank++) {
        double latest = rank_at(rank)->polled_seconds + POLL_GAP_SECONDS;
        if (latest < seconds && !is_gone(rank_at(rank)))
            seconds = latest;
    }
    return seconds;
}
