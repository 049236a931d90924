/* Transfers between GPUs of two nodes. NCCL carries them, so they take the path that jobs use. */
#include "ops/args.h"

static int transfer(const p2p_op_args *args, bool sends)
{
    p2p_span span = sends ? args->src : args->dst;
    return p2p_nccl_error((sends ? args->nccl->send : args->nccl->receive)(
        span.at, span.bytes / sizeof(float), 1 - args->rank, args->communicator, args->stream));
}

static int one_way(const p2p_op_args *args)
{
    return transfer(args, args->rank == 0);
}

static int there_and_back(const p2p_op_args *args)
{
    int error = transfer(args, args->rank == 0);
    return error ? error : transfer(args, args->rank != 0);
}

const p2p_op p2p_op_net_send = {P2P_UNIT_GBS,       P2P_SIDE_SRC,
                                .nccl = true,       .network = true,
                                .enqueue = one_way, .judged = P2P_JUDGED_AS_NETWORK};

const p2p_op p2p_op_net_latency = {P2P_UNIT_NS,
                                   P2P_SIDE_SRC,
                                   .nccl = true,
                                   .network = true,
                                   .fixed_bytes = 16,
                                   .round_trip = true,
                                   .enqueue = there_and_back,
                                   .judged = P2P_JUDGED_AS_NETWORK};
