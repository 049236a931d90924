#include "model/test.h"

#include <strings.h>

const char *const p2p_unit_names[] = {"GB/s", "Gop/s", "ns", NULL};
const char *const p2p_scope_names[] = {"peer", "host", "local", NULL};
const char *const p2p_profile_names[] = {"quick", "default", "full", NULL};

const struct p2p_pattern p2p_old_patterns[] = {{.alone = true},
                                               {.sweeps_sms = true},
                                               {.loaded = true},
                                               {.two_way = true},
                                               {.two_way = true, .one_executor = true},
                                               {.concurrent = true, .hub = P2P_HUB_DST},
                                               {.concurrent = true, .hub = P2P_HUB_SRC},
                                               {.concurrent = true},
                                               {.concurrent = true},
                                               {.concurrent = true},
                                               {.concurrent = true, .with_host = true},
                                               {.concurrent = true, .user_defined = true},
                                               {.multicast = true}};

const p2p_op p2p_old_ops[] = {
    {P2P_UNIT_GBS, P2P_SIDE_SRC, .judged = P2P_JUDGED_AS_COPY, .required = true,
     .beats_staged = true},
    {P2P_UNIT_GBS, .executor = P2P_SIDE_DST, .judged = P2P_JUDGED_AS_COPY, .required = true},
    {P2P_UNIT_GBS, .executor = P2P_SIDE_GPU, .judged = P2P_JUDGED_AS_COPY, .required = true},
    {P2P_UNIT_GBS, P2P_SIDE_SRC, .staged = true, .judged = P2P_JUDGED_AS_COPY},
    {P2P_UNIT_GBS, P2P_SIDE_GPU, .pageable = true, .judged = P2P_JUDGED_NOT_ON_SPEED},
    {P2P_UNIT_NS, .executor = P2P_SIDE_GPU, .judged = P2P_JUDGED_AS_LATENCY},
    {P2P_UNIT_GBS, P2P_SIDE_SRC, .kernel = true, .judged = P2P_JUDGED_AS_KERNEL, .required = true},
    {P2P_UNIT_GBS, P2P_SIDE_DST, .kernel = true, .judged = P2P_JUDGED_AS_KERNEL, .required = true},
    {P2P_UNIT_GBS, P2P_SIDE_GPU, .kernel = true, .judged = P2P_JUDGED_AS_KERNEL, .required = true},
    {P2P_UNIT_GBS, P2P_SIDE_SRC, .kernel = true, .min_compute_capability = 90,
     .judged = P2P_JUDGED_AS_OTHER_KERNEL},
    {P2P_UNIT_GBS, P2P_SIDE_DST, .kernel = true, .min_compute_capability = 90,
     .judged = P2P_JUDGED_AS_OTHER_KERNEL},
    {P2P_UNIT_GBS, P2P_SIDE_SRC, .kernel = true, .judged = P2P_JUDGED_AS_OTHER_KERNEL},
    {P2P_UNIT_GOPS, P2P_SIDE_SRC, .kernel = true, .atomics = true, .min_compute_capability = 60,
     .judged = P2P_JUDGED_AGAINST_SIMILAR},
    {P2P_UNIT_NS, P2P_SIDE_SRC, .kernel = true, .atomics = true, .min_compute_capability = 60,
     .judged = P2P_JUDGED_AS_LATENCY},
    {P2P_UNIT_NS, P2P_SIDE_DST, .kernel = true, .judged = P2P_JUDGED_AS_LATENCY},
    {P2P_UNIT_NS, P2P_SIDE_SRC, .kernel = true, .judged = P2P_JUDGED_AS_LATENCY},
    {P2P_UNIT_GBS, P2P_SIDE_SRC, .kernel = true, .min_compute_capability = 90,
     .judged = P2P_JUDGED_AS_OTHER_KERNEL},
};

enum {
    PEER = P2P_SCOPE_PEER,
    HOST = P2P_SCOPE_HOST,
    LOCAL = P2P_SCOPE_LOCAL,
    ANY = P2P_SCOPE_ALL
};

#define TEST(name, op, pattern, scopes, profile, help)                                \
    {                                                                                 \
        name, P2P_OP_##op, P2P_PATTERN_##pattern, scopes, P2P_PROFILE_##profile, help \
    }

const p2p_test p2p_tests[] = {
    TEST("copy_push", COPY_PUSH, PAIRS, ANY, QUICK, "A copy in the source's stream"),
    TEST("copy_pull", COPY_PULL, PAIRS, PEER | HOST, QUICK, "A copy in the destination's stream"),
    TEST("copy_staged", COPY_STAGED, PAIRS, PEER, DEFAULT,
         "A copy with peer access off, so through the host"),
    TEST("copy_bidir", COPY, BIDIR, PEER | HOST, DEFAULT, "Copies both ways at once"),
    TEST("write", WRITE, PAIRS, ANY, QUICK, "A kernel on the source stores"),
    TEST("read", READ, PAIRS, ANY, QUICK, "A kernel on the destination loads"),
    TEST("write_bidir", WRITE, BIDIR, PEER, DEFAULT, "Both GPUs store to each other at once"),
    TEST("read_bidir", READ, BIDIR, PEER, DEFAULT, "Both GPUs load from each other at once"),
    TEST("duplex", DUPLEX, DUPLEX, PEER | HOST, DEFAULT,
         "One GPU loads from and stores to the other end at once"),
    TEST("atomic_rate", ATOMIC_RATE, PAIRS, ANY, DEFAULT,
         "System-scope atomic adds on the other end"),
    TEST("copy_latency", COPY_LATENCY, PAIRS, ANY, DEFAULT, "One queued 16-byte copy"),
    TEST("read_latency", READ_LATENCY, PAIRS, ANY, DEFAULT, "One dependent load, there and back"),
    TEST("atomic_latency", ATOMIC_LATENCY, PAIRS, ANY, DEFAULT,
         "One dependent atomic, there and back"),
    TEST("pingpong", PINGPONG, PAIRS, PEER | LOCAL, DEFAULT,
         "Two kernels pass a flag; half a round trip"),
    TEST("tma_read", TMA_READ, PAIRS, ANY, FULL, "Bulk asynchronous loads, sm_90 and later"),
    TEST("tma_write", TMA_WRITE, PAIRS, ANY, FULL, "Bulk asynchronous stores, sm_90 and later"),
    TEST("copy_pageable", COPY_PAGEABLE, PAIRS, HOST, FULL,
         "A copy to or from host memory that is not pinned"),
    TEST("loaded_latency", READ_LATENCY, LOADED, PEER | HOST, FULL,
         "read_latency while a copy saturates the same link"),
    TEST("write_by_sms", WRITE, SM_SWEEP, ANY, FULL, "write, with more and more SMs"),
    TEST("read_by_sms", READ, SM_SWEEP, ANY, FULL, "read, with more and more SMs"),
    TEST("fan_in", COPY_PUSH, FAN_IN, PEER, FULL, "All GPUs copy to one"),
    TEST("fan_in_kernel", WRITE, FAN_IN, PEER, FULL, "All GPUs store to one"),
    TEST("fan_out", COPY_PUSH, FAN_OUT, PEER, FULL, "One GPU copies to all"),
    TEST("fan_out_kernel", WRITE, FAN_OUT, PEER, DEFAULT, "One GPU stores to all"),
    TEST("all_to_all", COPY_PUSH, ALL_TO_ALL, PEER, FULL, "Every GPU copies to every other"),
    TEST("all_to_all_kernel", WRITE, ALL_TO_ALL, PEER, DEFAULT, "Every GPU stores to every other"),
    TEST("ring", COPY_PUSH, RING, PEER, FULL, "Every GPU copies to the next"),
    TEST("ring_kernel", WRITE, RING, PEER, FULL, "Every GPU stores to the next"),
    TEST("bisection", COPY_PUSH, BISECTION, PEER, FULL,
         "The two halves of the machine copy to each other"),
    TEST("bisection_kernel", WRITE, BISECTION, PEER, FULL,
         "The two halves of the machine store to each other"),
    TEST("all_host", COPY, ALL_HOST, HOST, DEFAULT,
         "All GPUs copy from the host at once, then to it"),
    TEST("all_host_kernel", KERNEL, ALL_HOST, HOST, FULL,
         "All GPUs load from the host at once, then store to it"),
    TEST("custom", COPY, CUSTOM, ANY, NONE, "The transfers given with --transfers, all at once"),
    TEST("multicast", MULTICAST, MULTICAST, PEER, NONE,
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

p2p_unit p2p_test_unit(const p2p_test *test)
{
    return p2p_ops[test->op].unit;
}

bool p2p_test_is_latency(const p2p_test *test)
{
    return p2p_test_unit(test) == P2P_UNIT_NS;
}

bool p2p_test_tells_direction(const p2p_test *test)
{
    return test->pattern == P2P_PATTERN_PAIRS && p2p_test_unit(test) == P2P_UNIT_GBS;
}

bool p2p_test_is_two_way(const p2p_test *test)
{
    return test->pattern == P2P_PATTERN_BIDIR || test->pattern == P2P_PATTERN_DUPLEX;
}

bool p2p_test_is_collective(const p2p_test *test)
{
    return test->pattern >= P2P_PATTERN_FAN_IN && test->pattern <= P2P_PATTERN_CUSTOM;
}
