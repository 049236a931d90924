/* The simulator's model of what only some real machines do: builds for other architectures, bad
 * memory, CUDA's hardware errors, changing clocks and links; and spans that are rows. */
#include "sim_rig.h"

#include "kernels/pattern.h"

#define HGX "P2PSIM_MACHINE=hgx-h100"

static size_t draw(size_t limit)
{
    return (size_t)(p2p_os_random() % limit);
}

/* The same random writes and copies of rows are made on a tracked buffer and on real bytes. */
static void rows_hold_what_bytes_would(void **state)
{
    (void)state;
    enum {
        BYTES = 4096,
        HALF = BYTES / 2
    };
    BUILD(HGX);
    unsigned char plain[BYTES] = {0}, seen[BYTES];
    char *tracked = rig.memory[0];
    OK(cudaMemsetAsync(tracked, 0, BYTES, on(0)));
    for (int step = 0; step < 3000; step++) {
        size_t pitch = 64 * (1 + draw(3)), width = 32 * (1 + draw(2)), height = 1 + draw(8);
        size_t to = 256 * draw(3), from = 16 * draw(16), from_pitch = draw(4) ? pitch : 128;
        *(draw(2) ? &to : &from) += HALF;
        uint64_t key = draw(3);
        size_t kind = draw(3);
        if (kind == 0)
            OK(p2p_launch_write(on(0), (p2p_span){tracked + to, height * pitch, key, width, pitch},
                                0));
        else if (kind == 1)
            OK(cudaMemcpy2DAsync(tracked + to, pitch, tracked + from, from_pitch, width, height,
                                 cudaMemcpyDefault, on(0)));
        else
            OK(cudaMemcpyAsync(tracked + to, tracked + from, height * pitch, cudaMemcpyDefault,
                               on(0)));
        for (size_t i = 0; i < height * pitch; i++)
            if (kind == 2)
                plain[to + i] = plain[from + i];
            else if (i % pitch < width)
                plain[to + i] = kind == 1
                                    ? plain[from + i / pitch * from_pitch + i % pitch]
                                    : (unsigned char)(p2p_pattern_word(key, i / 8) >> i % 8 * 8);
        OK(cudaMemcpyAsync(seen, tracked, BYTES, cudaMemcpyDefault, on(0)));
        assert_memory_equal(seen, plain, BYTES);
    }
}

static void a_read_of_rows_checks_the_gaps(void **state)
{
    (void)state;
    BUILD(HGX);
    p2p_span rows = span(0, 0, 7);
    rows.width = 1024;
    rows.pitch = 4096;
    fill(0, span(0, 0, ~rows.key));
    assert_int_equal(verify(0, rows, 0).wrong, SPAN_BYTES / 4 / 8);
    assert_true(RATE(0, p2p_launch_write(on(0), rows, 0)) > 3 * 3265); /* gaps take no time */
    assert_int_equal(verify(0, rows, 0).wrong, 0);
    fill(0, span(0, 0, rows.key));
    assert_int_equal(verify(0, rows, 0).wrong, SPAN_BYTES / 4 * 3 / 8);
    assert_int_equal(~rig.copy->counts.first_wrong, rows.width);
    assert_int_equal(p2p_launch_tma_write(on(0), rows, 0), cudaErrorInvalidValue);
    BREAKS("arguments");
}

static void kernels_are_those_that_were_compiled(void **state)
{
    (void)state;
    int architecture;
    BUILD(HGX, "P2PSIM_BUILT_FOR=80");
    OK(p2p_kernels_architecture(&architecture));
    assert_int_equal(architecture, 80);
    assert_int_equal(p2p_launch_tma_write(on(0), span(0, 0, 1), 0), cudaErrorNotSupported);
    BREAKS("capability");
    CONFIGURE(HGX, "P2PSIM_BUILT_FOR=100");
    assert_int_equal(p2p_kernels_preload(), cudaErrorNoKernelImageForDevice);
    CONFIGURE(HGX, "P2PSIM_FAULTS=no-kernel-image:1");
    OK(p2p_kernels_preload());
    OK(cudaSetDevice(1));
    assert_int_equal(p2p_kernels_architecture(&architecture), cudaErrorNoKernelImageForDevice);
}

static void bad_memory_is_wrong_for_its_owner_and_for_peers(void **state)
{
    (void)state;
    size_t free_bytes, total_bytes;
    BUILD(HGX, "P2PSIM_FAULTS=bad-memory:1:0.75");
    enable(0, 1);
    fill(1, span(1, 0, 3));
    assert_int_equal(verify(1, span(1, 0, 3), 0).wrong, 0);
    for (int writer = 0; writer < 2; writer++) {
        on(1);
        OK(cudaMemGetInfo(&free_bytes, &total_bytes));
        p2p_span all = {.bytes = free_bytes - 4 * P2P_MIB, .key = 9};
        OK(cudaMalloc(&all.at, all.bytes));
        fill(writer, all);
        for (int reader = 0; reader < 2; reader++) {
            p2p_verify_counts counts = verify(reader, all, 0);
            assert_int_equal(counts.wrong, 4);
            assert_int_equal(counts.last_wrong, ~counts.first_wrong + 24);
            NEAR((double)counts.last_wrong, 0.75 * (double)total_bytes - 8.0 * SPAN_BYTES, 0.01);
        }
        OK(cudaFree(all.at));
    }
}

static void a_transfer_can_end_in_any_error(void **state)
{
    (void)state;
    BUILD(HGX, "P2PSIM_FAULTS=fatal:0-1:214");
    enable(0, 1);
    OK(peer_copy(0, 0, 1));
    assert_int_equal(cudaStreamSynchronize(rig.stream[0]), cudaErrorECCUncorrectable);
    assert_int_equal(cudaStreamQuery(rig.stream[5]), cudaErrorECCUncorrectable);
}

static void links_and_clocks_can_change_during_a_run(void **state)
{
    (void)state;
    BUILD(HGX, "P2PSIM_FAULTS=links-down:1:9@10s,clocks:0.8@20s,links-down:1:9@30s");
    enable(0, 1);
    const double rates[] = {397, 397 / 2.0, 397 / 2.0 * 0.8};
    for (size_t i = 0; i < P2P_COUNT(rates); i++) {
        NEAR(push_rate(0, 1), rates[i], 0.01);
        p2p_os_sleep_ns(10 * SECOND_NS);
    }
    OK(peer_copy(0, 0, 1));
    assert_int_equal(cudaStreamSynchronize(rig.stream[0]), cudaErrorNvlinkUncorrectable);
}

static void registered_memory_moves_into_a_grace_hopper(void **state)
{
    (void)state;
    BUILD("P2PSIM_MACHINE=gh200");
    p2p_span registered = pinned_span(0, 1), allocated = {.bytes = SPAN_BYTES, .key = 1};
    hwloc_nodeset_t nodes = hwloc_bitmap_alloc();
    OK(cudaHostAlloc(&allocated.at, SPAN_BYTES, cudaHostAllocMapped));
    for (int pass = 0; pass < 2; pass++) {
        NEAR(RATE(0, p2p_launch_write(on(0), allocated, 0)), 295, 0.02);
        NEAR(RATE(0, p2p_launch_write(on(0), registered, 0)), pass ? 3800 : 295, 0.1);
    }
    OK(p2p_os_locate(NULL, allocated.at, SPAN_BYTES, nodes));
    assert_int_equal(hwloc_bitmap_first(nodes), 0);
    OK(p2p_os_locate(NULL, registered.at, SPAN_BYTES, nodes));
    assert_int_not_equal(hwloc_bitmap_first(nodes), 0);
    hwloc_bitmap_free(nodes);
}

static double write_ns(size_t bytes)
{
    start_timing(0);
    OK(p2p_launch_write(on(0), (p2p_span){.at = rig.memory[1], .bytes = bytes}, 0));
    stop_timing(0);
    return elapsed_ns(0);
}

static void idle_nvlinks_sleep_from_hopper_on(void **state)
{
    (void)state;
    BUILD("P2PSIM_MACHINE=hgx-a100");
    enable(0, 1);
    assert_true(write_ns(8) < 10000);
    BUILD(HGX);
    enable(0, 1);
    for (int round = 0; round < 2; round++) {
        assert_true(write_ns(8) > 200000 && write_ns(8) > 200000 && write_ns(P2P_MIB) > 200000);
        assert_true(write_ns(8) < 10000);
        p2p_os_sleep_ns(SECOND_NS / 25);
        assert_true(write_ns(8) < 10000);
        p2p_os_sleep_ns(SECOND_NS / 15);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_hold_what_bytes_would),
        cmocka_unit_test(a_read_of_rows_checks_the_gaps),
        cmocka_unit_test(kernels_are_those_that_were_compiled),
        cmocka_unit_test(bad_memory_is_wrong_for_its_owner_and_for_peers),
        cmocka_unit_test(a_transfer_can_end_in_any_error),
        cmocka_unit_test(links_and_clocks_can_change_during_a_run),
        cmocka_unit_test(registered_memory_moves_into_a_grace_hopper),
        cmocka_unit_test(idle_nvlinks_sleep_from_hopper_on),
    };
    return cmocka_run_group_tests(tests, NULL, forget_machine);
}
