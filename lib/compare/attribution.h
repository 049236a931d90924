/* Gives each bad result the component that accounts for it. It calls p2p_locate() for the local,
 * host and peer results in turn, as the verdict does. */
#ifndef P2P_COMPARE_ATTRIBUTION_H
#define P2P_COMPARE_ATTRIBUTION_H

#include "model/test.h"
#include "verdict/locate.h"

/* One result that was compared with a baseline or with other nodes, good or bad. */
typedef struct p2p_compared {
    p2p_observation seen; /* its weight is the loss; at least one end is a GPU */
    const p2p_test *test;
    p2p_path path;
    p2p_distance distance;
    /* Set by p2p_attribute(). */
    p2p_component component;
    bool explained;
} p2p_compared;

/* With a `machine`, whose slots the GPUs then are, a component may be one of its hosts. */
p2p_status p2p_attribute(p2p_compared *results, size_t count, int gpu_count,
                         const p2p_machine *machine);

#endif
