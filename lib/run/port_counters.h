/* Which network ports carried a round's transfers, by their byte counters. */
#ifndef P2P_RUN_PORT_COUNTERS_H
#define P2P_RUN_PORT_COUNTERS_H

#include "run/core.h"

/* Before a sample of these jobs. Returns false if they need no such check. */
bool p2p_port_counters_read(p2p_runner *runner, const int *jobs,
                            p2p_port_bytes before[P2P_MAX_PORTS]);
/* Collective, after that sample: sets the ports of the jobs' rows. */
p2p_status p2p_port_counters_assign(p2p_runner *runner, const int *jobs, int count,
                                    const p2p_port_bytes before[P2P_MAX_PORTS]);

#endif
