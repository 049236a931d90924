/* Multicast groups. Each member binds a buffer of its own to the group's object, and a store to
 * the object's addresses lands in all of them. The first member's buffer keeps the object.
 *
 * Binding and mapping block until every member has been added, so the processes agree after
 * each step, and none goes on if one has failed. */
#include "dist/multicast.h"

#include "probe/cuda.h"

typedef struct multicast_group {
    p2p_shared *shared;
    p2p_vmm *object;
    int first_buffer, size;
    p2p_handle_kind kind;
    p2p_importers importers;
    int own_count;
    int own_buffers[P2P_MAX_FAN], own_devices[P2P_MAX_FAN];
    bool fabric_manager; /* a call failed as it does when the fabric manager is at fault */
} multicast_group;

static bool is_in_group(const p2p_plan *plan, int buffer, int first_buffer)
{
    return buffer != P2P_NONE && plan->buffers[buffer].kind == P2P_BUFFER_MULTICAST &&
           plan->buffers[buffer].first_member == first_buffer;
}

static multicast_group find_group(p2p_shared *shared, int first_buffer)
{
    const p2p_plan *plan = shared->plan;
    const p2p_gpu *gpus = shared->machine->gpus;
    multicast_group group = {shared, &shared->multicast[first_buffer],
                             .first_buffer = first_buffer};
    for (int i = first_buffer; i < (int)plan->buffer_count; i++) {
        int slot = plan->buffers[i].gpu;
        if (!is_in_group(plan, i, first_buffer))
            continue;
        group.size++;
        p2p_importers_add(&group.importers, &gpus[slot], &gpus[plan->buffers[first_buffer].gpu]);
        if (shared->devices[slot] != P2P_NONE) {
            group.own_buffers[group.own_count] = i;
            group.own_devices[group.own_count++] = shared->devices[slot];
        }
    }
    /* One kind of handle for all, as NCCL has it. */
    group.kind =
        group.importers.all_kinds & P2P_HANDLE_FABRIC ? P2P_HANDLE_FABRIC : P2P_HANDLE_POSIX;
    for (size_t rank = 0; rank < P2P_COUNT(group.importers.kinds); rank++)
        group.importers.kinds[rank] = group.importers.kinds[rank] ? group.kind : P2P_HANDLE_NONE;
    group.importers.all_kinds &= group.kind;
    return group;
}

/* With a fabric manager that was restarted without a GPU reset, or has lost its state, binding
 * gives error 1 (NVIDIA/nccl issues 976, 1338 and 1488) or 401 (pytorch/pytorch 177472), and adding
 * a GPU gives 401 (NVIDIA/nccl 1788). CUDA documents 401 and 802 for unhealthy system daemons. */
static p2p_status note_error(multicast_group *group, p2p_status status, bool binding)
{
    int error = group->object->error;
    group->fabric_manager |=
        status != P2P_OK && (error == cudaErrorIllegalState || error == cudaErrorSystemNotReady ||
                             (binding && error == cudaErrorInvalidValue));
    return status;
}

static p2p_status add_members(multicast_group *group)
{
    for (int i = 0; i < group->own_count; i++)
        P2P_TRY(note_error(group, p2p_multicast_add(group->object, group->own_devices[i]), false));
    return P2P_OK;
}

static p2p_status bind_members(multicast_group *group)
{
    for (int i = 0; i < group->own_count; i++) {
        p2p_vmm *memory = &group->shared->memory[group->own_buffers[i]];
        int device = group->own_devices[i];
        P2P_TRY(p2p_cuda(cudaSetDevice(device), "using gpu%d", device));
        P2P_TRY(p2p_vmm_create(memory, device, group->object->bytes, group->kind));
        P2P_TRY(p2p_vmm_map(memory, &device, 1));
        P2P_TRY(note_error(group, p2p_multicast_bind(group->object, memory), true));
    }
    return P2P_OK;
}

static p2p_status form(multicast_group *group)
{
    p2p_shared *shared = group->shared;
    const p2p_buffer *first = &shared->plan->buffers[group->first_buffer];
    p2p_status status = P2P_OK;
    if (shared->devices[first->gpu] != P2P_NONE)
        status = p2p_multicast_create(group->object, group->size, p2p_bytes_with_scratch(first),
                                      group->kind);
    P2P_TRY(p2p_group_agree(shared->group, status));
    int creator = shared->machine->gpus[first->gpu].rank;
    P2P_TRY(p2p_group_agree(shared->group, p2p_exchange_pass(&shared->exchange, creator,
                                                             &group->importers, group->object)));
    P2P_TRY(p2p_group_agree(shared->group, add_members(group)));
    P2P_TRY(p2p_group_agree(shared->group, bind_members(group)));
    return p2p_group_agree(shared->group,
                           group->own_count > 0
                               ? p2p_vmm_map(group->object, group->own_devices, group->own_count)
                               : P2P_OK);
}

p2p_status p2p_multicast_open(p2p_shared *shared, int buffer, p2p_remark *remark)
{
    if (!is_in_group(shared->plan, buffer, buffer))
        return P2P_OK;
    multicast_group group = find_group(shared, buffer);
    p2p_status status = form(&group);
    group.object->formed = status == P2P_OK;
    if (status != P2P_OK)
        P2P_TRY(p2p_group_merge(shared->group, &group.fabric_manager, sizeof group.fabric_manager));
    *remark = group.fabric_manager ? P2P_REMARK_FABRIC_MANAGER : P2P_REMARK_NO_MULTICAST;
    return status;
}

void p2p_multicast_close(p2p_shared *shared)
{
    for (int i = 0; i < (int)shared->plan->buffer_count; i++) {
        if (!is_in_group(shared->plan, i, i))
            continue;
        multicast_group group = find_group(shared, i);
        p2p_vmm_unmap(group.object);
        for (int own = 0; own < group.own_count; own++)
            p2p_multicast_unbind(group.object, &shared->memory[group.own_buffers[own]],
                                 group.own_devices[own]);
        p2p_vmm_release(group.object);
    }
}
