/* The soak: long samples back to back, kept as the mean of each interval. */
#ifndef P2P_RUN_SOAK_H
#define P2P_RUN_SOAK_H

#include "run/core.h"

p2p_status p2p_soak(p2p_runner *runner);

#endif
