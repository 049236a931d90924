/* Stores that NVSwitch delivers to every member of a multicast object. */
#include "ops/args.h"

static int store(const p2p_op_args *args)
{
    p2p_span everyone = args->dst;
    everyone.at = args->multicast;
    return p2p_launch_multicast(args->stream, everyone);
}

const p2p_op p2p_op_multicast = {P2P_UNIT_GBS,      P2P_SIDE_SRC,
                                 .kernel = true,    .in_registers = true,
                                 .multicast = true, .min_compute_capability = 90,
                                 .enqueue = store,  .judged = P2P_JUDGED_AGAINST_SIMILAR};
