/* The data of a sum over ranks, which several collectives share. */
#ifndef P2P_OPS_TERMS_H
#define P2P_OPS_TERMS_H

#include "kernels/all_reduce.h"
#include "ops/args.h"

static inline int p2p_fill_terms(const p2p_op_args *args)
{
    return p2p_launch_write_terms(args->stream, args->src, args->rank, args->ranks);
}

static inline int p2p_verify_sums(const p2p_op_args *args)
{
    return p2p_launch_read_sums(args->stream, args->dst, args->ranks, args->counts);
}

#endif
