/* Peer mappings that the driver refuses. Each costs only the jobs that need it. */
#ifndef P2P_RUN_REFUSALS_H
#define P2P_RUN_REFUSALS_H

#include "run/core.h"

#define P2P_FACT_RETRIED "retried" /* the last call that failed, and worked the second time */

typedef struct p2p_refusal {
    int16_t error; /* CUDA's; 0 for none */
    bool enabling;
    bool overcome; /* a second try worked */
} p2p_refusal;

/* Notes that switching access failed, for the reason in p2p_last_error(). */
p2p_refusal *p2p_note_refusal(p2p_runner *runner, int accessor, int peer, bool on);
/* Collective: ends the jobs of a stage that need a pair which any process has noted. Refusals that
 * were overcome go into the fact `retried`. */
p2p_status p2p_apply_refusals(p2p_runner *runner, const p2p_job *stage_of);

#endif
