/* Turns the results of the current sample into figures and failures in rows. */
#ifndef P2P_RUN_FIGURES_H
#define P2P_RUN_FIGURES_H

#include "run/rows.h"

p2p_status p2p_record_sample(p2p_runner *runner);
/* Ends the rows of the flows that hung or met a sticky error. */
void p2p_record_gpu_failure(p2p_runner *runner);

#endif
