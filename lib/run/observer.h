/* How a caller follows a measurement, and stops it. */
#ifndef P2P_RUN_OBSERVER_H
#define P2P_RUN_OBSERVER_H

#include "p2pbench.h"

#include <stdatomic.h>

typedef struct p2p_observer {
    /* Called between samples, when the run is fit to be saved. `share` is how much of the
     * current step is done, and a failure ends the measurement. With `doing` NULL it is only a
     * heartbeat, which may come at any time and must return at once. */
    p2p_status (*progress)(void *context, const char *doing, double share);
    void *context;
    const atomic_int *stop; /* ends the measurement once it is not 0 */
    int64_t launched_ns;    /* when the program began, for the budget; 0 if it is now */
} p2p_observer;

#endif
