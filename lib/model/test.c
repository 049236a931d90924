#include "model/test.h"

#include <strings.h>

const char *const p2p_unit_names[] = {"GB/s", "Gop/s", "ns", NULL};
const char *const p2p_scope_names[] = {"peer", "host", "local", NULL};
const char *const p2p_profile_names[] = {"quick", "default", "full", NULL};

const struct p2p_pattern p2p_old_patterns[] = {
    {.alone = true},
    {.sweeps_sms = true},
    {.loaded = true},
    {.two_way = true},
    {.two_way = true, .one_executor = true},
    {.concurrent = true, .hub = P2P_HUB_DST},
    {.concurrent = true, .hub = P2P_HUB_SRC},
    {.concurrent = true, .partners = P2P_PARTNERS_ALL},
    {.concurrent = true, .partners = P2P_PARTNERS_NEXT},
    {.concurrent = true, .partners = P2P_PARTNERS_OPPOSITE},
    {.concurrent = true, .with_host = true},
    {.concurrent = true, .user_defined = true},
    {.multicast = true}};

/* Defined in lib/ops. */
extern const p2p_op p2p_op_copy_push, p2p_op_copy_staged, p2p_op_copy_pageable, p2p_op_copy_latency,
    p2p_op_write, p2p_op_read, p2p_op_load_or_store, p2p_op_tma_write, p2p_op_tma_read,
    p2p_op_duplex, p2p_op_atomic_rate, p2p_op_atomic_latency, p2p_op_read_latency, p2p_op_pingpong,
    p2p_op_multicast;

enum {
    PEER = P2P_SCOPE_PEER,
    HOST = P2P_SCOPE_HOST,
    LOCAL = P2P_SCOPE_LOCAL,
    ANY = P2P_SCOPE_ALL
};

#define TEST(name, op, pattern, scopes, profile, ...)                             \
    {                                                                             \
        name, &p2p_op_##op, P2P_PATTERN_##pattern, scopes, P2P_PROFILE_##profile, \
            .help = __VA_ARGS__                                                   \
    }

const p2p_test p2p_tests[] = {
    TEST("copy_push", copy_push, PAIRS, ANY, QUICK, "A copy in the source's stream"),
    TEST("copy_pull", copy_pull, PAIRS, PEER | HOST, QUICK, "A copy in the destination's stream"),
    TEST("copy_staged", copy_staged, PAIRS, PEER, DEFAULT,
         "A copy with peer access off, so through the host"),
    TEST("copy_bidir", copy, BIDIR, PEER | HOST, DEFAULT, "Copies both ways at once"),
    TEST("write", write, PAIRS, ANY, QUICK, "A kernel on the source stores"),
    TEST("read", read, PAIRS, ANY, QUICK, "A kernel on the destination loads",
         .soak_scopes = LOCAL),
    TEST("write_bidir", write, BIDIR, PEER, DEFAULT, "Both GPUs store to each other at once"),
    TEST("read_bidir", read, BIDIR, PEER, DEFAULT, "Both GPUs load from each other at once"),
    TEST("duplex", duplex, DUPLEX, PEER | HOST, DEFAULT,
         "One GPU loads from and stores to the other end at once"),
    TEST("atomic_rate", atomic_rate, PAIRS, ANY, DEFAULT,
         "System-scope atomic adds on the other end"),
    TEST("copy_latency", copy_latency, PAIRS, ANY, DEFAULT, "One queued 16-byte copy"),
    TEST("read_latency", read_latency, PAIRS, ANY, DEFAULT, "One dependent load, there and back"),
    TEST("atomic_latency", atomic_latency, PAIRS, ANY, DEFAULT,
         "One dependent atomic, there and back"),
    TEST("pingpong", pingpong, PAIRS, PEER | LOCAL, DEFAULT,
         "Two kernels pass a flag; half a round trip"),
    TEST("tma_read", tma_read, PAIRS, ANY, FULL, "Bulk asynchronous loads, sm_90 and later"),
    TEST("tma_write", tma_write, PAIRS, ANY, FULL, "Bulk asynchronous stores, sm_90 and later"),
    TEST("copy_pageable", copy_pageable, PAIRS, HOST, FULL,
         "A copy to or from host memory that is not pinned"),
    TEST("loaded_latency", read_latency, LOADED, PEER | HOST, FULL,
         "read_latency while a copy saturates the same link"),
    TEST("write_by_sms", write, SM_SWEEP, ANY, FULL, "write, with more and more SMs"),
    TEST("read_by_sms", read, SM_SWEEP, ANY, FULL, "read, with more and more SMs"),
    TEST("fan_in", copy_push, FAN_IN, PEER, FULL, "All GPUs copy to one"),
    TEST("fan_in_kernel", write, FAN_IN, PEER, FULL, "All GPUs store to one"),
    TEST("fan_out", copy_push, FAN_OUT, PEER, FULL, "One GPU copies to all"),
    TEST("fan_out_kernel", write, FAN_OUT, PEER, DEFAULT, "One GPU stores to all"),
    TEST("all_to_all", copy_push, ALL_TO_ALL, PEER, FULL, "Every GPU copies to every other",
         .soak_scopes = PEER),
    TEST("all_to_all_kernel", write, ALL_TO_ALL, PEER, DEFAULT, "Every GPU stores to every other",
         .soak_scopes = PEER),
    TEST("ring", copy_push, RING, PEER, FULL, "Every GPU copies to the next"),
    TEST("ring_kernel", write, RING, PEER, FULL, "Every GPU stores to the next"),
    TEST("bisection", copy_push, BISECTION, PEER, FULL,
         "The two halves of the machine copy to each other"),
    TEST("bisection_kernel", write, BISECTION, PEER, FULL,
         "The two halves of the machine store to each other"),
    TEST("all_host", copy, ALL_HOST, HOST, DEFAULT,
         "All GPUs copy from the host at once, then to it", .soak_scopes = HOST),
    TEST("all_host_kernel", load_or_store, ALL_HOST, HOST, FULL,
         "All GPUs load from the host at once, then store to it", .soak_scopes = HOST),
    TEST("custom", copy, CUSTOM, ANY, NONE, "The transfers given with --transfers, all at once"),
    TEST("multicast", multicast, MULTICAST, PEER, NONE,
         "One store reaches all GPUs through NVSwitch"),
};
const size_t p2p_test_count = P2P_COUNT(p2p_tests);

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

bool p2p_test_is_two_way(const p2p_test *test)
{
    return test->pattern->two_way;
}

bool p2p_test_is_collective(const p2p_test *test)
{
    return test->pattern->concurrent;
}
