/* Checks the all-reduce kernels on one real GPU that plays several ranks: against the CPU at odd
 * sizes, with a rank missing, and in a long random sequence in which ranks are delayed at random.
 *
 *     check-all-reduce [OPERATIONS]      in the random sequence; 30000 by default */
#include "split_ranks.h"

#include "kernels/pattern.h"

#include <omp.h>
#include <string.h>

#define REQUIRE(condition) must(condition, #condition, __LINE__)

enum {
    ROOM = 64 << 20,
    CPU_BYTES = 1000016, /* the most that is compared with the CPU's sum */
    GUARD = 64,
    BATCH = 100, /* operations between two checks, each on a range of its own */
    LONGEST_DELAY_NS = 200000
};

static void run_on(split_ranks *all, int ranks)
{
    all->operation.sequence++;
    for (int rank = 0; rank < ranks; rank++) {
        p2p_all_reduce operation = all->operation;
        operation.rank = rank;
        MUST(p2p_launch_all_reduce(all->streams[rank], &operation, &all->counts[rank]));
    }
}

static void check_against_cpu(split_ranks *all, size_t bytes)
{
    static float sums[(CPU_BYTES + GUARD) / 4], seen[(CPU_BYTES + GUARD) / 4];
    const p2p_all_reduce *operation = &all->operation;
    uint64_t key = operation->sequence << 32;
    memset(sums, 0, bytes + GUARD);
    for (int rank = 0; rank < operation->ranks; rank++) {
        fill_input(all, rank, bytes, key);
        MUST(cudaMemset(operation->buffers[rank] + operation->output_offset, 0, bytes + GUARD));
        MUST(cudaDeviceSynchronize());
        MUST(cudaMemcpy(seen, operation->buffers[rank] + operation->input_offset, bytes,
                        cudaMemcpyDefault));
        for (size_t i = 0; i < bytes / 4; i++)
            sums[i] += seen[i];
    }
    all->operation.bytes = bytes;
    run_on(all, operation->ranks);
    REQUIRE(take_counts(all).stalled == 0);
    for (int rank = 0; rank < operation->ranks; rank++) {
        MUST(cudaMemcpy(seen, operation->buffers[rank] + operation->output_offset, bytes + GUARD,
                        cudaMemcpyDefault));
        REQUIRE(memcmp(seen, sums, bytes + GUARD) == 0);
        check_output(all, rank, bytes - 4, key);
    }
    p2p_verify_counts counts = take_counts(all);
    REQUIRE(counts.wrong == 0 && counts.checked == (bytes - 4) * (size_t)operation->ranks);

    /* One rank's term twice, in place of its neighbour's, makes every sum wrong. */
    MUST(p2p_launch_write_terms(all->streams[0],
                                span_at(all, 0, operation->input_offset, bytes, key), 1,
                                operation->ranks));
    run_on(all, operation->ranks);
    check_output(all, 1, bytes, key);
    REQUIRE(take_counts(all).wrong == bytes / 8);
}

/* Those that wait for a missing rank give up, and what is queued behind them ends at once. */
static void check_missing_rank(split_ranks *all)
{
    int present = all->operation.ranks - 1;
    all->operation.bytes = 1 << 16;
    all->operation.timeout_ns = SECOND_NS / 100;
    run_on(all, present);
    all->operation.timeout_ns = 3600 * SECOND_NS;
    run_on(all, present);
    REQUIRE(take_counts(all).stalled == (unsigned)present);
    all->operation.timeout_ns = 2 * SECOND_NS;
    for (int rank = 0; rank <= present; rank++)
        MUST(cudaMemset(all->operation.buffers[rank], 0, P2P_ALL_REDUCE_RESERVED_BYTES));
    MUST(cudaDeviceSynchronize());
}

static uint64_t draw(uint64_t *state, uint64_t limit)
{
    return p2p_pattern_word(p2p_pattern_word(0, ++*state), 0) % limit;
}

/* All ranks draw the same operations, and each its own delays. Every operation has new data, so
 * a stale packet gives a wrong sum. A gate that nobody opens is the delay. */
static void run_at_random(const split_ranks *all, int rank, long batches, p2p_gate *gate)
{
    p2p_all_reduce operation = all->operation;
    uint64_t common = 0, own = (uint64_t)(rank + 1) << 40;
    operation.rank = rank;
    for (long batch = 0; batch < batches; batch++) {
        size_t sizes[BATCH], total = 0;
        for (int i = 0; i < BATCH; i++)
            total += sizes[i] = 16 * (1 + draw(&common, UINT64_C(2) << draw(&common, 15)));
        fill_input(all, rank, total, (uint64_t)batch << 32);
        for (size_t i = 0, offset = 0; i < BATCH; offset += sizes[i++]) {
            operation.algorithm = (p2p_all_reduce_algorithm)draw(&common, P2P_ALL_REDUCE_MULTICAST);
            if (!p2p_all_reduce_fits(operation.algorithm, operation.ranks, sizes[i]))
                operation.algorithm = P2P_ALL_REDUCE_DIRECT;
            operation.input_offset = all->operation.input_offset + offset;
            operation.output_offset = all->operation.output_offset + offset;
            operation.bytes = sizes[i];
            operation.sequence++;
            if (draw(&own, 8 * (uint64_t)operation.ranks) == 0)
                MUST(p2p_launch_gate(all->streams[rank], gate, 1,
                                     1 + (int64_t)draw(&own, LONGEST_DELAY_NS >> draw(&own, 8))));
            MUST(p2p_launch_all_reduce(all->streams[rank], &operation, &all->counts[rank]));
        }
        check_output(all, rank, total, (uint64_t)batch << 32);
    }
}

static void check_at_random(split_ranks *all, long operations)
{
    long batches = (operations + BATCH - 1) / BATCH;
    p2p_gate *gate;
    MUST(cudaMalloc((void **)&gate, sizeof *gate));
    MUST(cudaMemset(gate, 0, sizeof *gate));
    MUST(cudaDeviceSynchronize());
    all->operation.sequence = UINT32_MAX - 50; /* the flag wraps around in the first batch */
    for (int rank = 0; rank < all->operation.ranks; rank++)
        MUST(cudaMemset(all->operation.buffers[rank], 0, P2P_ALL_REDUCE_RESERVED_BYTES));
    MUST(cudaDeviceSynchronize());
#pragma omp parallel num_threads(all->operation.ranks)
    run_at_random(all, omp_get_thread_num(), batches, gate);
    p2p_verify_counts counts = take_counts(all);
    printf("%d ranks: %ld operations, %llu bytes checked, %llu words wrong, %llu ranks stalled\n",
           all->operation.ranks, batches * BATCH, counts.checked, counts.wrong, counts.stalled);
    REQUIRE(counts.wrong == 0 && counts.stalled == 0 && (counts.checked > 0 || batches == 0));
    MUST(cudaFree(gate));
}

int main(int argc, char **argv)
{
    static const int rank_counts[] = {2, 3, 4, 7, 8, 11};
    static const size_t sizes[] = {16, 48, 1024, 4112, 65552, 262144, CPU_BYTES};
    long operations = argc > 1 ? strtol(argv[1], NULL, 10) : 30000;
    start_gpu();
    for (size_t i = 0; i < sizeof rank_counts / sizeof rank_counts[0]; i++) {
        int ranks = rank_counts[i];
        split_ranks all = open_ranks(ranks, ROOM);
        for (int algorithm = 0; algorithm < P2P_ALL_REDUCE_MULTICAST; algorithm++) {
            all.operation.algorithm = (p2p_all_reduce_algorithm)algorithm;
            for (size_t size = 0; size < sizeof sizes / sizeof sizes[0]; size++)
                if (p2p_all_reduce_fits(all.operation.algorithm, ranks, sizes[size]))
                    check_against_cpu(&all, sizes[size]);
            check_missing_rank(&all);
        }
        /* 2, 4 and 8 ranks make the number that was asked for, and the others a few more. */
        check_at_random(&all, ranks & (ranks - 1) ? operations / 100 : (operations + 2) / 3);
        close_ranks(&all);
    }
    return EXIT_SUCCESS;
}
