/* What the files of the probe share about a set. */
#ifndef P2P_PROBE_SET_PRIVATE_H
#define P2P_PROBE_SET_PRIVATE_H

#include "probe/monitor.h"
#include "probe/set.h"

#include <hwloc.h>

typedef struct p2p_set_gpu {
    const p2p_monitored *monitored; /* NULL if NVML does not list the GPU */
    hwloc_cpuset_t cpus;            /* for its thread */
    struct CUstream_st *stream;
    int other_ranks; /* processes of this job, beside this one, that use the GPU */
} p2p_set_gpu;

struct p2p_set {
    p2p_machine machine;
    p2p_set_gpu *slots; /* one for each GPU of the machine */
    int device_count;   /* the GPUs that CUDA lists, which come first */
    p2p_monitor monitor;
    hwloc_topology_t topology;
    hwloc_cpuset_t allowed_cpus; /* the job's */
};

/* Fills in an empty set. If CUDA cannot start it fails, with the rest filled in. */
p2p_status p2p_set_discover(p2p_set *set);
/* Fills in the link matrix, once every GPU has been described and placed. */
p2p_status p2p_set_read_links(p2p_set *set);
/* What sysfs says of a GPU at rest: the limits of its PCIe slot, the IOMMU and ACS. */
void p2p_set_read_pcie_limits(p2p_set *set, int slot);

#endif
