/* The real operating system behind os.h. tests/CMakeLists.txt runs this under OMP_PROC_BIND too. */
#include "probe/os.h"
#include "probe/topology.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

static hwloc_topology_t topology;

static int load(void **state)
{
    (void)state;
    return p2p_topology_init(&topology) == P2P_OK ? p2p_os_load_topology(topology) : -1;
}

static int unload(void **state)
{
    (void)state;
    hwloc_topology_destroy(topology);
    return 0;
}

static void the_allowed_cpus_are_those_that_the_parent_gave(void **state)
{
    (void)state;
    cpu_set_t given;
    assert_int_equal(sched_getaffinity(getppid(), sizeof given, &given), 0);
    hwloc_cpuset_t allowed = hwloc_bitmap_alloc();
    assert_int_equal(p2p_os_allowed_cpus(topology, allowed), 0);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
        assert_int_equal(hwloc_bitmap_isset(allowed, cpu), CPU_ISSET(cpu, &given) != 0);
    hwloc_bitmap_free(allowed);
}

static void assert_kernel_binding_is(hwloc_const_cpuset_t cpus)
{
    cpu_set_t bound;
    assert_int_equal(sched_getaffinity(0, sizeof bound, &bound), 0);
    for (unsigned cpu = 0; cpu < CPU_SETSIZE; cpu++)
        assert_int_equal(CPU_ISSET(cpu, &bound) != 0, hwloc_bitmap_isset(cpus, cpu));
}

static void a_thread_runs_where_it_is_bound(void **state)
{
    (void)state;
    hwloc_cpuset_t former = hwloc_bitmap_alloc(), one = hwloc_bitmap_alloc();
    assert_int_equal(p2p_os_get_binding(topology, former), 0);
    assert_int_equal(p2p_os_allowed_cpus(topology, one), 0);
    int last = hwloc_bitmap_last(one);
    hwloc_bitmap_only(one, (unsigned)last);
    assert_int_equal(p2p_os_set_binding(topology, one), 0);
    assert_int_equal(sched_getcpu(), last);
    assert_kernel_binding_is(one);
    assert_int_equal(p2p_os_set_binding(topology, former), 0);
    assert_kernel_binding_is(former);
    hwloc_bitmap_free(former);
    hwloc_bitmap_free(one);
}

static void memory_is_aligned_for_huge_pages_and_lies_on_its_node(void **state)
{
    (void)state;
    p2p_host host = {0};
    p2p_topology_describe_host(topology, &host);
    assert_true(host.numa_count > 0);
    int node = host.numa_nodes[host.numa_count - 1];
    size_t bytes = 5 * P2P_MIB + 1;
    char *memory = p2p_os_alloc(topology, bytes, node);
    assert_non_null(memory);
    assert_int_equal((uintptr_t)memory % (2 * P2P_MIB), 0);
    memory[bytes - 1] = 1;
    hwloc_nodeset_t nodes = hwloc_bitmap_alloc();
    if (p2p_os_locate(topology, memory, bytes, nodes) == 0) { /* a container may forbid it */
        assert_int_equal(hwloc_bitmap_first(nodes), node);
        assert_int_equal(hwloc_bitmap_weight(nodes), 1);
    }
    hwloc_bitmap_free(nodes);
    p2p_os_free(topology, memory, bytes);
}

enum {
    WORD_BITS = 8 * sizeof(unsigned long),
    MASK_BITS = 1024
};

/* On a machine of one node, only the policy shows whether memory was bound. */
static void the_kernel_holds_each_page_to_its_node(void **state)
{
    (void)state;
    p2p_host host = {0};
    p2p_topology_describe_host(topology, &host);
    size_t bytes = 32 * P2P_MIB, page = (size_t)sysconf(_SC_PAGESIZE);
    int policy;
    if (syscall(SYS_get_mempolicy, &policy, NULL, 0, NULL, 0) != 0)
        skip(); /* a container may forbid it */
    for (int i = 0; i < host.numa_count; i++) {
        int node = host.numa_nodes[i];
        char *memory = p2p_os_alloc(topology, bytes, node);
        unsigned long mask[MASK_BITS / WORD_BITS], only_node[P2P_COUNT(mask)] = {0};
        only_node[node / WORD_BITS] = 1UL << node % WORD_BITS;
        for (size_t at = 0; at < bytes; at += bytes - 1) {
            assert_int_equal(
                syscall(SYS_get_mempolicy, &policy, mask, MASK_BITS, memory + at, MPOL_F_ADDR), 0);
            assert_int_equal(policy, MPOL_BIND);
            assert_memory_equal(mask, only_node, sizeof mask);
        }
        static unsigned char resident[32 * P2P_MIB / 4096];
        assert_int_equal(mincore(memory, bytes, resident), 0);
        assert_null(memchr(resident, 0, bytes / page));
        p2p_os_free(topology, memory, bytes);
    }
}

static void more_memory_than_there_is_is_refused_untouched(void **state)
{
    (void)state;
    int64_t installed = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    assert_in_range(p2p_os_free_host_bytes(), P2P_MIB, installed);
    assert_null(p2p_os_alloc(topology, (size_t)installed + 1, 0));
    assert_null(p2p_os_alloc(topology, SIZE_MAX, 0));
}

static void what_is_absent_is_said_to_be(void **state)
{
    (void)state;
    char text[16];
    assert_int_equal(p2p_os_read_sysfs("/sys/no/such/file", text, sizeof text), -1);
    p2p_strings names = {0};
    assert_int_equal(p2p_os_list_sysfs("/sys/no/such/folder", &names), P2P_OK);
    assert_int_equal(names.count, 0);
    assert_null(p2p_os_nvml_symbol("nvmlNoSuchFunction"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_allowed_cpus_are_those_that_the_parent_gave),
        cmocka_unit_test(a_thread_runs_where_it_is_bound),
        cmocka_unit_test(memory_is_aligned_for_huge_pages_and_lies_on_its_node),
        cmocka_unit_test(the_kernel_holds_each_page_to_its_node),
        cmocka_unit_test(more_memory_than_there_is_is_refused_untouched),
        cmocka_unit_test(what_is_absent_is_said_to_be),
    };
    return cmocka_run_group_tests(tests, load, unload);
}
