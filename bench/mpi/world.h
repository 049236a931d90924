/* MPI_COMM_WORLD as a crew. */
#ifndef P2P_BENCH_MPI_WORLD_H
#define P2P_BENCH_MPI_WORLD_H

#include "bench/mpi_job.h"

/* Starts MPI. If that fails the job ends. */
bench_mpi_job *mpi_crew_start(int *argc, char ***argv);

#endif
