/* Gives the runner what one plan needs, and takes it away again, so that another may follow. */
#ifndef P2P_RUN_LOAD_PLAN_H
#define P2P_RUN_LOAD_PLAN_H

#include "run/core.h"

/* Collective: takes a step, and then gives the calling thread its CUDA context back. */
p2p_status p2p_in_own_context(p2p_runner *runner, p2p_status (*step)(p2p_runner *));
/* Collective: allocates for runner->plan, whose making ended with `planned`. */
p2p_status p2p_load_plan(p2p_runner *runner, p2p_status planned);
/* Frees the plan and all that it had, even if loading failed. It keeps p2p_last_error(). */
void p2p_unload_plan(p2p_runner *runner);

#endif
