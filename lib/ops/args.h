/* What an operation's enqueue function is given. The executor is the current device. The function
 * queues its work in `stream` and returns; a gate may hold the stream, so it must not block. */
#ifndef P2P_OPS_ARGS_H
#define P2P_OPS_ARGS_H

#include "kernels/kernels.h"
#include "model/machine.h"
#include "model/op.h"

typedef struct p2p_op_args {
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

    /* A kernel that loads compares it all with the pattern, and counts here: the bytes that it
     * moves in each pass, or 8 bytes for each traced operation. The runner checks that count. */
    p2p_verify_counts *counts;
    p2p_trace *trace; /* NULL on the answering side */
} p2p_op_args;

#endif
