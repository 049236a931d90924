#include "dist/shared.h"

#include "probe/cuda.h"

#include <stdlib.h>

p2p_status p2p_shared_init(p2p_shared *shared, p2p_group *group, const p2p_machine *machine,
                           const p2p_plan *plan)
{
    *shared = (p2p_shared){group, machine, plan, .any_device = P2P_NONE};
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        shared->devices[slot] = p2p_group_uses(group, gpu) ? gpu->ordinal : P2P_NONE;
        if (shared->any_device == P2P_NONE)
            shared->any_device = shared->devices[slot];
    }
    shared->memory = calloc(plan->buffer_count + 1, sizeof *shared->memory);
    shared->multicast = calloc(plan->buffer_count + 1, sizeof *shared->multicast);
    return shared->memory && shared->multicast ? P2P_OK : p2p_out_of_memory();
}

void p2p_shared_free(p2p_shared *shared)
{
    p2p_exchange_close(&shared->exchange);
    free(shared->memory);
    free(shared->multicast);
}

static p2p_status share(p2p_shared *shared, int buffer)
{
    const p2p_plan *plan = shared->plan;
    const p2p_gpu *gpus = shared->machine->gpus, *owner = &gpus[plan->buffers[buffer].gpu];
    p2p_importers importers = {0};
    for (const p2p_flow *flow = plan->flows; flow < plan->flows + plan->flow_count; flow++)
        if (flow->src.buffer == buffer || flow->dst.buffer == buffer)
            p2p_importers_add(&importers, &gpus[flow->executor], owner);
    p2p_vmm *memory = &shared->memory[buffer];
    int device = shared->devices[owner - gpus];
    p2p_status status = P2P_OK;
    if (device != P2P_NONE)
        status = p2p_vmm_create(memory, device, p2p_bytes_with_scratch(&plan->buffers[buffer]),
                                importers.all_kinds);
    if (device != P2P_NONE && status == P2P_OK)
        status = p2p_vmm_map(memory, &device, 1);
    P2P_TRY(p2p_group_agree(shared->group, status));
    status = p2p_exchange_pass(&shared->exchange, owner->rank, &importers, memory);
    return p2p_group_agree(shared->group, status);
}

/* The driver's calls need some context, but not that of any particular GPU. */
static p2p_status use_any_context(const p2p_shared *shared)
{
    int device = shared->any_device;
    return device == P2P_NONE ? P2P_OK : p2p_cuda(cudaSetDevice(device), "using gpu%d", device);
}

p2p_status p2p_shared_open(p2p_shared *shared)
{
    P2P_TRY(p2p_exchange_open(&shared->exchange, shared->group));
    P2P_TRY(p2p_group_agree(shared->group, use_any_context(shared)));
    for (int i = 0; i < (int)shared->plan->buffer_count; i++)
        if (shared->plan->buffers[i].kind == P2P_BUFFER_SHARED)
            P2P_TRY(share(shared, i));
    return P2P_OK;
}

static bool is_imported(const p2p_shared *shared, size_t buffer)
{
    return shared->memory[buffer].held &&
           shared->devices[shared->plan->buffers[buffer].gpu] == P2P_NONE;
}

p2p_status p2p_shared_map(p2p_shared *shared, size_t buffer, const int *devices, int count)
{
    if (count == 0 || !is_imported(shared, buffer))
        return P2P_OK;
    P2P_TRY(use_any_context(shared));
    return p2p_vmm_map(&shared->memory[buffer], devices, count);
}

p2p_status p2p_shared_unmap(p2p_shared *shared)
{
    for (size_t i = 0; i < shared->plan->buffer_count; i++)
        if (is_imported(shared, i) && shared->memory[i].at) {
            P2P_TRY(use_any_context(shared));
            p2p_vmm_unmap(&shared->memory[i]);
        }
    return P2P_OK;
}

void p2p_shared_release(p2p_shared *shared)
{
    for (size_t i = 0; i < shared->plan->buffer_count; i++)
        p2p_vmm_release(&shared->memory[i]);
}
