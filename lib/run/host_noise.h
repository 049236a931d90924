/* Whether the host's other work is disturbing the rates to and from its memory. */
#ifndef P2P_RUN_HOST_NOISE_H
#define P2P_RUN_HOST_NOISE_H

#include "model/record.h"

/* The row is such a rate, and no point of a sweep or a soak. */
bool p2p_is_host_rate(const p2p_row *row);
/* False unless the samples so far prove it. */
bool p2p_host_is_quiet(const p2p_run *run);
/* One direction has not yet come near the other in any sample. */
bool p2p_host_may_be_slow_throughout(const p2p_run *run);

#endif
