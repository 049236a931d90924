/* What each sweep comes to: the size that gives half of the peak, or the SMs that saturate. */
#ifndef P2P_VERDICT_CURVES_H
#define P2P_VERDICT_CURVES_H

#include "model/record.h"

/* Replaces the run's curves. */
p2p_status p2p_find_curves(p2p_run *run);

#endif
