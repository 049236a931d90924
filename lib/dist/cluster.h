/* One machine from what several processes have each probed. This works on plain data, so all of
 * them come to the same result. */
#ifndef P2P_DIST_CLUSTER_H
#define P2P_DIST_CLUSTER_H

#include "model/machine.h"

/* What one process found on its host. */
typedef struct p2p_rank_probe {
    p2p_machine machine; /* one host; it may have no GPU */
    p2p_status status;   /* P2P_OK if CUDA has started */
    char message[P2P_ERROR_MAX];
} p2p_rank_probe;

/* Applies the selection on each host and gives every GPU in use to one rank. A rank that is left
 * without one shares a GPU, which is then listed again under a new index. Links between ranks
 * have access wherever nothing yet rules it out. The caller frees the machine. */
p2p_status p2p_cluster_assemble(const p2p_rank_probe *probes, int rank_count,
                                const p2p_selection *selection, p2p_machine *machine);

/* Takes the access between two GPUs away, both ways. */
void p2p_cluster_cut(p2p_machine *machine, int a, int b, const char *reason);

#endif
