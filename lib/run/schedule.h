/* When each job is sampled. */
#ifndef P2P_RUN_SCHEDULE_H
#define P2P_RUN_SCHEDULE_H

#include "run/core.h"

typedef struct p2p_policy {
    int min_samples, max_samples;
    int64_t window_ns; /* over which samples are spread */
    double precision;  /* a job is in doubt while a row of it is less precise than this */
    bool spreads_all;  /* even the samples of a GPU's own memory and of a quiet host */
} p2p_policy;

/* Collective: the plan's rounds, but for the soak, under the settings' policy. */
p2p_status p2p_measure_all(p2p_runner *runner);
/* Collective: visits rounds stage by stage. Window and budget are shared out by each stage's
 * rounds. `doing` is for the observer. */
p2p_status p2p_run_stages(p2p_runner *runner, const p2p_round *rounds, size_t count,
                          p2p_policy whole, const char *doing);

size_t p2p_rounds_before_soak(const p2p_plan *plan);
/* The end of the rounds that share a stage with rounds[first]. */
size_t p2p_stage_end(const p2p_plan *plan, const p2p_round *rounds, size_t count, size_t first);

#endif
