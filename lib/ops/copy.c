/* A contiguous copy by a copy engine. */
#include "ops/launch.h"

static int copy(p2p_launch *launch)
{
    if (launch->src_device < 0)
        return cudaMemcpyAsync(launch->dst.at, launch->src.at, launch->dst.bytes, cudaMemcpyDefault,
                               launch->stream);
    return cudaMemcpyPeerAsync(launch->dst.at, launch->dst_device, launch->src.at,
                               launch->src_device, launch->dst.bytes, launch->stream);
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
