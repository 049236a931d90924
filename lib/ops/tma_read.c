/* Bulk asynchronous loads into shared memory. */
#include "ops/args.h"

static int load(const p2p_op_args *args)
{
    return p2p_launch_tma_read(args->stream, args->src, args->sms, args->counts);
}

const p2p_op p2p_op_tma_read = {P2P_UNIT_GBS,
                                P2P_SIDE_DST,
                                .kernel = true,
                                .in_registers = true,
                                .min_compute_capability = 90,
                                .enqueue = load,
                                .judged = P2P_JUDGED_AS_OTHER_KERNEL};
