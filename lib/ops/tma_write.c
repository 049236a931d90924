/* Bulk asynchronous stores from shared memory. */
#include "ops/args.h"

static int store(const p2p_op_args *args)
{
    return p2p_launch_tma_write(args->stream, args->dst, args->sms);
}

const p2p_op p2p_op_tma_write = {P2P_UNIT_GBS,
                                 P2P_SIDE_SRC,
                                 .kernel = true,
                                 .in_registers = true,
                                 .min_compute_capability = 90,
                                 .enqueue = store,
                                 .judged = P2P_JUDGED_AS_OTHER_KERNEL};
