/* Binding the calling thread to CPUs for a while. */
#ifndef P2P_PROBE_BINDING_H
#define P2P_PROBE_BINDING_H

#include "probe/os.h"

/* Returns the thread's former binding, or NULL if it was left alone. */
static inline hwloc_cpuset_t p2p_bind_thread(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    hwloc_cpuset_t former = hwloc_bitmap_alloc();
    if (former && !hwloc_bitmap_iszero(cpus) && p2p_os_get_binding(topology, former) == 0 &&
        p2p_os_set_binding(topology, cpus) == 0)
        return former;
    hwloc_bitmap_free(former);
    return NULL;
}

/* Restores and frees what p2p_bind_thread() returned. */
static inline void p2p_unbind_thread(hwloc_topology_t topology, hwloc_cpuset_t former)
{
    if (former)
        (void)p2p_os_set_binding(topology, former);
    hwloc_bitmap_free(former);
}

#endif
