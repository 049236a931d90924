/* Reads and writes by the bulk asynchronous copy unit (TMA) of sm_90 and later. It has no
 * global-to-global form, so each block moves its tile through shared memory; the seven blocks
 * that fit on an SM keep its copies overlapped. */
#include "bulk.cuh"

enum {
    THREADS = 256,
    TILE_VECTORS = 2048
};

static __global__ void __launch_bounds__(THREADS)
    bulk_read(p2p_span from, p2p_verify_counts *counts)
{
#if __CUDA_ARCH__ >= 900
    __shared__ alignas(128) vector tile[TILE_VECTORS];
    __shared__ uint64_t arrival;
    uint32_t barrier = shared_address(&arrival);
    if (threadIdx.x == 0)
        init_barrier(barrier);

    size_t vectors = from.bytes / sizeof(vector);
    unsigned phase = 0;
    for (size_t start = (size_t)blockIdx.x * TILE_VECTORS; start < vectors;
         start += (size_t)gridDim.x * TILE_VECTORS, phase ^= 1) {
        unsigned count = (unsigned)min((size_t)TILE_VECTORS, vectors - start);
        unsigned bytes = count * sizeof(vector);
        fence_for_copy_unit();
        __syncthreads();
        if (threadIdx.x == 0) {
            expect_bytes(barrier, bytes);
            start_bulk_read(tile, (const vector *)from.at + start, bytes, barrier);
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
    return launch<bulk_read, 90>(
        stream, {grid_for(from.bytes, TILE_VECTORS * sizeof(vector), sms), THREADS}, from, counts);
}

cudaError_t p2p_launch_tma_write(cudaStream_t stream, p2p_span to, int sms)
{
    return launch<bulk_write, 90>(
        stream, {grid_for(to.bytes, TILE_VECTORS * sizeof(vector), sms), THREADS}, to);
}
