/* Which parts of a cluster's network account for a set of bad transfers. It takes plain numbers,
 * and its time grows in proportion to them. */
#ifndef P2P_VERDICT_LOCATE_NETWORK_H
#define P2P_VERDICT_LOCATE_NETWORK_H

#include "model/util.h"

/* Where a port is. Each is a number below the count of ports. */
typedef struct p2p_port_place {
    int node;
    int rail; /* the same for the corresponding port of every node */
    int leaf; /* P2P_UNKNOWN without a topology */
} p2p_port_place;

typedef enum p2p_transfer_outcome {
    P2P_TRANSFER_GOOD,
    P2P_TRANSFER_BAD,
    P2P_TRANSFER_SLOWED /* perhaps only by others on its uplinks; it shows how far a fault reaches
                         */
} p2p_transfer_outcome;

typedef struct p2p_port_transfer {
    int from, to; /* ports */
    p2p_transfer_outcome outcome;
} p2p_port_transfer;

typedef enum p2p_network_part {
    P2P_PART_NODE,
    P2P_PART_PORT,
    P2P_PART_LEAF,
    P2P_PART_RAIL,
    P2P_PART_UNKNOWN /* the transfers do not single out any part */
} p2p_network_part;

typedef struct p2p_network_cause {
    p2p_network_part part;
    int port;       /* one that belongs to the part */
    size_t example; /* a bad transfer */
    int bad, tested;
} p2p_network_cause;

typedef struct p2p_network_causes {
    p2p_network_cause *items;
    size_t count;
    int *of_transfer; /* the cause of each transfer, or P2P_UNKNOWN if it is not bad */
} p2p_network_causes;

typedef struct p2p_network_evidence {
    const p2p_port_place *ports;
    int port_count;
    const p2p_port_transfer *transfers;
    size_t transfer_count;
    /* A faulty port may have good transfers too, as when it damages a word now and then. */
    bool intermittent;
} p2p_network_evidence;

/* Free the causes even after a failure. */
p2p_status p2p_locate_in_network(const p2p_network_evidence *evidence, p2p_network_causes *causes);
void p2p_network_causes_free(p2p_network_causes *causes);

#endif
