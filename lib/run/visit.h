/* One visit to the jobs of a round. Both calls are collective, and set the jobs' cost_ns. */
#ifndef P2P_RUN_VISIT_H
#define P2P_RUN_VISIT_H

#include "run/core.h"

/* One sample of these jobs at once; on their first visit, after a smoke test and a warm-up. */
p2p_status p2p_visit(p2p_runner *runner, const int *jobs, int count);
/* Where time is limited: the smoke test, and a small piece in place of the warm-up. */
p2p_status p2p_pilot(p2p_runner *runner, const int *jobs, int count);

#endif
