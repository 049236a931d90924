/* The simulator's rules for shareable memory and multicast, through lib/dist/vmm.h. */
#include "sim_rig.h"

#include "dist/vmm.h"

#include <sys/wait.h>
#include <unistd.h>

#define HGX "P2PSIM_MACHINE=hgx-h100"
#define WORKS(call) assert_int_equal(call, P2P_OK)
#define FAILS(call) assert_int_not_equal(call, P2P_OK)

static p2p_vmm memory_on(int gpu, unsigned kinds)
{
    p2p_vmm memory = {0};
    WORKS(p2p_vmm_create(&memory, gpu, SPAN_BYTES, kinds));
    return memory;
}

static p2p_span all_of(const p2p_vmm *memory, uint64_t key)
{
    return (p2p_span){.at = memory->at, .bytes = SPAN_BYTES, .key = key};
}

static void an_imported_handle_reaches_the_same_bytes(void **state)
{
    (void)state;
    BUILD(HGX);
    p2p_vmm own = memory_on(1, P2P_HANDLE_POSIX);
    p2p_vmm imported = {.bytes = own.bytes, .alignment = own.alignment};
    int descriptor;
    WORKS(p2p_vmm_export(&own, P2P_HANDLE_POSIX, &descriptor));
    WORKS(p2p_vmm_import(&imported, P2P_HANDLE_POSIX, &descriptor));
    WORKS(p2p_vmm_map(&own, (int[]){1}, 1));
    WORKS(p2p_vmm_map(&imported, (int[]){0}, 1));
    assert_ptr_not_equal(own.at, imported.at);
    assert_int_not_equal(verify(1, all_of(&own, 7), 0).wrong, 0);
    fill(0, all_of(&imported, 7));
    assert_int_equal(verify(1, all_of(&own, 7), 0).wrong, 0);
    BREAKS("");
    close(descriptor);
    FAILS(p2p_vmm_import(&imported, P2P_HANDLE_POSIX, &descriptor));
    BREAKS("share");
}

static void neither_owning_nor_peer_access_grants_access(void **state)
{
    (void)state;
    for (int gpu = 0; gpu < 2; gpu++) {
        BUILD(HGX);
        enable_both(0, 1);
        p2p_vmm memory = memory_on(1, 0);
        WORKS(p2p_vmm_map(&memory, (int[]){2}, 1));
        OK(p2p_launch_write(on(gpu), all_of(&memory, 1), 0));
        BREAKS("mapping");
    }
}

static void access_follows_the_links_and_the_peer_limit(void **state)
{
    (void)state;
    BUILD("P2PSIM_MACHINE=no-p2p");
    p2p_vmm memory = memory_on(0, 0);
    FAILS(p2p_vmm_map(&memory, (int[]){1}, 1));
    assert_int_equal(memory.error, cudaErrorInvalidDevice);
    BUILD("P2PSIM_MACHINE=pcie-16");
    const int peers[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    memory = memory_on(0, 0);
    FAILS(p2p_vmm_map(&memory, peers, 9));
    assert_int_equal(memory.error, cudaErrorTooManyPeers);
    WORKS(p2p_vmm_map(&memory, peers + 1, 8));
}

static void sizes_follow_the_granularity(void **state)
{
    (void)state;
    BUILD(HGX);
    p2p_vmm memory = memory_on(0, 0);
    memory.bytes -= 4 * P2P_KIB;
    FAILS(p2p_vmm_map(&memory, (int[]){0}, 1));
    BREAKS("granularity");
}

static void handles_are_of_the_kind_that_was_asked_for(void **state)
{
    (void)state;
    p2p_fabric_handle handle;
    p2p_vmm refused = {0};
    BUILD("P2PSIM_MACHINE=nvl72");
    p2p_vmm fabric = memory_on(0, P2P_HANDLE_FABRIC), posix = memory_on(0, P2P_HANDLE_POSIX);
    FAILS(p2p_vmm_export(&posix, P2P_HANDLE_FABRIC, &handle));
    BREAKS("share");
    WORKS(p2p_vmm_export(&fabric, P2P_HANDLE_FABRIC, &handle));
    p2p_vmm_release(&fabric);
    FAILS(p2p_vmm_import(&refused, P2P_HANDLE_FABRIC, &handle));
    BREAKS("share");
    BUILD("P2PSIM_MACHINE=nvl72", "P2PSIM_FAULTS=no-imex");
    FAILS(p2p_vmm_create(&refused, 0, 1, P2P_HANDLE_FABRIC));
    assert_int_equal(refused.error, cudaErrorNotPermitted);
}

static p2p_vmm group_of_two(int added)
{
    if (CUDART_VERSION < 12010)
        skip();
    p2p_vmm object = {0};
    BUILD(HGX);
    WORKS(p2p_multicast_create(&object, 2, SPAN_BYTES, P2P_HANDLE_POSIX));
    for (int gpu = 0; gpu < added; gpu++)
        WORKS(p2p_multicast_add(&object, gpu));
    return object;
}

static void only_multimem_instructions_reach_a_group(void **state)
{
    (void)state;
    p2p_vmm object = group_of_two(2), members[2];
    for (int gpu = 0; gpu < 2; gpu++) {
        members[gpu] = memory_on(gpu, P2P_HANDLE_POSIX);
        WORKS(p2p_multicast_bind(&object, &members[gpu]));
        WORKS(p2p_vmm_map(&members[gpu], &gpu, 1));
    }
    WORKS(p2p_vmm_map(&object, (int[]){0}, 1));
    OK(p2p_launch_multicast(on(0), all_of(&object, 9)));
    finish(0);
    for (int gpu = 0; gpu < 2; gpu++)
        assert_int_equal(verify(gpu, all_of(&members[gpu], 9), 0).wrong, 0);
    p2p_verify_counts *counts = &rig.results[0]->counts;
    OK(p2p_launch_multicast_reduce(on(0), all_of(&object, 9), 2, counts));
    assert_true(collect(0)->counts.checked == SPAN_BYTES && rig.copy->counts.wrong == 0);
    OK(p2p_launch_multicast_reduce(on(0), all_of(&object, 9), 3, counts));
    assert_int_equal(collect(0)->counts.wrong, SPAN_BYTES / 8);
    OK(cudaMemsetAsync((char *)members[1].at + 800, 0, 8, on(1)));
    finish(1);
    OK(p2p_launch_multicast_reduce(on(0), all_of(&object, 9), 2, counts));
    assert_int_equal(collect(0)->counts.wrong, 1);
    BREAKS("");
    OK(p2p_launch_write(on(0), all_of(&object, 9), 0));
    BREAKS("multicast");
    BUILD(HGX);
    OK(p2p_launch_multicast(on(0), span(0, 0, 9)));
    BREAKS("multicast");
}

static void a_group_binds_shareable_memory_of_its_members(void **state)
{
    (void)state;
    p2p_vmm object = group_of_two(2);
    p2p_vmm private = memory_on(0, 0), foreign = memory_on(2, P2P_HANDLE_POSIX);
    FAILS(p2p_multicast_bind(&object, &private));
    BREAKS("multicast");
    FAILS(p2p_multicast_bind(&object, &foreign));
    BREAKS("multicast");
    FAILS(p2p_multicast_add(&object, 2));
    BREAKS("multicast");
}

static void binding_before_all_are_added_would_block(void **state)
{
    (void)state;
    p2p_vmm object = group_of_two(1), memory = memory_on(0, P2P_HANDLE_POSIX);
    int status;
    if (fork() == 0)
        _exit(p2p_multicast_bind(&object, &memory));
    assert_true(wait(&status) > 0);
    assert_int_equal(WEXITSTATUS(status), SIM_EXIT_BROKEN_RULE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_imported_handle_reaches_the_same_bytes),
        cmocka_unit_test(neither_owning_nor_peer_access_grants_access),
        cmocka_unit_test(access_follows_the_links_and_the_peer_limit),
        cmocka_unit_test(sizes_follow_the_granularity),
        cmocka_unit_test(handles_are_of_the_kind_that_was_asked_for),
        cmocka_unit_test(only_multimem_instructions_reach_a_group),
        cmocka_unit_test(a_group_binds_shareable_memory_of_its_members),
        cmocka_unit_test(binding_before_all_are_added_would_block),
    };
    return cmocka_run_group_tests(tests, NULL, forget_machine);
}
