/* The streams, events and gate of one GPU. */
#ifndef P2P_RUN_GPU_H
#define P2P_RUN_GPU_H

#include "run/work.h"

typedef struct p2p_stream_slot {
    cudaStream_t stream;
    cudaEvent_t after[P2P_PHASE_COUNT];
    cudaEvent_t waiting; /* it has reached the barrier at the end of a phase */
} p2p_stream_slot;

/* What kernels write to their GPU's memory about a sample. */
typedef struct p2p_kernel_output {
    p2p_verify_counts counts[2 * P2P_MAX_FAN];
    p2p_trace trace;
    p2p_verify_counts ignored; /* of the loads that only wake a link */
} p2p_kernel_output;

typedef struct p2p_pinned {
    p2p_gate gate;
    p2p_kernel_output output; /* the host's copy */
} p2p_pinned;

/* Filling, the gate and verifying use the first stream. */
typedef struct p2p_gpu_context {
    int device; /* the CUDA ordinal; P2P_NONE if the GPU is another process's, or unused */
    int stream_count;
    p2p_stream_slot streams[P2P_MAX_STREAMS];
    cudaEvent_t origin, fence;
    p2p_kernel_output *output;
    p2p_pinned *pinned;
    p2p_gate *gate;  /* the device address of pinned->gate */
    int64_t read_ns; /* when its link was last read under load */
    int64_t clock_read_ns;
    int sm_mhz; /* as read then; 0 if unknown */

    /* Of the current sample. */
    bool involved, executes, traces;
    int counts_used;
    int64_t origin_ns; /* when the origin event was queued, if there is no gate to align them */
} p2p_gpu_context;

#endif
