/* Asks the real Linux kernel where a thread runs while it queues the copies that the CPU takes
 * part in. The GPUs are simulated, but each binding is also applied to two real CPUs. */
#include "probe/os.h"
#include "sim/sim.h"

#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>
#include <cuda_runtime_api.h>

static int real_cpus[2];    /* what the simulated machine's two CPUs stand for */
static cpu_set_t queued_on; /* all CPUs that a large copy could have been queued from */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker chooses these names */
__typeof__(p2p_os_set_binding) __real_p2p_os_set_binding, __wrap_p2p_os_set_binding;
__typeof__(cudaMemcpyPeerAsync) __real_cudaMemcpyPeerAsync, __wrap_cudaMemcpyPeerAsync;

int __wrap_p2p_os_set_binding(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    cpu_set_t real;
    CPU_ZERO(&real);
    for (unsigned cpu = 0; cpu < 2; cpu++)
        if (hwloc_bitmap_isset(cpus, cpu))
            CPU_SET(real_cpus[cpu], &real);
    return __real_p2p_os_set_binding(topology, cpus) || sched_setaffinity(0, sizeof real, &real);
}

cudaError_t __wrap_cudaMemcpyPeerAsync(void *dst, int dst_device, const void *src, int src_device,
                                       size_t bytes, cudaStream_t stream)
{
    cpu_set_t now;
    if (bytes >= P2P_MIB && sched_getaffinity(0, sizeof now, &now) == 0)
        CPU_OR(&queued_on, &queued_on, &now);
    return __real_cudaMemcpyPeerAsync(dst, dst_device, src, src_device, bytes, stream);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static bool find_two_cpus(void)
{
    cpu_set_t allowed;
    int found = 0;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            real_cpus[found++] = cpu;
    return found == 2;
}

static p2p_set *open_a_gpu_on_each_of_two_sockets(void)
{
    char path[] = "/tmp/p2pbench-machine-XXXXXX";
    int file = mkstemp(path);
    assert_true(dprintf(file, "gpu = NVIDIA L40S\ngpus = 2\nsockets = 2\ncores = 1\n"
                              "local = push 330\nhost = push 26\n") > 0);
    close(file);
    setenv("P2PSIM_MACHINE", path, 1);
    sim_restart();
    p2p_set *set;
    p2p_status status = p2p_set_open(NULL, &set);
    unlink(path);
    assert_int_equal(status, P2P_OK);
    return set;
}

static void a_staged_copy_is_queued_from_the_cores_of_its_gpu(void **state)
{
    (void)state;
    if (!find_two_cpus())
        skip();
    p2p_set *set = open_a_gpu_on_each_of_two_sockets();
    for (int src = 0; src < 2; src++) {
        p2p_figure figure;
        CPU_ZERO(&queued_on);
        assert_int_equal(p2p_measure_pair(set, "copy_staged", src, 1 - src, &figure), P2P_OK);
        assert_int_equal(CPU_COUNT(&queued_on), 1);
        assert_true(CPU_ISSET(real_cpus[src], &queued_on));
    }
    cpu_set_t after;
    assert_int_equal(sched_getaffinity(0, sizeof after, &after), 0);
    assert_int_equal(CPU_COUNT(&after), 2);
    p2p_set_close(set);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_staged_copy_is_queued_from_the_cores_of_its_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
