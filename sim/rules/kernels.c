/* The simulator's table of kernels. An entry defines one launcher of kernels.h: its name, its
 * parameters and arguments after the stream, and its sim_work. The rules, the timing and the effect
 * on memory all follow from that. A launcher without an entry is a link error. */
#include "sim/rules/rules.h"

#define EXPAND(...) __VA_ARGS__

/* The split GPU runs the real kernel, which the linker calls __real_NAME. */
#ifdef SIM_SPLIT
#define QUEUE(real, arguments) real(stream, EXPAND arguments)
#else
#define QUEUE(real, arguments) sim_backend_submit(stream, &work)
#endif

#define KERNEL(name, parameters, arguments, ...)                                 \
    __typeof__(name) __real_##name;                                              \
    cudaError_t name(cudaStream_t stream, EXPAND parameters)                     \
    {                                                                            \
        sim_work work = {__VA_ARGS__};                                           \
        cudaError_t error;                                                       \
        return SIM_CALL(SIM_NEEDS_CONTEXT,                                       \
                        sim_admit_launch(__COUNTER__, &stream, &work, &error)    \
                            ? sim_finish_launch(QUEUE(__real_##name, arguments)) \
                            : error);                                            \
    }

static p2p_span with_key(p2p_span span, uint64_t key)
{
    span.key = key;
    return span;
}

static sim_operand own_range(const p2p_all_reduce *op, size_t offset)
{
    bool multicast = op->algorithm == P2P_ALL_REDUCE_MULTICAST;
    if (op->rank < 0 || op->rank >= P2P_MIN(op->ranks, P2P_ALL_REDUCE_MAX_RANKS))
        return (sim_operand){0};
    char *base = multicast ? op->multicast : op->buffers[op->rank];
    return (sim_operand){{.at = base + offset, .bytes = op->bytes}, .multicast = multicast};
}

#ifdef SIM_SPLIT
/* The devices of a split GPU share its SMs. Half of a share is for the next operation's blocks. */
static const p2p_all_reduce *within_share(const p2p_all_reduce *op, p2p_all_reduce *copy)
{
    int sms = 0;
    sim_backend_attribute(0, cudaDevAttrMultiProcessorCount, &sms);
    *copy = *op;
    copy->sms = P2P_MAX(1, P2P_MIN(op->sms, P2P_MIN(sms / op->ranks, sim_split_sms()) / 2));
    return copy;
}
#endif

// clang-format off
KERNEL(p2p_launch_gate, (p2p_gate *gate, uint32_t ticket, int64_t timeout_ns),
       (gate, ticket, timeout_ns),
       .kind = SIM_GATE, .from.span = {.at = gate, .bytes = sizeof *gate}, .value = ticket,
       .timeout_ns = timeout_ns, .alignment = 4, .misused = timeout_ns <= 0)

KERNEL(p2p_launch_write, (p2p_span to, int sms), (to, sms),
       .kind = SIM_LOAD_STORE, .to.span = to, .sms = sms, .takes_rows = true)

KERNEL(p2p_launch_read, (p2p_span from, uint64_t added, int sms, p2p_verify_counts *counts),
       (from, added, sms, counts),
       .kind = SIM_LOAD_STORE, .from.span = from, .value = added, .sms = sms, .counts = counts,
       .takes_rows = true)

KERNEL(p2p_launch_duplex,
       (p2p_span to, p2p_span from, unsigned passes, size_t in_flight, p2p_verify_counts *counts),
       (to, from, passes, in_flight, counts),
       .kind = SIM_LOAD_STORE, .to.span = to, .from.span = from, .count = passes,
       .in_flight = in_flight, .counts = counts,
       .misused = to.bytes != from.bytes || passes == 0 || in_flight == 0)

KERNEL(p2p_launch_tma_write, (p2p_span to, int sms), (to, sms),
       .kind = SIM_LOAD_STORE, .to.span = to, .sms = sms, .architecture = 90)

KERNEL(p2p_launch_tma_read, (p2p_span from, int sms, p2p_verify_counts *counts),
       (from, sms, counts),
       .kind = SIM_LOAD_STORE, .from.span = from, .sms = sms, .counts = counts, .architecture = 90)

KERNEL(p2p_launch_multicast, (p2p_span to), (to),
       .kind = SIM_LOAD_STORE, .to = {to, .multicast = true}, .architecture = 90,
       .misused = to.bytes % 16)

KERNEL(p2p_launch_multicast_reduce, (p2p_span from, unsigned members, p2p_verify_counts *counts),
       (from, members, counts),
       .kind = SIM_LOAD_STORE, .from = {from, .multicast = true}, .members = members,
       .counts = counts, .architecture = 90, .misused = from.bytes % 8)

KERNEL(p2p_launch_atomic_add, (p2p_span to, unsigned times), (to, times),
       .kind = SIM_ATOMIC_ADD, .to.span = to, .count = times, .architecture = 60,
       .misused = to.bytes % 8)

KERNEL(p2p_launch_chase,
       (p2p_span from, unsigned count, p2p_verify_counts *counts, p2p_trace *trace),
       (from, count, counts, trace),
       .kind = SIM_CHASE, .from.span = from, .count = count, .counts = counts, .trace = trace)

KERNEL(p2p_launch_tma_chase,
       (p2p_span from, unsigned count, p2p_verify_counts *counts, p2p_trace *trace),
       (from, count, counts, trace),
       .kind = SIM_CHASE, .from.span = from, .count = count, .counts = counts, .trace = trace,
       .architecture = 90, .misused = from.bytes % 16)

KERNEL(p2p_launch_atomic_chain,
       (p2p_span to, unsigned count, p2p_verify_counts *counts, p2p_trace *trace),
       (to, count, counts, trace),
       .kind = SIM_ATOMIC_CHAIN, .to.span = to, .count = count, .counts = counts, .trace = trace,
       .architecture = 60)

KERNEL(p2p_launch_pingpong,
       (p2p_span mine, p2p_span theirs, unsigned count, int64_t timeout_ns,
        p2p_verify_counts *counts, p2p_trace *trace),
       (mine, theirs, count, timeout_ns, counts, trace),
       .kind = SIM_PINGPONG, .to.span = theirs, .from.span = mine, .count = count,
       .timeout_ns = timeout_ns, .counts = counts, .trace = trace, .misused = timeout_ns <= 0)

KERNEL(p2p_launch_write_terms, (p2p_span to, int rank, int ranks), (to, rank, ranks),
       .kind = SIM_LOAD_STORE, .to.span = with_key(to, sim_term_key(to.key, rank, ranks)),
       .alignment = 16, .misused = to.bytes % 4 || rank < 0 || rank >= ranks)

KERNEL(p2p_launch_read_sums, (p2p_span from, int ranks, p2p_verify_counts *counts),
       (from, ranks, counts),
       .kind = SIM_LOAD_STORE, .from.span = with_key(from, sim_sum_key(from.key, ranks)),
       .counts = counts, .alignment = 16, .misused = from.bytes % 4 || ranks < 1)

KERNEL(p2p_launch_all_reduce, (const p2p_all_reduce *op, p2p_verify_counts *counts),
       (within_share(op, &(p2p_all_reduce){0}), counts),
       .kind = SIM_COLLECTIVE, .from = own_range(op, op->input_offset),
       .to = own_range(op, op->output_offset), .sms = op->sms, .timeout_ns = op->timeout_ns,
       .collective = {SIM_SUM, op->algorithm, op->rank, op->ranks, .sequence = op->sequence,
                      .operation = op},
       .counts = counts, .alignment = 16,
       .architecture = op->algorithm == P2P_ALL_REDUCE_MULTICAST ? 90 : 70)
// clang-format on

_Static_assert(__COUNTER__ < 64,
               "sim_device.loaded_kernels has a bit for each kernel and for NCCL");
