/* The timing loop. Both calls are collective. */
#ifndef P2P_RUN_SAMPLE_H
#define P2P_RUN_SAMPLE_H

#include "run/core.h"

/* Runs each flow once, alone and tiny, to name one that hangs or raises a sticky error. */
p2p_status p2p_smoke_test(p2p_runner *runner, const int *jobs, int count);
/* Takes one sample of these jobs at once, and leaves it in runner->work. */
p2p_status p2p_take_sample(p2p_runner *runner, const int *jobs, int count);

#endif
