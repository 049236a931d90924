/* The processes of a parallel job, as the run command sees them. */
#ifndef P2P_BENCH_MPI_JOB_H
#define P2P_BENCH_MPI_JOB_H

#include "options.h"
#include "run/runner.h"

typedef struct bench_mpi_job {
    p2p_group group;
    /* The rank that saves and prints: 0 or, once that one is lost, the lowest that is left. */
    int writer;
    /* Some process is lost, so nothing collective is possible any more. */
    bool broken;

    /* The command sets this. While a merge waits it gets heartbeats, and says if the job is
     * being ended. */
    const p2p_observer *observer;

    /* Collective, and the job's last call: returns the writer's exit code. In a broken job it
     * ends the job with that code instead. */
    int (*finish)(struct bench_mpi_job *job, int code);
} bench_mpi_job;

/* Takes out of the environment what would hinder measuring. CUDA must not have started yet. */
void bench_clear_hindering_settings(void);

/* bench_run() in each process of a job, which it finishes. With NULL it runs alone. */
int bench_run_with(const bench_options *options, bench_mpi_job *job);

#endif
