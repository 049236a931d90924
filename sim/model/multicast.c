/* The driver's multicast API. Each GPU of a group binds one allocation, from its start. */
#include "sim/model/vmm.h"

#define RECOMMENDED_GRANULARITY (512 * P2P_MIB)

/* CUmulticastObjectProp, which CUDA 12.0 lacks. */
typedef struct properties {
    unsigned devices;
    size_t bytes;
    unsigned long long kinds, flags;
} properties;

bool sim_has_multicast(void)
{
    return sim_world->machine.nvswitch && sim_world->machine.compute_capability >= 90;
}

static cudaError_t broken(const char *how)
{
    return sim_break("multicast", cudaErrorInvalidValue, "%s", how);
}

static cudaError_t get_granularity(size_t *bytes, int recommended)
{
    *bytes = recommended ? RECOMMENDED_GRANULARITY : SIM_GRANULARITY;
    return sim_has_multicast() ? cudaSuccess : cudaErrorNotSupported;
}

static CUresult multicast_granularity(size_t *bytes, const properties *wanted, int option)
{
    (void)wanted;
    return SIM_DRIVER_CALL(get_granularity(bytes, option));
}

static cudaError_t create(CUmemGenericAllocationHandle *handle, const properties *wanted)
{
    if (!sim_has_multicast())
        return cudaErrorNotSupported;
    if (wanted->flags || wanted->devices < 2 || wanted->devices > SIM_MAX_GPUS)
        return broken("a group has two GPUs or more, and no flags");
    if (wanted->bytes == 0 || wanted->bytes % SIM_GRANULARITY)
        return sim_break("granularity", cudaErrorInvalidValue, "a multicast object of %zu bytes",
                         wanted->bytes);
    SIM_TRY(sim_check_handle_kinds(wanted->kinds));
    sim_new_allocation((sim_allocation){.gpu = sim_process->first_gpu,
                                        .at = SIM_VIRTUAL_SPACE,
                                        .bytes = wanted->bytes,
                                        .kinds = (unsigned)wanted->kinds,
                                        .member_count = (int)wanted->devices},
                       handle);
    return cudaSuccess;
}

static CUresult multicast_create(CUmemGenericAllocationHandle *handle, const properties *wanted)
{
    return SIM_DRIVER_CALL(create(handle, wanted));
}

static cudaError_t find_object(CUmemGenericAllocationHandle handle, sim_allocation **object)
{
    SIM_TRY(sim_find_allocation(handle, object));
    return (*object)->member_count ? cudaSuccess : broken("the handle is not a multicast object's");
}

static int count_added(const sim_allocation *object)
{
    int count = 0;
    for (int gpu = 0; gpu < sim_world->gpu_count; gpu++)
        count += object->added[gpu];
    return count;
}

static cudaError_t add(CUmemGenericAllocationHandle handle, CUdevice device)
{
    sim_allocation *object;
    SIM_TRY(find_object(handle, &object));
    SIM_TRY(sim_check_device(device));
    int gpu = sim_gpu_of(device);
    if (object->added[gpu] || count_added(object) == object->member_count)
        return broken("the GPU is in the group already, or the group is full");
    for (int member = 0; member < sim_world->gpu_count; member++)
        if (object->added[member] && !sim_gpu_link(gpu, member).access)
            return broken("NVSwitch does not join the GPU to the rest of the group");
    object->added[gpu] = true;
    return cudaSuccess;
}

static CUresult multicast_add(CUmemGenericAllocationHandle handle, CUdevice device)
{
    return SIM_DRIVER_CALL(add(handle, device));
}

void sim_require_all_members(const sim_allocation *object)
{
    if (count_added(object) < object->member_count)
        sim_abort("multicast", "the call blocks, as only %d of the %d GPUs have been added",
                  count_added(object), object->member_count);
}

static cudaError_t bind(CUmemGenericAllocationHandle handle, CUmemGenericAllocationHandle memory,
                        size_t bytes)
{
    sim_allocation *object, *bound;
    SIM_TRY(find_object(handle, &object));
    SIM_TRY(sim_find_allocation(memory, &bound));
    sim_require_all_members(object);
    if (bound->member_count || !object->added[bound->gpu] || object->bound[bound->gpu])
        return broken("the memory is not a member's, or that member has bound some already");
    if (bytes != object->bytes || bytes > bound->bytes)
        return broken("the size is not the object's, or exceeds the memory");
    if (object->kinds && !bound->kinds)
        return broken("a shareable object needs shareable memory");
    const sim_fault *fault = sim_find_fault(SIM_NO_MULTICAST, SIM_ANY, SIM_ANY);
    if (fault)
        return fault->number ? (cudaError_t)fault->number : cudaErrorIllegalState;
    sim_may_block("it binds memory");
    object->bound[bound->gpu] = 1 + (int)(bound - sim_world->allocations);
    bound->references++;
    sim_cuda.live_handles++;
    return cudaSuccess;
}

static CUresult multicast_bind(CUmemGenericAllocationHandle handle, size_t object_offset,
                               CUmemGenericAllocationHandle memory, size_t memory_offset,
                               size_t bytes, unsigned long long flags)
{
    return SIM_DRIVER_CALL(object_offset || memory_offset || flags ? cudaErrorNotSupported
                                                                   : bind(handle, memory, bytes));
}

static cudaError_t unbind(CUmemGenericAllocationHandle handle, CUdevice device, size_t offset,
                          size_t bytes)
{
    sim_allocation *object;
    SIM_TRY(find_object(handle, &object));
    SIM_TRY(sim_check_device(device));
    int *bound = &object->bound[sim_gpu_of(device)];
    if (!*bound || offset || bytes != object->bytes)
        return broken("the range is not the one that was bound");
    sim_drop_reference(&sim_world->allocations[*bound - 1]);
    *bound = 0;
    sim_cuda.live_handles--;
    return cudaSuccess;
}

static CUresult multicast_unbind(CUmemGenericAllocationHandle handle, CUdevice device,
                                 size_t offset, size_t bytes)
{
    return SIM_DRIVER_RELEASE(unbind(handle, device, offset, bytes));
}

bool sim_multicast_copy(const sim_operand *group, int gpu, sim_operand *copy)
{
    const sim_allocation *object = &sim_world->allocations[group->allocation];
    if (object->added[gpu] && !object->bound[gpu])
        sim_abort("multicast", "the group is used before its GPU %d has bound memory", gpu);
    if (!object->added[gpu])
        return false;
    *copy = (sim_operand){group->span, .owner = gpu};
    copy->span.at =
        (char *)copy->span.at - (object->at - sim_world->allocations[object->bound[gpu] - 1].at);
    return true;
}

const sim_driver_function sim_multicast_functions[] = {
    {"cuMulticastGetGranularity", 12010, (void *)multicast_granularity},
    {"cuMulticastCreate", 12010, (void *)multicast_create},
    {"cuMulticastAddDevice", 12010, (void *)multicast_add},
    {"cuMulticastBindMem", 12010, (void *)multicast_bind},
    {"cuMulticastUnbind", 12010, (void *)multicast_unbind},
    {NULL, 0, NULL},
};
