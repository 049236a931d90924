/* Streams, events and buffers. Each GPU's thread makes its own, all at once, and they last for the
 * whole run: allocating may synchronise, which must never happen behind a gate. */
#ifndef P2P_RUN_RESOURCES_H
#define P2P_RUN_RESOURCES_H

#include "probe/host_memory.h"
#include "run/core.h"

/* A buffer of this process alone, on a GPU or on the host; runner->shared has the others. */
typedef struct p2p_memory {
    char *device;
    p2p_host_memory host;
    bool unaffordable; /* pinning it would not have fitted in the budget */
} p2p_memory;

p2p_status p2p_resources_open(p2p_runner *runner);
/* Collective: makes the buffers that other processes map, and the multicast objects. */
p2p_status p2p_resources_share(p2p_runner *runner);
/* Collective: ends the jobs whose host buffers cannot be used. Pages may move, so call it after
 * measuring too. */
p2p_status p2p_resources_check(p2p_runner *runner);
void p2p_resources_close(p2p_runner *runner);

/* The address to give to CUDA; NULL if the buffer is not mapped in this process. */
char *p2p_buffer_address(const p2p_runner *runner, int buffer);
/* The scratch memory behind a buffer on a GPU. No flow uses it, and it may hold anything. */
p2p_span p2p_buffer_scratch(const p2p_runner *runner, int buffer);
/* The pattern that a host source holds throughout the run. */
uint64_t p2p_buffer_key(const p2p_runner *runner, int buffer);

#endif
