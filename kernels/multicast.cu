/* Stores and loads that NVSwitch copies to, or sums over, all GPUs of a multicast group.
 *
 * The members' own mappings alias this one, but other kernels use them, and the end of a kernel
 * orders its accesses. A proxy fence here would be a system-wide barrier in every thread. */
#include "device.cuh"

enum {
    THREADS = 256,
    STORES = 4, /* for each thread, of 16 bytes */
    LOADS = 8   /* in flight in each thread, of 8 bytes: integer sums come no wider */
};

static __global__ void __launch_bounds__(THREADS) multicast_store(p2p_span to)
{
#ifdef P2P_HAS_MULTIMEM
#pragma unroll
    for (int i = 0; i < STORES; i++) {
        size_t index = ((size_t)blockIdx.x * STORES + i) * THREADS + threadIdx.x;
        /* Only floating-point multimem stores come in 16 bytes; a store leaves the bits alone. */
        vector words = pattern_vector(to.key, index);
        float4 floats;
        memcpy(&floats, &words, sizeof floats);
        if (index < to.bytes / sizeof(vector))
            multimem_store((float4 *)to.at + index, floats);
    }
#endif
}

static __global__ void __launch_bounds__(THREADS)
    multicast_reduce(p2p_span from, unsigned members, p2p_verify_counts *counts)
{
#ifdef P2P_HAS_MULTIMEM
    size_t first = (size_t)blockIdx.x * LOADS * THREADS + threadIdx.x, words = from.bytes / 8;
    uint64_t sums[LOADS];
#pragma unroll
    for (int i = 0; i < LOADS; i++)
        if (first + i * THREADS < words)
            asm volatile("multimem.ld_reduce.relaxed.sys.global.add.u64 %0, [%1];"
                         : "=l"(sums[i])
                         : "l"((const uint64_t *)from.at + first + i * THREADS)
                         : "memory");
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
        size_t word = first + i * THREADS;
        uint64_t expected = members * p2p_pattern_word(from.key, word);
        if (word < words && sums[i] != expected)
            count_wrong(counts, word, sums[i] ^ expected);
    }
    if (is_first_thread())
        atomicAdd(&counts->checked, from.bytes);
#endif
}

cudaError_t p2p_launch_multicast(cudaStream_t stream, p2p_span to)
{
    unsigned grid = grid_for(to.bytes, THREADS * STORES * sizeof(vector), 0);
    return launch<multicast_store, MULTIMEM_ARCHITECTURE>(stream, {grid, THREADS}, to);
}

cudaError_t p2p_launch_multicast_reduce(cudaStream_t stream, p2p_span from, unsigned members,
                                        p2p_verify_counts *counts)
{
    unsigned grid = grid_for(from.bytes, THREADS * LOADS * 8, 0);
    return launch<multicast_reduce, MULTIMEM_ARCHITECTURE>(stream, {grid, THREADS}, from, members,
                                                           counts);
}
