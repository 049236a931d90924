/* Kernels that keep a link full with loads, stores or atomics. */
#include "device.cuh"

/* A block of THREADS moves one tile, each thread with DEPTH loads in flight. A full H100 so has
 * 132 SMs x 1,280 threads x 64 bytes = 11 MB in flight, and 900 GB/s at 2 us needs 1.8 MB.
 * A kernel limited to some SMs runs one block of MAX_THREADS on each. */
enum {
    THREADS = 256,
    MAX_THREADS = 1024,
    DEPTH = 4
};

/* Rows cost a division for each vector, so contiguous spans have kernels of their own. */
template <bool Rows>
static __device__ __forceinline__ bool is_gap(const p2p_span &span, size_t index)
{
    return Rows && p2p_is_gap(&span, index * sizeof(vector));
}

template <bool Rows> static __global__ void __launch_bounds__(MAX_THREADS) store(p2p_span to)
{
    size_t vectors = to.bytes / sizeof(vector), tile = blockDim.x * DEPTH;
    for (size_t start = blockIdx.x * tile; start < vectors; start += gridDim.x * tile) {
#pragma unroll
        for (int i = 0; i < DEPTH; i++) {
            size_t index = start + i * blockDim.x + threadIdx.x;
            if (index < vectors && !is_gap<Rows>(to, index))
                __stcg((vector *)to.at + index, pattern_vector(to.key, index));
        }
    }
    finish_writing(to);
}

/* Loaded data is stored nowhere, so it is compared in registers while other loads are still in
 * flight. That is as fast as loading alone. */
template <bool Rows>
static __global__ void __launch_bounds__(MAX_THREADS)
    load(p2p_span from, uint64_t added, p2p_verify_counts *counts)
{
    size_t vectors = from.bytes / sizeof(vector), tile = blockDim.x * DEPTH;
    for (size_t start = blockIdx.x * tile; start < vectors; start += gridDim.x * tile) {
        vector seen[DEPTH];
#pragma unroll
        for (int i = 0; i < DEPTH; i++) {
            size_t index = start + i * blockDim.x + threadIdx.x;
            if (index < vectors)
                seen[i] = __ldcg((const vector *)from.at + index);
        }
#pragma unroll
        for (int i = 0; i < DEPTH; i++) {
            size_t index = start + i * blockDim.x + threadIdx.x;
            bool gap = is_gap<Rows>(from, index);
            if (index < vectors)
                compare(seen[i], gap ? ~from.key : from.key, index, gap ? 0 : added, counts);
        }
    }
    finish_reading(from, added, counts);
}

static unsigned threads_for(int sms)
{
    return sms > 0 ? MAX_THREADS : THREADS;
}

static unsigned tiles_for(const p2p_span &span, int sms)
{
    return grid_for(span.bytes, threads_for(sms) * DEPTH * sizeof(vector), sms);
}

cudaError_t p2p_launch_write(cudaStream_t stream, p2p_span to, int sms)
{
    if (to.pitch)
        return launch<store<true>>(stream, {tiles_for(to, sms), threads_for(sms)}, to);
    return launch<store<false>>(stream, {tiles_for(to, sms), threads_for(sms)}, to);
}

cudaError_t p2p_launch_read(cudaStream_t stream, p2p_span from, uint64_t added, int sms,
                            p2p_verify_counts *counts)
{
    unsigned grid = tiles_for(from, sms);
    if (from.pitch)
        return launch<load<true>>(stream, {grid, threads_for(sms)}, from, added, counts);
    return launch<load<false>>(stream, {grid, threads_for(sms)}, from, added, counts);
}

static __device__ __forceinline__ vector load_uncached(const vector *from)
{
    vector seen;
    asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(seen.x), "=l"(seen.y)
                 : "l"(from)
                 : "memory");
    return seen;
}

/* Each thread has one load and one store under path, so neither direction can run ahead and
 * starve the other. More in flight than the link needs is worse: it only lengthens the start and
 * the end of the kernel, when just one direction is busy. */
static __global__ void load_and_store(p2p_span to, p2p_span from, unsigned passes,
                                      p2p_verify_counts *counts)
{
    size_t vectors = from.bytes / sizeof(vector);
    for (unsigned pass = 0; pass < passes; pass++) {
        for (size_t start = blockIdx.x * blockDim.x; start < vectors;
             start += gridDim.x * blockDim.x) {
            size_t index = start + threadIdx.x;
            if (index < vectors) {
                vector seen = load_uncached((const vector *)from.at + index);
                __stcg((vector *)to.at + index, pattern_vector(to.key, index));
                compare(seen, from.key, index, 0, counts);
            }
        }
        finish_writing(to);
        finish_reading(from, 0, counts);
    }
}

cudaError_t p2p_launch_duplex(cudaStream_t stream, p2p_span to, p2p_span from, unsigned passes,
                              size_t in_flight, p2p_verify_counts *counts)
{
    enum {
        SMALL_BLOCK = 64
    }; /* spreads even a small window over all SMs */
    unsigned grid = grid_for(min(from.bytes, in_flight), SMALL_BLOCK * sizeof(vector), 0);
    return launch<load_and_store>(stream, {grid, SMALL_BLOCK}, to, from, passes, counts);
}

/* Each row of the grid adds to every word, so different SMs contend for each and a lost update
 * shows in the total. */
static __global__ void add_atomically(p2p_span to, unsigned times)
{
#if __CUDA_ARCH__ >= 600
    size_t word = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (word < to.bytes / 8)
        for (unsigned i = blockIdx.y; i < times; i += gridDim.y)
            asm volatile("red.sys.global.add.u64 [%0], 1;" ::"l"((uint64_t *)to.at + word)
                         : "memory");
#endif
}

cudaError_t p2p_launch_atomic_add(cudaStream_t stream, p2p_span to, unsigned times)
{
    enum {
        CONTENDERS = 8
    };
    dim3 grid(grid_for(to.bytes, THREADS * 8, 0), min(times, (unsigned)CONTENDERS));
    return launch<add_atomically, 60>(stream, {grid, THREADS}, to, times);
}
