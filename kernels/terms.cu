/* The inputs of a reduction, and the check of its result.
 *
 * Rank r's term is base + step * (r % WEIGHTS), where base and step come from 32 bits of the
 * pattern. So the sum has a closed form for any number of ranks, and a term that is missing or
 * taken from a neighbouring rank changes it. */
#include "all_reduce.h"
#include "device.cuh"

enum {
    THREADS = 256,
    WEIGHTS = 16
};

/* Floats hold whole numbers exactly up to 2^24, so each term stays below this power of two. */
static unsigned limit_for(int ranks)
{
    unsigned limit = 1 << 24;
    for (int room = 1; room < ranks; room *= 2)
        limit /= 2;
    return limit;
}

/* bases * base + steps * step, for both halves of a word of the pattern. */
struct combination {
    unsigned limit, bases, steps;

    __device__ uint64_t half(unsigned bits) const
    {
        unsigned base = bits & (limit / 2 - 1),
                 step = 1 + (__brev(bits) & (limit / 2 / WEIGHTS - 1));
        return __float_as_uint((float)(bases * base + steps * step));
    }
    __device__ uint64_t word(uint64_t key, size_t index) const
    {
        uint64_t bits = p2p_pattern_word(key, index);
        return half((unsigned)bits) | half((unsigned)(bits >> 32)) << 32;
    }
};

static __global__ void store_terms(p2p_span to, combination terms)
{
    size_t word = (size_t)blockIdx.x * THREADS + threadIdx.x;
    if (word < to.bytes / 8)
        ((uint64_t *)to.at)[word] = terms.word(to.key, word);
    else if (word * 8 < to.bytes)
        ((unsigned *)to.at)[2 * word] = (unsigned)terms.word(to.key, word);
}

static __global__ void compare_sums(p2p_span from, combination sums, p2p_verify_counts *counts)
{
    size_t word = (size_t)blockIdx.x * THREADS + threadIdx.x;
    uint64_t difference = 0;
    if (word < from.bytes / 8)
        difference = __ldcg((const uint64_t *)from.at + word) ^ sums.word(from.key, word);
    else if (word * 8 < from.bytes)
        difference =
            __ldcg((const unsigned *)from.at + 2 * word) ^ (unsigned)sums.word(from.key, word);
    if (difference)
        count_wrong(counts, word, difference);
    if (is_first_thread())
        atomicAdd(&counts->checked, from.bytes);
}

cudaError_t p2p_launch_write_terms(cudaStream_t stream, p2p_span to, int rank, int ranks)
{
    combination terms = {limit_for(ranks), 1, (unsigned)rank % WEIGHTS};
    return launch<store_terms>(stream, {grid_for(to.bytes, THREADS * 8, 0), THREADS}, to, terms);
}

cudaError_t p2p_launch_read_sums(cudaStream_t stream, p2p_span from, int ranks,
                                 p2p_verify_counts *counts)
{
    combination sums = {limit_for(ranks), (unsigned)ranks, 0};
    for (int rank = 0; rank < ranks; rank++)
        sums.steps += rank % WEIGHTS;
    return launch<compare_sums>(stream, {grid_for(from.bytes, THREADS * 8, 0), THREADS}, from, sums,
                                counts);
}
