/* Reads and writes by the bulk asynchronous copy unit (TMA) of sm_90 and later. It has no
 * global-to-global form, so each block moves its tile through shared memory; the seven blocks
 * that fit on an SM keep its copies overlapped. */
#include "device.cuh"

enum {
    THREADS = 256,
    TILE_VECTORS = 2048
};

#if __CUDA_ARCH__ >= 900
static __device__ __forceinline__ uint32_t shared_address(const void *pointer)
{
    return (uint32_t)__cvta_generic_to_shared(pointer);
}

static __device__ __forceinline__ void wait_for_phase(uint32_t barrier, unsigned phase)
{
    for (unsigned done = 0; !done;)
        asm volatile("{ .reg .pred p;\n"
                     "mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\n"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(done)
                     : "r"(barrier), "r"(phase)
                     : "memory");
}

/* Orders this thread's accesses to shared memory with those of the copy unit. */
static __device__ __forceinline__ void fence_for_copy_unit(void)
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
#endif

static __global__ void __launch_bounds__(THREADS)
    bulk_read(p2p_span from, p2p_verify_counts *counts)
{
#if __CUDA_ARCH__ >= 900
    __shared__ alignas(128) vector tile[TILE_VECTORS];
    __shared__ uint64_t arrival;
    uint32_t barrier = shared_address(&arrival);
    if (threadIdx.x == 0)
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier) : "memory");

    size_t vectors = from.bytes / sizeof(vector);
    unsigned phase = 0;
    for (size_t start = (size_t)blockIdx.x * TILE_VECTORS; start < vectors;
         start += (size_t)gridDim.x * TILE_VECTORS, phase ^= 1) {
        unsigned count = (unsigned)min((size_t)TILE_VECTORS, vectors - start);
        unsigned bytes = count * sizeof(vector);
        fence_for_copy_unit();
        __syncthreads();
        if (threadIdx.x == 0) {
            asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
                         "r"(bytes)
                         : "memory");
            asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                         " [%0], [%1], %2, [%3];" ::"r"(shared_address(tile)),
                         "l"((const vector *)from.at + start), "r"(bytes), "r"(barrier)
                         : "memory");
        }
        wait_for_phase(barrier, phase);
        for (unsigned i = threadIdx.x; i < count; i += THREADS)
            compare(tile[i], from.key, start + i, 0, counts);
    }
    finish_reading(from, 0, counts);
#endif
}

static __global__ void __launch_bounds__(THREADS) bulk_write(p2p_span to)
{
#if __CUDA_ARCH__ >= 900
    __shared__ alignas(128) vector tile[TILE_VECTORS];
    size_t vectors = to.bytes / sizeof(vector);
    for (size_t start = (size_t)blockIdx.x * TILE_VECTORS; start < vectors;
         start += (size_t)gridDim.x * TILE_VECTORS) {
        unsigned count = (unsigned)min((size_t)TILE_VECTORS, vectors - start);
        for (unsigned i = threadIdx.x; i < count; i += THREADS)
            tile[i] = pattern_vector(to.key, start + i);
        fence_for_copy_unit();
        __syncthreads();
        if (threadIdx.x == 0) {
            asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(
                             (vector *)to.at + start),
                         "r"(shared_address(tile)), "r"(count * (unsigned)sizeof(vector))
                         : "memory");
            asm volatile("cp.async.bulk.commit_group;" ::: "memory");
            /* Without .read, this waits until the stores have been made. */
            asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
        }
        __syncthreads();
    }
    finish_writing(to);
#endif
}

cudaError_t p2p_launch_tma_read(cudaStream_t stream, p2p_span from, int sms,
                                p2p_verify_counts *counts)
{
    return launch<bulk_read>(stream, grid_for(from.bytes, TILE_VECTORS * sizeof(vector), sms),
                             THREADS, from, counts);
}

cudaError_t p2p_launch_tma_write(cudaStream_t stream, p2p_span to, int sms)
{
    return launch<bulk_write>(stream, grid_for(to.bytes, TILE_VECTORS * sizeof(vector), sms),
                              THREADS, to);
}
