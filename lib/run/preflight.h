/* The work around a sample that is not timed. Every call is collective. */
#ifndef P2P_RUN_PREFLIGHT_H
#define P2P_RUN_PREFLIGHT_H

#include "run/core.h"

/* Runs each flow once, alone and tiny, to name one that hangs or raises a sticky error. */
p2p_status p2p_smoke_test(p2p_runner *runner, const int *jobs, int count);
/* Fills the buffers of the sample that is laid out, and wakes its NVLinks. */
p2p_status p2p_prepare_sample(p2p_runner *runner);
/* A hang ends the run, so this is the last chance to tell one bad pair from a dead fabric. If a
 * transfer between GPUs has hung, each GPU that is still free tries one tiny transfer of the same
 * stage, and the rows of those that hang too are ended. It keeps p2p_last_error(). */
void p2p_try_other_links(p2p_runner *runner);

#endif
