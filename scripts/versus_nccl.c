/* Times our all-reduce kernels beside NCCL's, with several ranks on one GPU. This compares
 * protocols, and says nothing about any link. versus_nccl.py sets p2pbench's rows beside it.
 *
 *     versus-nccl RANKS [LIBNCCL]   NCCL 2.30 or later, which lets ranks share a GPU
 *
 * Both get the same buffers and streams, and make one launch for each rank and operation. Our
 * kernels work on half of the SMs that NCCL is given, since the next operation's blocks may already
 * be waiting on as many. Operations are queued behind a gate; a figure is the median of SAMPLES, in
 * microseconds for one operation on the slowest rank. Every sample's sums are checked. */
#include "tests/gpu/split_ranks.h"

#include <dlfcn.h>
#include <math.h>
#include <omp.h>
#include <string.h>

enum {
    LARGEST = 256 << 20,
    SAMPLES = 7,
    NCCL = P2P_ALL_REDUCE_MULTICAST, /* in the place of the algorithm that one GPU cannot run */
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
    void *communicators[MAX_RANKS];
} nccl;

static p2p_gate *gates;
static cudaEvent_t starts[MAX_RANKS], ends[MAX_RANKS];

#define LOAD(name) MUST(!(*(void **)&nccl.name = dlsym(library, "nccl" #name)))

static void load_nccl(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    must(library, library ? "" : dlerror(), __LINE__);
    LOAD(GetVersion);
    LOAD(CommInitAll);
    LOAD(CommDestroy);
    LOAD(GroupStart);
    LOAD(GroupEnd);
    LOAD(AllReduce);
}

static void enqueue(split_ranks *all, int method)
{
    p2p_all_reduce *op = &all->operation;
    op->algorithm = (p2p_all_reduce_algorithm)method;
    op->sequence += method != NCCL;
    MUST(nccl.GroupStart());
    for (op->rank = 0; op->rank < op->ranks; op->rank++) {
        char *buffer = op->buffers[op->rank];
        cudaStream_t stream = all->streams[op->rank];
        if (method == NCCL)
            MUST(nccl.AllReduce(buffer + op->input_offset, buffer + op->output_offset,
                                op->bytes / 4, NCCL_FLOAT, NCCL_SUM, nccl.communicators[op->rank],
                                stream));
        else
            MUST(p2p_launch_all_reduce(stream, op, &all->counts[op->rank]));
    }
    MUST(nccl.GroupEnd());
}

static int operations_for(const split_ranks *all)
{
    return all->operation.bytes > 4 << 20 ? 8 : 40;
}

static double sample_us(split_ranks *all, int method)
{
    static uint32_t ticket;
    int ranks = all->operation.ranks, operations = operations_for(all);
    uint64_t key = (uint64_t)++ticket << 32;
    for (int rank = 0; rank < ranks; rank++) {
        fill_input(all, rank, all->operation.bytes, key);
        MUST(p2p_launch_gate(all->streams[rank], &gates[rank], ticket, 2 * SECOND_NS));
    }
    enqueue(all, method); /* untimed, so that the ranks start in step */
    for (int rank = 0; rank < ranks; rank++)
        MUST(cudaEventRecord(starts[rank], all->streams[rank]));
    for (int i = 0; i < operations; i++)
        enqueue(all, method);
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
        check_output(all, rank, all->operation.bytes, key);
    }
    p2p_verify_counts counts = take_counts(all);
    MUST(counts.wrong || counts.stalled);
    return slowest_ms * 1e3 / operations;
}

/* As nccl-tests times it: no gate, so the host's time to launch counts too. */
static double ungated_sample_us(split_ranks *all, int method)
{
    int operations = operations_for(all);
    double start = omp_get_wtime();
    for (int i = 0; i < operations; i++)
        enqueue(all, method);
    MUST(cudaDeviceSynchronize());
    return (omp_get_wtime() - start) * 1e6 / operations;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_us(split_ranks *all, int method, double (*sample)(split_ranks *, int))
{
    if (!p2p_all_reduce_fits((p2p_all_reduce_algorithm)method, all->operation.ranks,
                             all->operation.bytes))
        return NAN;
    enqueue(all, method); /* NCCL connects on first use, which would block behind a gate */
    MUST(cudaDeviceSynchronize());
    double us[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        us[i] = sample(all, method);
    qsort(us, SAMPLES, sizeof *us, ascending);
    return us[SAMPLES / 2];
}

static void compare(int ranks)
{
    split_ranks all = open_ranks(ranks, LARGEST);
    char sms[16];
    (void)snprintf(sms, sizeof sms, "%d", all.operation.sms);
    setenv("NCCL_MAX_CTAS", sms, 1);
    all.operation.sms = (all.operation.sms + 1) / 2;
    MUST(nccl.CommInitAll(nccl.communicators, ranks, (const int[MAX_RANKS]){0}));
    for (size_t bytes = 1 << 10; bytes <= LARGEST; bytes *= 2) {
        double us[NCCL + 1];
        all.operation.bytes = bytes;
        for (int method = 0; method <= NCCL; method++)
            us[method] = median_us(&all, method, sample_us);
        printf("%d,%s,%zu,%.2f,%.2f,%.2f,%.2f,%.2f\n", ranks, sms, bytes, us[0], us[1], us[2],
               us[NCCL], median_us(&all, NCCL, ungated_sample_us));
    }
    for (int rank = 0; rank < ranks; rank++)
        MUST(nccl.CommDestroy(nccl.communicators[rank]));
    close_ranks(&all);
}

int main(int argc, char **argv)
{
    if (argc < 2 || strtol(argv[1], NULL, 10) < 2 || strtol(argv[1], NULL, 10) > MAX_RANKS) {
        (void)fprintf(stderr, "usage: versus-nccl RANKS [LIBNCCL], with 2 to %d ranks\n",
                      MAX_RANKS);
        return 2;
    }
    int ranks = (int)strtol(argv[1], NULL, 10), version;
    setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 1);
    start_gpu();
    load_nccl(argc > 2 ? argv[2] : "libnccl.so.2");
    MUST(nccl.GetVersion(&version));
    must(version >= 23000, "finding NCCL 2.30 or later", __LINE__);
    MUST(cudaHostAlloc((void **)&gates, MAX_RANKS * sizeof *gates, cudaHostAllocMapped));
    memset(gates, 0, MAX_RANKS * sizeof *gates);
    for (int rank = 0; rank < ranks; rank++) {
        MUST(cudaEventCreate(&starts[rank]));
        MUST(cudaEventCreate(&ends[rank]));
    }
    printf("ranks,sms,bytes,one_shot_us,two_shot_us,direct_us,nccl_us,nccl_ungated_us\n");
    compare(ranks);
    return EXIT_SUCCESS;
}
