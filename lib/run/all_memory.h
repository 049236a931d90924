/* The test of all free memory. It replaces the runner's plan, so nothing can be measured after it.
 */
#ifndef P2P_RUN_ALL_MEMORY_H
#define P2P_RUN_ALL_MEMORY_H

#include "run/core.h"

/* About how long it will take; 0 if the run has no such rows. */
int64_t p2p_all_memory_ns(const p2p_run *run);
/* Collective. */
p2p_status p2p_test_all_memory(p2p_runner *runner);

#endif
