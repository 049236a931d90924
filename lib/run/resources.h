/* Streams, events and buffers. Each GPU's thread makes its own, all at once, and they last for the
 * whole run: allocating may synchronise, which must never happen behind a gate. */
#ifndef P2P_RUN_RESOURCES_H
#define P2P_RUN_RESOURCES_H

#include "run/core.h"

/* What keeps a host buffer from being used. */
typedef struct p2p_host_errors {
    cudaError_t pinning;
    bool no_time;   /* pinning it would not have fitted in the budget */
    bool misplaced; /* some of its pages are not on the node that the plan names */
} p2p_host_errors;

/* A buffer of this process alone; runner->shared has the others. */
typedef struct p2p_memory {
    char *host;   /* as the CPU sees it; NULL for device memory */
    char *device; /* as GPUs see it; NULL for pageable memory */
    bool pinned;
    p2p_host_errors errors;
} p2p_memory;

p2p_status p2p_resources_open(p2p_runner *runner);
/* Collective: makes the buffers that other processes map, and the multicast objects. */
p2p_status p2p_resources_share(p2p_runner *runner);
/* Collective: ends the jobs whose host buffers cannot be used. */
p2p_status p2p_resources_check(p2p_runner *runner);
void p2p_resources_close(p2p_runner *runner);

/* The address to give to CUDA; NULL if the buffer is not mapped in this process. */
char *p2p_buffer_address(const p2p_runner *runner, int buffer);
/* The scratch memory behind a buffer on a GPU. No flow uses it, and it may hold anything. */
p2p_span p2p_buffer_scratch(const p2p_runner *runner, int buffer);
/* The pattern that a host source holds throughout the run. */
uint64_t p2p_buffer_key(const p2p_runner *runner, int buffer);

#endif
