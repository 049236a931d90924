#include "dist/vmm.h"

#include "probe/cuda.h"

#include <cuda.h>

enum {
    VMM_ABI = 10020,
    MULTICAST_ABI = 12010,
    /* CU_MULTICAST_GRANULARITY_*, which CUDA 12.0 lacks */
    MULTICAST_MINIMUM = 0,
    MULTICAST_RECOMMENDED = 1
};

/* CUmulticastObjectProp, likewise. */
typedef struct multicast_properties {
    unsigned members;
    size_t bytes;
    unsigned long long handle_kinds, flags;
} multicast_properties;

#define FIND(function, name, abi) p2p_driver_function(name, abi, (void *)&(function))

/* The driver and the runtime number their errors alike. */
static p2p_status check(p2p_vmm *memory, CUresult result, const char *doing)
{
    memory->error = (int)result;
    return p2p_cuda((cudaError_t)result, "%s", doing);
}

p2p_status p2p_vmm_create(p2p_vmm *memory, int device, size_t bytes, unsigned kinds)
{
    CUresult (*granularity)(size_t *, const CUmemAllocationProp *,
                            CUmemAllocationGranularity_flags);
    CUresult (*create)(CUmemGenericAllocationHandle *, size_t, const CUmemAllocationProp *,
                       unsigned long long);
    P2P_TRY(FIND(granularity, "cuMemGetAllocationGranularity", VMM_ABI));
    P2P_TRY(FIND(create, "cuMemCreate", VMM_ABI));
    CUmemAllocationProp wanted = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .requestedHandleTypes = (CUmemAllocationHandleType)kinds,
                                  .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
    P2P_TRY(check(memory,
                  granularity(&memory->alignment, &wanted, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
                  "reading the granularity of shareable memory"));
    memory->bytes = p2p_round_up(bytes, memory->alignment);
    P2P_TRY(check(memory, create(&memory->handle, memory->bytes, &wanted, 0),
                  "allocating shareable memory"));
    memory->held = true;
    return P2P_OK;
}

p2p_status p2p_vmm_export(p2p_vmm *memory, p2p_handle_kind kind, void *handle)
{
    CUresult (*share)(void *, CUmemGenericAllocationHandle, CUmemAllocationHandleType,
                      unsigned long long);
    P2P_TRY(FIND(share, "cuMemExportToShareableHandle", VMM_ABI));
    return check(memory, share(handle, memory->handle, (CUmemAllocationHandleType)kind, 0),
                 "exporting a memory handle");
}

p2p_status p2p_vmm_import(p2p_vmm *memory, p2p_handle_kind kind, void *handle)
{
    CUresult (*import)(CUmemGenericAllocationHandle *, void *, CUmemAllocationHandleType);
    P2P_TRY(FIND(import, "cuMemImportFromShareableHandle", VMM_ABI));
    if (kind == P2P_HANDLE_POSIX) /* a descriptor goes by value, unlike on its way out */
        handle = (void *)(intptr_t)(*(int *)handle); // NOLINT(performance-no-int-to-ptr)
    P2P_TRY(check(memory, import(&memory->handle, handle, (CUmemAllocationHandleType)kind),
                  "importing a memory handle"));
    memory->held = true;
    return P2P_OK;
}

static void free_range(CUdeviceptr address, size_t bytes)
{
    CUresult (*free_address)(CUdeviceptr, size_t);
    if (FIND(free_address, "cuMemAddressFree", VMM_ABI) == P2P_OK)
        (void)free_address(address, bytes);
}

static p2p_status grant(p2p_vmm *memory, const int *devices, int count)
{
    CUresult (*set_access)(CUdeviceptr, size_t, const CUmemAccessDesc *, size_t);
    P2P_TRY(FIND(set_access, "cuMemSetAccess", VMM_ABI));
    for (int i = 0; i < count; i++) {
        CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = devices[i]},
                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        P2P_TRY(check(memory, set_access((uintptr_t)memory->at, memory->bytes, &access, 1),
                      "granting access to shared memory"));
    }
    return P2P_OK;
}

p2p_status p2p_vmm_map(p2p_vmm *memory, const int *devices, int count)
{
    CUresult (*reserve)(CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long);
    CUresult (*map)(CUdeviceptr, size_t, size_t, CUmemGenericAllocationHandle, unsigned long long);
    CUdeviceptr address;
    P2P_TRY(FIND(reserve, "cuMemAddressReserve", VMM_ABI));
    P2P_TRY(FIND(map, "cuMemMap", VMM_ABI));
    P2P_TRY(check(memory, reserve(&address, memory->bytes, memory->alignment, 0, 0),
                  "reserving addresses for shared memory"));
    p2p_status status =
        check(memory, map(address, memory->bytes, 0, memory->handle, 0), "mapping shared memory");
    if (status != P2P_OK) {
        free_range(address, memory->bytes);
        return status;
    }
    memory->at = (char *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
    status = grant(memory, devices, count);
    if (status != P2P_OK)
        p2p_vmm_unmap(memory);
    return status;
}

void p2p_vmm_unmap(p2p_vmm *memory)
{
    CUresult (*unmap)(CUdeviceptr, size_t);
    if (memory->at && FIND(unmap, "cuMemUnmap", VMM_ABI) == P2P_OK &&
        unmap((uintptr_t)memory->at, memory->bytes) == CUDA_SUCCESS)
        free_range((uintptr_t)memory->at, memory->bytes);
    memory->at = NULL;
}

void p2p_vmm_release(p2p_vmm *memory)
{
    CUresult (*release)(CUmemGenericAllocationHandle);
    p2p_vmm_unmap(memory);
    if (memory->held && FIND(release, "cuMemRelease", VMM_ABI) == P2P_OK)
        (void)release(memory->handle);
    memory->held = false;
}

p2p_status p2p_multicast_create(p2p_vmm *object, int members, size_t bytes, p2p_handle_kind kind)
{
    CUresult (*granularity)(size_t *, const multicast_properties *, int);
    CUresult (*create)(CUmemGenericAllocationHandle *, const multicast_properties *);
    P2P_TRY(FIND(granularity, "cuMulticastGetGranularity", MULTICAST_ABI));
    P2P_TRY(FIND(create, "cuMulticastCreate", MULTICAST_ABI));
    multicast_properties wanted = {(unsigned)members, bytes, .handle_kinds = kind};
    const char *reading = "reading the granularity of multicast";
    size_t step;
    P2P_TRY(check(object, granularity(&step, &wanted, MULTICAST_MINIMUM), reading));
    P2P_TRY(
        check(object, granularity(&object->alignment, &wanted, MULTICAST_RECOMMENDED), reading));
    object->bytes = wanted.bytes = p2p_round_up(bytes, step);
    P2P_TRY(check(object, create(&object->handle, &wanted), "creating a multicast object"));
    object->held = true;
    return P2P_OK;
}

p2p_status p2p_multicast_add(p2p_vmm *object, int device)
{
    CUresult (*add)(CUmemGenericAllocationHandle, CUdevice);
    P2P_TRY(FIND(add, "cuMulticastAddDevice", MULTICAST_ABI));
    return check(object, add(object->handle, device), "adding a GPU to a multicast object");
}

p2p_status p2p_multicast_bind(p2p_vmm *object, p2p_vmm *memory)
{
    CUresult (*bind)(CUmemGenericAllocationHandle, size_t, CUmemGenericAllocationHandle, size_t,
                     size_t, unsigned long long);
    P2P_TRY(FIND(bind, "cuMulticastBindMem", MULTICAST_ABI));
    P2P_TRY(check(object, bind(object->handle, 0, memory->handle, 0, object->bytes, 0),
                  "binding memory to a multicast object"));
    memory->bound = true;
    return P2P_OK;
}

void p2p_multicast_unbind(const p2p_vmm *object, p2p_vmm *memory, int device)
{
    CUresult (*unbind)(CUmemGenericAllocationHandle, CUdevice, size_t, size_t);
    if (memory->bound && FIND(unbind, "cuMulticastUnbind", MULTICAST_ABI) == P2P_OK)
        (void)unbind(object->handle, device, 0, object->bytes);
    memory->bound = false;
}
