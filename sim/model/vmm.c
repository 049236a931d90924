/* The driver's virtual memory API. An allocation belongs to the world, and lives while any
 * process has a handle to it or maps it. A POSIX handle is a real descriptor, of a file that
 * holds the same few bytes as a fabric handle, so the program has to pass it as it would a real
 * one. */
#include "sim/model/vmm.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_HANDLES 1024
#define TOKEN_MAGIC UINT64_C(0x70327073696d2121)
#define DRIVER_NS (200 * SIM_US)

typedef struct token {
    uint64_t magic, serial;
    unsigned kind;
} token;

typedef struct reservation {
    CUdeviceptr at;
    size_t bytes;
    sim_allocation *mapped;
} reservation;

typedef struct sim_vmm_state {
    sim_allocation *handles[MAX_HANDLES]; /* a handle is its index plus 1 */
    reservation reservations[MAX_HANDLES];
    uint64_t reserved_bytes; /* addresses are never used twice, so a stale one stays stale */
} sim_vmm_state;

static sim_vmm_state vmm;

void sim_forget_vmm(void)
{
    vmm = (sim_vmm_state){0};
}

static void add_handle(sim_allocation *allocation, CUmemGenericAllocationHandle *handle)
{
    size_t index = 0;
    while (index < MAX_HANDLES && vmm.handles[index])
        index++;
    if (index == MAX_HANDLES)
        sim_abort("capacity", "the simulator holds %d memory handles", MAX_HANDLES);
    vmm.handles[index] = allocation;
    allocation->references++;
    sim_cuda.live_handles++;
    *handle = index + 1;
    sim_may_block("it makes a memory handle");
    sim_spend(DRIVER_NS, 1);
}

sim_allocation *sim_new_allocation(sim_allocation first, CUmemGenericAllocationHandle *handle)
{
    sim_allocation *slot = sim_world->allocations;
    while (slot->references > 0)
        if (++slot == sim_world->allocations + SIM_MAX_ALLOCATIONS)
            sim_abort("capacity", "the simulator holds %d shareable objects", SIM_MAX_ALLOCATIONS);
    *slot = first;
    slot->serial = ++sim_world->allocations_made;
    slot->creator = sim_process->rank;
    add_handle(slot, handle);
    return slot;
}

cudaError_t sim_find_allocation(CUmemGenericAllocationHandle handle, sim_allocation **allocation)
{
    *allocation = handle - 1 < MAX_HANDLES ? vmm.handles[handle - 1] : NULL;
    if (*allocation)
        return cudaSuccess;
    sim_break("handle", cudaSuccess, "%llu is no live memory handle", handle);
    return cudaErrorInvalidValue;
}

void sim_drop_reference(sim_allocation *allocation)
{
    if (--allocation->references == 0 && !allocation->member_count)
        sim_return_memory(allocation->gpu, allocation->at, allocation->bytes);
}

static bool has_imex_channel(void)
{
    return sim_world->machine.clique && !sim_find_fault(SIM_NO_IMEX, sim_process->node, SIM_ANY);
}

cudaError_t sim_check_handle_kinds(unsigned long long kinds)
{
    if (kinds & ~(unsigned long long)(SIM_POSIX_HANDLE | SIM_FABRIC_HANDLE))
        return cudaErrorNotSupported;
    return (kinds & SIM_FABRIC_HANDLE) && !has_imex_channel() ? cudaErrorNotPermitted : cudaSuccess;
}

static cudaError_t check_granularity(uint64_t number)
{
    return number % SIM_GRANULARITY == 0
               ? cudaSuccess
               : sim_break("granularity", cudaErrorInvalidValue,
                           "%#llx is no multiple of the granularity", (unsigned long long)number);
}

static cudaError_t create(CUmemGenericAllocationHandle *handle, size_t bytes,
                          const CUmemAllocationProp *wanted, unsigned long long flags)
{
    if (flags || bytes == 0 || wanted->type != CU_MEM_ALLOCATION_TYPE_PINNED ||
        wanted->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return cudaErrorInvalidValue;
    SIM_TRY(sim_check_device(wanted->location.id));
    SIM_TRY(check_granularity(bytes));
    SIM_TRY(sim_check_handle_kinds(wanted->requestedHandleTypes));
    int gpu = sim_gpu_of(wanted->location.id);
    if (bytes > sim_free_bytes(gpu))
        return cudaErrorMemoryAllocation;
    sim_new_allocation((sim_allocation){.gpu = gpu,
                                        .at = sim_allocate_shareable(gpu, bytes),
                                        .bytes = bytes,
                                        .kinds = wanted->requestedHandleTypes},
                       handle);
    return cudaSuccess;
}

static CUresult mem_create(CUmemGenericAllocationHandle *handle, size_t bytes,
                           const CUmemAllocationProp *wanted, unsigned long long flags)
{
    return SIM_DRIVER_CALL(create(handle, bytes, wanted, flags));
}

static cudaError_t release(CUmemGenericAllocationHandle handle)
{
    sim_allocation *allocation;
    SIM_TRY(sim_find_allocation(handle, &allocation));
    sim_drop_reference(allocation);
    vmm.handles[handle - 1] = NULL;
    sim_cuda.live_handles--;
    return cudaSuccess;
}

static CUresult mem_release(CUmemGenericAllocationHandle handle)
{
    return SIM_DRIVER_RELEASE(release(handle));
}

static cudaError_t export_handle(void *shared, CUmemGenericAllocationHandle handle, unsigned kind)
{
    sim_allocation *allocation;
    SIM_TRY(sim_find_allocation(handle, &allocation));
    if ((kind != SIM_POSIX_HANDLE && kind != SIM_FABRIC_HANDLE) || !(allocation->kinds & kind))
        return sim_break("share", cudaErrorInvalidValue, "it was not made for this kind of handle");
    token made = {TOKEN_MAGIC, allocation->serial, kind};
    if (kind == SIM_FABRIC_HANDLE) {
        memcpy(shared, &made, sizeof made);
        return cudaSuccess;
    }
    int file = *(int *)shared = memfd_create("p2psim-handle", MFD_CLOEXEC);
    return file >= 0 && write(file, &made, sizeof made) == sizeof made ? cudaSuccess
                                                                       : cudaErrorOperatingSystem;
}

static CUresult mem_export(void *shared, CUmemGenericAllocationHandle handle,
                           CUmemAllocationHandleType kind, unsigned long long flags)
{
    return SIM_DRIVER_CALL(flags ? cudaErrorInvalidValue : export_handle(shared, handle, kind));
}

static sim_allocation *find_shared(const void *shared, unsigned kind)
{
    token given = {0};
    if (kind == SIM_FABRIC_HANDLE)
        memcpy(&given, shared, sizeof given);
    else if (pread((int)(intptr_t)shared, &given, sizeof given, 0) != sizeof given)
        return NULL;
    for (int i = 0; i < SIM_MAX_ALLOCATIONS && given.magic == TOKEN_MAGIC && given.kind == kind;
         i++)
        if (sim_world->allocations[i].references &&
            sim_world->allocations[i].serial == given.serial)
            return &sim_world->allocations[i];
    return NULL;
}

static cudaError_t import_handle(CUmemGenericAllocationHandle *handle, void *shared, unsigned kind)
{
    if (sim_context() == SIM_NO_CONTEXT)
        return sim_break("share", cudaErrorDeviceUninitialized, "the thread has no context");
    sim_allocation *allocation = find_shared(shared, kind);
    if (!allocation)
        return sim_break("share", cudaErrorInvalidValue, "that is no handle of living memory");
    int from = sim_processes[allocation->creator].node, to = sim_process->node;
    if (kind == SIM_POSIX_HANDLE ? from != to : sim_clique_of(from) != sim_clique_of(to))
        return sim_break("share", cudaErrorNotSupported,
                         "a handle of node %d has no meaning on node %d", from, to);
    SIM_TRY(sim_check_handle_kinds(kind));
    if (!allocation->member_count && sim_is_kept_from(allocation->gpu))
        return cudaErrorInvalidDevice;
    add_handle(allocation, handle);
    return cudaSuccess;
}

static CUresult mem_import(CUmemGenericAllocationHandle *handle, void *shared,
                           CUmemAllocationHandleType kind)
{
    return SIM_DRIVER_CALL(import_handle(handle, shared, kind));
}

static cudaError_t reserve(CUdeviceptr *at, size_t bytes, size_t alignment)
{
    if (bytes == 0 || (alignment & (alignment - 1)))
        return cudaErrorInvalidValue;
    SIM_TRY(check_granularity(bytes));
    reservation *range = vmm.reservations;
    while (range->at)
        if (++range == vmm.reservations + MAX_HANDLES)
            sim_abort("capacity", "the simulator holds %d address ranges", MAX_HANDLES);
    alignment = P2P_MAX(alignment, (size_t)SIM_GRANULARITY);
    vmm.reserved_bytes = (vmm.reserved_bytes / alignment + 1) * alignment;
    *at = SIM_VIRTUAL_SPACE + vmm.reserved_bytes;
    *range = (reservation){*at, bytes, NULL};
    vmm.reserved_bytes += bytes;
    sim_cuda.live_handles++;
    return cudaSuccess;
}

static CUresult address_reserve(CUdeviceptr *at, size_t bytes, size_t alignment, CUdeviceptr hint,
                                unsigned long long flags)
{
    (void)hint;
    return SIM_DRIVER_CALL(flags ? cudaErrorInvalidValue : reserve(at, bytes, alignment));
}

/* The simulator maps whole reservations only. */
static cudaError_t find_range(CUdeviceptr at, size_t bytes, bool mapped, reservation **range)
{
    for (*range = vmm.reservations; *range < vmm.reservations + MAX_HANDLES; ++*range)
        if (at && (*range)->at == at && (*range)->bytes == bytes && !(*range)->mapped == !mapped)
            return cudaSuccess;
    sim_break("mapping", cudaSuccess, "%zu bytes at %#llx are no %s range", bytes, at,
              mapped ? "mapped" : "reserved and unmapped");
    return cudaErrorInvalidValue;
}

static cudaError_t free_range(CUdeviceptr at, size_t bytes)
{
    reservation *range;
    SIM_TRY(find_range(at, bytes, false, &range));
    range->at = 0;
    sim_cuda.live_handles--;
    return cudaSuccess;
}

static CUresult address_free(CUdeviceptr at, size_t bytes)
{
    return SIM_DRIVER_RELEASE(free_range(at, bytes));
}

static char *pointer_to(uint64_t address)
{
    return (char *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): never dereferenced
}

/* Its ordinal, if this process made it. */
static int owner_of(const sim_allocation *allocation)
{
    for (int device = 0; device < sim_cuda.device_count; device++)
        if (allocation->creator == sim_process->rank && sim_gpu_of(device) == allocation->gpu)
            return device;
    return SIM_FOREIGN + allocation->gpu;
}

static cudaError_t map(CUdeviceptr at, size_t bytes, CUmemGenericAllocationHandle handle)
{
    sim_allocation *allocation;
    reservation *range;
    SIM_TRY(sim_find_allocation(handle, &allocation));
    SIM_TRY(find_range(at, bytes, false, &range));
    if (bytes > allocation->bytes)
        return sim_break("bounds", cudaErrorInvalidValue, "the range is larger than the memory");
    if (allocation->member_count)
        sim_require_all_members(allocation);
    sim_may_block("it maps memory");
    range->mapped = allocation;
    allocation->references++;
    sim_add_region((sim_region){.at = pointer_to(at),
                                .bytes = bytes,
                                .owner = owner_of(allocation),
                                .allocation = 1 + (int)(allocation - sim_world->allocations),
                                .multicast = allocation->member_count > 0});
    sim_spend(DRIVER_NS, 1);
    return cudaSuccess;
}

static CUresult mem_map(CUdeviceptr at, size_t bytes, size_t offset,
                        CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    return SIM_DRIVER_CALL(offset || flags ? sim_break("mapping", cudaErrorInvalidValue,
                                                       "the offset and the flags must be zero")
                                           : map(at, bytes, handle));
}

static bool is_out_of_connections(int gpu, int peer)
{
    const sim_gpu *own = &sim_world->gpus[gpu];
    int peers = 0;
    for (int other = 0; other < sim_world->gpu_count; other++)
        peers +=
            other != gpu && other != peer &&
            (own->mappings[other] > 0 || own->mapped_until[other] > sim_world->collectives_ended);
    return peers >= SIM_PEER_LIMIT;
}

static void count_mapping(int gpu, const sim_allocation *allocation, int change)
{
    int ends[] = {gpu, allocation->gpu};
    for (int i = 0; i < 2 && change != 0 && !allocation->member_count; i++) {
        sim_gpu *end = &sim_world->gpus[ends[i]];
        end->mappings[ends[1 - i]] += change;
        if (sim_world->ranks > 1)
            end->mapped_until[ends[1 - i]] = sim_world->collectives_ended + 1;
    }
}

static cudaError_t check_reach(int gpu, const sim_allocation *allocation)
{
    if (allocation->member_count)
        return allocation->added[gpu]
                   ? cudaSuccess
                   : sim_break("multicast", cudaErrorInvalidDevice, "the GPU is not in the group");
    if (gpu == allocation->gpu)
        return cudaSuccess;
    sim_link link = sim_gpu_link(gpu, allocation->gpu);
    if (!link.access)
        return cudaErrorInvalidDevice;
    if (sim_find_fault(SIM_REFUSE_PEER, gpu, allocation->gpu))
        return cudaErrorMapBufferObjectFailed;
    if (!link.switched && (is_out_of_connections(gpu, allocation->gpu) ||
                           is_out_of_connections(allocation->gpu, gpu)))
        return cudaErrorTooManyPeers;
    return cudaSuccess;
}

static cudaError_t grant(CUdeviceptr at, size_t bytes, const CUmemAccessDesc *access, size_t count)
{
    reservation *range;
    SIM_TRY(find_range(at, bytes, true, &range));
    sim_region *region = sim_edit_region(pointer_to(at));
    sim_may_block("it grants access to memory");
    for (; count > 0; count--, access++) {
        int device = access->location.id;
        if (access->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
            access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
            return cudaErrorNotSupported;
        SIM_TRY(sim_check_device(device));
        SIM_TRY(check_reach(sim_gpu_of(device), range->mapped));
        count_mapping(sim_gpu_of(device), range->mapped, !(region->granted >> device & 1));
        region->granted |= UINT32_C(1) << device;
        sim_spend(DRIVER_NS, 1);
    }
    return cudaSuccess;
}

static CUresult mem_set_access(CUdeviceptr at, size_t bytes, const CUmemAccessDesc *access,
                               size_t count)
{
    return SIM_DRIVER_CALL(grant(at, bytes, access, count));
}

static cudaError_t unmap(CUdeviceptr at, size_t bytes)
{
    reservation *range;
    SIM_TRY(find_range(at, bytes, true, &range));
    sim_may_block("it unmaps memory");
    sim_region *region = sim_edit_region(pointer_to(at));
    for (int device = 0; device < sim_cuda.device_count; device++)
        count_mapping(sim_gpu_of(device), range->mapped, -(int)(region->granted >> device & 1));
    sim_remove_region(region);
    sim_drop_reference(range->mapped);
    range->mapped = NULL;
    sim_spend(DRIVER_NS, 1);
    return cudaSuccess;
}

static CUresult mem_unmap(CUdeviceptr at, size_t bytes)
{
    return SIM_DRIVER_RELEASE(unmap(at, bytes));
}

void sim_resolve_mapping(sim_operand *operand)
{
    const sim_region *region = sim_find_region(operand->span.at);
    if (!region || !region->allocation)
        return;
    operand->allocation = region->allocation - 1;
    operand->span.at = pointer_to(sim_world->allocations[operand->allocation].at +
                                  (uint64_t)((char *)operand->span.at - region->at));
}

static const sim_driver_function functions[] = {
    {"cuMemCreate", 10020, (void *)mem_create},
    {"cuMemRelease", 10020, (void *)mem_release},
    {"cuMemExportToShareableHandle", 10020, (void *)mem_export},
    {"cuMemImportFromShareableHandle", 10020, (void *)mem_import},
    {"cuMemAddressReserve", 10020, (void *)address_reserve},
    {"cuMemAddressFree", 10020, (void *)address_free},
    {"cuMemMap", 10020, (void *)mem_map},
    {"cuMemSetAccess", 10020, (void *)mem_set_access},
    {"cuMemUnmap", 10020, (void *)mem_unmap},
    {NULL, 0, NULL},
};

const sim_driver_function *sim_backend_driver_function(const char *name)
{
    const sim_driver_function *found = sim_find_driver_function(functions, name);
    return found ? found : sim_find_driver_function(sim_multicast_functions, name);
}
