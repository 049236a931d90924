/* Peer access, switched once for each stage, since every switch maps or unmaps a GPU's memory.
 * Memory that other processes own is mapped for the same stages. */
#ifndef P2P_RUN_PEERS_H
#define P2P_RUN_PEERS_H

#include "run/core.h"

/* Collective: gives the jobs of one stage the peer access that they need, and takes away what they
 * must not have. Jobs for which the driver refuses that are ended. It may stop
 * short if p2p_time_left_ns() has run out, except for a soak. */
p2p_status p2p_peers_enter(p2p_runner *runner, const p2p_job *stage_of);
void p2p_peers_restore(p2p_runner *runner);

#endif
