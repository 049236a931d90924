/* The verdict on one run, from its data alone. */
#ifndef P2P_VERDICT_JUDGE_H
#define P2P_VERDICT_JUDGE_H

#include "model/record.h"

/* Sets each row's `expected` and `suspect`, and replaces the run's curves, findings, verdict and
 * summary. Judging again, at once or after saving and loading, gives the same result. */
p2p_status p2p_judge(p2p_run *run);

#endif
