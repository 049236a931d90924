/* A kernel's plain stores or loads, whichever the executor's end calls for. */
#include "ops/args.h"

static int load_or_store(const p2p_op_args *args)
{
    if (!args->src.at)
        return p2p_launch_write(args->stream, args->dst, args->sms);
    return p2p_launch_read(args->stream, args->src, 0, args->sms, args->counts);
}

const p2p_op p2p_op_write = {P2P_UNIT_GBS,
                             P2P_SIDE_SRC,
                             .kernel = true,
                             .in_registers = true,
                             .enqueue = load_or_store,
                             .judged = P2P_JUDGED_AS_KERNEL,
                             .required = true};

const p2p_op p2p_op_read = {P2P_UNIT_GBS,
                            P2P_SIDE_DST,
                            .kernel = true,
                            .in_registers = true,
                            .enqueue = load_or_store,
                            .judged = P2P_JUDGED_AS_KERNEL,
                            .required = true};

const p2p_op p2p_op_load_or_store = {P2P_UNIT_GBS,
                                     P2P_SIDE_GPU,
                                     .kernel = true,
                                     .in_registers = true,
                                     .enqueue = load_or_store,
                                     .judged = P2P_JUDGED_AS_KERNEL,
                                     .required = true};

/* lib/run/all_memory.c aims it at one window of the memory after another. */
const p2p_op p2p_op_all_memory = {P2P_UNIT_GBS,
                                  P2P_SIDE_SRC,
                                  .kernel = true,
                                  .in_registers = true,
                                  .in_place = true,
                                  .enqueue = load_or_store,
                                  .judged = P2P_JUDGED_NOT_ON_SPEED};
