/* What the kernels share: the pattern in 16-byte vectors, the tally, ragged ends and time. */
#ifndef P2P_KERNELS_DEVICE_CUH
#define P2P_KERNELS_DEVICE_CUH

#include "kernels.h"
#include "pattern.h"

typedef ulonglong2 vector;

/* Each file's share of p2p_kernels_preload(). */
cudaError_t p2p_preload_bandwidth(void);
cudaError_t p2p_preload_bulk(void);
cudaError_t p2p_preload_latency(void);

template <typename... Kernels> static cudaError_t preload(Kernels... kernels)
{
    cudaFuncAttributes attributes;
    const void *all[] = {(const void *)kernels...};
    for (const void *kernel : all)
        if (cudaError_t error = cudaFuncGetAttributes(&attributes, kernel))
            return error;
    return cudaSuccess;
}

/* One block for each tile, unless the kernel is limited to `sms` blocks that stride over them. */
static inline unsigned grid_for(size_t bytes, size_t tile_bytes, int sms)
{
    size_t tiles = (bytes + tile_bytes - 1) / tile_bytes;
    return (unsigned)(sms > 0 && (size_t)sms < tiles ? (size_t)sms : tiles);
}

static __device__ __forceinline__ vector pattern_vector(uint64_t key, size_t index)
{
    return make_ulonglong2(p2p_pattern_word(key, 2 * index), p2p_pattern_word(key, 2 * index + 1));
}

/* `difference` is what was seen XOR what was expected; its lowest set bit is in the first wrong
 * byte, since GPUs are little-endian. */
static __device__ __noinline__ void count_wrong(p2p_verify_counts *tally, size_t word,
                                                uint64_t difference)
{
    if (!difference)
        return;
    atomicAdd(&tally->wrong, 1);
    atomicMax(&tally->first_wrong, ~(word * 8 + (__ffsll((long long)difference) - 1) / 8));
}

static __device__ __forceinline__ void compare(vector seen, uint64_t key, size_t index,
                                               uint64_t added, p2p_verify_counts *tally)
{
    vector expected = pattern_vector(key, index);
    uint64_t low = seen.x ^ (expected.x + added), high = seen.y ^ (expected.y + added);
    if (low | high) {
        count_wrong(tally, 2 * index, low);
        count_wrong(tally, 2 * index + 1, high);
    }
}

static __device__ __forceinline__ bool is_first_thread(void)
{
    return blockIdx.x == 0 && threadIdx.x == 0;
}

/* The last bytes of a span, which fill no vector, are the first thread's job. */
static __device__ __forceinline__ void finish_writing(const p2p_span &to)
{
    if (!is_first_thread())
        return;
    for (size_t at = to.bytes - to.bytes % sizeof(vector); at < to.bytes; at++)
        ((uint8_t *)to.at)[at] = (uint8_t)(p2p_pattern_word(to.key, at / 8) >> (at % 8 * 8));
}

/* The first thread also counts the whole span as checked. With every block adding its own share,
 * that one word held an H200's local reads 8% back. */
static __device__ __forceinline__ void finish_reading(const p2p_span &from, uint64_t added,
                                                      p2p_verify_counts *tally)
{
    if (!is_first_thread())
        return;
    for (size_t word = from.bytes / sizeof(vector) * 2; word * 8 < from.bytes; word++) {
        uint64_t expected = p2p_pattern_word(from.key, word) + added, difference = 0;
        for (size_t byte = 0; byte < 8 && word * 8 + byte < from.bytes; byte++) {
            uint8_t seen = ((const uint8_t *)from.at)[word * 8 + byte];
            difference |= (uint64_t)(seen ^ (uint8_t)(expected >> (byte * 8))) << (byte * 8);
        }
        count_wrong(tally, word, difference);
    }
    atomicAdd(&tally->checked, from.bytes);
}

/* For timeouts only: its resolution differs between GPUs. */
static __device__ __forceinline__ int64_t now_ns(void)
{
    int64_t ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

#endif
