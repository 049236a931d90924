/* What the probe records of simulated machines, and how it runs work on their GPUs. */
#include "probe/cuda.h"
#include "probe/host_memory.h"
#include "probe/set.h"
#include "sim/sim.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static p2p_set *set;
static p2p_machine *machine;

static int close_set(void **state)
{
    (void)state;
    p2p_set_close(set);
    set = NULL;
    unsetenv("CUDA_VISIBLE_DEVICES");
    unsetenv("P2PSIM_READINGS");
    unsetenv("P2PSIM_ROOT");
    return 0;
}

static p2p_status probe(const char *name, const char *faults)
{
    p2p_set_close(set);
    setenv("P2PSIM_MACHINE", name, 1);
    setenv("P2PSIM_FAULTS", faults, 1);
    sim_restart();
    p2p_status status = p2p_set_probe(NULL, &set);
    machine = p2p_set_machine(set);
    return status;
}

static int count_in_state(p2p_gpu_state state)
{
    int count = 0;
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        count += machine->gpus[slot].state == state;
    return count;
}

static void each_pair_gets_the_path_of_its_wiring(void **state)
{
    (void)state;
    static const struct {
        const char *machine, *faults;
        int accessor, peer;
        p2p_path path;
        int nvlinks;
    } cases[] = {
        {"hgx-h100", "", 0, 7, P2P_PATH_NVSWITCH, 18},
        {"hgx-h100", "links-down:3:2", 0, 3, P2P_PATH_NVSWITCH, 16},
        {"hgx-h100", "no-peer:2-5", 2, 5, P2P_PATH_STAGED, 0},
        {"hgx-h100", "no-peer:2-5", 5, 2, P2P_PATH_NVSWITCH, 18},
        {"hgx-a100", "", 1, 2, P2P_PATH_NVSWITCH, 12},
        {"dgx2-v100", "", 0, 15, P2P_PATH_NVSWITCH, 6},
        {"dgx1-v100", "", 0, 1, P2P_PATH_NVLINK, 1},
        {"dgx1-v100", "", 0, 3, P2P_PATH_NVLINK, 2},
        {"bridged-a100", "", 2, 3, P2P_PATH_NVLINK, 12},
        {"bridged-a100", "", 1, 2, P2P_PATH_STAGED, 0},
        {"pcie-dual-socket", "", 0, 1, P2P_PATH_PCIE, 0},
        {"pcie-16", "", 0, 15, P2P_PATH_PCIE, 0},
    };
    for (size_t i = 0; i < 2 * P2P_COUNT(cases); i++) {
        setenv("P2PSIM_READINGS", i % 2 ? "all" : "", 1);
        assert_int_equal(probe(cases[i / 2].machine, cases[i / 2].faults), P2P_OK);
        const p2p_link *link = p2p_machine_link(machine, cases[i / 2].accessor, cases[i / 2].peer);
        assert_string_equal(p2p_path_names[link->path], p2p_path_names[cases[i / 2].path]);
        assert_int_equal(link->nvlinks, cases[i / 2].nvlinks);
        assert_int_equal(link->reason[0] != '\0', link->path == P2P_PATH_STAGED);
    }
}

/* NVML lists the GPUs in another order than CUDA does. */
static void evidence_lands_on_the_right_gpu(void **state)
{
    (void)state;
    assert_int_equal(probe("hgx-h100", "links-down:1:3,busy:2,pcie-width:6:8"), P2P_OK);
    assert_int_equal(p2p_set_start(set), P2P_OK);
    for (int device = 0; device < 8; device++)
        p2p_set_read_under_load(set, device);
    p2p_set_read_after(set);
    for (int device = 0; device < 8; device++) {
        const p2p_gpu *gpu = &machine->gpus[device];
        assert_int_equal(gpu->nvlinks_active, device == 1 ? 15 : 18);
        assert_int_equal(gpu->nvlinks_total, 18);
        assert_int_equal(gpu->nvlink_version, 4);
        assert_int_equal(gpu->other_processes, device == 2);
        assert_int_equal(gpu->pcie_width, device == 6 ? 8 : 16);
        assert_int_equal(gpu->pcie_max_width, 16);
        assert_int_equal(gpu->fabric_ready, 1);
        assert_true(gpu->before.nvlink_errors >= 0);
        assert_int_equal(gpu->after.nvlink_errors, gpu->before.nvlink_errors);
    }
}

static void the_pcie_tree_iommu_and_acs_are_read(void **state)
{
    (void)state;
    assert_int_equal(probe("pcie-dual-socket", ""), P2P_OK);
    assert_int_equal(p2p_machine_link(machine, 0, 1)->distance, P2P_DISTANCE_PIX);
    assert_int_equal(p2p_machine_link(machine, 0, 7)->distance, P2P_DISTANCE_SYS);
    assert_int_equal(machine->gpus[7].numa_node, 1);
    assert_string_equal(machine->gpus[0].pci_root, machine->gpus[1].pci_root);
    assert_string_not_equal(machine->gpus[0].iommu, "translating");
    p2p_set_read_under_load(set, 0);
    assert_int_equal(machine->gpus[0].hop_width, 16);
    assert_int_equal(machine->gpus[0].hop_max_gen, machine->gpus[0].pcie_max_gen);

    assert_int_equal(probe("pcie-dual-socket", "acs,iommu"), P2P_OK);
    assert_string_equal(machine->gpus[0].iommu, "translating");
    assert_int_equal(machine->gpus[0].acs, P2P_UNKNOWN);
    setenv("P2PSIM_ROOT", "1", 1);
    assert_int_equal(probe("pcie-dual-socket", "acs"), P2P_OK);
    assert_int_equal(machine->gpus[0].acs, 1);
}

static void a_virtual_machine_that_hides_nvlink_and_numa_is_not_faulty(void **state)
{
    (void)state;
    assert_int_equal(probe("single-h100", ""), P2P_OK);
    const p2p_gpu *gpu = &machine->gpus[0];
    assert_int_equal(gpu->state, P2P_GPU_USED);
    assert_int_equal(gpu->nvlinks_active, P2P_UNKNOWN);
    assert_int_equal(gpu->numa_node, 0);
    assert_int_equal(gpu->c2c, 0);
    assert_in_range(gpu->memory_gbs, 3340, 3360);
}

static void the_pcie_link_of_a_c2c_gpu_is_not_recorded(void **state)
{
    (void)state;
    assert_int_equal(probe("gh200", ""), P2P_OK);
    p2p_set_read_under_load(set, 0);
    assert_int_equal(machine->gpus[0].c2c, 1);
    assert_int_equal(machine->gpus[0].pcie_width, P2P_UNKNOWN);
    assert_int_equal(machine->hosts[0].numa_count, 1);
}

static void gpus_that_cuda_lacks_are_hidden_lost_or_unavailable(void **state)
{
    (void)state;
    assert_int_equal(probe("hgx-h100", "missing:3"), P2P_OK);
    assert_int_equal(count_in_state(P2P_GPU_USED), 7);
    assert_int_equal(machine->gpus[7].state, P2P_GPU_LOST);

    assert_int_equal(probe("hgx-h100", "no-fabric"), P2P_ERR_NOT_READY);
    assert_int_equal(count_in_state(P2P_GPU_UNAVAILABLE), 8);

    setenv("CUDA_VISIBLE_DEVICES", "6,1", 1);
    assert_int_equal(probe("hgx-h100", "links-down:6:1"), P2P_OK);
    assert_int_equal(count_in_state(P2P_GPU_USED), 2);
    assert_int_equal(count_in_state(P2P_GPU_HIDDEN), 6);
    assert_int_equal(machine->gpus[0].nvlinks_active, 17);
    assert_int_equal(machine->gpus[0].numa_node, 1);
    assert_int_equal(machine->gpus[1].numa_node, 0);

    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_int_equal(probe("hgx-h100", ""), P2P_ERR_NO_GPU);
    assert_non_null(strstr(p2p_last_error(), "CUDA_VISIBLE_DEVICES"));
}

static p2p_status note_device_and_fail_on_odd(int device, void *currents)
{
    P2P_TRY(p2p_cuda(cudaGetDevice((int *)currents + device), "reading the device"));
    return device % 2 ? p2p_fail(P2P_ERR_CORRUPT, "gpu%d", device) : P2P_OK;
}

static void each_member_works_on_its_own_device_and_the_lowest_failure_wins(void **state)
{
    (void)state;
    assert_int_equal(probe("hgx-h100", ""), P2P_OK);
    assert_int_equal(p2p_set_start(set), P2P_OK);
    int currents[8] = {-1};
    assert_int_equal(p2p_set_each(set, note_device_and_fail_on_odd, currents), P2P_ERR_CORRUPT);
    assert_string_equal(p2p_last_error(), "gpu1");
    for (int device = 0; device < 8; device++)
        assert_int_equal(currents[device], device);
}

static void host_memory_is_found_on_the_node_that_was_asked_for(void **state)
{
    (void)state;
    assert_int_equal(probe("hgx-h100", ""), P2P_OK);
    for (int node = 0; node < 2; node++) {
        p2p_host_memory memory;
        assert_int_equal(p2p_host_memory_alloc(set, P2P_MIB, node, false, &memory), P2P_OK);
        assert_int_equal(memory.placed, 1);
        p2p_host_memory_free(set, &memory);
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, close_set)
    const struct CMUnitTest tests[] = {
        TEST(each_pair_gets_the_path_of_its_wiring),
        TEST(evidence_lands_on_the_right_gpu),
        TEST(the_pcie_tree_iommu_and_acs_are_read),
        TEST(a_virtual_machine_that_hides_nvlink_and_numa_is_not_faulty),
        TEST(the_pcie_link_of_a_c2c_gpu_is_not_recorded),
        TEST(gpus_that_cuda_lacks_are_hidden_lost_or_unavailable),
        TEST(each_member_works_on_its_own_device_and_the_lowest_failure_wins),
        TEST(host_memory_is_found_on_the_node_that_was_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
