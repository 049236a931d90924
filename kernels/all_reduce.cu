/* All-reduce by peer loads and stores. Nothing here is an atomic, so it is as right across PCIe as
 * across NVLink. Every rank adds in rank order, or takes the sum from the one rank that made it, so
 * all get the same bits.
 *
 * Small sizes travel as packets: two 8-byte words, each a float beside the operation's flag. A
 * relaxed access of 8 bytes at system scope is indivisible, so a word that shows the flag also
 * holds its float, and no fence is needed. Operations use the two halves of the inboxes in turn.
 * That is enough: no rank ends an operation before all have begun it, and so have finished reading
 * the half that the next one overwrites.
 *
 * Large sizes go straight between inputs and outputs, between two barriers that release and acquire
 * at system scope. */
#include "all_reduce.h"
#include "device.cuh"

enum {
    MIN_THREADS = 128, /* a barrier needs one for each rank */
    MAX_THREADS = 1024,
    BATCH = 8,             /* loads that a thread has in flight */
    LINE_PACKETS = 8,      /* 128 bytes */
    POLLS_PER_CLOCK = 1024 /* the timer is slow to read */
};

/* What the kernels get. A launch takes longer with large arguments, so there are two sizes. */
template <int MaxRanks> struct arguments {
    char *buffers[MaxRanks];
    size_t input_offset, output_offset, bytes;
    int64_t timeout_ns;
    p2p_verify_counts *counts;
    int rank, ranks;
    unsigned flag, inbox_offset;
};

/* Without this, indexing `buffers` would copy the arguments to each thread's stack. */
#if __CUDA_ARCH__ >= 700
#define IN_PLACE const __grid_constant__
#else
#define IN_PLACE const
#endif

#if __CUDA_ARCH__ >= 700
/* The next kernel of the stream may start its blocks while this one runs, which hides the launch.
 * Each touches no memory until its predecessor has ended. */
static __device__ __forceinline__ void follow_previous_kernel(void)
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* Bounds one thread's waits. */
struct wait_limit {
    int64_t timeout_ns;
    p2p_verify_counts *counts;
    unsigned polls = 0;
    int64_t deadline = 0;

    __device__ __forceinline__ bool has_run_out()
    {
        if (++polls % POLLS_PER_CLOCK != 0)
            return false;
        if (deadline == 0)
            deadline = now_ns() + timeout_ns;
        volatile unsigned long long *stalled = &counts->stalled;
        if (now_ns() <= deadline && !*stalled)
            return false;
        *stalled = 1;
        return true;
    }
};

struct alignas(16) packet {
    uint64_t low, high;

    static __device__ __forceinline__ packet of(float2 data, unsigned flag)
    {
        uint64_t top = (uint64_t)flag << 32;
        return {top | __float_as_uint(data.x), top | __float_as_uint(data.y)};
    }
    __device__ __forceinline__ bool has(unsigned flag) const
    {
        return (unsigned)(low >> 32) == flag && (unsigned)(high >> 32) == flag;
    }
    __device__ __forceinline__ float2 data() const
    {
        return {__uint_as_float((unsigned)low), __uint_as_float((unsigned)high)};
    }
};

static __device__ __forceinline__ void push(packet *to, packet p)
{
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(p.low), "l"(p.high));
}

static __device__ __forceinline__ packet poll(const packet *from)
{
    packet p;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(p.low), "=l"(p.high)
                 : "l"(from));
    return p;
}

/* Polls from[i * stride] for each packet that lacks the flag, until all have it. */
template <int Count>
static __device__ __forceinline__ bool receive(packet (&packets)[Count], const packet *from,
                                               unsigned stride, unsigned flag, wait_limit &waits)
{
    for (;;) {
#pragma unroll
        for (int i = 0; i < Count; i++)
            if (!packets[i].has(flag))
                packets[i] = poll(from + i * stride);
        bool complete = true;
#pragma unroll
        for (int i = 0; i < Count; i++)
            complete &= packets[i].has(flag);
        if (complete || waits.has_run_out())
            return complete;
    }
}

/* One rank's view of an operation that sends packets. */
template <int MaxRanks> struct exchange {
    static constexpr int GROUP = MaxRanks < BATCH ? MaxRanks : BATCH;
    const arguments<MaxRanks> &op;
    const float2 *input = (const float2 *)(op.buffers[op.rank] + op.input_offset);
    float2 *output = (float2 *)(op.buffers[op.rank] + op.output_offset);
    unsigned packets = (unsigned)(op.bytes / sizeof(float2));
    unsigned first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
    wait_limit waits = {op.timeout_ns, op.counts};

    __device__ __forceinline__ packet *inbox(int rank) const
    {
        return (packet *)(op.buffers[rank] + op.inbox_offset);
    }

    /* Each rank starts with its successor, so that they do not all push to one at a time. */
    __device__ __forceinline__ int peer(int distance) const
    {
        return op.rank + distance - (op.rank + distance >= op.ranks ? op.ranks : 0);
    }

    __device__ __forceinline__ void push_to_all(unsigned slot, float2 data) const
    {
#pragma unroll GROUP
        for (int distance = 1; distance < MaxRanks; distance++)
            if (distance < op.ranks)
                push(inbox(peer(distance)) + slot, packet::of(data, op.flag));
    }

    /* Adds this rank's term to those that the others push to slot + rank * stride. */
    __device__ __forceinline__ bool sum(float2 own, unsigned slot, unsigned stride, float2 *total)
    {
        *total = {0, 0};
        for (int base = 0; base < MaxRanks && base < op.ranks; base += GROUP) {
            packet terms[GROUP];
#pragma unroll
            for (int i = 0; i < GROUP; i++)
                terms[i] =
                    packet::of({0, 0}, base + i == op.rank || base + i >= op.ranks ? op.flag : 0);
            if (!receive(terms, inbox(op.rank) + slot + base * stride, stride, op.flag, waits))
                return false;
#pragma unroll
            for (int i = 0; i < GROUP; i++) {
                float2 term = base + i == op.rank ? own : terms[i].data();
                *total = {total->x + term.x, total->y + term.y};
            }
        }
        return true;
    }
};
#endif

template <int MaxRanks>
static __global__ void __launch_bounds__(MAX_THREADS, 1) one_shot(IN_PLACE arguments<MaxRanks> op)
{
#if __CUDA_ARCH__ >= 700
    exchange<MaxRanks> own = {op};
    follow_previous_kernel();
    for (unsigned i = own.first; i < own.packets; i += own.step)
        own.push_to_all(op.rank * own.packets + i, own.input[i]);
    for (unsigned i = own.first; i < own.packets; i += own.step) {
        float2 total;
        if (!own.sum(own.input[i], i, own.packets, &total))
            return;
        own.output[i] = total;
    }
#endif
}

/* An inbox holds each rank's terms of this rank's slice, and then the sums of all slices. */
template <int MaxRanks>
static __global__ void __launch_bounds__(MAX_THREADS, 1)
    two_shot(IN_PLACE arguments<MaxRanks> op, unsigned slice)
{
#if __CUDA_ARCH__ >= 700
    constexpr int DEPTH = 4;
    exchange<MaxRanks> own = {op};
    unsigned begin = op.rank * slice, end = min(begin + slice, own.packets),
             sums = op.ranks * slice;
    auto is_others = [&](unsigned i) { return i < own.packets && (i < begin || i >= end); };
    follow_previous_kernel();

    for (unsigned start = own.first; start < own.packets; start += DEPTH * own.step) {
        float2 terms[DEPTH];
#pragma unroll
        for (unsigned k = 0, i = start; k < DEPTH; k++, i += own.step)
            if (is_others(i))
                terms[k] = own.input[i];
#pragma unroll
        for (unsigned k = 0, i = start; k < DEPTH; k++, i += own.step)
            if (is_others(i))
                push(own.inbox(i / slice) + begin + i % slice, packet::of(terms[k], op.flag));
    }

    /* Warps take turns among the blocks, so that even a small slice is spread over all SMs. */
    unsigned warp = threadIdx.x / 32 * gridDim.x + blockIdx.x;
    for (unsigned i = begin + warp * 32 + threadIdx.x % 32; i < end; i += own.step) {
        float2 total;
        if (!own.sum(own.input[i], i - begin, slice, &total))
            return;
        own.push_to_all(sums + i, total);
        own.output[i] = total;
    }

    for (unsigned start = own.first; start < own.packets; start += DEPTH * own.step) {
        packet totals[DEPTH];
#pragma unroll
        for (unsigned k = 0, i = start; k < DEPTH; k++, i += own.step)
            totals[k] = packet::of({0, 0}, is_others(i) ? 0 : op.flag);
        if (!receive(totals, own.inbox(op.rank) + sums + start, own.step, op.flag, own.waits))
            return;
#pragma unroll
        for (unsigned k = 0, i = start; k < DEPTH; k++, i += own.step)
            if (is_others(i))
                own.output[i] = totals[k].data();
    }
#endif
}

#if __CUDA_ARCH__ >= 700
/* Waits for the block of the same index on every rank. What any of them did before is then visible
 * to all threads of this one. An operation has two barriers, so a flag is seen before it changes.
 */
template <int MaxRanks>
static __device__ __forceinline__ bool barrier(const arguments<MaxRanks> &op, int which)
{
    bool passed = true;
    __syncthreads();
    if (threadIdx.x < op.ranks) {
        size_t flags = P2P_ALL_REDUCE_INBOX_BYTES + (blockIdx.x * 2 + which) * 512;
        unsigned *theirs = (unsigned *)(op.buffers[threadIdx.x] + flags) + op.rank, seen;
        const unsigned *mine = (const unsigned *)(op.buffers[op.rank] + flags) + threadIdx.x;
        asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(theirs), "r"(op.flag) : "memory");
        wait_limit waits = {op.timeout_ns, op.counts};
        do
            asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(seen) : "l"(mine) : "memory");
        while (seen != op.flag && !waits.has_run_out());
        passed = seen == op.flag;
    }
    return __syncthreads_and(passed);
}

/* Calls reduce(index, end) for this rank's slice. Each call takes the vectors at index + k *
 * blockDim.x, for k below Depth, that lie before the end. */
template <int Depth, int MaxRanks, typename Reduce>
static __device__ __forceinline__ void between_barriers(const arguments<MaxRanks> &op, size_t slice,
                                                        Reduce reduce)
{
    size_t end = min((op.rank + 1) * slice, op.bytes / sizeof(float4)), tile = blockDim.x * Depth;
    follow_previous_kernel();
    if (!barrier(op, 0))
        return;
    for (size_t start = op.rank * slice + blockIdx.x * tile; start < end; start += gridDim.x * tile)
        reduce(start + threadIdx.x, end);
    barrier(op, 1);
}
#endif

template <int MaxRanks> constexpr int DIRECT_DEPTH = MaxRanks < BATCH ? BATCH / MaxRanks : 1;

template <int MaxRanks>
static __global__ void __launch_bounds__(MAX_THREADS, 1)
    direct(IN_PLACE arguments<MaxRanks> op, size_t slice)
{
#if __CUDA_ARCH__ >= 700
    constexpr int DEPTH = DIRECT_DEPTH<MaxRanks>, GROUP = BATCH / DEPTH;
    between_barriers<DEPTH>(op, slice, [&](size_t index, size_t end) {
        float4 totals[DEPTH] = {};
        for (int base = 0; base < MaxRanks && base < op.ranks; base += GROUP) {
            float4 terms[BATCH] = {};
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                size_t at = index + i % DEPTH * blockDim.x;
                int rank = base + i / DEPTH;
                if (rank < op.ranks && at < end)
                    terms[i] = __ldcg((const float4 *)(op.buffers[rank] + op.input_offset) + at);
            }
#pragma unroll
            for (int i = 0; i < BATCH; i++) {
                float4 &total = totals[i % DEPTH], term = terms[i];
                total = {total.x + term.x, total.y + term.y, total.z + term.z, total.w + term.w};
            }
        }
#pragma unroll GROUP
        for (int rank = 0; rank < MaxRanks; rank++)
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                if (size_t at = index + k * blockDim.x; rank < op.ranks && at < end)
                    __stcg((float4 *)(op.buffers[rank] + op.output_offset) + at, totals[k]);
    });
#endif
}

enum {
    SWITCH_DEPTH = 4
};

/* The inputs are written, and the outputs read, by other kernels through the ranks' own mappings,
 * and a kernel's end orders those aliases. The barriers are as above. */
static __global__ void __launch_bounds__(MAX_THREADS, 1)
    in_switch(IN_PLACE arguments<P2P_ALL_REDUCE_MAX_RANKS> op, size_t slice, char *multicast)
{
#ifdef P2P_HAS_MULTIMEM
    between_barriers<SWITCH_DEPTH>(op, slice, [&](size_t index, size_t end) {
        float4 totals[SWITCH_DEPTH];
#pragma unroll
        for (int k = 0; k < SWITCH_DEPTH; k++)
            if (size_t at = index + k * blockDim.x; at < end)
                totals[k] = multimem_sum((const float4 *)(multicast + op.input_offset) + at);
#pragma unroll
        for (int k = 0; k < SWITCH_DEPTH; k++)
            if (size_t at = index + k * blockDim.x; at < end)
                multimem_store((float4 *)(multicast + op.output_offset) + at, totals[k]);
    });
#endif
}

static size_t divide_up(size_t amount, size_t parts)
{
    return (amount + parts - 1) / parts;
}

/* Spreads so many threads' work over the SMs, in whole warps. */
static launch_shape shape_for(const p2p_all_reduce &op, size_t threads)
{
    unsigned each = (unsigned)min(max(divide_up(threads, op.sms * 32) * 32, (size_t)MIN_THREADS),
                                  (size_t)MAX_THREADS);
    return {(unsigned)min(divide_up(threads, each), (size_t)op.sms), each, false, true};
}

template <int MaxRanks>
static arguments<MaxRanks> arguments_of(const p2p_all_reduce &op, p2p_verify_counts *counts)
{
    arguments<MaxRanks> given = {{},     op.input_offset, op.output_offset, op.bytes, op.timeout_ns,
                                 counts, op.rank,         op.ranks};
    for (int rank = 0; rank < op.ranks; rank++)
        given.buffers[rank] = op.buffers[rank];
    given.flag = (unsigned)(op.sequence % UINT32_MAX) + 1; /* never the 0 of a new buffer */
    given.inbox_offset = (unsigned)(op.sequence % 2 * P2P_ALL_REDUCE_INBOX_BYTES / 2);
    return given;
}

/* A rank's share of so many items, in whole lines. */
static size_t slice_of(const p2p_all_reduce &op, size_t items)
{
    return divide_up(items, op.ranks * LINE_PACKETS) * LINE_PACKETS;
}

template <int MaxRanks>
static cudaError_t launch_for(cudaStream_t stream, const p2p_all_reduce &op,
                              p2p_verify_counts *counts)
{
    arguments<MaxRanks> given = arguments_of<MaxRanks>(op, counts);
    size_t packets = op.bytes / sizeof(float2), vectors = slice_of(op, op.bytes / sizeof(float4));
    switch (op.algorithm) {
    case P2P_ALL_REDUCE_ONE_SHOT:
        return launch<one_shot<MaxRanks>, 70>(stream, shape_for(op, packets), given);
    case P2P_ALL_REDUCE_TWO_SHOT:
        return launch<two_shot<MaxRanks>, 70>(stream, shape_for(op, packets), given,
                                              slice_of(op, packets));
    case P2P_ALL_REDUCE_DIRECT:
        return launch<direct<MaxRanks>, 70>(
            stream, shape_for(op, divide_up(vectors, DIRECT_DEPTH<MaxRanks>)), given, vectors);
    default:
        return launch<in_switch, MULTIMEM_ARCHITECTURE>(
            stream, shape_for(op, divide_up(vectors, SWITCH_DEPTH)),
            arguments_of<P2P_ALL_REDUCE_MAX_RANKS>(op, counts), vectors, op.multicast);
    }
}

cudaError_t p2p_launch_all_reduce(cudaStream_t stream, const p2p_all_reduce *operation,
                                  p2p_verify_counts *counts)
{
    if (operation->ranks <= 2)
        return launch_for<2>(stream, *operation, counts);
    if (operation->ranks <= 4)
        return launch_for<4>(stream, *operation, counts);
    if (operation->ranks <= 8)
        return launch_for<8>(stream, *operation, counts);
    return launch_for<P2P_ALL_REDUCE_MAX_RANKS>(stream, *operation, counts);
}
