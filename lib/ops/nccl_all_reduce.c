/* NCCL's all-reduce: every rank gets the sum of all inputs. */
#include "ops/terms.h"

static int reduce(const p2p_op_args *args)
{
    return p2p_nccl_error(args->nccl->all_reduce(args->src.at, args->dst.at,
                                                 args->src.bytes / sizeof(float),
                                                 args->communicator, args->stream));
}

static const p2p_collective collective = {
    .trips = 2, .fill = p2p_fill_terms, .verify = p2p_verify_sums};

const p2p_op p2p_op_nccl_all_reduce = {P2P_UNIT_GBS,      .collective = &collective,
                                       .kernel = true,    .nccl = true,
                                       .enqueue = reduce, .judged = P2P_JUDGED_AS_COLLECTIVE};
