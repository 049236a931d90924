/* What the rules on the network between nodes share. */
#ifndef P2P_VERDICT_NETWORK_H
#define P2P_VERDICT_NETWORK_H

#include "model/record.h"

/* What NCCL's log said of the GPU's traffic; both are false if it said nothing. */
bool p2p_uses_sockets(const p2p_gpu *gpu);
bool p2p_lacks_gpudirect(const p2p_gpu *gpu);

/* Whether the row's two hosts follow each other in the job; the last is followed by the first. */
bool p2p_are_neighbours(const p2p_machine *machine, const p2p_row *row);
/* Whether other transfers may have filled the uplinks of a leaf switch on its way. */
bool p2p_may_share_uplinks(const p2p_machine *machine, const p2p_row *row);

#endif
