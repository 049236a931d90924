/* Two kernels pass a flag. Each polls the word that is the other's destination. */
#include "ops/args.h"

#define TIMEOUT_NS 100000000

static int pass_flag(const p2p_op_args *args)
{
    return p2p_launch_pingpong(args->stream, args->reverse_dst, args->dst, args->count, TIMEOUT_NS,
                               args->counts, args->trace);
}

const p2p_op p2p_op_pingpong = {P2P_UNIT_NS,
                                P2P_SIDE_SRC,
                                .kernel = true,
                                .in_registers = true,
                                .needs_answer = true,
                                .updates = true,
                                .fixed_bytes = 8,
                                .one_launch = true,
                                .traced = true,
                                .operand_bytes = 8,
                                .round_trip = true,
                                .enqueue = pass_flag,
                                .judged = P2P_JUDGED_AS_LATENCY};
