/* A contiguous copy by a copy engine. */
#include "ops/args.h"

static int copy(const p2p_op_args *args)
{
    if (args->src_device < 0)
        return cudaMemcpyAsync(args->dst.at, args->src.at, args->dst.bytes, cudaMemcpyDefault,
                               args->stream);
    return cudaMemcpyPeerAsync(args->dst.at, args->dst_device, args->src.at, args->src_device,
                               args->dst.bytes, args->stream);
}

const p2p_op p2p_op_copy = {P2P_UNIT_GBS, P2P_SIDE_GPU, .enqueue = copy,
                            .judged = P2P_JUDGED_AS_COPY, .required = true};

const p2p_op p2p_op_copy_push = {P2P_UNIT_GBS,     P2P_SIDE_SRC,
                                 .enqueue = copy,  .judged = P2P_JUDGED_AS_COPY,
                                 .required = true, .beats_staged = true};

const p2p_op p2p_op_copy_pull = {P2P_UNIT_GBS, P2P_SIDE_DST, .enqueue = copy,
                                 .judged = P2P_JUDGED_AS_COPY, .required = true};

const p2p_op p2p_op_copy_staged = {P2P_UNIT_GBS, P2P_SIDE_SRC, .staged = true, .enqueue = copy,
                                   .judged = P2P_JUDGED_AS_COPY};

const p2p_op p2p_op_copy_pageable = {P2P_UNIT_GBS, P2P_SIDE_GPU, .pageable = true, .enqueue = copy,
                                     .judged = P2P_JUDGED_NOT_ON_SPEED};

const p2p_op p2p_op_copy_latency = {P2P_UNIT_NS, P2P_SIDE_GPU, .fixed_bytes = 16, .enqueue = copy,
                                    .judged = P2P_JUDGED_AS_LATENCY};
