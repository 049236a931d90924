/* System-scope atomic adds to one word, each after the last has returned. */
#include "ops/args.h"

static int add(const p2p_op_args *args)
{
    return p2p_launch_atomic_chain(args->stream, args->dst, args->count, args->counts, args->trace);
}

const p2p_op p2p_op_atomic_latency = {P2P_UNIT_NS,
                                      P2P_SIDE_SRC,
                                      .kernel = true,
                                      .in_registers = true,
                                      .atomics = true,
                                      .min_compute_capability = 60,
                                      .updates = true,
                                      .fixed_bytes = 8,
                                      .one_launch = true,
                                      .traced = true,
                                      .operand_bytes = 8,
                                      .enqueue = add,
                                      .judged = P2P_JUDGED_AS_LATENCY};
