/* Multicast groups. Each member binds a buffer of its own to the group's object, and a store to
 * the object's addresses lands in all of them. The first member's buffer keeps the object.
 *
 * Binding and mapping block until every member has been added, so the processes agree after
 * each step, and none goes on if one has failed. */
#include "dist/multicast.h"

#include "probe/cuda.h"

typedef struct mc_group {
    p2p_shared *shared;
    p2p_vmm *object;
    int first_buffer, size;
    p2p_handle_kind kind;
    p2p_importers importers;
    int own_count;
    int own_buffers[P2P_MAX_FAN], own_devices[P2P_MAX_FAN];
} mc_group;

static bool is_in_group(const p2p_plan *plan, int buffer, int first_buffer)
{
    return buffer != P2P_NONE && plan->buffers[buffer].kind == P2P_BUFFER_MULTICAST &&
           plan->buffers[buffer].first_member == first_buffer;
}

static mc_group find_group(p2p_shared *shared, int first_buffer)
{
    const p2p_plan *plan = shared->plan;
    const p2p_gpu *gpus = shared->machine->gpus;
    mc_group t = {shared, &shared->multicast[first_buffer], .first_buffer = first_buffer};
    for (int i = first_buffer; i < (int)plan->buffer_count; i++) {
        int slot = plan->buffers[i].gpu;
        if (!is_in_group(plan, i, first_buffer))
            continue;
        t.size++;
        p2p_importers_add(&t.importers, &gpus[slot], &gpus[plan->buffers[first_buffer].gpu]);
        if (shared->devices[slot] != P2P_NONE) {
            t.own_buffers[t.own_count] = i;
            t.own_devices[t.own_count++] = shared->devices[slot];
        }
    }
    /* One kind of handle for all, as NCCL has it. */
    t.kind = t.importers.all_kinds & P2P_HANDLE_FABRIC ? P2P_HANDLE_FABRIC : P2P_HANDLE_POSIX;
    for (size_t rank = 0; rank < P2P_COUNT(t.importers.kinds); rank++)
        t.importers.kinds[rank] = t.importers.kinds[rank] ? t.kind : P2P_HANDLE_NONE;
    t.importers.all_kinds &= t.kind;
    return t;
}

static p2p_status add_members(mc_group *t)
{
    for (int i = 0; i < t->own_count; i++)
        P2P_TRY(p2p_multicast_add(t->object, t->own_devices[i]));
    return P2P_OK;
}

static p2p_status bind_members(mc_group *t)
{
    for (int i = 0; i < t->own_count; i++) {
        p2p_vmm *memory = &t->shared->memory[t->own_buffers[i]];
        int device = t->own_devices[i];
        P2P_TRY(p2p_cuda(cudaSetDevice(device), "using gpu%d", device));
        P2P_TRY(p2p_vmm_create(memory, device, t->object->bytes, t->kind));
        P2P_TRY(p2p_vmm_map(memory, &device, 1));
        P2P_TRY(p2p_multicast_bind(t->object, memory));
    }
    return P2P_OK;
}

static p2p_status form(mc_group *t)
{
    p2p_shared *shared = t->shared;
    const p2p_buffer *first = &shared->plan->buffers[t->first_buffer];
    p2p_status status = P2P_OK;
    if (shared->devices[first->gpu] != P2P_NONE)
        status = p2p_multicast_create(t->object, t->size, (size_t)first->bytes, t->kind);
    P2P_TRY(p2p_group_agree(shared->group, status));
    int creator = shared->machine->gpus[first->gpu].rank;
    P2P_TRY(p2p_group_agree(
        shared->group, p2p_exchange_pass(&shared->exchange, creator, &t->importers, t->object)));
    P2P_TRY(p2p_group_agree(shared->group, add_members(t)));
    P2P_TRY(p2p_group_agree(shared->group, bind_members(t)));
    return p2p_group_agree(shared->group, t->own_count > 0
                                              ? p2p_vmm_map(t->object, t->own_devices, t->own_count)
                                              : P2P_OK);
}

p2p_status p2p_multicast_open(p2p_shared *shared, int buffer)
{
    if (!is_in_group(shared->plan, buffer, buffer))
        return P2P_OK;
    mc_group t = find_group(shared, buffer);
    return form(&t);
}

void p2p_multicast_close(p2p_shared *shared)
{
    for (int i = 0; i < (int)shared->plan->buffer_count; i++) {
        if (!is_in_group(shared->plan, i, i))
            continue;
        mc_group t = find_group(shared, i);
        p2p_vmm_unmap(t.object);
        for (int own = 0; own < t.own_count; own++)
            p2p_multicast_unbind(t.object, &shared->memory[t.own_buffers[own]], t.own_devices[own]);
        p2p_vmm_release(t.object);
    }
}
