/* A plain timed loop of NCCL's all-reduce, with several ranks on one GPU. versus_nccl.py checks
 * p2pbench's NCCL rows against it, so it shares no code with p2pbench's runner.
 *
 *     nccl-loop RANKS      libnccl.so.2 must be 2.30 or later, which lets ranks share a GPU
 *
 * For each size it prints the fastest of a few samples, in microseconds for one operation: queued
 * behind a gate, as p2pbench times it, and with no gate, as nccl-tests does. Sums are checked. */
#include "tests/gpu/split_ranks.h"

#include <dlfcn.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum {
    LARGEST = 256 << 20,
    GATED_SAMPLES = 5,
    UNGATED_SAMPLES = 2,
    NCCL_FLOAT = 7,
    NCCL_SUM = 0
};

static struct {
    int (*GetVersion)(int *);
    int (*CommInitAll)(void **, int, const int *);
    int (*CommDestroy)(void *);
    int (*GroupStart)(void);
    int (*GroupEnd)(void);
    int (*AllReduce)(const void *, void *, size_t, int, int, void *, cudaStream_t);
} nccl;

static void *communicators[MAX_RANKS];
static p2p_gate *gates;
static cudaEvent_t starts[MAX_RANKS], ends[MAX_RANKS];

#define LOAD(name) MUST(!(*(void **)&nccl.name = dlsym(library, "nccl" #name)))

static void load_nccl(void)
{
    int version;
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    must(library, "loading libnccl.so.2", __LINE__);
    LOAD(GetVersion);
    LOAD(CommInitAll);
    LOAD(CommDestroy);
    LOAD(GroupStart);
    LOAD(GroupEnd);
    LOAD(AllReduce);
    MUST(nccl.GetVersion(&version));
    must(version >= 23000, "finding NCCL 2.30 or later", __LINE__);
}

static void enqueue(const split_ranks *all, size_t bytes, int operations)
{
    const p2p_all_reduce *layout = &all->operation;
    for (int i = 0; i < operations; i++) {
        MUST(nccl.GroupStart());
        for (int rank = 0; rank < layout->ranks; rank++)
            MUST(nccl.AllReduce(layout->buffers[rank] + layout->input_offset,
                                layout->buffers[rank] + layout->output_offset,
                                bytes / sizeof(float), NCCL_FLOAT, NCCL_SUM, communicators[rank],
                                all->streams[rank]));
        MUST(nccl.GroupEnd());
    }
}

/* On the slowest rank. */
static double gated_us(const split_ranks *all, size_t bytes, int operations)
{
    static uint32_t ticket;
    int ranks = all->operation.ranks;
    uint64_t key = (uint64_t)++ticket << 32;
    for (int rank = 0; rank < ranks; rank++) {
        fill_input(all, rank, bytes, key);
        MUST(p2p_launch_gate(all->streams[rank], &gates[rank], ticket, 2 * SECOND_NS));
    }
    enqueue(all, bytes, 1); /* untimed, so that the ranks start in step */
    for (int rank = 0; rank < ranks; rank++)
        MUST(cudaEventRecord(starts[rank], all->streams[rank]));
    enqueue(all, bytes, operations);
    for (int rank = 0; rank < ranks; rank++)
        MUST(cudaEventRecord(ends[rank], all->streams[rank]));
    for (int rank = 0; rank < ranks; rank++)
        gates[rank].open = ticket;
    MUST(cudaDeviceSynchronize());
    float slowest_ms = 0, ms;
    for (int rank = 0; rank < ranks; rank++) {
        MUST(gates[rank].expired == ticket);
        MUST(cudaEventElapsedTime(&ms, starts[rank], ends[rank]));
        slowest_ms = fmaxf(slowest_ms, ms);
        check_output(all, rank, bytes, key);
    }
    MUST(take_counts(all).wrong);
    return slowest_ms * 1e3 / operations;
}

/* The host's time to launch counts too. */
static double ungated_us(const split_ranks *all, size_t bytes, int operations)
{
    double start = omp_get_wtime();
    enqueue(all, bytes, operations);
    MUST(cudaDeviceSynchronize());
    return (omp_get_wtime() - start) * 1e6 / operations;
}

static void time_size(const split_ranks *all, size_t bytes)
{
    int operations = bytes > 4 << 20 ? 8 : 40;
    double gated = INFINITY, ungated = INFINITY;
    /* These come first, since NCCL connects on first use, which would block behind a gate. */
    for (int i = 0; i < UNGATED_SAMPLES; i++)
        ungated = fmin(ungated, ungated_us(all, bytes, operations));
    for (int i = 0; i < GATED_SAMPLES; i++)
        gated = fmin(gated, gated_us(all, bytes, operations));
    printf("%zu,%.2f,%.2f\n", bytes, gated, ungated);
}

int main(int argc, char **argv)
{
    long asked = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (asked < 2 || asked > MAX_RANKS) {
        (void)fprintf(stderr, "usage: nccl-loop RANKS, with 2 to %d ranks\n", MAX_RANKS);
        return 2;
    }
    int ranks = (int)asked;
    char sms[16];
    (void)snprintf(sms, sizeof sms, "%d", 64 / ranks); /* as on the split GPU */
    setenv("NCCL_MAX_CTAS", sms, 0);
    setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0);
    start_gpu();
    load_nccl();
    split_ranks all = open_ranks(ranks, LARGEST);
    MUST(cudaHostAlloc((void **)&gates, MAX_RANKS * sizeof *gates, cudaHostAllocMapped));
    memset(gates, 0, MAX_RANKS * sizeof *gates);
    for (int rank = 0; rank < ranks; rank++) {
        MUST(cudaEventCreate(&starts[rank]));
        MUST(cudaEventCreate(&ends[rank]));
    }
    MUST(nccl.CommInitAll(communicators, ranks, (const int[MAX_RANKS]){0}));
    puts("bytes,gated_us,ungated_us");
    for (size_t bytes = 1 << 10; bytes <= LARGEST; bytes *= 2)
        time_size(&all, bytes);
    for (int rank = 0; rank < ranks; rank++)
        MUST(nccl.CommDestroy(communicators[rank]));
    close_ranks(&all);
    return EXIT_SUCCESS;
}
