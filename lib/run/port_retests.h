/* Measures each suspect network port again, against ports that passed. It replaces the runner's
 * plan, so no earlier step can be repeated after it. */
#ifndef P2P_RUN_PORT_RETESTS_H
#define P2P_RUN_PORT_RETESTS_H

#include "run/core.h"

bool p2p_has_suspect_ports(const p2p_run *run);
/* Collective. */
p2p_status p2p_retest_ports(p2p_runner *runner);

#endif
