/* How a group starts: each process probes its host, and all assemble the same machine. */
#ifndef P2P_DIST_JOIN_H
#define P2P_DIST_JOIN_H

#include "dist/group.h"

/* For a group what p2p_set_probe() and p2p_set_start() are for one process: describes all hosts
 * as one machine, shares out their GPUs, starts this process's, and tries which of the others'
 * memory they can map. The caller closes *set, and frees the machine, even after a failure. */
p2p_status p2p_group_start(p2p_group *group, const p2p_selection *selection, p2p_set **set,
                           p2p_machine *machine);

#endif
