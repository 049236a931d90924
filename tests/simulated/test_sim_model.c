/* The modelled machine: its rates, what transfers share, its memory, its noise and each fault. */
#include "sim_rig.h"

#include "kernels/pattern.h"
#include "probe/set.h"

#include <omp.h>

#define HGX "P2PSIM_MACHINE=hgx-h100"
#define PCIE "P2PSIM_MACHINE=pcie-dual-socket"

/* Runs a push for each pair of different sources at once, and returns the last one's rate. */
static double last_of_pushes(int count, const int pairs[][2])
{
    for (int i = 0; i < count; i++)
        wake_links(pairs[i][0], pairs[i][0], pairs[i][1]);
    for (int i = 0; i < count; i++) {
        start_timing(pairs[i][0]);
        for (int repeat = 0; repeat < 8; repeat++)
            OK(peer_copy(pairs[i][0], pairs[i][0], pairs[i][1]));
        stop_timing(pairs[i][0]);
    }
    double rate = 8.0 * SPAN_BYTES / elapsed_ns(pairs[count - 1][0]);
    for (int i = 0; i < count; i++)
        finish(pairs[i][0]);
    return rate;
}

static double two_way_rate(int a, int b)
{
    return last_of_pushes(2, (const int[][2]){{a, b}, {b, a}});
}

static double host_pull_rate(int gpu, p2p_span host)
{
    return RATE(gpu, cudaMemcpyAsync(rig.memory[gpu], host.at, SPAN_BYTES, cudaMemcpyDefault,
                                     rig.stream[gpu]));
}

static double chase_ns(int gpu, p2p_span from)
{
    from.bytes = P2P_MIB;
    start_timing(gpu);
    OK(p2p_launch_chase(on(gpu), from, 2048, &rig.results[gpu]->counts, &rig.results[gpu]->trace));
    stop_timing(gpu);
    const p2p_trace *trace = &collect(gpu)->trace;
    return trace->cycles[trace->count - 1] * elapsed_ns(gpu) / (double)trace->span_cycles;
}

/* What the probe reads of a GPU around one copy to its neighbour. */
static p2p_gpu observe(int gpu, bool under_load)
{
    p2p_set *set;
    assert_int_equal(p2p_set_probe(NULL, &set), P2P_OK);
    if (under_load)
        last_of_pushes(1, (const int[][2]){{gpu, gpu ^ 1}});
    p2p_set_read_under_load(set, gpu);
    p2p_set_read_after(set);
    p2p_gpu seen = p2p_set_machine(set)->gpus[gpu];
    p2p_set_close(set);
    return seen;
}

static void each_method_has_its_own_rate(void **state)
{
    (void)state;
    BUILD(HGX);
    NEAR(push_rate(0, 1), 40, 0.01);
    enable_both(0, 1);
    p2p_verify_counts *counts = &rig.results[0]->counts;
    NEAR(push_rate(0, 1), 397, 0.01);
    NEAR(RATE(0, p2p_launch_write(on(0), span(1, 0, 1), 0)), 374, 0.01);
    NEAR(RATE(0, p2p_launch_read(on(0), span(1, 0, 1), 0, 0, counts)), 378, 0.01);
    NEAR(RATE(0, p2p_launch_duplex(on(0), span(1, 1, 1), span(1, 0, 1), 1, P2P_MIB, counts)), 350,
         0.01);
    NEAR(RATE(0, p2p_launch_write(on(0), span(1, 0, 1), 2)), 2 * 24576 / 825.0, 0.01);
    NEAR(two_way_rate(0, 1), 775 / 2.0, 0.01);
    NEAR(chase_ns(0, span(1, 0, 1)), 825, 0.01);
    BREAKS("");
}

static void unconfirmed_copy_rules_can_be_read_both_ways(void **state)
{
    (void)state;
    BUILD(HGX);
    enable(1, 0);
    wake_links(1, 0, 1);
    double pull = RATE(1, peer_copy(1, 0, 1));
    assert_true(pull > 390 && pull < 395);
    BUILD(HGX, "P2PSIM_READINGS=mutual-access");
    enable(1, 0);
    NEAR(RATE(1, peer_copy(1, 0, 1)), 40, 0.01);
    BUILD(HGX, "P2PSIM_READINGS=source-copies");
    enable(1, 0);
    wake_links(1, 0, 1);
    assert_true(RATE(1, peer_copy(1, 0, 1)) > pull + 1);
}

static void a_small_copy_is_all_start_up(void **state)
{
    (void)state;
    BUILD("P2PSIM_MACHINE=single-h100");
    OK(p2p_launch_gate(on(0), rig.gates, 1, SECOND_NS));
    start_timing(0);
    for (int i = 0; i < 100; i++)
        OK(cudaMemcpyAsync(rig.memory[0], rig.memory[0] + 256, 16, cudaMemcpyDefault, on(0)));
    stop_timing(0);
    rig.gates->open = 1;
    NEAR(elapsed_ns(0) / 100, 2150, 0.01);
}

static void the_cube_mesh_has_three_tiers(void **state)
{
    (void)state;
    BUILD("P2PSIM_MACHINE=dgx1-v100");
    for (int peer = 1; peer < 8; peer++)
        enable(0, peer);
    NEAR(push_rate(0, 3), 48.4, 0.01);
    NEAR(push_rate(0, 1), 24.2, 0.01);
    NEAR(push_rate(0, 7), 8.2, 0.01);
}

static void transfers_share_what_they_have_in_common(void **state)
{
    (void)state;
    BUILD(HGX);
    for (int gpu = 1; gpu < 4; gpu++)
        enable(gpu, 0);
    enable(2, 3);
    NEAR(last_of_pushes(3, (const int[][2]){{1, 0}, {2, 0}, {3, 0}}), 397 / 3.0, 0.01);
    NEAR(last_of_pushes(2, (const int[][2]){{1, 0}, {2, 3}}), 397, 0.01);
    BUILD(PCIE);
    enable(0, 2);
    enable(1, 3);
    enable(0, 1);
    NEAR(last_of_pushes(2, (const int[][2]){{0, 2}, {1, 3}}), 56 / 2.0, 0.01);
    NEAR(last_of_pushes(2, (const int[][2]){{0, 1}, {1, 3}}), 103 / 2.0, 0.03);
}

static void load_raises_latency(void **state)
{
    (void)state;
    BUILD(HGX);
    enable_both(0, 1);
    for (int i = 0; i < 16; i++)
        OK(peer_copy(1, 1, 0));
    assert_true(chase_ns(0, span(1, 0, 1)) > 2 * 825);
}

static void pingpong_needs_both_sides(void **state)
{
    (void)state;
    BUILD(HGX);
    enable_both(0, 1);
    p2p_span first = span(0, 0, 1), second = span(1, 0, 2);
    results *server = rig.results[0];
    fill(0, first);
    fill(1, second);
    OK(p2p_launch_pingpong(on(0), first, second, 9, SECOND_NS, &server->counts, &server->trace));
    assert_int_equal(collect(0)->counts.stalled, 1);
    for (int wrong = 0; wrong < 2; wrong++) { /* the second time, the flags are not reset */
        OK(p2p_launch_pingpong(on(0), first, second, 9, SECOND_NS, &server->counts,
                               &server->trace));
        OK(p2p_launch_pingpong(on(1), second, first, 9, SECOND_NS, &rig.results[1]->counts, NULL));
        assert_int_equal(collect(0)->trace.count, 8);
        assert_int_equal(rig.copy->counts.checked, 72);
        assert_int_equal(rig.copy->counts.wrong > 0, wrong);
    }
}

static size_t draw(size_t limit)
{
    return (size_t)(p2p_os_random() % limit);
}

/* The same random steps are made on a buffer that is tracked by range and on real bytes. */
static void ranges_hold_what_bytes_would(void **state)
{
    (void)state;
    enum {
        BYTES = 4096,
        HALF = BYTES / 2
    };
    BUILD(HGX);
    unsigned char *plain = (unsigned char *)rig.copy, seen[BYTES];
    char *ranged = rig.memory[0];
    OK(cudaMemsetAsync(ranged, 0, BYTES, on(0)));
    memset(plain, 0, BYTES);
    for (int step = 0; step < 2000; step++) {
        size_t at = draw(HALF), bytes = 1 + draw(HALF - at), other = HALF + draw(HALF - bytes + 1);
        size_t aligned = draw(HALF / 256) * 256, kind = draw(5);
        uint64_t key = draw(3);
        if (kind == 0) {
            OK(p2p_launch_write(on(0),
                                (p2p_span){.at = ranged + aligned, .bytes = bytes, .key = key}, 0));
            for (size_t i = 0; i < bytes; i++)
                plain[aligned + i] = (unsigned char)(p2p_pattern_word(key, i / 8) >> i % 8 * 8);
        } else if (kind == 1) {
            OK(cudaMemsetAsync(ranged + at, (int)key, bytes, on(0)));
            memset(plain + at, (int)key, bytes);
        } else {
            size_t to = kind == 2 ? at : other, from = kind == 2 ? other : at;
            OK(cudaMemcpyAsync(ranged + to, kind == 4 ? (char *)plain + from : ranged + from, bytes,
                               cudaMemcpyDefault, on(0)));
            memcpy(plain + to, plain + from, bytes);
        }
        OK(cudaMemcpyAsync(seen, ranged, BYTES, cudaMemcpyDefault, on(0)));
        assert_memory_equal(seen, plain, BYTES);
    }
}

static void verification_finds_one_wrong_byte_and_counts_atomics(void **state)
{
    (void)state;
    BUILD(HGX);
    p2p_span odd = {.at = rig.memory[0], .bytes = SPAN_BYTES + 3, .key = 5};
    fill(0, odd);
    assert_int_equal(verify(0, odd, 0).checked, odd.bytes);
    assert_int_equal(rig.copy->counts.wrong, 0);
    OK(cudaMemsetAsync(rig.memory[0] + 1000003, 0, 1, on(0)));
    assert_int_equal(verify(0, odd, 0).wrong, 1);
    assert_int_equal(~rig.copy->counts.first_wrong, 1000003);
    fill(0, span(0, 0, 5));
    OK(p2p_launch_atomic_add(on(0), span(0, 0, 5), 3));
    assert_int_equal(verify(0, span(0, 0, 5), 3).wrong, 0);
    assert_int_equal(verify(0, span(0, 0, 5), 2).wrong, SPAN_BYTES / 8);
}

/* Of 400 copies from the host, how many are slow, and how often that changes. */
static void count_swings(const char *seed, int *slow, int *changes)
{
    BUILD("P2PSIM_MACHINE=single-h100", "P2PSIM_NOISE=1", seed);
    p2p_span host = pinned_span(0, 1);
    bool was_slow = false;
    *slow = *changes = 0;
    for (int i = 0; i < 400; i++) {
        bool is_slow = host_pull_rate(0, host) < 49;
        *slow += is_slow;
        *changes += is_slow != was_slow;
        was_slow = is_slow;
    }
}

static void noise_comes_in_slow_swings_and_follows_the_seed(void **state)
{
    (void)state;
    int slow, changes, again, other;
    count_swings("P2PSIM_SEED=1", &slow, &changes);
    assert_in_range(slow, 60, 340);
    assert_in_range(changes, 2, 20);
    count_swings("P2PSIM_SEED=1", &again, &changes);
    count_swings("P2PSIM_SEED=2", &other, &changes);
    assert_int_equal(again, slow);
    assert_int_not_equal(other, slow);
}

static int64_t time_to_open(int threads)
{
    CONFIGURE(HGX);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int gpu = 0; gpu < 8; gpu++)
        cudaSetDevice(gpu);
    return p2p_os_now_ns();
}

static void threads_overlap_whatever_their_order(void **state)
{
    (void)state;
    int64_t parallel_ns = time_to_open(8);
    for (int threads = 2; threads < 8; threads++)
        assert_int_equal(time_to_open(threads), parallel_ns);
    assert_true(time_to_open(1) > 1.5 * (double)parallel_ns);
}

static void slow_faults_hit_what_they_name(void **state)
{
    (void)state;
    BUILD(HGX, "P2PSIM_FAULTS=slow-link:0-1:0.5,slow-gpu:2:0.25,slow-link:host-3:0.5");
    NEAR(push_rate(0, 1), 40, 0.01);
    enable_both(0, 1);
    enable_both(1, 2);
    NEAR(push_rate(0, 1), 397 * 0.5, 0.01);
    NEAR(push_rate(1, 0), 397, 0.01);
    NEAR(push_rate(1, 2), 397 * 0.25, 0.01);
    NEAR(push_rate(2, 1), 397 * 0.25, 0.01);
    NEAR(host_pull_rate(2, pinned_span(0, 1)), 55.4, 0.01);
    NEAR(host_pull_rate(3, pinned_span(0, 1)), 55.4 * 0.5, 0.01);
    BUILD("P2PSIM_MACHINE=no-p2p", "P2PSIM_FAULTS=slow-all:0.5");
    NEAR(push_rate(2, 3), 22.4 * 0.5, 0.01);
}

static void a_flaky_link_is_slow_for_its_share_of_the_time(void **state)
{
    (void)state;
    int slow = 0;
    BUILD(HGX, "P2PSIM_FAULTS=flaky:0-1:0.5:0.3");
    enable(0, 1);
    for (int i = 0; i < 1000; i++) {
        slow += push_rate(0, 1) < 300;
        p2p_os_sleep_ns(SECOND_NS / 10);
    }
    assert_in_range(slow, 250, 350);
}

static void a_fault_can_start_late(void **state)
{
    (void)state;
    BUILD(HGX, "P2PSIM_FAULTS=throttle:0:0.8@1m");
    enable(0, 1);
    NEAR(push_rate(0, 1), 397, 0.01);
    assert_int_equal(observe(0, true).throttle, 0);
    p2p_os_sleep_ns(60 * SECOND_NS);
    NEAR(push_rate(0, 1), 397 * 0.8, 0.01);
    assert_int_not_equal(observe(0, true).throttle, 0);
}

static void dead_links_cost_their_share(void **state)
{
    (void)state;
    BUILD(HGX, "P2PSIM_FAULTS=links-down:1:3");
    enable(0, 1);
    NEAR(push_rate(0, 1), 397 * 15 / 18.0, 0.01);
    assert_int_equal(observe(1, false).nvlinks_active, 15);
    assert_int_equal(observe(6, false).nvlinks_active, 18);
    BUILD("P2PSIM_MACHINE=bridged-a100", "P2PSIM_FAULTS=links-down:1:4");
    enable(0, 1);
    NEAR(push_rate(0, 1), 275 * 8 / 12.0, 0.01);
    assert_int_equal(observe(0, false).nvlinks_active, 8);
}

static void error_counters_climb_with_traffic(void **state)
{
    (void)state;
    static const char *const machines[] = {HGX, "P2PSIM_MACHINE=hgx-a100",
                                           "P2PSIM_MACHINE=hgx-b200"};
    for (size_t i = 0; i < P2P_COUNT(machines); i++) {
        BUILD(machines[i], "P2PSIM_FAULTS=link-errors:2");
        p2p_gpu faulty = observe(2, true), sound = observe(4, true);
        assert_true(faulty.after.nvlink_errors > faulty.before.nvlink_errors);
        assert_memory_equal(&sound.after, &sound.before, sizeof sound.after);
    }
    BUILD(PCIE, "P2PSIM_FAULTS=link-errors:2");
    p2p_gpu faulty = observe(2, true);
    assert_true(faulty.after.pcie_replays > faulty.before.pcie_replays);
}

static void pcie_links_downshift_when_idle_and_can_train_down(void **state)
{
    (void)state;
    BUILD(HGX, "P2PSIM_FAULTS=pcie-gen:1:3,pcie-width:2:8");
    assert_int_equal(observe(0, false).pcie_gen, 1);
    assert_int_equal(observe(0, true).pcie_gen, 5);
    assert_int_equal(observe(1, true).pcie_gen, 3);
    assert_int_equal(observe(2, true).pcie_width, 8);
    NEAR(host_pull_rate(1, pinned_span(0, 1)), 55.4 / 4, 0.01);
    NEAR(host_pull_rate(2, pinned_span(0, 1)), 55.4 / 2, 0.01);
}

static void corruption_keeps_to_its_direction_and_method(void **state)
{
    (void)state;
    BUILD(HGX, "P2PSIM_FAULTS=corrupt:0-1,corrupt:1-0:read");
    enable_both(0, 1);
    fill(0, span(0, 0, 7));
    fill(1, span(1, 0, 8));
    NEAR(push_rate(0, 1), 397, 0.01);
    assert_in_range(verify(1, span(1, 1, 7), 0).wrong, 1, 4);
    push_rate(1, 0);
    assert_int_equal(verify(0, span(0, 1, 8), 0).wrong, 0);
    assert_int_equal(verify(0, span(1, 0, 8), 0).wrong, 1);
    assert_int_equal(verify(1, span(1, 0, 8), 0).wrong, 0);
}

static void peer_access_can_be_refused_one_way(void **state)
{
    (void)state;
    int forward, back;
    CONFIGURE(HGX, "P2PSIM_FAULTS=no-peer:2-5");
    OK(cudaDeviceCanAccessPeer(&forward, 2, 5));
    OK(cudaDeviceCanAccessPeer(&back, 5, 2));
    assert_true(!forward && back);
}

static void acs_and_iommu_slow_pcie_peers(void **state)
{
    (void)state;
    BUILD(PCIE);
    enable_both(0, 1);
    NEAR(two_way_rate(0, 1), 103 / 2.0, 0.01);
    BUILD(PCIE, "P2PSIM_FAULTS=acs");
    enable_both(0, 1);
    NEAR(two_way_rate(0, 1), 103 / 4.0, 0.01);
    assert_int_equal(observe(0, false).acs, P2P_UNKNOWN);
    setenv("P2PSIM_ROOT", "1", 1);
    assert_int_equal(observe(0, false).acs, 1);
    BUILD(PCIE, "P2PSIM_FAULTS=iommu");
    enable(0, 1);
    assert_true(push_rate(0, 1) < 5);
    NEAR(chase_ns(0, span(1, 0, 1)), 900, 0.01);
    p2p_gpu seen = observe(0, false);
    assert_string_equal(seen.iommu, "translating");
}

static void only_simultaneous_writes_collapse(void **state)
{
    (void)state;
    cudaStream_t second;
    BUILD(PCIE, "P2PSIM_FAULTS=write-collapse");
    enable(0, 2);
    enable(0, 4);
    NEAR(RATE(0, p2p_launch_write(on(0), span(2, 0, 1), 0)), 50, 0.01);
    OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
    OK(p2p_launch_write(second, span(4, 0, 1), 0));
    NEAR(RATE(0, p2p_launch_write(on(0), span(2, 0, 1), 0)), 2.7 / 2, 0.01);
}

static void transfers_can_hang_or_poison(void **state)
{
    (void)state;
    BUILD(HGX, "P2PSIM_FAULTS=hang:0-1,fatal:2-3");
    enable_both(0, 1);
    enable(2, 3);
    OK(peer_copy(0, 0, 1));
    NEAR(push_rate(1, 0), 397, 0.01);
    for (int64_t start_ns = p2p_os_now_ns(); p2p_os_now_ns() < start_ns + SECOND_NS; p2p_os_pause())
        assert_int_equal(cudaStreamQuery(rig.stream[0]), cudaErrorNotReady);
    OK(peer_copy(2, 2, 3));
    p2p_os_pause();
    assert_int_equal(cudaStreamQuery(rig.stream[7]), cudaErrorIllegalAddress);
}

static void a_gpu_can_be_busy_full_taken_or_partitioned(void **state)
{
    (void)state;
    size_t free_bytes, total_bytes;
    void *memory;
    int access;
    BUILD(HGX, "P2PSIM_FAULTS=busy:0,mig:3");
    enable(0, 1);
    assert_true(push_rate(0, 1) < 250);
    assert_int_equal(observe(0, false).other_processes, 1);
    assert_int_equal(observe(1, false).other_processes, 0);
    assert_int_equal(observe(3, false).mig, 1);
    OK(cudaDeviceCanAccessPeer(&access, 2, 3));
    assert_false(access);
    CONFIGURE(HGX, "P2PSIM_FAULTS=oom:0:100,exclusive:1");
    OK(cudaMemGetInfo(&free_bytes, &total_bytes));
    assert_int_equal(free_bytes, 100 * P2P_MIB);
    assert_int_equal(cudaMalloc(&memory, free_bytes + 1), cudaErrorMemoryAllocation);
    assert_int_equal(cudaSetDevice(1), cudaErrorDevicesUnavailable);
}

static void gpus_the_fabric_or_the_driver_can_be_missing(void **state)
{
    (void)state;
    int count;
    p2p_set *set;
    CONFIGURE(HGX, "P2PSIM_FAULTS=missing:2");
    OK(cudaGetDeviceCount(&count));
    assert_int_equal(count, 7);
    assert_int_equal(p2p_set_probe(NULL, &set), P2P_OK);
    assert_int_equal(p2p_set_machine(set)->gpus[7].state, P2P_GPU_LOST);
    p2p_set_close(set);
    CONFIGURE(HGX, "P2PSIM_FAULTS=no-fabric");
    assert_int_equal(cudaGetDeviceCount(&count), 802);
    CONFIGURE(HGX, "P2PSIM_FAULTS=no-driver");
    assert_int_equal(cudaGetDeviceCount(&count), 35);
    assert_null(p2p_os_nvml_symbol("nvmlInit_v2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_method_has_its_own_rate),
        cmocka_unit_test(unconfirmed_copy_rules_can_be_read_both_ways),
        cmocka_unit_test(a_small_copy_is_all_start_up),
        cmocka_unit_test(the_cube_mesh_has_three_tiers),
        cmocka_unit_test(transfers_share_what_they_have_in_common),
        cmocka_unit_test(load_raises_latency),
        cmocka_unit_test(pingpong_needs_both_sides),
        cmocka_unit_test(ranges_hold_what_bytes_would),
        cmocka_unit_test(verification_finds_one_wrong_byte_and_counts_atomics),
        cmocka_unit_test(noise_comes_in_slow_swings_and_follows_the_seed),
        cmocka_unit_test(threads_overlap_whatever_their_order),
        cmocka_unit_test(slow_faults_hit_what_they_name),
        cmocka_unit_test(a_flaky_link_is_slow_for_its_share_of_the_time),
        cmocka_unit_test(a_fault_can_start_late),
        cmocka_unit_test(dead_links_cost_their_share),
        cmocka_unit_test(error_counters_climb_with_traffic),
        cmocka_unit_test(pcie_links_downshift_when_idle_and_can_train_down),
        cmocka_unit_test(corruption_keeps_to_its_direction_and_method),
        cmocka_unit_test(peer_access_can_be_refused_one_way),
        cmocka_unit_test(acs_and_iommu_slow_pcie_peers),
        cmocka_unit_test(only_simultaneous_writes_collapse),
        cmocka_unit_test(transfers_can_hang_or_poison),
        cmocka_unit_test(a_gpu_can_be_busy_full_taken_or_partitioned),
        cmocka_unit_test(gpus_the_fabric_or_the_driver_can_be_missing),
    };
    return cmocka_run_group_tests(tests, NULL, forget_machine);
}
