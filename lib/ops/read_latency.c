/* Loads of one word, each after the last has returned. */
#include "ops/args.h"

static int chase(const p2p_op_args *args)
{
    return p2p_launch_chase(args->stream, args->src, args->count, args->counts, args->trace);
}

/* Across a link, nvbandwidth's 2 MiB, which times the link and the owner's cache. Locally, so much
 * that filling it pushes the words to be loaded out of L2. */
const p2p_op p2p_op_read_latency = {P2P_UNIT_NS,
                                    P2P_SIDE_DST,
                                    .kernel = true,
                                    .in_registers = true,
                                    .fixed_bytes = 2 * P2P_MIB,
                                    .local_bytes = 512 * P2P_MIB,
                                    .one_launch = true,
                                    .traced = true,
                                    .operand_bytes = 8,
                                    .enqueue = chase,
                                    .judged = P2P_JUDGED_AS_LATENCY};
