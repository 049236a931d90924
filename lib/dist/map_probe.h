/* The last step of p2p_group_start(). */
#ifndef P2P_DIST_MAP_PROBE_H
#define P2P_DIST_MAP_PROBE_H

#include "dist/group.h"

/* Collective: tries each link between two processes with real memory, and takes away the access
 * of those that fail, with the reason. */
p2p_status p2p_group_try_links(p2p_group *group, p2p_machine *machine);

#endif
