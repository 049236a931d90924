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

static bool touches(const p2p_flow *flow, int buffer)
{
    return flow->src.buffer == buffer || flow->dst.buffer == buffer;
}

/* By slot: the GPUs that execute a flow on the buffer, or a collective that maps it. */
static void find_users(const p2p_plan *plan, int buffer, bool *uses)
{
    for (const p2p_job *job = plan->jobs; job < plan->jobs + plan->job_count; job++) {
        const p2p_flow *flows = &plan->flows[job->first_flow];
        for (int i = 0; i < job->flow_count; i++) {
            if (!touches(&flows[i], buffer))
                continue;
            uses[flows[i].executor] = true;
            for (int rank = 0; rank < job->flow_count && p2p_op_maps_all_ranks(flows->op); rank++)
                uses[flows[rank].executor] = true;
        }
    }
}

static p2p_status share(p2p_shared *shared, int buffer)
{
    const p2p_plan *plan = shared->plan;
    const p2p_gpu *gpus = shared->machine->gpus, *owner = &gpus[plan->buffers[buffer].gpu];
    p2p_importers importers = {0};
    bool uses[P2P_MAX_GPUS] = {0};
    int own_users[P2P_MAX_GPUS], own_count = 0;
    find_users(plan, buffer, uses);
    for (const p2p_gpu *gpu = gpus; gpu < gpus + shared->machine->gpu_count; gpu++) {
        if (gpu->rank == owner->rank && (uses[gpu - gpus] || gpu == owner))
            own_users[own_count++] = shared->devices[gpu - gpus];
        else if (uses[gpu - gpus])
            p2p_importers_add(&importers, gpu, owner);
    }
    p2p_vmm *memory = &shared->memory[buffer];
    int device = shared->devices[owner - gpus];
    p2p_status status = P2P_OK;
    if (device != P2P_NONE)
        status = p2p_vmm_create(memory, device, p2p_bytes_with_scratch(&plan->buffers[buffer]),
                                importers.all_kinds);
    if (device != P2P_NONE && status == P2P_OK)
        status = p2p_vmm_map(memory, own_users, own_count);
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
