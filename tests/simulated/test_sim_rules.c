/* Each rule of the simulator: the mistake is reported, and its lawful twin is not. */
#include "sim_rig.h"

#include "p2pbench.h"

#include <omp.h>
#include <sys/wait.h>
#include <unistd.h>

#define HGX "P2PSIM_MACHINE=hgx-h100"

static void clear(cudaError_t error)
{
    assert_int_equal(cudaGetLastError(), error);
}

static void close_gate(int gpu)
{
    OK(p2p_launch_gate(on(gpu), &rig.gates[gpu], 1, SECOND_NS));
}

static void launches_need_the_streams_device_but_copies_do_not(void **state)
{
    (void)state;
    BUILD(HGX);
    on(1);
    OK(peer_copy(0, 0, 1));
    BREAKS("");
    assert_int_equal(p2p_launch_write(rig.stream[0], span(0, 0, 1), 0), 400);
    BREAKS("current-device");
}

static void each_thread_has_its_own_device(void **state)
{
    (void)state;
    int seen = -1;
    BUILD(HGX);
    on(3);
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1 && cudaGetDevice(&seen) == cudaSuccess)
        cudaSetDevice(5);
    assert_int_equal(seen, 0);
    OK(cudaGetDevice(&seen));
    assert_int_equal(seen, 3);
}

static void events_belong_to_one_device(void **state)
{
    (void)state;
    float ms;
    BUILD(HGX);
    assert_int_equal(cudaEventRecord(rig.start[0], rig.stream[1]), 400);
    BREAKS("event-device");
    start_timing(0);
    stop_timing(1);
    OK(cudaStreamWaitEvent(rig.stream[1], rig.start[0], 0));
    OK(cudaEventSynchronize(rig.start[0]));
    BREAKS("");
    assert_int_equal(cudaEventElapsedTime(&ms, rig.start[0], rig.end[1]), 400);
    BREAKS("event-device");
    assert_int_equal(cudaEventElapsedTime(&ms, rig.start[0], rig.end[0]), 400);
    BREAKS("event-time");
}

static void stale_handles_are_refused(void **state)
{
    (void)state;
    BUILD(HGX);
    OK(cudaStreamDestroy(rig.stream[0]));
    assert_int_equal(cudaStreamQuery(rig.stream[0]), 400);
    BREAKS("handle");
    OK(cudaEventDestroy(rig.end[0]));
    assert_int_equal(cudaEventDestroy(rig.end[0]), 400);
    BREAKS("handle");
    OK(cudaStreamCreateWithFlags(&rig.stream[0], cudaStreamDefault));
    BREAKS("blocking-stream");
}

static void peer_access_is_one_way_and_its_lack_poisons(void **state)
{
    (void)state;
    BUILD(HGX);
    enable(0, 1);
    fill(0, span(1, 0, 1));
    BREAKS("");
    OK(p2p_launch_write(on(1), span(0, 0, 1), 0));
    BREAKS("mapping");
    assert_int_equal(cudaStreamQuery(rig.stream[5]), cudaErrorIllegalAddress);
    clear(cudaErrorIllegalAddress);
    assert_int_equal(cudaStreamQuery(rig.stream[5]), cudaErrorIllegalAddress);
}

static void peer_calls_give_cudas_errors(void **state)
{
    (void)state;
    BUILD("P2PSIM_MACHINE=islands");
    enable(1, 2);
    assert_int_equal(cudaDeviceEnablePeerAccess(2, 0), 704);
    assert_int_equal(cudaDeviceEnablePeerAccess(2, 1), cudaErrorInvalidValue);
    assert_int_equal(cudaDeviceEnablePeerAccess(3, 0), 217);
    OK(cudaDeviceDisablePeerAccess(2));
    assert_int_equal(cudaDeviceDisablePeerAccess(2), 705);
    BREAKS("");
    BUILD("P2PSIM_MACHINE=islands", "P2PSIM_READINGS=invalid-peer");
    assert_int_equal(cudaDeviceEnablePeerAccess(3, 0), cudaErrorInvalidDevice);
}

static void only_nvswitch_allows_a_ninth_peer(void **state)
{
    (void)state;
    BUILD("P2PSIM_MACHINE=pcie-16");
    for (int peer = 1; peer <= 8; peer++)
        enable(0, peer);
    assert_int_equal(cudaDeviceEnablePeerAccess(9, 0), 711);
    on(9);
    assert_int_equal(cudaDeviceEnablePeerAccess(0, 0), 711);
    enable(8, 0);
    on(0);
    OK(cudaDeviceDisablePeerAccess(1));
    enable(0, 9);
    BUILD("P2PSIM_MACHINE=dgx2-v100");
    for (int peer = 1; peer < 16; peer++)
        enable(0, peer);
}

static void a_tolerated_error_fails_the_next_launch(void **state)
{
    (void)state;
    BUILD(HGX);
    enable(0, 1);
    assert_int_equal(cudaDeviceEnablePeerAccess(1, 0), 704);
    assert_int_equal(p2p_launch_write(on(0), span(0, 0, 1), 0), 704);
    BREAKS("last-error");
}

static void work_stays_inside_its_allocation(void **state)
{
    (void)state;
    BUILD(HGX);
    p2p_span last = span(0, 7, 1);
    fill(0, last);
    assert_int_equal(cudaMemsetAsync(last.at, 0, last.bytes + 1, on(0)), cudaErrorInvalidValue);
    BREAKS("bounds");
    clear(cudaErrorInvalidValue);
    last.bytes++;
    OK(p2p_launch_write(on(0), last, 0));
    BREAKS("bounds");
    BUILD(HGX);
    OK(p2p_launch_write(on(0), (p2p_span){.at = rig.memory[0] + 16, .bytes = 64, .key = 1}, 0));
    BREAKS("alignment");
}

static void copies_name_their_true_ends(void **state)
{
    (void)state;
    BUILD(HGX);
    assert_int_not_equal(cudaMemcpyPeerAsync(rig.memory[0], 1, rig.memory[1], 0, 8, on(0)), 0);
    BREAKS("copy-ends");
    assert_int_not_equal(cudaMemcpyAsync(rig.memory[0], rig.copy, 8, cudaMemcpyDeviceToHost, on(0)),
                         0);
    BREAKS("copy-ends");
    OK(peer_copy(2, 0, 1));
    BREAKS("copy-stream");
}

static void kernels_need_pinned_memory_and_their_own_tally(void **state)
{
    (void)state;
    BUILD(HGX);
    OK(p2p_launch_write(on(0),
                        (p2p_span){.at = p2p_os_alloc(NULL, 4096, 0), .bytes = 4096, .key = 1}, 0));
    BREAKS("mapping");
    BUILD(HGX);
    enable(0, 1);
    OK(p2p_launch_read(on(0), span(0, 0, 1), 0, 0, &rig.results[1]->counts));
    BREAKS("arguments");
}

static void memory_goes_back_the_way_it_came(void **state)
{
    (void)state;
    BUILD(HGX);
    assert_int_equal(cudaFree(rig.memory[0] + 256), cudaErrorInvalidValue);
    BREAKS("release");
    assert_int_equal(cudaFree(rig.copy), cudaErrorInvalidValue);
    BREAKS("release");
    p2p_span host = pinned_span(0, 1);
    assert_int_equal(cudaHostRegister(host.at, 4096, 0), cudaErrorHostMemoryAlreadyRegistered);
    BREAKS("register");
    p2p_os_free(NULL, host.at, host.bytes);
    BREAKS("release");
}

static void atomics_and_bulk_copies_follow_the_hardware(void **state)
{
    (void)state;
    BUILD("P2PSIM_MACHINE=dgx1-v100");
    enable(0, 1);
    enable(0, 5);
    OK(p2p_launch_atomic_add(on(0), span(1, 0, 1), 1));
    BREAKS("");
    OK(p2p_launch_atomic_add(on(0), span(5, 0, 1), 1));
    BREAKS("atomics");
    OK(p2p_launch_atomic_add(on(0), pinned_span(0, 1), 1));
    BREAKS("atomics");
    assert_int_equal(p2p_launch_tma_write(on(0), span(0, 0, 1), 0), cudaErrorNotSupported);
    BREAKS("capability");
}

static void nothing_may_block_behind_a_closed_gate(void **state)
{
    (void)state;
    void *memory;
    char pageable[8] = "";
    BUILD(HGX);
    close_gate(0);
    finish(1);
    BREAKS("");
    OK(peer_copy(1, 1, 2));
    BREAKS("gate");
    OK(cudaMemcpyAsync(rig.memory[1], pageable, sizeof pageable, cudaMemcpyDefault, on(1)));
    BREAKS("gate");
    start_timing(0);
    OK(cudaStreamWaitEvent(rig.stream[1], rig.start[0], 0));
    finish(1);
    BREAKS("gate");
    assert_int_equal(rig.gates[0].expired, 1);

    close_gate(2);
    OK(cudaMalloc(&memory, 8));
    BREAKS("gate");
    close_gate(3);
    enable(4, 5);
    BREAKS("gate");
    close_gate(4);
    rig.gates[4].open = 1;
    OK(cudaFree(memory));
    BREAKS("");
    assert_int_equal(rig.gates[4].expired, 0);
}

static void kernels_are_loaded_before_a_gate_closes(void **state)
{
    (void)state;
    CONFIGURE(HGX);
    OK(cudaStreamCreateWithFlags(&rig.stream[0], cudaStreamNonBlocking));
    OK(cudaMalloc((void **)&rig.memory[0], SPAN_BYTES));
    OK(cudaHostAlloc((void **)&rig.gates, sizeof(p2p_gate), 0));
    close_gate(0);
    BREAKS("");
    OK(p2p_launch_write(on(0), span(0, 0, 1), 0));
    BREAKS("gate");
}

static int operations_that_fit(void)
{
    int count = 0;
    close_gate(0);
    while (cudaMemsetAsync(rig.memory[0], 0, 8, on(0)) == cudaSuccess && !*sim_take_broken_rule())
        count++;
    return count;
}

static void a_gated_queue_fills_up(void **state)
{
    (void)state;
    BUILD(HGX);
    assert_int_equal(operations_that_fit(), 1020);
    BUILD(HGX, "P2PSIM_READINGS=shallow-queue");
    assert_int_equal(operations_that_fit(), 256);
}

static void blocking_launches_wait_out_their_own_gate(void **state)
{
    (void)state;
    BUILD(HGX, "CUDA_LAUNCH_BLOCKING=1");
    close_gate(0);
    assert_int_equal(rig.gates[0].expired, 1);
}

static void streams_that_share_a_connection_wait_for_each_other(void **state)
{
    (void)state;
    static const char *const settings[] = {"CUDA_DEVICE_MAX_CONNECTIONS=1",
                                           "CUDA_DEVICE_MAX_CONNECTIONS=2"};
    for (int i = 0; i < 2; i++) {
        cudaStream_t second;
        BUILD(HGX, settings[i]);
        OK(cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking));
        close_gate(0);
        OK(cudaEventRecord(rig.end[0], second));
        p2p_os_sleep_ns(SECOND_NS / 10);
        assert_int_equal(cudaEventQuery(rig.end[0]), i == 0 ? cudaErrorNotReady : cudaSuccess);
    }
}

static void a_missing_wait_gives_wrong_data(void **state)
{
    (void)state;
    for (int waits = 0; waits < 2; waits++) {
        BUILD(HGX);
        enable_both(0, 1);
        OK(p2p_launch_write(on(0), span(1, 0, 7), 0));
        stop_timing(0);
        if (waits)
            OK(cudaStreamWaitEvent(on(1), rig.end[0], 0));
        assert_int_equal(verify(1, span(1, 0, 7), 0).wrong, waits ? 0 : SPAN_BYTES / 8);
    }
}

static void a_source_that_changes_under_a_copy_gives_wrong_data(void **state)
{
    (void)state;
    BUILD(HGX);
    enable_both(0, 1);
    OK(peer_copy(1, 0, 1));
    p2p_os_sleep_ns(20000);
    fill(0, span(0, 0, 7));
    assert_int_equal(verify(1, span(1, 1, 7), 0).wrong, SPAN_BYTES / 8);
}

static int visible_bus(const char *setting, int device)
{
    struct cudaDeviceProp properties;
    CONFIGURE(HGX, setting);
    return cudaGetDeviceProperties(&properties, device) == cudaSuccess ? properties.pciBusID : -1;
}

static void visible_devices_filter_and_renumber(void **state)
{
    (void)state;
    int count, third = visible_bus("OTHER=1", 2);
    char setting[80];
    p2p_device_info info;
    assert_int_equal(p2p_device_get_info(2, &info), P2P_OK);
    P2P_TEXT(setting, "CUDA_VISIBLE_DEVICES=%.12s", info.uuid);
    assert_int_equal(visible_bus(setting, 0), third);
    assert_int_equal(visible_bus("CUDA_VISIBLE_DEVICES=5,2,9,1", 1), third);
    assert_int_equal(visible_bus("CUDA_VISIBLE_DEVICES=5,2,9,1", 2), -1);
    CONFIGURE(HGX, "CUDA_VISIBLE_DEVICES=");
    assert_int_equal(cudaGetDeviceCount(&count), cudaErrorNoDevice);
}

static void the_chosen_call_fails(void **state)
{
    (void)state;
    CONFIGURE(HGX, "P2PSIM_FAIL_CALL=2");
    OK(cudaSetDevice(0));
    assert_int_equal(cudaSetDevice(0), cudaErrorUnknown);
    OK(cudaSetDevice(0));
}

static void threads_stay_within_the_jobs_cpus(void **state)
{
    (void)state;
    hwloc_topology_t topology;
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    CONFIGURE(HGX, "P2PSIM_CPUS=3-4");
    assert_int_equal(hwloc_topology_init(&topology) || p2p_os_load_topology(topology), 0);
    hwloc_bitmap_only(cpus, 4);
    assert_int_equal(p2p_os_set_binding(topology, cpus), 0);
    hwloc_bitmap_only(cpus, 5);
    assert_int_equal(p2p_os_set_binding(topology, cpus), -1);
    BREAKS("binding");
    assert_int_equal(p2p_os_get_binding(topology, cpus), 0);
    assert_int_equal(hwloc_bitmap_first(cpus), 4);
    hwloc_bitmap_free(cpus);
    hwloc_topology_destroy(topology);
}

static int exit_code_of(void (*mistake)(void), const char *fault)
{
    int status;
    fflush(NULL);
    if (fork() == 0) {
        BUILD(HGX, "P2PSIM_STRICT=1", fault);
        mistake();
        _Exit(0);
    }
    wait(&status);
    return WEXITSTATUS(status);
}

static void wait_for_a_copy(void)
{
    enable(0, 1);
    OK(peer_copy(0, 0, 1));
    finish(0);
}

static void record_elsewhere(void)
{
    cudaEventRecord(rig.start[0], rig.stream[1]);
}

static void leak(void)
{
    OK(cudaFree(rig.memory[0]));
    exit(0);
}

static void by_default_a_mistake_ends_the_process(void **state)
{
    (void)state;
    assert_int_equal(exit_code_of(wait_for_a_copy, "P2PSIM_FAULTS="), 0);
    assert_int_equal(exit_code_of(wait_for_a_copy, "P2PSIM_FAULTS=hang:0-1"), SIM_EXIT_BROKEN_RULE);
    assert_int_equal(exit_code_of(record_elsewhere, "P2PSIM_FAULTS="), SIM_EXIT_BROKEN_RULE);
    assert_int_equal(exit_code_of(leak, "P2PSIM_FAULTS="), SIM_EXIT_BROKEN_RULE);
    assert_int_equal(exit_code_of(leak, "P2PSIM_FAULTS=nonsense"), SIM_EXIT_BAD_SETTING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(launches_need_the_streams_device_but_copies_do_not),
        cmocka_unit_test(each_thread_has_its_own_device),
        cmocka_unit_test(events_belong_to_one_device),
        cmocka_unit_test(stale_handles_are_refused),
        cmocka_unit_test(peer_access_is_one_way_and_its_lack_poisons),
        cmocka_unit_test(peer_calls_give_cudas_errors),
        cmocka_unit_test(only_nvswitch_allows_a_ninth_peer),
        cmocka_unit_test(a_tolerated_error_fails_the_next_launch),
        cmocka_unit_test(work_stays_inside_its_allocation),
        cmocka_unit_test(copies_name_their_true_ends),
        cmocka_unit_test(kernels_need_pinned_memory_and_their_own_tally),
        cmocka_unit_test(memory_goes_back_the_way_it_came),
        cmocka_unit_test(atomics_and_bulk_copies_follow_the_hardware),
        cmocka_unit_test(nothing_may_block_behind_a_closed_gate),
        cmocka_unit_test(kernels_are_loaded_before_a_gate_closes),
        cmocka_unit_test(a_gated_queue_fills_up),
        cmocka_unit_test(blocking_launches_wait_out_their_own_gate),
        cmocka_unit_test(streams_that_share_a_connection_wait_for_each_other),
        cmocka_unit_test(a_missing_wait_gives_wrong_data),
        cmocka_unit_test(a_source_that_changes_under_a_copy_gives_wrong_data),
        cmocka_unit_test(visible_devices_filter_and_renumber),
        cmocka_unit_test(the_chosen_call_fails),
        cmocka_unit_test(threads_stay_within_the_jobs_cpus),
        cmocka_unit_test(by_default_a_mistake_ends_the_process),
    };
    return cmocka_run_group_tests(tests, NULL, forget_machine);
}
