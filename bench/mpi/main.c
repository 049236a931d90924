/* p2pbench-mpi: every rank takes part in a run, and rank 0 does everything else alone. */
#include "world.h"

#include "bench/commands.h"
#include "bench/watch.h"

#include <stdlib.h>

static bool others_wait;
static bench_mpi_job *job;

static int run_in_job(const bench_options *options)
{
    return bench_run_with(options, job);
}

/* Parsing exits by itself, after --help or on bad usage. */
static void release_other_ranks(int code, void *unused)
{
    (void)unused;
    bool running = false;
    if (!others_wait)
        return;
    (void)p2p_group_merge(&job->group, &running, sizeof running);
    (void)job->finish(job, code);
}

int main(int argc, char **argv)
{
    bench_clear_hindering_settings(); /* an MPI that knows of CUDA starts it */
    job = bench_mpi_start(&argc, &argv);
    bench_options options;
    bool running = false, first = job->group.rank == 0;
    if (first) {
        others_wait = on_exit(release_other_ranks, NULL) == 0;
        bench_parse_options(argc, argv, &options);
        others_wait = false;
        running = options.command == bench_run;
    }
    if (p2p_group_merge(&job->group, &running, sizeof running) != P2P_OK)
        return job->finish(job, bench_fail(P2P_ERR_INTERRUPTED));
    if (!running)
        return job->finish(job, first ? bench_run_command(&options) : 0);
    if (!first)
        bench_parse_options(argc, argv, &options);
    options.command = run_in_job;
    return bench_run_command(&options);
}
