/* MPI_COMM_WORLD as a bench_mpi_job. */
#ifndef P2P_BENCH_MPI_WORLD_H
#define P2P_BENCH_MPI_WORLD_H

#include "bench/mpi_job.h"

/* Starts MPI. If that fails the job ends. */
bench_mpi_job *bench_mpi_start(int *argc, char ***argv);

#endif
