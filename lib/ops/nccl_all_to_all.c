/* An all-to-all as nccl-tests makes it, of sends and receives in one group: slice j of rank i
 * becomes slice i of rank j. */
#include "ops/terms.h"

static int exchange(const p2p_op_args *args)
{
    size_t floats = p2p_slice(args, args->src, 0).bytes / sizeof(float);
    int result = args->nccl->group_start();
    if (result)
        return p2p_nccl_error(result);
    for (int peer = 0; peer < args->ranks && !result; peer++) {
        result = args->nccl->send(p2p_slice(args, args->src, peer).at, floats, peer,
                                  args->communicator, args->stream);
        if (!result)
            result = args->nccl->receive(p2p_slice(args, args->dst, peer).at, floats, peer,
                                         args->communicator, args->stream);
    }
    return p2p_nccl_error(args->nccl->group_end() || result);
}

/* Each rank's output is to be one pattern, of a key of its own. The slices are too small for the
 * alignment of plain writes, so they hold the terms of a sum over one rank. */
static p2p_span output_of(const p2p_op_args *args, int rank)
{
    p2p_span output = args->dst;
    output.key += (uint64_t)rank * output.bytes;
    return output;
}

static int fill(const p2p_op_args *args)
{
    cudaError_t error = cudaSuccess;
    for (int peer = 0; peer < args->ranks && !error; peer++) {
        p2p_span slice = p2p_slice(args, output_of(args, peer), args->rank);
        slice.at = p2p_slice(args, args->src, peer).at;
        error = p2p_launch_write_terms(args->stream, slice, 0, 1);
    }
    return error;
}

static int verify(const p2p_op_args *args)
{
    return p2p_launch_read_sums(args->stream, output_of(args, args->rank), 1, args->counts);
}

static const p2p_collective collective = {
    .trips = 1, .sliced = true, .fill = fill, .verify = verify};

const p2p_op p2p_op_nccl_all_to_all = {P2P_UNIT_GBS,        .collective = &collective,
                                       .kernel = true,      .nccl = true,
                                       .enqueue = exchange, .judged = P2P_JUDGED_AS_COLLECTIVE};
