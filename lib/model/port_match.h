/* Which network port belongs to which GPU. These are functions of plain data. */
#ifndef P2P_MODEL_PORT_MATCH_H
#define P2P_MODEL_PORT_MATCH_H

#include "model/machine.h"

/* For a machine of one host: sets each GPU's `port`, and each port's nearest GPU and distance.
 * distances[slot * P2P_MAX_PORTS + port] is from a GPU to a port. Storage and management ports go
 * to no GPU. A GPU keeps its own port even if that is down. */
void p2p_match_ports(p2p_machine *machine, const p2p_distance *distances);

/* The port that carried a transfer, by readings of each of the host's ports before and after it:
 * `expected` if it counted nearly all of the bytes, or else the only other one that did; or "". */
const char *p2p_carrying_port(const p2p_host *host, const char *expected,
                              const p2p_port_bytes *before, const p2p_port_bytes *after,
                              bool sending, int64_t bytes);

#endif
