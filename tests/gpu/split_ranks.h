/* Several ranks of an all-reduce on one GPU, each with a stream and a buffer. For
 * tests/gpu/all_reduce.c and scripts/nccl_loop.c. */
#ifndef TESTS_GPU_SPLIT_RANKS_H
#define TESTS_GPU_SPLIT_RANKS_H

#include "kernels/all_reduce.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_RANKS 16
#define SECOND_NS INT64_C(1000000000)
#define MUST(call) must((call) == 0, #call, __LINE__)

typedef struct split_ranks {
    p2p_all_reduce operation; /* of rank 0; its input follows the reserved bytes */
    cudaStream_t streams[MAX_RANKS];
    p2p_verify_counts *counts; /* one for each rank */
} split_ranks;

static inline void must(bool holds, const char *what, int line)
{
    if (holds)
        return;
    (void)fprintf(stderr, "line %d: %s failed (%s)\n", line, what,
                  cudaGetErrorString(cudaGetLastError()));
    exit(EXIT_FAILURE);
}

/* Call this before CUDA starts: ranks that share a connection would wait for each other. */
static inline void start_gpu(void)
{
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
    MUST(p2p_kernels_preload());
}

/* Each rank gets an input and an output of `room` bytes, and a power of two of the SMs. */
static inline split_ranks open_ranks(int ranks, size_t room)
{
    split_ranks all = {.operation = {.ranks = ranks,
                                     .input_offset = P2P_ALL_REDUCE_RESERVED_BYTES,
                                     .output_offset = P2P_ALL_REDUCE_RESERVED_BYTES + room,
                                     .sms = 1,
                                     .timeout_ns = 2 * SECOND_NS}};
    int sms;
    MUST(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
    while (all.operation.sms * 4 * ranks <= sms)
        all.operation.sms *= 2;
    for (int rank = 0; rank < ranks; rank++) {
        char **buffer = &all.operation.buffers[rank];
        MUST(cudaStreamCreateWithFlags(&all.streams[rank], cudaStreamNonBlocking));
        MUST(cudaMalloc((void **)buffer, P2P_ALL_REDUCE_RESERVED_BYTES + 2 * room));
        MUST(cudaMemset(*buffer, 0, P2P_ALL_REDUCE_RESERVED_BYTES));
    }
    MUST(cudaMalloc((void **)&all.counts, MAX_RANKS * sizeof *all.counts));
    MUST(cudaMemset(all.counts, 0, MAX_RANKS * sizeof *all.counts));
    MUST(cudaDeviceSynchronize());
    return all;
}

static inline void close_ranks(split_ranks *all)
{
    for (int rank = 0; rank < all->operation.ranks; rank++) {
        MUST(cudaStreamDestroy(all->streams[rank]));
        MUST(cudaFree(all->operation.buffers[rank]));
    }
    MUST(cudaFree(all->counts));
}

static inline p2p_span span_at(const split_ranks *all, int rank, size_t offset, size_t bytes,
                               uint64_t key)
{
    return (p2p_span){.at = all->operation.buffers[rank] + offset, .bytes = bytes, .key = key};
}

static inline void fill_input(const split_ranks *all, int rank, size_t bytes, uint64_t key)
{
    p2p_span input = span_at(all, rank, all->operation.input_offset, bytes, key);
    MUST(p2p_launch_write_terms(all->streams[rank], input, rank, all->operation.ranks));
}

static inline void check_output(const split_ranks *all, int rank, size_t bytes, uint64_t key)
{
    p2p_span output = span_at(all, rank, all->operation.output_offset, bytes, key);
    MUST(
        p2p_launch_read_sums(all->streams[rank], output, all->operation.ranks, &all->counts[rank]));
}

/* Waits for all ranks, and returns and clears the sums of their counts. */
static inline p2p_verify_counts take_counts(const split_ranks *all)
{
    p2p_verify_counts each[MAX_RANKS], total = {0};
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemcpy(each, all->counts, sizeof each, cudaMemcpyDefault));
    MUST(cudaMemset(all->counts, 0, sizeof each));
    MUST(cudaDeviceSynchronize());
    for (int rank = 0; rank < MAX_RANKS; rank++) {
        total.checked += each[rank].checked;
        total.wrong += each[rank].wrong;
        total.stalled += each[rank].stalled;
    }
    return total;
}

#endif
