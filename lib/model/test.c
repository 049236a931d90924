#include "model/test.h"

#include <strings.h>

const char *const p2p_unit_names[] = {"GB/s", "Gop/s", "ns", NULL};
const char *const p2p_scope_names[] = {"peer", "host", "local", "network", NULL};
const char *const p2p_profile_names[] = {"quick", "default", "full", NULL};

static const p2p_pattern pattern_pairs = {.alone = true};
static const p2p_pattern pattern_sm_sweep = {.sweeps_sms = true};
static const p2p_pattern pattern_loaded = {.loaded = true};
static const p2p_pattern pattern_bidir = {.two_way = true};
static const p2p_pattern pattern_duplex = {.two_way = true, .one_executor = true};
static const p2p_pattern pattern_fan_in = {.concurrent = true, .hub = P2P_HUB_DST};
static const p2p_pattern pattern_fan_out = {.concurrent = true, .hub = P2P_HUB_SRC};
static const p2p_pattern pattern_all_to_all = {.concurrent = true, .partners = P2P_PARTNERS_ALL};
static const p2p_pattern pattern_ring = {.concurrent = true, .partners = P2P_PARTNERS_NEXT};
static const p2p_pattern pattern_bisection = {.concurrent = true,
                                              .partners = P2P_PARTNERS_OPPOSITE};
static const p2p_pattern pattern_all_host = {.concurrent = true, .with_host = true};
static const p2p_pattern pattern_all_host_bidir = {
    .concurrent = true, .with_host = true, .two_way = true};
static const p2p_pattern pattern_whole_memory = {.whole_memory = true};
static const p2p_pattern pattern_collective = {.collective = true};
static const p2p_pattern pattern_custom = {.concurrent = true, .user_defined = true};
static const p2p_pattern pattern_multicast = {.multicast = true};
static const p2p_pattern pattern_neighbours = {
    .pairings = 1 << P2P_PAIRING_NEXT | 1 << P2P_PAIRING_PREVIOUS | 1 << P2P_PAIRING_QUARTER};
static const p2p_pattern pattern_halves = {.pairings = 1 << P2P_PAIRING_HALF};
static const p2p_pattern pattern_near_and_far = {.pairings =
                                                     1 << P2P_PAIRING_NEXT | 1 << P2P_PAIRING_HALF};

/* Defined in lib/ops. */
extern const p2p_op p2p_op_copy_push, p2p_op_copy_staged, p2p_op_copy_pageable, p2p_op_copy_latency,
    p2p_op_write, p2p_op_read, p2p_op_load_or_store, p2p_op_tma_write, p2p_op_tma_read,
    p2p_op_duplex, p2p_op_atomic_rate, p2p_op_atomic_latency, p2p_op_read_latency, p2p_op_pingpong,
    p2p_op_multicast, p2p_op_copy_2d, p2p_op_tma_latency, p2p_op_multicast_reduce,
    p2p_op_all_memory, p2p_op_all_reduce, p2p_op_nccl_all_reduce, p2p_op_nccl_all_gather,
    p2p_op_nccl_reduce_scatter, p2p_op_nccl_all_to_all, p2p_op_net_send, p2p_op_net_latency;

enum {
    PEER = P2P_SCOPE_PEER,
    HOST = P2P_SCOPE_HOST,
    LOCAL = P2P_SCOPE_LOCAL,
    NETWORK = P2P_SCOPE_NETWORK,
    ANY = PEER | HOST | LOCAL
};

#define TEST(name, op, pattern, scopes, profile, ...)                                              \
    {                                                                                              \
        name, &p2p_op_##op, &pattern_##pattern, scopes, P2P_PROFILE_##profile, .help = __VA_ARGS__ \
    }

const p2p_test p2p_tests[] = {
    TEST("copy_push", copy_push, pairs, ANY, QUICK, "A copy in the source's stream",
         .soak_scopes = PEER, .soaks_only_staged = true),
    TEST("copy_pull", copy_pull, pairs, PEER | HOST, QUICK, "A copy in the destination's stream"),
    TEST("copy_staged", copy_staged, pairs, PEER, DEFAULT,
         "A copy with peer access off, so through the host"),
    TEST("copy_bidir", copy, bidir, PEER | HOST, DEFAULT, "Copies both ways at once",
         .shows_acs = true),
    TEST("write", write, pairs, ANY, QUICK, "A kernel on the source stores", .soak_scopes = HOST),
    TEST("read", read, pairs, ANY, QUICK, "A kernel on the destination loads", .soak_scopes = ANY),
    TEST("write_bidir", write, bidir, PEER, DEFAULT, "Both GPUs store to each other at once"),
    TEST("read_bidir", read, bidir, PEER, DEFAULT, "Both GPUs load from each other at once"),
    TEST("duplex", duplex, duplex, PEER | HOST, DEFAULT,
         "One GPU loads from and stores to the other end at once"),
    TEST("atomic_rate", atomic_rate, pairs, ANY, DEFAULT,
         "System-scope atomic adds on the other end"),
    TEST("copy_latency", copy_latency, pairs, ANY, DEFAULT, "One queued 16-byte copy"),
    TEST("read_latency", read_latency, pairs, ANY, DEFAULT, "One dependent load, there and back"),
    TEST("atomic_latency", atomic_latency, pairs, ANY, DEFAULT,
         "One dependent atomic, there and back"),
    TEST("pingpong", pingpong, pairs, PEER | LOCAL, DEFAULT,
         "Two kernels pass a flag; half a round trip"),
    TEST("tma_read", tma_read, pairs, ANY, FULL, "Bulk asynchronous loads, sm_90 and later"),
    TEST("tma_write", tma_write, pairs, ANY, FULL, "Bulk asynchronous stores, sm_90 and later"),
    TEST("tma_read_bidir", tma_read, bidir, PEER, FULL, "tma_read by both GPUs at once"),
    TEST("tma_write_bidir", tma_write, bidir, PEER, FULL, "tma_write by both GPUs at once"),
    TEST("tma_latency", tma_latency, pairs, ANY, FULL, "One dependent bulk load, there and back"),
    TEST("copy_pageable", copy_pageable, pairs, HOST, FULL,
         "A copy to or from host memory that is not pinned"),
    TEST("copy_2d", copy_2d, pairs, ANY, FULL, "A pitched copy; only the bytes that move count"),
    TEST("loaded_latency", read_latency, loaded, PEER | HOST, FULL,
         "read_latency while a copy saturates the same link"),
    TEST("write_by_sms", write, sm_sweep, ANY, FULL, "write, with more and more SMs"),
    TEST("read_by_sms", read, sm_sweep, ANY, FULL, "read, with more and more SMs"),
    TEST("fan_in", copy_push, fan_in, PEER, FULL, "All GPUs copy to one"),
    TEST("fan_in_kernel", write, fan_in, PEER, FULL, "All GPUs store to one"),
    TEST("fan_in_read", read, fan_in, PEER, FULL, "One GPU loads from all"),
    TEST("fan_out", copy_push, fan_out, PEER, FULL, "One GPU copies to all"),
    TEST("fan_out_kernel", write, fan_out, PEER, DEFAULT, "One GPU stores to all"),
    TEST("fan_out_read", read, fan_out, PEER, FULL, "All GPUs load from one"),
    TEST("all_to_all", copy_push, all_to_all, PEER, FULL, "Every GPU copies to every other",
         .soak_scopes = PEER),
    TEST("all_to_all_kernel", write, all_to_all, PEER, DEFAULT, "Every GPU stores to every other",
         .soak_scopes = PEER),
    TEST("ring", copy_push, ring, PEER, FULL, "Every GPU copies to the next"),
    TEST("ring_kernel", write, ring, PEER, FULL, "Every GPU stores to the next"),
    TEST("bisection", copy_push, bisection, PEER, FULL,
         "The two halves of the machine copy to each other"),
    TEST("bisection_kernel", write, bisection, PEER, FULL,
         "The two halves of the machine store to each other"),
    TEST("all_host", copy, all_host, HOST, DEFAULT,
         "All GPUs copy from the host at once, then to it", .soak_scopes = HOST),
    TEST("all_host_kernel", load_or_store, all_host, HOST, FULL,
         "All GPUs load from the host at once, then store to it", .soak_scopes = HOST),
    TEST("all_host_bidir", copy, all_host_bidir, HOST, FULL,
         "All GPUs copy to and from the host at once"),
    TEST("all_host_bidir_kernel", load_or_store, all_host_bidir, HOST, FULL,
         "All GPUs store to and load from the host at once"),
    TEST("custom", copy, custom, ANY, NONE, "The transfers given with --transfers, all at once"),
    TEST("multicast", multicast, multicast, PEER, DEFAULT,
         "One store reaches all GPUs through NVSwitch"),
    TEST("multicast_reduce", multicast_reduce, multicast, PEER, FULL,
         "One load sums all GPUs' copies through NVSwitch"),
    TEST("all_reduce", all_reduce, collective, PEER, DEFAULT,
         "A sum over all GPUs by our own kernels: what the links allow"),
    TEST("nccl_all_reduce", nccl_all_reduce, collective, PEER | NETWORK, FULL,
         "The installed NCCL's all-reduce: what a job gets"),
    TEST("nccl_all_gather", nccl_all_gather, collective, PEER, FULL, "NCCL's all-gather"),
    TEST("nccl_reduce_scatter", nccl_reduce_scatter, collective, PEER, FULL,
         "NCCL's reduce-scatter"),
    TEST("nccl_all_to_all", nccl_all_to_all, collective, PEER, FULL,
         "NCCL's sends and receives between all GPUs"),
    TEST("net_send", net_send, neighbours, NETWORK, FULL,
         "GPU memory to GPU memory between two nodes"),
    TEST("net_bisection", net_send, halves, NETWORK, FULL,
         "net_send from one half of the nodes to the other, all at once"),
    TEST("net_latency", net_latency, near_and_far, NETWORK, FULL,
         "16 bytes between GPUs of two nodes; half a round trip"),
    TEST("all_memory", all_memory, whole_memory, PEER | LOCAL, FULL,
         "All free memory, written and read back across a link"),
};
const size_t p2p_test_count = P2P_COUNT(p2p_tests);
_Static_assert(P2P_COUNT(p2p_tests) <= 64, "p2p_settings.tests has one bit for each");

const p2p_test *p2p_test_find(const char *name)
{
    for (size_t i = 0; i < p2p_test_count; i++)
        if (strcasecmp(p2p_tests[i].name, name) == 0)
            return &p2p_tests[i];
    return NULL;
}

bool p2p_profile_includes(p2p_profile profile, const p2p_test *test)
{
    return test->profile == profile || test->profile == P2P_PROFILE_QUICK ||
           (test->profile == P2P_PROFILE_DEFAULT && profile == P2P_PROFILE_FULL);
}

p2p_unit p2p_test_unit(const p2p_test *test)
{
    return test->op->unit;
}

bool p2p_test_is_latency(const p2p_test *test)
{
    return p2p_test_unit(test) == P2P_UNIT_NS;
}

bool p2p_test_tells_direction(const p2p_test *test)
{
    return test->pattern->alone && p2p_test_unit(test) == P2P_UNIT_GBS;
}
