/* The timing loop. */
#ifndef P2P_RUN_SAMPLE_H
#define P2P_RUN_SAMPLE_H

#include "run/core.h"

/* Collective: takes one sample of these jobs at once, and leaves it in runner->work. */
p2p_status p2p_take_sample(p2p_runner *runner, const int *jobs, int count);

#endif
