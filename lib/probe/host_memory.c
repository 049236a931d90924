#include "probe/host_memory.h"

#include "probe/binding.h"
#include "probe/os.h"
#include "probe/set_private.h"
#include "probe/topology.h"

/* The job's CPUs whose memory comes from this node; NULL if there are none. */
static hwloc_cpuset_t allowed_home_cpus(const p2p_set *set, int numa_node)
{
    hwloc_const_cpuset_t home = p2p_topology_home_cpus(set->topology, numa_node);
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    if (home && cpus && hwloc_bitmap_and(cpus, home, set->allowed_cpus) == 0 &&
        !hwloc_bitmap_iszero(cpus))
        return cpus;
    hwloc_bitmap_free(cpus);
    return NULL;
}

static int is_placed(const p2p_set *set, const p2p_host_memory *memory)
{
    if (hwloc_get_nbobjs_by_type(set->topology, HWLOC_OBJ_NUMANODE) == 1)
        return (int)hwloc_get_obj_by_type(set->topology, HWLOC_OBJ_NUMANODE, 0)->os_index ==
               memory->numa_node;
    int placed = P2P_UNKNOWN;
    hwloc_nodeset_t nodes = hwloc_bitmap_alloc();
    if (nodes && p2p_os_locate(set->topology, memory->host, memory->bytes, nodes) == 0 &&
        !hwloc_bitmap_iszero(nodes))
        placed = hwloc_bitmap_weight(nodes) == 1 && hwloc_bitmap_first(nodes) == memory->numa_node;
    hwloc_bitmap_free(nodes);
    return placed;
}

/* Where GPUs use the host's page tables (GH200, GB200), cudaHostRegister() does not pin, and pages
 * that a GPU uses much may move into its own memory. cudaHostAlloc() pins everywhere, but takes
 * more than twice as long. */
static bool needs_cuda_to_allocate(const p2p_set *set)
{
    for (int device = 0; device < set->device_count; device++)
        if (set->machine.gpus[device].c2c == 1)
            return true;
    return false;
}

static void allocate(const p2p_set *set, bool pinned, p2p_host_memory *memory)
{
    bool by_cuda = pinned && needs_cuda_to_allocate(set);
    if (by_cuda) {
        memory->pinning = cudaHostAlloc((void **)&memory->host, memory->bytes,
                                        cudaHostAllocMapped | cudaHostAllocPortable);
        memory->from_cuda = memory->pinning == cudaSuccess;
    }
    if (!memory->from_cuda)
        memory->host = p2p_os_alloc(set->topology, memory->bytes, memory->numa_node);
    if (memory->host && pinned && !by_cuda) {
        memory->pinning = cudaHostRegister(memory->host, memory->bytes,
                                           cudaHostRegisterMapped | cudaHostRegisterPortable);
        memory->registered = memory->pinning == cudaSuccess;
    }
    if (memory->from_cuda || memory->registered)
        memory->pinning = cudaHostGetDevicePointer((void **)&memory->device, memory->host, 0);
    if (memory->pinning != cudaSuccess)
        (void)cudaGetLastError();
}

/* A container without privileges may neither bind pages nor ask where they are. They then go to
 * the node of the thread that first touches them, as those of cudaHostAlloc() always do. */
p2p_status p2p_host_memory_alloc(const p2p_set *set, size_t bytes, int numa_node, bool pinned,
                                 p2p_host_memory *memory)
{
    *memory = (p2p_host_memory){.bytes = bytes, .numa_node = numa_node};
    hwloc_cpuset_t home = allowed_home_cpus(set, numa_node);
    hwloc_cpuset_t former = home ? p2p_bind_thread(set->topology, home) : NULL;
    bool touched_there = former != NULL;
    allocate(set, pinned, memory);
    p2p_unbind_thread(set->topology, former);
    hwloc_bitmap_free(home);
    if (!memory->host)
        return p2p_fail(P2P_ERR_MEMORY, "no room for %s of host memory on numa%d",
                        p2p_size_label((int64_t)bytes).text, numa_node);
    memory->placed = is_placed(set, memory);
    if (memory->placed == P2P_UNKNOWN && !touched_there)
        memory->placed = 0;
    return P2P_OK;
}

void p2p_host_memory_check(const p2p_set *set, p2p_host_memory *memory)
{
    if (memory->host && is_placed(set, memory) == 0)
        memory->placed = 0;
}

void p2p_host_memory_free(const p2p_set *set, p2p_host_memory *memory)
{
    if (memory->registered)
        (void)cudaHostUnregister(memory->host);
    if (memory->from_cuda)
        (void)cudaFreeHost(memory->host);
    else if (memory->host)
        p2p_os_free(set->topology, memory->host, memory->bytes);
    *memory = (p2p_host_memory){0};
}

/* A pod that is pinned to one socket has no thread on the other, and may not bind pages to it. */
static bool can_place_on(const p2p_set *set, int numa_node)
{
    hwloc_cpuset_t home = allowed_home_cpus(set, numa_node);
    bool has_cpus = home != NULL;
    hwloc_bitmap_free(home);
    if (has_cpus || needs_cuda_to_allocate(set))
        return has_cpus;
    p2p_host_memory page;
    bool refused = p2p_host_memory_alloc(set, 1, numa_node, false, &page) == P2P_OK && !page.placed;
    p2p_host_memory_free(set, &page);
    return !refused;
}

void p2p_keep_reachable_nodes(p2p_set *set)
{
    p2p_host *host = set->machine.hosts;
    int kept = 0;
    for (int i = 0; i < host->numa_count; i++)
        if (can_place_on(set, host->numa_nodes[i]))
            host->numa_nodes[kept++] = host->numa_nodes[i];
    if (kept > 0)
        host->numa_count = kept;
}
