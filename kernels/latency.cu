/* Kernels that make one access at a time and trace how long each took. Loads are volatile and
 * atomics have system scope: a plain load could be answered by a cache on this side of the link. */
#include "bulk.cuh"

/* One word of each 128-byte line, so that no load is served by its predecessor's. */
enum {
    STRIDE_WORDS = 16
};
/* An SM's turn is one access that warms its TLB and at least three that are traced. */
enum {
    MIN_TURN = 4
};

/* The cycle counter, read only once `value` has arrived. */
static __device__ __forceinline__ unsigned cycles_after(uint64_t value)
{
    unsigned cycles;
    asm volatile("{ .reg .pred p;\n"
                 "setp.eq.u64 p, %1, 0;\n"
                 "@p mov.u32 %0, %%clock;\n"
                 "@!p mov.u32 %0, %%clock; }"
                 : "=r"(cycles)
                 : "l"(value)
                 : "memory");
    return cycles;
}

struct load_next {
    static constexpr int architecture = 0;
    /* The word that access number `i` goes to, and what it should hold. */
    static __device__ __forceinline__ uint64_t *target(const p2p_span &span, unsigned i,
                                                       uint64_t *expected)
    {
        size_t word = (size_t)i * STRIDE_WORDS % (span.bytes / 8);
        *expected = p2p_pattern_word(span.key, word);
        return (uint64_t *)span.at + word;
    }
    static __device__ __forceinline__ uint64_t access(uint64_t *word)
    {
        uint64_t seen;
        asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(seen) : "l"(word) : "memory");
        return seen;
    }
};

#if __CUDA_ARCH__ >= 900
static __shared__ vector fetched;
static __shared__ uint64_t arrival;
#endif

/* Bulk copies never pass through L1. */
struct bulk_load_next {
    static constexpr int architecture = 90;
    unsigned phase = 0;

    __device__ bulk_load_next()
    {
#if __CUDA_ARCH__ >= 900
        init_barrier(shared_address(&arrival));
#endif
    }
    /* The barrier is armed here, outside the timed span. */
    __device__ __forceinline__ uint64_t *target(const p2p_span &span, unsigned i,
                                                uint64_t *expected)
    {
#if __CUDA_ARCH__ >= 900
        fence_for_copy_unit();
        expect_bytes(shared_address(&arrival), sizeof fetched);
#endif
        return load_next::target(span, i, expected);
    }
    __device__ __forceinline__ uint64_t access(uint64_t *word)
    {
        uint64_t seen = 0;
#if __CUDA_ARCH__ >= 900
        start_bulk_read(&fetched, word, sizeof fetched, shared_address(&arrival));
        wait_for_phase(shared_address(&arrival), phase);
        phase ^= 1;
        seen = fetched.x;
#endif
        return seen;
    }
};

struct add_one {
    static constexpr int architecture = 60;
    static __device__ __forceinline__ uint64_t *target(const p2p_span &span, unsigned i,
                                                       uint64_t *expected)
    {
        *expected = p2p_pattern_word(span.key, 0) + i;
        return (uint64_t *)span.at;
    }
    static __device__ __forceinline__ uint64_t access(uint64_t *word)
    {
        uint64_t seen = 0;
#if __CUDA_ARCH__ >= 600
        asm volatile("atom.sys.global.add.u64 %0, [%1], 1;" : "=l"(seen) : "l"(word) : "memory");
#endif
        return seen;
    }
};

static __device__ void wait_for_turn(const p2p_trace *trace, unsigned turn)
{
    while (*(const volatile unsigned *)&trace->turn != turn) {
#if __CUDA_ARCH__ >= 700
        __nanosleep(200); /* so that waiting blocks do not load the L2 that is being timed */
#endif
    }
}

/* Latency depends on where the SM sits, so every SM takes a turn. Turns follow the order in
 * which blocks start, which cannot deadlock however few of them are resident. */
template <typename Access>
static __global__ void take_turns(p2p_span span, unsigned count, p2p_verify_counts *counts,
                                  p2p_trace *trace)
{
    long long started = clock64();
    unsigned turn = atomicAdd(&trace->tickets, 1);
    unsigned first = turn * count / gridDim.x, end = (turn + 1) * count / gridDim.x;
    Access method;
    wait_for_turn(trace, turn);
#pragma unroll 1
    for (unsigned i = first; i < end; i++) {
        uint64_t expected, *word = method.target(span, i, &expected);
        unsigned before = cycles_after((uint64_t)word ^ expected);
        uint64_t seen = method.access(word);
        unsigned after = cycles_after(seen);
        if (i != first)
            trace->cycles[i - turn - 1] = after - before;
        if (seen != expected)
            count_wrong(counts, word - (uint64_t *)span.at, seen ^ expected);
    }
    atomicAdd(&counts->checked, 8ull * (end - first));
    atomicAdd(&trace->turn, 1);
    if (turn == 0) {
        wait_for_turn(trace, gridDim.x);
        trace->count = count - gridDim.x;
        trace->span_cycles = clock64() - started;
    }
}

template <typename Access>
static cudaError_t launch_turns(cudaStream_t stream, p2p_span span, unsigned count,
                                p2p_verify_counts *counts, p2p_trace *trace)
{
    int device, sms;
    if (cudaError_t error = cudaGetDevice(&device))
        return error;
    if (cudaError_t error = cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, device))
        return error;
    unsigned blocks = max(1u, min((unsigned)sms, count / MIN_TURN));
    return launch<take_turns<Access>, Access::architecture>(stream, {blocks, 1, false}, span, count,
                                                            counts, trace);
}

cudaError_t p2p_launch_chase(cudaStream_t stream, p2p_span from, unsigned count,
                             p2p_verify_counts *counts, p2p_trace *trace)
{
    return launch_turns<load_next>(stream, from, count, counts, trace);
}

cudaError_t p2p_launch_tma_chase(cudaStream_t stream, p2p_span from, unsigned count,
                                 p2p_verify_counts *counts, p2p_trace *trace)
{
    return launch_turns<bulk_load_next>(stream, from, count, counts, trace);
}

cudaError_t p2p_launch_atomic_chain(cudaStream_t stream, p2p_span to, unsigned count,
                                    p2p_verify_counts *counts, p2p_trace *trace)
{
    return launch_turns<add_one>(stream, to, count, counts, trace);
}

/* Polls until the word is no longer *seen. The timer is slow to read, so it is read seldom. */
static __device__ __forceinline__ bool await_change(uint64_t *word, uint64_t *seen,
                                                    int64_t timeout_ns)
{
    uint64_t last = *seen;
    int64_t deadline = 0;
    for (unsigned polls = 1; (*seen = load_next::access(word)) == last; polls++) {
        if (polls % 1024 != 0)
            continue;
        if (deadline == 0)
            deadline = now_ns() + timeout_ns;
        else if (now_ns() > deadline)
            return false;
    }
    return true;
}

/* Each side polls its own memory and stores across the link, as collective libraries do. The
 * flag is the whole message, so it needs neither atomics nor fences. */
static __global__ void pingpong(p2p_span mine, p2p_span theirs, unsigned count, int64_t timeout_ns,
                                p2p_verify_counts *counts, p2p_trace *trace)
{
    long long started = clock64();
    volatile uint64_t *flag = (uint64_t *)theirs.at;
    uint64_t seen = p2p_pattern_word(mine.key, 0);
    unsigned before = 0;
    for (unsigned i = 1; i <= count; i++) {
        uint64_t message = p2p_pattern_word(theirs.key, i),
                 expected = p2p_pattern_word(mine.key, i);
        if (trace)
            *flag = message;
        if (!await_change((uint64_t *)mine.at, &seen, timeout_ns)) {
            atomicAdd(&counts->stalled, 1);
            return;
        }
        if (!trace)
            *flag = message;
        unsigned after = cycles_after(seen);
        if (trace && i > 1) /* the first trip includes waiting for the other kernel to start */
            trace->cycles[i - 2] = after - before;
        before = after;
        if (seen != expected)
            count_wrong(counts, 0, seen ^ expected);
    }
    atomicAdd(&counts->checked, 8ull * count);
    if (trace) {
        trace->count = count - 1;
        trace->span_cycles = clock64() - started;
    }
}

cudaError_t p2p_launch_pingpong(cudaStream_t stream, p2p_span mine, p2p_span theirs, unsigned count,
                                int64_t timeout_ns, p2p_verify_counts *counts, p2p_trace *trace)
{
    return launch<pingpong>(stream, {1, 1, false}, mine, theirs, count, timeout_ns, counts, trace);
}
