/* Passes memory handles between processes. This is all that differs between sharing within a
 * host and sharing across an NVLink clique. */
#ifndef P2P_DIST_EXCHANGE_H
#define P2P_DIST_EXCHANGE_H

#include "dist/group.h"
#include "dist/vmm.h"

/* Where a process receives file descriptors. */
typedef struct p2p_socket_address {
    uint64_t name[2];
    uint64_t secret[2]; /* known within the group alone, unlike the name */
} p2p_socket_address;

typedef struct p2p_exchange {
    p2p_group *group;
    int socket;
    p2p_socket_address *addresses; /* by rank; NULL unless it is open */
} p2p_exchange;

/* How each rank wants some memory, as a p2p_handle_kind. */
typedef struct p2p_importers {
    unsigned char kinds[P2P_MAX_GPUS];
    unsigned all_kinds;
} p2p_importers;

/* Notes that one GPU needs another's memory, if that takes a handle. */
void p2p_importers_add(p2p_importers *importers, const p2p_gpu *importer, const p2p_gpu *owner);

/* Collective. The caller closes it even after a failure. */
p2p_status p2p_exchange_open(p2p_exchange *exchange, p2p_group *group);
/* Collective: the owner exports `memory`, and each importer imports it into its own. A failure may
 * be this process's alone. If the owner does not hold the memory, the importers get nothing, but
 * its `error`, and that is no failure. */
p2p_status p2p_exchange_pass(p2p_exchange *exchange, int owner_rank, const p2p_importers *importers,
                             p2p_vmm *memory);
void p2p_exchange_close(p2p_exchange *exchange);

#endif
