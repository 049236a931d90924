/* The public API, on simulated machines. */
#include "probe/cuda.h"
#include "sim/sim.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void boot(const char *machine, const char *faults)
{
    setenv("P2PSIM_MACHINE", machine, 1);
    setenv("P2PSIM_FAULTS", faults, 1);
    sim_restart();
}

static p2p_set *open_set(p2p_filter filter, const char *include, const char *exclude)
{
    p2p_set *set;
    assert_int_equal(p2p_set_open(&(p2p_selection){filter, include, exclude}, &set), P2P_OK);
    return set;
}

/* The members, and the devices that have a context, as "345". */

static const char *members(const p2p_set *set)
{
    static char digits[32];
    memset(digits, 0, sizeof digits);
    for (int member = 0; member < p2p_set_size(set); member++)
        digits[member] = (char)('0' + p2p_set_device(set, member));
    return digits;
}

static const char *contexts(void)
{
    static char digits[32];
    int count, used = 0;
    assert_int_equal(p2p_device_count(&count), P2P_OK);
    for (int device = 0; device < count; device++) {
        bool exists;
        assert_int_equal(p2p_context_exists(device, &exists), P2P_OK);
        if (exists)
            digits[used++] = (char)('0' + device);
    }
    digits[used] = '\0';
    return digits;
}

static void *current_context(void)
{
    p2p_context context;
    assert_int_equal(p2p_context_save(&context), P2P_OK);
    return context.handle;
}

/* Asks the runtime itself, and leaves access as it was. */
static bool is_enabled(int accessor, int peer)
{
    assert_int_equal(cudaSetDevice(accessor), cudaSuccess);
    if (cudaDeviceDisablePeerAccess(peer) == cudaSuccess)
        return cudaDeviceEnablePeerAccess(peer, 0) == cudaSuccess;
    assert_int_equal(cudaGetLastError(), cudaErrorPeerAccessNotEnabled);
    return false;
}

static void by_default_every_device_is_a_member_with_its_own_stream(void **state)
{
    (void)state;
    boot("islands", "");
    p2p_set *set;
    assert_int_equal(p2p_set_open(NULL, &set), P2P_OK);
    assert_string_equal(members(set), "012345");
    for (int member = 0; member < 6; member++) {
        assert_null(p2p_set_why_left_out(set, member));
        /* Recording an event in another device's stream would fail. */
        cudaEvent_t event;
        assert_int_equal(cudaSetDevice(member), cudaSuccess);
        assert_int_equal(cudaEventCreateWithFlags(&event, 0), cudaSuccess);
        assert_non_null(p2p_set_stream(set, member));
        assert_int_equal(cudaEventRecord(event, p2p_set_stream(set, member)), cudaSuccess);
        assert_int_equal(p2p_device_wait(member), P2P_OK);
        assert_int_equal(cudaEventQuery(event), cudaSuccess);
        assert_int_equal(cudaEventDestroy(event), cudaSuccess);
    }
    assert_int_equal(p2p_set_device(set, 6), -1);
    assert_null(p2p_set_stream(set, -1));
    size_t granularity;
    assert_int_equal(p2p_set_granularity(set, &granularity), P2P_OK);
    assert_int_equal(granularity, 2 << 20);
    p2p_set_close(set);
}

static void the_filters_take_the_largest_island_and_open_nothing_else(void **state)
{
    (void)state;
    for (p2p_filter filter = P2P_FILTER_P2P; filter <= P2P_FILTER_UNIFIED; filter++) {
        boot("islands", "");
        p2p_set *set = open_set(filter, NULL, NULL);
        assert_string_equal(members(set), "345");
        assert_string_equal(p2p_set_why_left_out(set, 1),
                            "it has no two-way peer access with gpu3");
        p2p_set_close(set);
        assert_string_equal(contexts(), "345");
    }
}

static void lists_come_before_the_filter(void **state)
{
    (void)state;
    boot("islands", "");
    p2p_device_info info;
    assert_int_equal(p2p_device_get_info(4, &info), P2P_OK);
    const char *names[] = {"4", info.uuid, info.pci};
    for (int i = 0; i < 3; i++) {
        p2p_set *set = open_set(P2P_FILTER_P2P, NULL, names[i]);
        assert_string_equal(members(set), "12");
        assert_string_equal(p2p_set_why_left_out(set, 4), "in the list of excluded devices");
        p2p_set_close(set);
    }
    assert_string_equal(contexts(), "12");
}

static void a_bad_or_empty_selection_opens_nothing(void **state)
{
    (void)state;
    boot("islands", "");
    p2p_set *set;
    assert_int_equal(p2p_set_open(&(p2p_selection){.include = "0,6"}, &set), P2P_ERR_USAGE);
    assert_null(set);
    assert_int_equal(p2p_set_open(&(p2p_selection){.exclude = "0-5"}, &set), P2P_ERR_NO_GPU);
    assert_null(set);
    assert_string_equal(contexts(), "");
}

static void questions_create_no_context(void **state)
{
    (void)state;
    boot("bridged-a100", "no-peer:1-0");
    p2p_device_info info;
    p2p_link_info link;
    bool can;
    assert_int_equal(p2p_device_get_info(2, &info), P2P_OK);
    assert_int_equal(info.compute_capability, 80);
    assert_int_equal(info.warp_size, 32);
    assert_int_equal(info.free_bytes, -1);
    assert_int_equal(p2p_peer_get_link(2, 3, &link), P2P_OK);
    assert_true(link.access && link.native_atomics);
    assert_true(p2p_peer_can_access(0, 1, &can) == P2P_OK && can);
    assert_true(p2p_peer_can_access_each_other(0, 1, &can) == P2P_OK && !can);
    assert_true(p2p_peer_can_access(2, 2, &can) == P2P_OK && !can);
    assert_int_equal(p2p_peer_disable_both(2, 3), P2P_OK);
    assert_int_equal(p2p_device_wait(2), P2P_OK);
    assert_int_equal(p2p_peer_enable(0, 2), P2P_ERR_UNSUPPORTED);
    assert_int_equal(p2p_peer_enable(2, 2), P2P_ERR_USAGE);
    assert_int_equal(p2p_device_get_info(4, &info), P2P_ERR_USAGE);
    assert_string_equal(contexts(), "");
}

static void use_devices_2_and_3(void *context)
{
    p2p_device_info info;
    p2p_figure figure;
    p2p_set *set = open_set(P2P_FILTER_ANY, "2,3", NULL);
    assert_ptr_equal(current_context(), context);
    assert_int_equal(p2p_device_get_info(3, &info), P2P_OK);
    assert_in_range(info.free_bytes, 1, info.total_bytes);
    assert_int_equal(p2p_peer_enable_both(2, 3), P2P_OK);
    assert_int_equal(p2p_device_wait(3), P2P_OK);
    assert_int_equal(p2p_peer_disable(3, 2), P2P_OK);
    assert_ptr_equal(current_context(), context);
    assert_int_equal(p2p_measure_pair(set, "read", 2, 3, &figure), P2P_OK);
    assert_ptr_equal(current_context(), context);
    p2p_set_close(set);
    assert_ptr_equal(current_context(), context);
}

static void the_callers_context_is_left_as_it_was_found(void **state)
{
    (void)state;
    boot("bridged-a100", "");
    use_devices_2_and_3(NULL);
    assert_string_equal(contexts(), "23");

    boot("bridged-a100", "");
    assert_int_equal(cudaSetDevice(1), cudaSuccess);
    use_devices_2_and_3(current_context());
    assert_string_equal(contexts(), "123");
    assert_true(is_enabled(2, 3));
    assert_false(is_enabled(3, 2));
}

static void access_is_one_way_and_asking_twice_leaves_no_error(void **state)
{
    (void)state;
    boot("hgx-h100", "");
    for (int time = 0; time < 2; time++)
        assert_int_equal(p2p_peer_enable(5, 2), P2P_OK);
    assert_int_equal(cudaGetLastError(), cudaSuccess);
    assert_true(is_enabled(5, 2));
    assert_false(is_enabled(2, 5));
    for (int time = 0; time < 2; time++)
        assert_int_equal(p2p_peer_disable(5, 2), P2P_OK);
    assert_int_equal(cudaGetLastError(), cudaSuccess);
    assert_false(is_enabled(5, 2));
}

static void a_failed_two_way_call_changes_nothing(void **state)
{
    (void)state;
    boot("hgx-h100", "no-peer:1-0");
    assert_int_equal(p2p_peer_enable_both(0, 1), P2P_ERR_UNSUPPORTED);
    assert_string_equal(p2p_last_error(), "gpu1 cannot access gpu0");
    assert_false(is_enabled(0, 1));
    assert_int_equal(p2p_peer_enable(0, 1), P2P_OK);
    assert_int_equal(p2p_peer_enable_both(0, 1), P2P_ERR_UNSUPPORTED);
    assert_true(is_enabled(0, 1));
}

static void the_ninth_peer_is_refused_unless_a_switch_joins_them(void **state)
{
    (void)state;
    boot("pcie-16", "");
    for (int peer = 1; peer <= 8; peer++)
        assert_int_equal(p2p_peer_enable_both(0, peer), P2P_OK);
    assert_int_equal(p2p_peer_enable_both(9, 0), P2P_ERR_UNSUPPORTED);
    assert_non_null(strstr(p2p_last_error(), "at most 8 peers"));
    assert_int_equal(cudaGetLastError(), cudaSuccess);
    assert_int_equal(p2p_peer_disable_both(0, 1), P2P_OK);
    assert_int_equal(p2p_peer_enable_both(9, 0), P2P_OK);

    boot("dgx2-v100", "");
    for (int peer = 1; peer < 16; peer++)
        assert_int_equal(p2p_peer_enable_both(0, peer), P2P_OK);
}

static void a_fabric_that_has_not_started_is_named(void **state)
{
    (void)state;
    boot("hgx-h100", "no-fabric");
    p2p_set *set;
    assert_int_equal(p2p_set_open(NULL, &set), P2P_ERR_NOT_READY);
    assert_non_null(strstr(p2p_last_error(), "nvidia-fabricmanager"));
}

static void any_failing_call_gives_a_message_or_a_set_that_explains_itself(void **state)
{
    (void)state;
    int failures = 0;
    for (int call = 1; call <= 150; call++) {
        char number[16];
        snprintf(number, sizeof number, "%d", call);
        setenv("P2PSIM_FAIL_CALL", number, 1);
        setenv("CUDA_VISIBLE_DEVICES", "0,1", 1);
        boot("bridged-a100", "");
        p2p_set_error("%s", "");
        p2p_set *set;
        if (p2p_set_open(NULL, &set) != P2P_OK) {
            failures++;
            assert_null(set);
            assert_string_not_equal(p2p_last_error(), "");
            continue;
        }
        for (int device = 0; device < 2; device++) {
            const char *reason = p2p_set_why_left_out(set, device);
            assert_true(!reason || reason[0]);
        }
        assert_non_null(p2p_set_stream(set, p2p_set_size(set) - 1));
        p2p_set_close(set);
    }
    unsetenv("P2PSIM_FAIL_CALL");
    unsetenv("CUDA_VISIBLE_DEVICES");
    assert_in_range(failures, 10, 140);
}

static double measure(p2p_set *set, const char *test, int src, int dst, const char *path)
{
    p2p_figure figure;
    assert_int_equal(p2p_measure_pair(set, test, src, dst, &figure), P2P_OK);
    assert_string_equal(figure.path, path);
    assert_true(figure.p10 <= figure.median && figure.median <= figure.p90);
    return figure.value;
}

static void a_pair_is_measured_in_the_direction_asked_for(void **state)
{
    (void)state;
    boot("hgx-h100", "slow-link:5-2:0.4");
    p2p_set *set = open_set(P2P_FILTER_ANY, "2,5", NULL);
    const char *tests[] = {"copy_push", "copy_pull", "copy_bidir", "write", "read", "read_bidir"};
    for (size_t i = 0; i < sizeof tests / sizeof *tests; i++) {
        double slow = measure(set, tests[i], 5, 2, "nvswitch");
        assert_float_equal(slow / measure(set, tests[i], 2, 5, "nvswitch"), 0.4, 0.03);
    }
    assert_true(measure(set, "read", 5, 5, "local") > 3000);
    p2p_set_close(set);
    assert_string_equal(contexts(), "25");
}

static void measuring_leaves_the_context_and_peer_access_as_they_were(void **state)
{
    (void)state;
    boot("hgx-h100", "");
    p2p_set *set = open_set(P2P_FILTER_ANY, "1,2,3", NULL);
    (void)measure(set, "pingpong", 1, 2, "nvswitch");
    assert_null(current_context());
    assert_int_equal(p2p_peer_enable(2, 1), P2P_OK);
    for (int staged = 0; staged < 2; staged++) {
        assert_int_equal(cudaSetDevice(3), cudaSuccess);
        void *context = current_context();
        double gbs = staged ? measure(set, "copy_staged", 2, 1, "staged")
                            : measure(set, "copy_push", 2, 1, "nvswitch");
        assert_int_equal(gbs < 100, staged);
        assert_ptr_equal(current_context(), context);
        assert_int_equal(cudaGetLastError(), cudaSuccess);
        assert_true(is_enabled(2, 1));
        assert_false(is_enabled(1, 2));
    }
    p2p_set_close(set);
}

static void a_pair_that_cannot_be_measured_says_why(void **state)
{
    (void)state;
    static const struct {
        const char *test;
        int src, dst;
        p2p_status status;
        const char *message;
    } cases[] = {
        {"wirte", 1, 2, P2P_ERR_USAGE, "no test"},
        {"ring", 1, 2, P2P_ERR_USAGE, "one figure"},
        {"write", 1, 5, P2P_ERR_USAGE, "gpu5 is not in the set"},
        {"write", 0, 1, P2P_ERR_UNSUPPORTED, "no peer access"},
        {"copy_staged", 1, 1, P2P_ERR_UNSUPPORTED, "no meaning"},
        {"write", 1, 2, P2P_ERR_CORRUPT, "wrong"},
        {NULL, 1, 2, P2P_ERR_USAGE, "NULL"},
    };
    boot("islands", "corrupt:1-2");
    p2p_set *set = open_set(P2P_FILTER_ANY, NULL, "5");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        p2p_figure figure;
        assert_int_equal(p2p_measure_pair(set, cases[i].test, cases[i].src, cases[i].dst, &figure),
                         cases[i].status);
        assert_non_null(strstr(p2p_last_error(), cases[i].message));
        assert_null(current_context());
    }
    p2p_set_close(set);
}

/* The simulator ends a process whose call would block on the transfer that hangs. */
static void no_call_blocks_after_a_timeout(void **state)
{
    (void)state;
    boot("islands", "hang:3-4");
    p2p_set *set = open_set(P2P_FILTER_ANY, NULL, NULL), *another;
    p2p_figure figure;
    assert_int_equal(p2p_measure_pair(set, "write", 3, 4, &figure), P2P_ERR_TIMEOUT);
    assert_non_null(strstr(p2p_last_error(), "write gpu3->gpu4 did not end"));
    assert_null(current_context());
    assert_int_equal(p2p_measure_pair(set, "read", 4, 3, &figure), P2P_ERR_TIMEOUT);
    assert_int_equal(p2p_device_wait(3), P2P_ERR_TIMEOUT);
    assert_int_equal(p2p_peer_disable_both(3, 4), P2P_ERR_TIMEOUT);
    assert_int_equal(p2p_peer_enable(3, 5), P2P_ERR_TIMEOUT);
    assert_int_equal(p2p_set_open(NULL, &another), P2P_ERR_TIMEOUT);
    p2p_set_close(set);
    sim_restart(); /* the hung transfer's buffers are left */
}

/* The program clears this setting for itself, but the library must live with its caller's. */
static void launches_that_block_cost_the_gates_and_not_the_figures(void **state)
{
    (void)state;
    double gbs[2];
    for (int blocking = 0; blocking < 2; blocking++) {
        setenv("CUDA_LAUNCH_BLOCKING", blocking ? "1" : "0", 1);
        boot("hgx-h100", "");
        p2p_set *set = open_set(P2P_FILTER_ANY, "0,1", NULL);
        gbs[blocking] = measure(set, "write", 0, 1, "nvswitch");
        p2p_figure figure;
        const char *together[] = {"pingpong", "write_bidir"};
        for (size_t i = 0; i < sizeof together / sizeof *together; i++)
            assert_int_equal(p2p_measure_pair(set, together[i], 0, 1, &figure),
                             blocking ? P2P_ERR_CUDA : P2P_OK);
        p2p_set_close(set);
    }
    unsetenv("CUDA_LAUNCH_BLOCKING");
    assert_float_equal(gbs[1] / gbs[0], 1, 0.02);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(by_default_every_device_is_a_member_with_its_own_stream),
        cmocka_unit_test(the_filters_take_the_largest_island_and_open_nothing_else),
        cmocka_unit_test(lists_come_before_the_filter),
        cmocka_unit_test(a_bad_or_empty_selection_opens_nothing),
        cmocka_unit_test(questions_create_no_context),
        cmocka_unit_test(the_callers_context_is_left_as_it_was_found),
        cmocka_unit_test(access_is_one_way_and_asking_twice_leaves_no_error),
        cmocka_unit_test(a_failed_two_way_call_changes_nothing),
        cmocka_unit_test(the_ninth_peer_is_refused_unless_a_switch_joins_them),
        cmocka_unit_test(a_fabric_that_has_not_started_is_named),
        cmocka_unit_test(any_failing_call_gives_a_message_or_a_set_that_explains_itself),
        cmocka_unit_test(a_pair_is_measured_in_the_direction_asked_for),
        cmocka_unit_test(measuring_leaves_the_context_and_peer_access_as_they_were),
        cmocka_unit_test(a_pair_that_cannot_be_measured_says_why),
        cmocka_unit_test(launches_that_block_cost_the_gates_and_not_the_figures),
        cmocka_unit_test(no_call_blocks_after_a_timeout), /* last: it holds for the process */
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
