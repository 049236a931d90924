/* NCCL's reduce-scatter: every rank gets one slice of the sum of all inputs. */
#include "ops/terms.h"

static int reduce(const p2p_op_args *args)
{
    return p2p_nccl_error(args->nccl->reduce_scatter(
        args->src.at, args->dst.at, p2p_slice(args, args->src, 0).bytes / sizeof(float),
        args->communicator, args->stream));
}

static int verify(const p2p_op_args *args)
{
    p2p_span sums = p2p_slice(args, args->dst, args->rank);
    sums.at = args->dst.at;
    return p2p_launch_read_sums(args->stream, sums, args->ranks, args->counts);
}

static const p2p_collective collective = {
    .trips = 1, .sliced = true, .output_is_slice = true, .fill = p2p_fill_terms, .verify = verify};

const p2p_op p2p_op_nccl_reduce_scatter = {P2P_UNIT_GBS,      .collective = &collective,
                                           .kernel = true,    .nccl = true,
                                           .enqueue = reduce, .judged = P2P_JUDGED_AS_COLLECTIVE};
