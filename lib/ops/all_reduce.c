/* An all-reduce by our own peer kernels, which shows what the links allow. */
#include "ops/terms.h"

/* A rank may wait for another that is behind a link of 0.25 GB/s. */
#define TIMEOUT_NS 500000000
#define TIMEOUT_NS_PER_BYTE 4

static bool one_shot_fits(int ranks, size_t bytes)
{
    return p2p_all_reduce_fits(P2P_ALL_REDUCE_ONE_SHOT, ranks, bytes);
}

static bool two_shot_fits(int ranks, size_t bytes)
{
    return p2p_all_reduce_fits(P2P_ALL_REDUCE_TWO_SHOT, ranks, bytes);
}

static const p2p_algorithm algorithms[] = {
    [P2P_ALL_REDUCE_ONE_SHOT] = {"one_shot", .fits = one_shot_fits},
    [P2P_ALL_REDUCE_TWO_SHOT] = {"two_shot", .fits = two_shot_fits},
    [P2P_ALL_REDUCE_DIRECT] = {.name = "direct"},
    [P2P_ALL_REDUCE_MULTICAST] = {"multicast", .multicast = true},
};

static int reduce(const p2p_op_args *args)
{
    p2p_all_reduce operation = {
        .algorithm = (p2p_all_reduce_algorithm)args->algorithm,
        .rank = args->rank,
        .ranks = args->ranks,
        .multicast = args->multicast,
        .input_offset = args->src_offset,
        .output_offset = args->dst_offset,
        .bytes = args->src.bytes,
        .sequence = args->sequence,
        .sms = args->sms,
        .timeout_ns = TIMEOUT_NS + TIMEOUT_NS_PER_BYTE * (int64_t)args->src.bytes,
    };
    for (int rank = 0; rank < args->ranks; rank++)
        operation.buffers[rank] = args->buffers[rank];
    return p2p_launch_all_reduce(args->stream, &operation, args->counts);
}

static const p2p_collective collective = {.trips = 2,
                                          .reserved_bytes = P2P_ALL_REDUCE_RESERVED_BYTES,
                                          .max_ranks = P2P_ALL_REDUCE_MAX_RANKS,
                                          .fill = p2p_fill_terms,
                                          .verify = p2p_verify_sums,
                                          .algorithms = algorithms,
                                          .algorithm_count = P2P_COUNT(algorithms)};

const p2p_op p2p_op_all_reduce = {P2P_UNIT_GBS,      .collective = &collective,
                                  .kernel = true,    .min_compute_capability = 70,
                                  .enqueue = reduce, .judged = P2P_JUDGED_AS_COLLECTIVE};
