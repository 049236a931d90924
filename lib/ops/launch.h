/* What an operation's enqueue function is given. The executor is the current device. The function
 * queues its work in `stream` and returns; a gate may hold the stream, so it must not block. */
#ifndef P2P_OPS_LAUNCH_H
#define P2P_OPS_LAUNCH_H

#include "kernels/kernels.h"
#include "model/machine.h"
#include "model/op.h"

typedef struct p2p_launch {
    cudaStream_t stream;
    const p2p_gpu *gpu; /* the executor */
    p2p_path path;
    bool with_peer; /* the other end is another GPU */

    p2p_span src, dst;                 /* `at` is NULL for an end that is in registers */
    int src_device, dst_device;        /* CUDA ordinals; negative unless both are cudaMalloc'ed */
    p2p_span reverse_src, reverse_dst; /* of the opposite transfer of a duplex or a ping-pong */
    void *multicast;                   /* the address that stands for every member's buffer */
    unsigned members;                  /* of that multicast object */

    unsigned count;  /* operations to make, if the descriptor says one_launch */
    unsigned passes; /* over the spans, in one operation */
    int sms;         /* the most that it may use; 0 for all */

    p2p_verify_counts *counts; /* use p2p_launch_compares() */
    p2p_trace *trace;          /* NULL on the answering side */

    /* Set by the function, and checked after the sample. */
    uint64_t compared; /* bytes that its kernel compares with the pattern */
    uint64_t added;    /* to each word of the destination */
} p2p_launch;

/* The counters for a kernel that is about to load and compare so many bytes. */
static inline p2p_verify_counts *p2p_launch_compares(p2p_launch *launch, size_t bytes)
{
    launch->compared += bytes;
    return launch->counts;
}

#endif
