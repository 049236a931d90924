/* Two kernels pass a flag. Each polls the word that is the other's destination. */
#include "ops/launch.h"

#define TIMEOUT_NS 100000000

static int pass_flag(p2p_launch *launch)
{
    return p2p_launch_pingpong(
        launch->stream, launch->reverse_dst, launch->dst, launch->count, TIMEOUT_NS,
        p2p_launch_compares(launch, launch->count * sizeof(uint64_t)), launch->trace);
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
                                .halved = true,
                                .enqueue = pass_flag,
                                .judged = P2P_JUDGED_AS_LATENCY};
