/* Loads for which NVSwitch sums the copies of every member of a multicast object. */
#include "ops/launch.h"

static int load_sum(p2p_launch *launch)
{
    p2p_span everyone = launch->src;
    everyone.at = launch->multicast;
    return p2p_launch_multicast_reduce(launch->stream, everyone, launch->members,
                                       p2p_launch_compares(launch, everyone.bytes));
}

const p2p_op p2p_op_multicast_reduce = {P2P_UNIT_GBS,        P2P_SIDE_DST,
                                        .kernel = true,      .in_registers = true,
                                        .multicast = true,   .min_compute_capability = 90,
                                        .enqueue = load_sum, .judged = P2P_JUDGED_AGAINST_SIMILAR};
