/* What the kernels share: the pattern in 16-byte vectors, counting wrong words, a span's last
 * bytes, and time. */
#ifndef P2P_KERNELS_DEVICE_CUH
#define P2P_KERNELS_DEVICE_CUH

#include "launch.cuh"
#include "pattern.h"

typedef ulonglong2 vector;

static __device__ __forceinline__ vector pattern_vector(uint64_t key, size_t index)
{
    return make_ulonglong2(p2p_pattern_word(key, 2 * index), p2p_pattern_word(key, 2 * index + 1));
}

/* `difference` is what was seen XOR what was expected; its lowest set bit is in the first wrong
 * byte, since GPUs are little-endian. */
static __device__ __noinline__ void count_wrong(p2p_verify_counts *counts, size_t word,
                                                uint64_t difference)
{
    if (!difference)
        return;
    atomicAdd(&counts->wrong, 1);
    atomicMax(&counts->first_wrong, ~(word * 8 + (__ffsll((long long)difference) - 1) / 8));
}

static __device__ __forceinline__ void compare(vector seen, uint64_t key, size_t index,
                                               uint64_t added, p2p_verify_counts *counts)
{
    vector expected = pattern_vector(key, index);
    uint64_t low = seen.x ^ (expected.x + added), high = seen.y ^ (expected.y + added);
    if (low | high) {
        count_wrong(counts, 2 * index, low);
        count_wrong(counts, 2 * index + 1, high);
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
                                                      p2p_verify_counts *counts)
{
    if (!is_first_thread())
        return;
    for (size_t word = from.bytes / sizeof(vector) * 2; word * 8 < from.bytes; word++) {
        uint64_t expected = p2p_pattern_word(from.key, word) + added, difference = 0;
        for (size_t byte = 0; byte < 8 && word * 8 + byte < from.bytes; byte++) {
            uint8_t seen = ((const uint8_t *)from.at)[word * 8 + byte];
            difference |= (uint64_t)(seen ^ (uint8_t)(expected >> (byte * 8))) << (byte * 8);
        }
        count_wrong(counts, word, difference);
    }
    atomicAdd(&counts->checked, from.bytes);
}

/* For timeouts only: its resolution differs between GPUs. */
static __device__ __forceinline__ int64_t now_ns(void)
{
    int64_t ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

#endif
