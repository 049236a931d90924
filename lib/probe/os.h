/* All that the library asks of the operating system about the machine it measures. os*.c give
 * the real answers; the simulated programs link their own instead. */
#ifndef P2P_PROBE_OS_H
#define P2P_PROBE_OS_H

#include "model/record.h"

#include <hwloc.h>
#include <stdlib.h>

/* What the figures of this program are. */
p2p_source p2p_os_source(void);
void p2p_os_system_name(char *name, size_t size);

/* The name of this host in runs. P2PBENCH_HOST replaces the system's, which in a pod is the pod's.
 */
static inline void p2p_os_host_name(char *name, size_t size)
{
    const char *given = getenv("P2PBENCH_HOST");
    if (given && *given)
        p2p_text(name, size, "%s", given);
    else
        p2p_os_system_name(name, size);
}

/* A monotonic clock. */
int64_t p2p_os_now_ns(void);
/* Called between two polls of a GPU. It returns soon: at once on real hardware. */
void p2p_os_pause(void);
void p2p_os_sleep_ns(int64_t duration_ns);
/* Differs from run to run, so that no run can be satisfied by another's data. */
uint64_t p2p_os_random(void);

/* Loads a topology that the caller has initialised and configured. Returns 0, or -1. */
int p2p_os_load_topology(hwloc_topology_t topology);
/* The CPUs that the job was given, whatever OpenMP has since done to this thread. */
int p2p_os_allowed_cpus(hwloc_topology_t topology, hwloc_cpuset_t cpus);
/* The calling thread's binding. These return 0, or -1. */
int p2p_os_get_binding(hwloc_topology_t topology, hwloc_cpuset_t cpus);
int p2p_os_set_binding(hwloc_topology_t topology, hwloc_const_cpuset_t cpus);

/* Page-aligned host memory, bound to a NUMA node (by OS index) if that is allowed, and touched.
 * Only CUDA calls and kernels.h may look inside it. NULL if there is not enough. */
void *p2p_os_alloc(hwloc_topology_t topology, size_t bytes, int numa_node);
void p2p_os_free(hwloc_topology_t topology, void *memory, size_t bytes);
/* The NUMA nodes on which its pages really lie. Returns 0, or -1 if that cannot be read. */
int p2p_os_locate(hwloc_topology_t topology, const void *memory, size_t bytes,
                  hwloc_nodeset_t nodes);
/* How much host memory could still be pinned; P2P_UNKNOWN if that cannot be read. */
int64_t p2p_os_free_host_bytes(void);

/* Reads up to `size` bytes of a file in /sys or /proc/sys, such as
 * "/sys/bus/pci/devices/0000:3b:00.0/config".
 * Returns how many, or -1. */
long p2p_os_read_sysfs(const char *path, void *buffer, size_t size);
/* Appends the entries of a folder in /sys, in any order; none if it cannot be read. It fails only
 * for lack of memory. */
p2p_status p2p_os_list_sysfs(const char *path, p2p_strings *names);

/* An NVML function by its versioned name, as "nvmlInit_v2"; NULL without it or the library. */
void *p2p_os_nvml_symbol(const char *name);
/* A function of the user's libnccl.so.2, as "ncclAllReduce"; NULL without it or the library. */
void *p2p_os_nccl_symbol(const char *name);

#endif
