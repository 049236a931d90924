/* What the rules on the network between nodes share. */
#ifndef P2P_VERDICT_NETWORK_H
#define P2P_VERDICT_NETWORK_H

#include "model/machine.h"

/* What NCCL's log said of the GPU's traffic; both are false if it said nothing. */
bool p2p_uses_sockets(const p2p_gpu *gpu);
bool p2p_lacks_gpudirect(const p2p_gpu *gpu);

#endif
