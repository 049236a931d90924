/* Host memory on a chosen NUMA node, pageable or pinned. These calls are thread-safe. */
#ifndef P2P_PROBE_HOST_MEMORY_H
#define P2P_PROBE_HOST_MEMORY_H

#include "model/status.h"

#include <cuda_runtime_api.h>

typedef struct p2p_host_memory {
    char *host;
    char *device; /* its address for kernels, if it is pinned */
    size_t bytes;
    int numa_node;
    /* 1 if its pages were found on the node. 0 if some lie elsewhere, or nothing could steer them.
     * P2P_UNKNOWN if they were touched from that node but cannot be found. */
    int placed;
    cudaError_t pinning; /* why it could not be pinned; it is then pageable */
    bool registered, from_cuda;
} p2p_host_memory;

/* Allocates and touches it. To pin it, a GPU must be current. It fails only for lack of memory. */
p2p_status p2p_host_memory_alloc(const p2p_set *set, size_t bytes, int numa_node, bool pinned,
                                 p2p_host_memory *memory);
/* Sets `placed` to 0 if pages have moved since: Linux may move those that are not pinned. */
void p2p_host_memory_check(const p2p_set *set, p2p_host_memory *memory);
/* For pinned memory a GPU must be current. All zeros is nothing to free. */
void p2p_host_memory_free(const p2p_set *set, p2p_host_memory *memory);

/* Takes off the host's list the NUMA nodes on which this job cannot place memory, if any other
 * is left. Discovery calls it. */
void p2p_keep_reachable_nodes(p2p_set *set);

#endif
