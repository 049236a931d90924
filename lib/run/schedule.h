/* When each job is sampled. */
#ifndef P2P_RUN_SCHEDULE_H
#define P2P_RUN_SCHEDULE_H

#include "run/core.h"

p2p_status p2p_measure_all(p2p_runner *runner);
p2p_status p2p_recheck_suspects(p2p_runner *runner);

/* One sample of these jobs at once; on their first visit, after a smoke test and a warm-up. */
p2p_status p2p_visit(p2p_runner *runner, const int *jobs, int count);
size_t p2p_rounds_before_soak(const p2p_plan *plan);
/* The end of the rounds that share a stage with rounds[first]. */
size_t p2p_stage_end(const p2p_plan *plan, const p2p_round *rounds, size_t count, size_t first);

#endif
