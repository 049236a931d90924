/* The data that transfers carry. */
#ifndef P2P_KERNELS_PATTERN_H
#define P2P_KERNELS_PATTERN_H

#include "kernels.h"

#ifdef __CUDACC__
#define P2P_EVERYWHERE __host__ __device__
#else
#define P2P_EVERYWHERE
#endif

/* A bijection of key + index, so a word from another place or another key never matches. It is
 * cheap enough to compute at the speed of HBM, and toggles about half of a link's bits. */
static inline P2P_EVERYWHERE uint64_t p2p_pattern_word(uint64_t key, uint64_t index)
{
    uint64_t word = (key + index) * UINT64_C(0x9e3779b97f4a7c15);
    return word ^ (word >> 32);
}

/* Whether a byte of a span lies between two rows. */
static inline P2P_EVERYWHERE bool p2p_is_gap(const p2p_span *span, size_t offset)
{
    return span->pitch && offset % span->pitch >= span->width;
}

/* What a read expects in word `index` of a span. */
static inline P2P_EVERYWHERE uint64_t p2p_expected_word(const p2p_span *span, size_t index,
                                                        uint64_t added)
{
    return p2p_is_gap(span, index * 8) ? p2p_pattern_word(~span->key, index)
                                       : p2p_pattern_word(span->key, index) + added;
}

#endif
