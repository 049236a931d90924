/* The real NCCL on a split GPU. It knows nothing of the streams that the program sees, so the calls
 * that name one are translated. */
#include "probe/os.h"
#include "sim/rules/rules.h"

#include <stdlib.h>

__typeof__(p2p_os_nccl_symbol) __real_p2p_os_nccl_symbol;

/* The real function of the same type as `own`. */
#define REAL(name, own) ((__typeof__(own) *)__real_p2p_os_nccl_symbol(name))

/* This runs before main(), while no other thread can be reading the environment. */
__attribute__((constructor)) static void let_ranks_share_the_gpu(void)
{
    char sms[16];
    P2P_TEXT(sms, "%d", sim_split_sms());
    setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0);
    setenv("NCCL_MAX_CTAS", sms, 0);
}

static cudaStream_t real_stream(cudaStream_t handle)
{
    sim_stream *stream;
    sim_lock();
    cudaStream_t inner = sim_find_stream(handle, &stream) == cudaSuccess ? stream->inner : NULL;
    sim_unlock();
    return inner;
}

static int all_reduce(const void *from, void *to, size_t count, int type, int operation,
                      void *handle, cudaStream_t stream)
{
    return REAL("ncclAllReduce", all_reduce)(from, to, count, type, operation, handle,
                                             real_stream(stream));
}

static int reduce_scatter(const void *from, void *to, size_t count, int type, int operation,
                          void *handle, cudaStream_t stream)
{
    return REAL("ncclReduceScatter", reduce_scatter)(from, to, count, type, operation, handle,
                                                     real_stream(stream));
}

static int all_gather(const void *from, void *to, size_t count, int type, void *handle,
                      cudaStream_t stream)
{
    return REAL("ncclAllGather", all_gather)(from, to, count, type, handle, real_stream(stream));
}

static int send_to(const void *from, size_t count, int type, int peer, void *handle,
                   cudaStream_t stream)
{
    return REAL("ncclSend", send_to)(from, count, type, peer, handle, real_stream(stream));
}

static int receive_from(void *to, size_t count, int type, int peer, void *handle,
                        cudaStream_t stream)
{
    return REAL("ncclRecv", receive_from)(to, count, type, peer, handle, real_stream(stream));
}

static const sim_driver_function translated[] = {
    {"ncclAllReduce", 0, (void *)all_reduce}, {"ncclReduceScatter", 0, (void *)reduce_scatter},
    {"ncclAllGather", 0, (void *)all_gather}, {"ncclSend", 0, (void *)send_to},
    {"ncclRecv", 0, (void *)receive_from},    {NULL, 0, NULL},
};

void *p2p_os_nccl_symbol(const char *name)
{
    void *real = __real_p2p_os_nccl_symbol(name);
    const sim_driver_function *own = sim_find_driver_function(translated, name);
    return real && own ? own->address : real;
}
