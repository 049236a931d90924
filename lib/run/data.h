/* What a sample does before and after the timed phase. */
#ifndef P2P_RUN_DATA_H
#define P2P_RUN_DATA_H

#include "run/core.h"

void p2p_lay_out(p2p_runner *runner, const int *jobs, int count, bool smoke_test);
p2p_status p2p_prepare_data(p2p_runner *runner);
p2p_status p2p_verify_data(p2p_runner *runner);
/* Once the verification has ended on the GPUs, copies counts and traces into the results. */
void p2p_collect_output(p2p_runner *runner);

#endif
