/* NCCL's all-gather: every rank gives one slice of the pattern, and gets all of it. */
#include "ops/args.h"

static int gather(const p2p_op_args *args)
{
    return p2p_nccl_error(args->nccl->all_gather(
        args->src.at, args->dst.at, p2p_slice(args, args->src, 0).bytes / sizeof(float),
        args->communicator, args->stream));
}

static int fill(const p2p_op_args *args)
{
    p2p_span own = p2p_slice(args, args->src, args->rank);
    own.at = args->src.at;
    return p2p_launch_write(args->stream, own, 0);
}

static int verify(const p2p_op_args *args)
{
    return p2p_launch_read(args->stream, args->dst, 0, 0, args->counts);
}

static const p2p_collective collective = {
    .trips = 1, .sliced = true, .fill = fill, .verify = verify};

const p2p_op p2p_op_nccl_all_gather = {P2P_UNIT_GBS,      .collective = &collective,
                                       .kernel = true,    .nccl = true,
                                       .enqueue = gather, .judged = P2P_JUDGED_AS_COLLECTIVE};
