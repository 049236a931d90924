/* Several processes on one modelled machine, for p2pbench-mpi-sim. */
#ifndef SIM_MODEL_RANKS_H
#define SIM_MODEL_RANKS_H

#include <stdbool.h>

/* Puts this process into the world that lives in `file`, before any other call of the simulator.
 * Rank 0 builds it, and must have returned before the others call. */
void sim_join_world(int file, int rank, int ranks);

/* Reads CUDA_LAUNCH_BLOCKING and CUDA_DEVICE_MAX_CONNECTIONS, once and for all. */
void sim_read_cuda_variables(void);
bool sim_mpi_has_threads(void);

/* A collective has begun in this rank. */
void sim_arrive(void);
/* Waits a little, in real time, and says whether all ranks have arrived. */
bool sim_all_have_arrived(void);

/* This rank has looked for messages. */
void sim_note_message_poll(void);
/* Real time, but held back while some living rank is kept from looking for messages. So how long
 * a rank waits for an answer does not depend on the load of the real machine. */
double sim_mpi_seconds(void);

#endif
