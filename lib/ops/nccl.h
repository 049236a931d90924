/* The calls of NCCL that operations make, on floats and with sums. The runner supplies them, since
 * NCCL is loaded at run time. Each returns 0, or else the runner has kept NCCL's message. */
#ifndef P2P_OPS_NCCL_H
#define P2P_OPS_NCCL_H

#include <cuda_runtime_api.h>

/* `floats` is NCCL's count: of the input of a gather, and of the output of a scatter. */
typedef int p2p_nccl_collective(const void *in, void *out, size_t floats, void *communicator,
                                cudaStream_t stream);
typedef int p2p_nccl_transfer(void *at, size_t floats, int rank, void *communicator,
                              cudaStream_t stream);

typedef struct p2p_nccl_calls {
    int (*group_start)(void), (*group_end)(void);
    p2p_nccl_collective *all_reduce, *reduce_scatter, *all_gather;
    p2p_nccl_transfer *send, *receive;
} p2p_nccl_calls;

/* What an enqueue function returns for the result of such a call. */
static inline cudaError_t p2p_nccl_error(int result)
{
    return result ? cudaErrorUnknown : cudaSuccess;
}

#endif
