/* What an operation's enqueue function is given. The executor is the current device. The function
 * queues its work in `stream` and returns; a gate may hold the stream, so it must not block. */
#ifndef P2P_OPS_ARGS_H
#define P2P_OPS_ARGS_H

#include "kernels/kernels.h"
#include "model/machine.h"
#include "model/op.h"
#include "ops/nccl.h"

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

    /* Of a collective or a network transfer, whose function queues one rank's share. */
    int rank, ranks;
    const p2p_nccl_calls *nccl;
    void *communicator;
    int algorithm;
    uint64_t sequence;             /* 1 for the first operation of a sample */
    char *const *buffers;          /* every rank's, from its reserved bytes on */
    size_t src_offset, dst_offset; /* within each of them, and within `multicast` */
} p2p_op_args;

/* One rank's slice of a span, with the part of the pattern that belongs there. */
static inline p2p_span p2p_slice(const p2p_op_args *args, p2p_span span, int rank)
{
    span.bytes /= (size_t)args->ranks;
    span.at = (char *)span.at + (size_t)rank * span.bytes;
    span.key += (size_t)rank * span.bytes / sizeof(uint64_t);
    return span;
}

#endif
