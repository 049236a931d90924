/* Measuring suspects again, alone, each beside a healthy control. */
#ifndef P2P_RUN_RECHECK_H
#define P2P_RUN_RECHECK_H

#include "run/core.h"

p2p_status p2p_recheck_suspects(p2p_runner *runner);

#endif
