/* Loads for which NVSwitch sums the copies of every member of a multicast object. */
#include "ops/args.h"

static int load_sum(const p2p_op_args *args)
{
    p2p_span everyone = args->src;
    everyone.at = args->multicast;
    return p2p_launch_multicast_reduce(args->stream, everyone, args->members, args->counts);
}

const p2p_op p2p_op_multicast_reduce = {P2P_UNIT_GBS,        P2P_SIDE_DST,
                                        .kernel = true,      .in_registers = true,
                                        .multicast = true,   .min_compute_capability = 90,
                                        .enqueue = load_sum, .judged = P2P_JUDGED_AGAINST_SIMILAR};
