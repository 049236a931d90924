/* An all-reduce of floats by peer loads and stores, and the data that checks any reduction. The
 * launchers are like those of kernels.h. */
#ifndef P2P_KERNELS_ALL_REDUCE_H
#define P2P_KERNELS_ALL_REDUCE_H

#include "kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Fills the span with the floats that one of `ranks` ranks contributes to a sum. They follow from
 * the key and the place as the pattern does, and are small whole numbers, so that their sum is
 * exact in any order. Here `at` need only be 16-byte aligned, and `bytes` is a multiple of 4. */
cudaError_t p2p_launch_write_terms(cudaStream_t stream, p2p_span to, int rank, int ranks);
/* Compares the span with the sum of all ranks' terms. */
cudaError_t p2p_launch_read_sums(cudaStream_t stream, p2p_span from, int ranks,
                                 p2p_verify_counts *counts);

#define P2P_ALL_REDUCE_MAX_RANKS 72
#define P2P_ALL_REDUCE_MAX_SMS 128
/* The start of each rank's buffer is the kernels' own: inboxes, and then barrier flags. */
#define P2P_ALL_REDUCE_INBOX_BYTES ((size_t)16 << 20)
#define P2P_ALL_REDUCE_RESERVED_BYTES ((size_t)18 << 20)

typedef enum p2p_all_reduce_algorithm {
    /* Each rank pushes all its data, with flags, to all others. One trip, and no barrier. */
    P2P_ALL_REDUCE_ONE_SHOT,
    /* Each slice is pushed with flags to one rank, which pushes its sum to all. No barrier. */
    P2P_ALL_REDUCE_TWO_SHOT,
    /* Between two barriers, each rank loads one slice from all and stores its sum to all. */
    P2P_ALL_REDUCE_DIRECT,
    /* The same with one load and one store, which NVSwitch sums and copies; sm_90 and later. */
    P2P_ALL_REDUCE_MULTICAST,
    P2P_ALL_REDUCE_ALGORITHMS
} p2p_all_reduce_algorithm;

/* One rank's share of one operation. All ranks give the same values, but for `rank` and the
 * addresses. Every rank needs access to every other's buffer; none needs atomics. */
typedef struct p2p_all_reduce {
    p2p_all_reduce_algorithm algorithm;
    int rank, ranks;
    /* Each rank's buffer, as this GPU addresses it. Its reserved bytes are zeroed before the first
     * operation of any rank, and nothing else touches them. */
    char *buffers[P2P_ALL_REDUCE_MAX_RANKS];
    char *multicast; /* for that algorithm; it may stand for other memory than the buffers */
    /* Two separate ranges: from `multicast` for that algorithm, and otherwise of each buffer,
     * beyond the reserved bytes. All three are multiples of 16. */
    size_t input_offset, output_offset, bytes;
    /* 1 for the first operation on these buffers, and one more for each that follows. */
    uint64_t sequence;
    /* The most SMs that it uses. All its blocks must run at once, beside the waiting ones of the
     * next operation, so this is at most half of the SMs that the rank has to itself. */
    int sms;
    /* A longer wait counts as stalled and ends the kernel, as does a wait that finds `stalled` set.
     * The buffers must then be zeroed again. */
    int64_t timeout_ns;
} p2p_all_reduce;

/* Whether the inboxes hold an operation of this size. */
static inline bool p2p_all_reduce_fits(p2p_all_reduce_algorithm algorithm, int ranks, size_t bytes)
{
    /* Flags double the data, and operations use the two halves in turn. */
    size_t room = P2P_ALL_REDUCE_INBOX_BYTES / 4;
    if (algorithm == P2P_ALL_REDUCE_ONE_SHOT)
        return bytes <= room / (size_t)ranks;
    return algorithm != P2P_ALL_REDUCE_TWO_SHOT || bytes <= room / 4;
}

/* sm_70 and later. */
cudaError_t p2p_launch_all_reduce(cudaStream_t stream, const p2p_all_reduce *operation,
                                  p2p_verify_counts *counts);

#ifdef __cplusplus
}
#endif
#endif
