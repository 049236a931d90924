/* Chooses among a collective's algorithms by timing each on the machine, size by size, since the
 * sizes at which one overtakes another depend on the links. */
#ifndef P2P_RUN_ALGORITHMS_H
#define P2P_RUN_ALGORITHMS_H

#include "run/core.h"

typedef p2p_status p2p_sampler(p2p_runner *runner, const int *jobs, int count);

/* Gives a job the first algorithm that it can run. It does nothing for other jobs. */
void p2p_start_algorithm(p2p_runner *runner, int job);
/* Collective. `sample` takes and verifies one sample, and notes its time in runner->op_ns. */
p2p_status p2p_choose_algorithms(p2p_runner *runner, const int *jobs, int count,
                                 p2p_sampler *sample);

#endif
