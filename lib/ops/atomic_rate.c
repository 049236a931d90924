/* System-scope atomic adds to every word of a buffer. */
#include "ops/args.h"

static int add(const p2p_op_args *args)
{
    return p2p_launch_atomic_add(args->stream, args->dst, args->count);
}

const p2p_op p2p_op_atomic_rate = {
    P2P_UNIT_GOPS,        P2P_SIDE_SRC,           .kernel = true,
    .in_registers = true, .atomics = true,        .min_compute_capability = 60,
    .updates = true,      .fixed_bytes = P2P_MIB, .one_launch = true,
    .operand_bytes = 8,   .enqueue = add,         .judged = P2P_JUDGED_AGAINST_SIMILAR};
