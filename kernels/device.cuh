/* What the kernels share: the pattern in 16-byte vectors, counting wrong words, a span's last
 * bytes, and time. */
#ifndef P2P_KERNELS_DEVICE_CUH
#define P2P_KERNELS_DEVICE_CUH

#include "launch.cuh"
#include "pattern.h"

#include <limits.h>

typedef ulonglong2 vector;

static __device__ __forceinline__ vector pattern_vector(uint64_t key, size_t index)
{
    return make_ulonglong2(p2p_pattern_word(key, 2 * index), p2p_pattern_word(key, 2 * index + 1));
}

/* `difference` is what was seen XOR what was expected; its lowest set bit is in the first wrong
 * byte, since GPUs are little-endian. When all of a GPU's memory is wrong, four atomics for each
 * word would look like a hang. So a warp adds once, and skips the updates that change nothing. */
static __device__ __noinline__ void count_wrong(p2p_verify_counts *counts, size_t word,
                                                uint64_t difference)
{
    if (!difference)
        return;
    unsigned wrong_threads = __activemask();
    if (threadIdx.x % warpSize == __ffs(wrong_threads) - 1)
        atomicAdd(&counts->wrong, __popc(wrong_threads));
    const volatile p2p_verify_counts *so_far = counts;
    size_t first = ~(word * 8 + (__ffsll((long long)difference) - 1) / 8);
    if (first > so_far->first_wrong)
        atomicMax(&counts->first_wrong, first);
    if (word * 8 > so_far->last_wrong)
        atomicMax(&counts->last_wrong, word * 8);
    if (difference & ~so_far->wrong_bits)
        atomicOr(&counts->wrong_bits, difference);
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
        if (!p2p_is_gap(&to, at))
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
        uint64_t expected = p2p_expected_word(&from, word, added), difference = 0;
        for (size_t byte = 0; byte < 8 && word * 8 + byte < from.bytes; byte++) {
            uint8_t seen = ((const uint8_t *)from.at)[word * 8 + byte];
            difference |= (uint64_t)(seen ^ (uint8_t)(expected >> (byte * 8))) << (byte * 8);
        }
        count_wrong(counts, word, difference);
    }
    atomicAdd(&counts->checked, from.bytes);
}

/* CUDA 12.0 has no multimem instructions, for any architecture. */
constexpr int MULTIMEM_ARCHITECTURE = CUDART_VERSION >= 12010 ? 90 : INT_MAX;
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12010
#define P2P_HAS_MULTIMEM

static __device__ __forceinline__ void multimem_store(float4 *to, float4 v)
{
    asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to),
                 "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w)
                 : "memory");
}

static __device__ __forceinline__ float4 multimem_sum(const float4 *from)
{
    float4 v;
    asm volatile("multimem.ld_reduce.relaxed.sys.global.add.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
                 : "l"(from)
                 : "memory");
    return v;
}
#endif

/* For timeouts only: its resolution differs between GPUs. */
static __device__ __forceinline__ int64_t now_ns(void)
{
    int64_t ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
    return ns;
}

#endif
