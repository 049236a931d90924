/* Where simulated memory lies, and what it costs to get. Device pointers and large host buffers
 * are addresses that the CPU cannot use, so that a program which tries is stopped at once. */
#include "sim/model/world.h"

#include "probe/os.h"
#include "sim/model/os.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define DEVICE_SPACE UINT64_C(0x00d0000000000000)
/* Each GPU's space has a part for each process that shares it, and then its shareable memory. */
#define SPACE_BITS 43
#define SEAT_BITS 40
#define SMALL_BYTES (64 * P2P_KIB)
#define SMALL_ALIGNMENT 512
#define LARGE_ALIGNMENT (2 * P2P_MIB)
#define HOST_BYTES (512 * P2P_GIB)
#define BAD_BYTES 32
#define HOT_BYTES (256 * P2P_MIB)
#define FIRST_GPU_NUMA_NODE 64
#define FRESH_BYTE 0xa5

/* Measured on an H100: pinning 512 MiB takes 0.22 s, page faults included. */
#define TOUCH_NS_PER_BYTE 0.2
#define PIN_NS_PER_BYTE 0.21
#define PIN_SERIAL 0.5
#define MAP_NS_PER_BYTE 0.00025
#define MAP_NS (300 * SIM_US)

static uint64_t space_of(int gpu)
{
    return DEVICE_SPACE + ((uint64_t)gpu << SPACE_BITS);
}

sim_host_block *sim_find_host_block(const void *at)
{
    for (size_t i = 0; i < sim_process->block_count; i++)
        if ((uintptr_t)at - (uintptr_t)sim_process->blocks[i].at < sim_process->blocks[i].bytes)
            return &sim_process->blocks[i];
    return NULL;
}

void *sim_local_address(sim_process_state *process, void *at)
{
    uintptr_t offset = (uintptr_t)at - process->pinned_at;
    return offset < process->pinned_bytes ? process->pinned + offset : at;
}

sim_place sim_place_of(p2p_span span, int owner)
{
    sim_place place = {
        .address = (uintptr_t)span.at, .bytes = span.bytes, .rows = sim_rows_of(span)};
    if (owner != SIM_HOST) {
        uint64_t offset = place.address - space_of(owner);
        place.real = offset < SIM_REAL_BYTES ? sim_world->gpus[owner].real + offset : NULL;
        place.extents = &sim_world->gpus[owner].extents;
        return place;
    }
    const sim_host_block *block = sim_find_host_block(span.at);
    if (block && span.bytes > block->bytes - (size_t)((char *)span.at - block->at))
        sim_abort("bounds", "%zu bytes at %p overrun a host buffer", span.bytes, span.at);
    if (!block && place.address >= DEVICE_SPACE &&
        place.address < 2 * SIM_VIRTUAL_SPACE - DEVICE_SPACE)
        sim_abort("bounds", "%p is device memory that is not allocated", span.at);
    place.real = block && !block->real ? NULL : sim_local_address(sim_process, span.at);
    place.extents = &sim_process->host_extents;
    return place;
}

/* The lowest free address from `start` on. A gap follows each allocation, to catch overruns. */
static uint64_t first_fit(uint64_t start, size_t bytes, size_t alignment)
{
    for (size_t i = 0; i < sim_cuda.region_count; i++) {
        uint64_t at = (uintptr_t)sim_cuda.regions[i].at, end = at + sim_cuda.regions[i].bytes;
        if (end >= start && at <= start + bytes)
            start = p2p_round_up(end + 1, alignment);
    }
    return start;
}

static size_t footprint(size_t bytes)
{
    return p2p_round_up(bytes, bytes <= SMALL_BYTES ? SMALL_ALIGNMENT : LARGE_ALIGNMENT);
}

static void spend_mapping(size_t bytes, int mappings)
{
    sim_spend(mappings * (MAP_NS + (double)bytes * MAP_NS_PER_BYTE), 1);
}

void sim_backend_remap_peer(int peer)
{
    sim_wait_for_all();
    spend_mapping(sim_world->gpus[sim_process->visible[peer]].allocated_bytes, 1);
}

/* Memory is mapped by its owner and by every peer that has access. */
static int mappings_of(int device)
{
    int mappings = 1;
    for (int other = 0; other < sim_cuda.device_count; other++)
        mappings += sim_cuda.devices[other].accesses[device];
    return mappings;
}

/* Memory is handed out from the bottom up, so the bad words lie in the large allocation that first
 * reaches their share of it. */
static void take_memory(int index, uint64_t address, size_t bytes)
{
    sim_gpu *gpu = &sim_world->gpus[index];
    size_t below = gpu->allocated_bytes, all = below + sim_free_bytes(index);
    gpu->allocated_bytes += footprint(bytes);
    for (size_t i = 0; i < sim_world->faults.count && bytes > SMALL_BYTES; i++) {
        const sim_fault *fault = &sim_world->faults.list[i];
        size_t offset = (size_t)(fault->share * (double)(all - BAD_BYTES));
        if (fault->kind != SIM_BAD_MEMORY || fault->a != index || gpu->bad_address ||
            offset >= gpu->allocated_bytes)
            continue;
        offset = P2P_MIN(offset - P2P_MIN(offset, below), bytes - BAD_BYTES);
        gpu->bad_address = address + offset / BAD_BYTES * BAD_BYTES;
    }
}

void sim_return_memory(int index, uint64_t address, size_t bytes)
{
    sim_gpu *gpu = &sim_world->gpus[index];
    gpu->allocated_bytes -= footprint(bytes);
    if (gpu->bad_address - address < bytes)
        gpu->bad_address = 0;
}

void sim_damage_bad_memory(int index)
{
    sim_gpu *gpu = &sim_world->gpus[index];
    if (gpu->bad_address && sim_find_fault(SIM_BAD_MEMORY, index, SIM_ANY))
        sim_fill_junk(
            (sim_place){.address = gpu->bad_address, .bytes = BAD_BYTES, .extents = &gpu->extents});
}

static cudaError_t allocate_on_device(int device, size_t bytes, void **at)
{
    int gpu = sim_process->visible[device];
    if (bytes > sim_free_bytes(gpu) || footprint(bytes) > sim_free_bytes(gpu))
        return cudaErrorMemoryAllocation;
    uint64_t seat = (uint64_t)sim_process->seats[device];
    uint64_t real_bytes = SIM_REAL_BYTES / (sim_world->ranks > 1 ? SIM_MAX_SHARERS : 1);
    uint64_t small = space_of(gpu) + seat * real_bytes;
    uint64_t large = space_of(gpu) + (seat << SEAT_BITS) + SIM_REAL_BYTES;
    uint64_t address = first_fit(small, bytes, SMALL_ALIGNMENT);
    if (bytes > SMALL_BYTES || address + bytes > small + real_bytes)
        address = first_fit(large, bytes, LARGE_ALIGNMENT);
    *at = (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): never dereferenced
    take_memory(gpu, address, bytes);
    sim_fill_bytes(sim_place_of((p2p_span){.at = *at, .bytes = bytes}, gpu), FRESH_BYTE);
    spend_mapping(bytes, mappings_of(device));
    return cudaSuccess;
}

uint64_t sim_allocate_shareable(int gpu, size_t bytes)
{
    sim_gpu *owner = &sim_world->gpus[gpu];
    uint64_t address =
        space_of(gpu) + ((uint64_t)SIM_MAX_SHARERS << SEAT_BITS) + owner->shareable_bytes;
    owner->shareable_bytes += bytes + LARGE_ALIGNMENT;
    take_memory(gpu, address, bytes);
    return address;
}

/* A rank's are never used twice: it pins little, and only once. */
static void *allocate_real_bytes(size_t bytes)
{
    void *at = sim_process->pinned + sim_process->pinned_bytes;
    if (sim_world->ranks == 1)
        return posix_memalign(&at, 4 * P2P_KIB, bytes) == 0 ? at : NULL;
    if (bytes > SIM_PINNED_BYTES - sim_process->pinned_bytes)
        return NULL;
    sim_process->pinned_bytes += p2p_round_up(bytes, 4 * P2P_KIB);
    return at;
}

static void *add_block(size_t bytes, int numa_node, bool real, uint8_t first_bytes)
{
    if (bytes > (size_t)p2p_os_free_host_bytes() || sim_process->block_count == SIM_MAX_HOST_BLOCKS)
        return NULL;
    void *at =
        real ? allocate_real_bytes(bytes)
             : mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!at || at == MAP_FAILED)
        return NULL;
    if (sim_socket_of_node(numa_node) == P2P_UNKNOWN)
        numa_node = sim_process->socket_numa_nodes[0];
    sim_process->blocks[sim_process->block_count++] =
        (sim_host_block){.at = at, .bytes = bytes, .numa_node = numa_node, .real = real};
    sim_fill_bytes(sim_place_of((p2p_span){.at = at, .bytes = bytes}, SIM_HOST), first_bytes);
    return at;
}

static void remove_block(sim_host_block *block)
{
    if (!block->real)
        munmap(block->at, block->bytes);
    else if (sim_world->ranks == 1)
        free(block->at);
    *block = sim_process->blocks[--sim_process->block_count];
}

void sim_free_host_blocks(void)
{
    while (sim_process->block_count > 0)
        remove_block(sim_process->blocks);
}

cudaError_t sim_backend_allocate(int owner, size_t bytes, unsigned flags, void **at)
{
    (void)flags;
    SIM_TRY(sim_wait_for_all());
    if (owner != SIM_HOST)
        return allocate_on_device(owner, bytes, at);
    *at = add_block(bytes, sim_thread_numa_node(), bytes <= SMALL_BYTES, FRESH_BYTE);
    if (!*at)
        return cudaErrorMemoryAllocation;
    sim_spend(MAP_NS + (double)bytes * (TOUCH_NS_PER_BYTE + PIN_NS_PER_BYTE), PIN_SERIAL);
    return cudaSuccess;
}

cudaError_t sim_backend_free(int owner, void *at, size_t bytes)
{
    SIM_TRY(sim_wait_for_all());
    if (owner == SIM_HOST)
        remove_block(sim_find_host_block(at));
    else
        sim_return_memory(sim_process->visible[owner], (uintptr_t)at, bytes);
    spend_mapping(bytes, 1);
    return cudaSuccess;
}

cudaError_t sim_backend_register(void *at, size_t bytes, unsigned flags)
{
    (void)flags;
    if (sim_find_fault(SIM_NO_PINNING, SIM_ANY, SIM_ANY))
        return cudaErrorNotSupported;
    SIM_TRY(sim_wait_for_all());
    sim_place_of((p2p_span){.at = at, .bytes = bytes}, SIM_HOST);
    sim_host_block *block = sim_find_host_block(at);
    if (block)
        block->movable = sim_world->machine.c2c;
    sim_spend(MAP_NS + (double)bytes * PIN_NS_PER_BYTE, PIN_SERIAL);
    return cudaSuccess;
}

void sim_heat_pages(const sim_operand *operand, int gpu)
{
    sim_host_block *block =
        operand->owner == SIM_HOST ? sim_find_host_block(operand->span.at) : NULL;
    if (!block || !block->movable || block->moved)
        return;
    block->hot_bytes += operand->span.bytes;
    block->moved = block->hot_bytes >= HOT_BYTES;
    block->gpu = gpu;
}

cudaError_t sim_backend_unregister(void *at)
{
    SIM_TRY(sim_wait_for_all());
    sim_spend(MAP_NS + (double)sim_find_region(at)->bytes * PIN_NS_PER_BYTE / 4, PIN_SERIAL);
    return cudaSuccess;
}

cudaError_t sim_backend_device_pointer(void *host, void **device)
{
    *device = host;
    return cudaSuccess;
}

cudaError_t sim_backend_memory_info(int device, size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = sim_free_bytes(sim_process->visible[device]);
    *total_bytes = sim_total_bytes(sim_process->visible[device]);
    sim_spend(30 * SIM_US, 1);
    return cudaSuccess;
}

int64_t p2p_os_free_host_bytes(void)
{
    sim_world_lock();
    int64_t bytes = HOST_BYTES;
    for (size_t i = 0; i < sim_process->block_count; i++)
        bytes -= (int64_t)sim_process->blocks[i].bytes;
    sim_unlock();
    return bytes;
}

/* Where pages go that are bound to no node: to that of the first CPU that may touch them. */
static int node_of_thread(hwloc_topology_t topology)
{
    hwloc_cpuset_t cpus = hwloc_bitmap_alloc();
    hwloc_obj_t cpu = NULL;
    if (cpus && p2p_os_get_binding(topology, cpus) == 0)
        cpu = hwloc_get_pu_obj_by_os_index(topology, (unsigned)hwloc_bitmap_first(cpus));
    hwloc_bitmap_free(cpus);
    return cpu ? hwloc_bitmap_first(cpu->nodeset) : P2P_UNKNOWN;
}

void *p2p_os_alloc(hwloc_topology_t topology, size_t bytes, int numa_node)
{
    hwloc_const_nodeset_t allowed = topology ? hwloc_topology_get_allowed_nodeset(topology) : NULL;
    if (sim_in_container())
        numa_node = node_of_thread(topology);
    if (allowed && (numa_node < 0 || !hwloc_bitmap_isset(allowed, (unsigned)numa_node)))
        numa_node = hwloc_bitmap_first(allowed);
    sim_world_lock();
    void *memory = add_block(bytes, numa_node, false, 0);
    if (memory)
        sim_spend((double)bytes * TOUCH_NS_PER_BYTE, 0);
    sim_unlock();
    return memory;
}

void p2p_os_free(hwloc_topology_t topology, void *memory, size_t bytes)
{
    (void)topology;
    if (!memory)
        return;
    sim_world_lock();
    sim_host_block *block = sim_find_host_block(memory);
    if (!block || block->at != memory || block->bytes != bytes)
        sim_abort("release", "%zu bytes at %p did not come from p2p_os_alloc", bytes, memory);
    if (sim_find_region(memory) && !sim_cuda.sticky_error && !sim_cuda.release_failed)
        sim_break("release", cudaSuccess, "host memory at %p is freed while it is pinned", memory);
    remove_block(block);
    sim_unlock();
}

int p2p_os_locate(hwloc_topology_t topology, const void *memory, size_t bytes,
                  hwloc_nodeset_t nodes)
{
    (void)topology;
    (void)bytes;
    sim_world_lock();
    const sim_host_block *block = sim_find_host_block(memory);
    int result = -1;
    if (block && !sim_in_container())
        result = hwloc_bitmap_only(
            nodes, (unsigned)(block->moved ? FIRST_GPU_NUMA_NODE + block->gpu : block->numa_node));
    sim_unlock();
    return result;
}
