/* The simulator's model of our all-reduce kernels and of NCCL. */
#include "sim_rig.h"

#include "kernels/all_reduce.h"

#define HGX "P2PSIM_MACHINE=hgx-h100"
#define KEY 77
#define FLOAT 7
#define IN_PROGRESS 7
#define NCCL(name, ...) ((int (*)(__VA_ARGS__))p2p_os_nccl_symbol("nccl" name))

struct id {
    char bytes[128];
};

static p2p_all_reduce operation;
static void *communicators[16];

static p2p_span input(int gpu, size_t bytes)
{
    return (p2p_span){.at = span(gpu, 1, 0).at, .bytes = bytes, .key = KEY};
}

static p2p_span output(int gpu, size_t bytes)
{
    return (p2p_span){.at = span(gpu, 2, 0).at, .bytes = bytes, .key = KEY};
}

static void fill_terms(int ranks, size_t bytes)
{
    for (int gpu = 0; gpu < ranks; gpu++)
        OK(p2p_launch_write_terms(on(gpu), input(gpu, bytes), gpu, ranks));
    for (int gpu = 0; gpu < ranks; gpu++)
        finish(gpu);
}

static p2p_verify_counts check_sums(int gpu, p2p_span sums, int ranks)
{
    OK(p2p_launch_read_sums(on(gpu), sums, ranks, &rig.results[gpu]->counts));
    return collect(gpu)->counts;
}

static void set_up(int ranks, p2p_all_reduce_algorithm algorithm, size_t bytes)
{
    operation = (p2p_all_reduce){
        algorithm,      .ranks = ranks, .input_offset = SPAN_BYTES, .output_offset = 2 * SPAN_BYTES,
        .bytes = bytes, .sms = 32,      .timeout_ns = SECOND_NS};
    for (int gpu = 0; gpu < ranks; gpu++) {
        operation.buffers[gpu] = rig.memory[gpu];
        for (int peer = 0; peer < ranks; peer++)
            if (peer != gpu)
                enable(gpu, peer);
        OK(cudaMemsetAsync(rig.memory[gpu], 0, P2P_ALL_REDUCE_RESERVED_BYTES, on(gpu)));
    }
    fill_terms(ranks, bytes);
}

static void queue_ours(int present)
{
    operation.sequence++;
    for (operation.rank = 0; operation.rank < present; operation.rank++)
        OK(p2p_launch_all_reduce(on(operation.rank), &operation,
                                 &rig.results[operation.rank]->counts));
}

static void queue_nccl(int ranks)
{
    OK(NCCL("GroupStart", void)());
    for (int gpu = 0; gpu < ranks; gpu++)
        OK(NCCL("AllReduce", void *, void *, size_t, int, int, void *,
                cudaStream_t)(input(gpu, 0).at, output(gpu, 0).at, SPAN_BYTES / 4, FLOAT, 0,
                              communicators[gpu], rig.stream[gpu]));
    OK(NCCL("GroupEnd", void)());
}

static void start_nccl(int ranks)
{
    struct id id;
    OK(NCCL("GetUniqueId", struct id *)(&id));
    OK(NCCL("GroupStart", void)());
    for (int gpu = 0; gpu < ranks; gpu++) {
        on(gpu);
        OK(NCCL("CommInitRankConfig", void **, int, struct id, int, void *)(&communicators[gpu],
                                                                            ranks, id, gpu, NULL));
    }
    OK(NCCL("GroupEnd", void)());
    fill_terms(ranks, SPAN_BYTES);
}

/* Of an all-reduce of SPAN_BYTES, in GB/s. */
static double bus_bandwidth(void (*queue)(int), int ranks)
{
    queue(ranks);
    queue(ranks);
    start_timing(0);
    queue(ranks);
    stop_timing(0);
    return SPAN_BYTES / elapsed_ns(0) * 2 * (ranks - 1) / ranks;
}

static void each_algorithm_sums_what_the_inputs_hold(void **state)
{
    (void)state;
    const size_t bytes = 64 * P2P_KIB;
    for (int algorithm = 0; algorithm < P2P_ALL_REDUCE_MULTICAST; algorithm++) {
        BUILD(HGX);
        set_up(5, (p2p_all_reduce_algorithm)algorithm, bytes);
        assert_int_equal(check_sums(4, output(4, bytes), 5).wrong, bytes / 8);
        queue_ours(5);
        for (int gpu = 0; gpu < 5; gpu++)
            assert_int_equal(check_sums(gpu, output(gpu, bytes), 5).wrong, 0);
        OK(cudaMemsetAsync((char *)input(3, 0).at + 4096, 0, 8, on(3)));
        queue_ours(5);
        assert_int_equal(check_sums(0, output(0, bytes), 5).wrong, 1);
        assert_int_equal(~rig.copy->counts.first_wrong / 8, 4096 / 8);
        BREAKS("");
    }
}

static void our_all_reduce_follows_the_links(void **state)
{
    (void)state;
    BUILD(HGX);
    set_up(8, P2P_ALL_REDUCE_DIRECT, SPAN_BYTES);
    NEAR(bus_bandwidth(queue_ours, 8), 350, 0.02);
    BUILD(HGX, "P2PSIM_FAULTS=links-down:3:9,corrupt:1-2");
    set_up(8, P2P_ALL_REDUCE_DIRECT, SPAN_BYTES);
    NEAR(bus_bandwidth(queue_ours, 8), 350 / 2.0, 0.02);
    assert_int_not_equal(check_sums(7, output(7, SPAN_BYTES), 8).wrong, 0);
}

static void a_missing_rank_or_a_dead_link_stalls_the_others_once(void **state)
{
    (void)state;
    for (int present = 3; present <= 4; present++) {
        BUILD(HGX, present == 4 ? "P2PSIM_FAULTS=hang:0-1" : "P2PSIM_FAULTS=");
        set_up(4, P2P_ALL_REDUCE_ONE_SHOT, 1024);
        int64_t start_ns = p2p_os_now_ns();
        for (int i = 0; i < 10; i++)
            queue_ours(present);
        assert_int_equal(collect(2)->counts.stalled, 1);
        NEAR((double)(p2p_os_now_ns() - start_ns), SECOND_NS, 0.01);
    }
}

static void the_contract_of_our_all_reduce_is_checked(void **state)
{
    (void)state;
    BUILD(HGX);
    set_up(2, P2P_ALL_REDUCE_ONE_SHOT, 1024);
    queue_ours(2);
    operation.sequence = 0;
    queue_ours(2);
    finish(0);
    BREAKS("collective");
    operation.rank = 0;
    operation.bytes = SPAN_BYTES;
    assert_int_equal(p2p_launch_all_reduce(on(0), &operation, &rig.results[0]->counts),
                     cudaErrorInvalidValue);
    BREAKS("arguments");
    OK(cudaDeviceDisablePeerAccess(1));
    operation.bytes = 1024;
    OK(p2p_launch_all_reduce(on(0), &operation, &rig.results[0]->counts));
    BREAKS("mapping");
}

static double nccl_bandwidth(const char *machine, const char *setting)
{
    BUILD(machine, setting);
    start_nccl(rig.count);
    double rate = bus_bandwidth(queue_nccl, rig.count);
    assert_int_equal(check_sums(1, output(1, SPAN_BYTES), rig.count).wrong, 0);
    BREAKS("");
    return rate;
}

/* Published for eight H200 at this size: 436 GB/s, and at most 366 without multicast. */
static void nccl_takes_the_transport_that_it_is_left(void **state)
{
    (void)state;
    NEAR(nccl_bandwidth(HGX, "P2PSIM_FAULTS="), 436, 0.05);
    NEAR(nccl_bandwidth(HGX, "P2PSIM_FAULTS=no-multicast"), 345, 0.05);
    assert_in_range((int)nccl_bandwidth(HGX, "P2PSIM_FAULTS=nccl-no-p2p"), 10, 45);
    assert_in_range((int)nccl_bandwidth(HGX, "NCCL_P2P_DISABLE=1"), 10, 45);
    assert_in_range((int)nccl_bandwidth("P2PSIM_MACHINE=no-p2p", "P2PSIM_FAULTS="), 2, 30);
    CONFIGURE(HGX, "P2PSIM_FAULTS=no-nccl");
    assert_null(p2p_os_nccl_symbol("ncclAllReduce"));
}

static void send_and_receive(int gpu, int peer, size_t offset)
{
    int (*transfer)(void *, size_t, int, int, void *, cudaStream_t) =
        p2p_os_nccl_symbol("ncclSend");
    OK(transfer((char *)input(gpu, 0).at + offset, 256, FLOAT, peer, communicators[gpu],
                rig.stream[gpu]));
    transfer = p2p_os_nccl_symbol("ncclRecv");
    OK(transfer((char *)output(gpu, 0).at + offset, 256, FLOAT, peer, communicators[gpu],
                rig.stream[gpu]));
}

static void sends_make_exchanges_and_all_to_alls(void **state)
{
    (void)state;
    BUILD(HGX);
    start_nccl(4);
    for (int peers = 1; peers <= 4; peers += 3) {
        for (int gpu = 0; gpu < 4; gpu++)
            fill(gpu,
                 (p2p_span){.at = input(gpu, 0).at, .bytes = 4096, .key = (uint64_t)gpu << 20});
        OK(NCCL("GroupStart", void)());
        for (int gpu = 0; gpu < 4; gpu++)
            for (int i = 0; i < peers; i++)
                send_and_receive(gpu, peers == 1 ? gpu ^ 3 : i, (size_t)i * 1024);
        OK(NCCL("GroupEnd", void)());
        p2p_span from_3 = {.at = (char *)output(0, 0).at + (size_t)(peers - 1) * 1024,
                           .bytes = 1024,
                           .key = 3 << 20};
        assert_int_equal(verify(0, from_3, 0).wrong, 0);
    }
    BREAKS("");
}

static void nccl_connects_on_first_use_and_hangs_until_it_is_aborted(void **state)
{
    (void)state;
    BUILD(HGX, "P2PSIM_FAULTS=hang:0-1");
    start_nccl(2);
    OK(p2p_launch_gate(on(0), rig.gates, 1, SECOND_NS));
    queue_nccl(2);
    BREAKS("gate");
    queue_nccl(2);
    p2p_os_sleep_ns(100 * SECOND_NS);
    for (int gpu = 0; gpu < 2; gpu++) {
        assert_int_equal(cudaStreamQuery(rig.stream[gpu]), cudaErrorNotReady);
        OK(NCCL("CommAbort", void *)(communicators[gpu]));
        finish(gpu);
    }
}

static void a_non_blocking_communicator_queues_its_work_later(void **state)
{
    (void)state;
    struct id id;
    struct {
        size_t bytes;
        unsigned magic, version;
        int blocking;
    } config = {.blocking = 0};
    int result;
    BUILD(HGX);
    fill_terms(1, 1024);
    OK(NCCL("GetUniqueId", struct id *)(&id));
    assert_int_equal(NCCL("CommInitRankConfig", void **, int, struct id, int,
                          void *)(communicators, 1, id, 0, &config),
                     IN_PROGRESS);
    do
        OK((p2p_os_pause(), NCCL("CommGetAsyncError", void *, int *)(communicators[0], &result)));
    while (result == IN_PROGRESS);
    assert_int_equal(NCCL("AllGather", void *, void *, size_t, int, void *,
                          cudaStream_t)(input(0, 0).at, output(0, 0).at, 256, FLOAT,
                                        communicators[0], rig.stream[0]),
                     IN_PROGRESS);
    assert_int_not_equal(check_sums(0, output(0, 1024), 1).wrong, 0);
    OK(NCCL("CommGetAsyncError", void *, int *)(communicators[0], &result));
    assert_int_equal(check_sums(0, output(0, 1024), 1).wrong, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_algorithm_sums_what_the_inputs_hold),
        cmocka_unit_test(our_all_reduce_follows_the_links),
        cmocka_unit_test(a_missing_rank_or_a_dead_link_stalls_the_others_once),
        cmocka_unit_test(the_contract_of_our_all_reduce_is_checked),
        cmocka_unit_test(nccl_takes_the_transport_that_it_is_left),
        cmocka_unit_test(sends_make_exchanges_and_all_to_alls),
        cmocka_unit_test(nccl_connects_on_first_use_and_hangs_until_it_is_aborted),
        cmocka_unit_test(a_non_blocking_communicator_queues_its_work_later),
    };
    return cmocka_run_group_tests(tests, NULL, forget_machine);
}
