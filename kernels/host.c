/* The CPU's write and read of the pattern. Every host that CUDA supports is little-endian. */
#include "kernels.h"
#include "pattern.h"

#include <omp.h>
#include <string.h>

/* One core manages about 6 GB/s. A few make that short beside a run, and stay within the CPU
 * quota of a container. */
static int threads_for(size_t bytes)
{
    enum {
        MOST = 4,
        WORTH_SHARING = 4 << 20
    };
    int available = omp_get_max_threads();
    return bytes < WORTH_SHARING ? 1 : available < MOST ? available : MOST;
}

void p2p_host_write(p2p_span to)
{
    uint64_t *words = to.at;
    size_t count = to.bytes / 8;
#pragma omp parallel for num_threads(threads_for(to.bytes))
    for (size_t i = 0; i < count; i++)
        if (!p2p_is_gap(&to, i * 8))
            words[i] = p2p_pattern_word(to.key, i);
    uint64_t last = p2p_pattern_word(to.key, count);
    if (!p2p_is_gap(&to, count * 8))
        memcpy(words + count, &last, to.bytes % 8);
}

void p2p_host_read(p2p_span from, uint64_t added, p2p_verify_counts *counts)
{
    const uint64_t *words = from.at;
    size_t whole = from.bytes / 8, count = (from.bytes + 7) / 8;
    unsigned long long wrong = 0, bits = 0, first = counts->first_wrong, last = counts->last_wrong;
#pragma omp parallel for num_threads(threads_for(from.bytes)) reduction(+ : wrong) \
    reduction(| : bits) reduction(max : first, last)
    for (size_t i = 0; i < count; i++) {
        uint64_t expected = p2p_expected_word(&from, i, added), seen = expected;
        if (i < whole)
            seen = words[i];
        else
            memcpy(&seen, words + i, from.bytes % 8);
        if (seen != expected) {
            unsigned long long complement = ~(i * 8 + (size_t)__builtin_ctzll(seen ^ expected) / 8);
            first = complement > first ? complement : first;
            last = i * 8 > last ? i * 8 : last;
            bits |= seen ^ expected;
            wrong++;
        }
    }
    counts->checked += from.bytes;
    counts->wrong += wrong;
    counts->first_wrong = first;
    counts->last_wrong = last;
    counts->wrong_bits |= bits;
}
