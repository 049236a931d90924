/* Bulk asynchronous stores from shared memory. */
#include "ops/launch.h"

static int store(p2p_launch *launch)
{
    return p2p_launch_tma_write(launch->stream, launch->dst, launch->sms);
}

const p2p_op p2p_op_tma_write = {P2P_UNIT_GBS,
                                 P2P_SIDE_SRC,
                                 .kernel = true,
                                 .in_registers = true,
                                 .min_compute_capability = 90,
                                 .enqueue = store,
                                 .judged = P2P_JUDGED_AS_OTHER_KERNEL};
