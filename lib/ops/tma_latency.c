/* Bulk asynchronous loads of 16 bytes, each after the last has arrived. */
#include "ops/args.h"

static int chase(const p2p_op_args *args)
{
    return p2p_launch_tma_chase(args->stream, args->src, args->count, args->counts, args->trace);
}

/* The working sets are those of read_latency. */
const p2p_op p2p_op_tma_latency = {P2P_UNIT_NS,
                                   P2P_SIDE_DST,
                                   .kernel = true,
                                   .in_registers = true,
                                   .min_compute_capability = 90,
                                   .fixed_bytes = 2 * P2P_MIB,
                                   .local_bytes = 512 * P2P_MIB,
                                   .one_launch = true,
                                   .traced = true,
                                   .operand_bytes = 16,
                                   .enqueue = chase,
                                   .judged = P2P_JUDGED_AS_LATENCY};
