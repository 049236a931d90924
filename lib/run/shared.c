/* Buffers that other processes map. Their handles are passed once. A taker maps them stage by
 * stage, for just the GPUs that need them, since mappings count against the limit on peers. */
#include "run/state.h"

static bool touches(const p2p_flow *flow, size_t buffer)
{
    return flow->src.buffer == (int)buffer || flow->dst.buffer == (int)buffer;
}

static p2p_status create(p2p_runner *runner, size_t index, unsigned kinds)
{
    const p2p_buffer *buffer = &runner->plan.buffers[index];
    p2p_memory *memory = &runner->memory[index];
    int device = runner->gpus[buffer->gpu].device;
    P2P_TRY(p2p_vmm_create(&memory->vmm, device, (size_t)buffer->bytes, kinds));
    P2P_TRY(p2p_vmm_map(&memory->vmm, &device, 1));
    memory->device = memory->vmm.at;
    return P2P_OK;
}

static p2p_status share(p2p_runner *runner, p2p_exchange *exchange, size_t index)
{
    const p2p_plan *plan = &runner->plan;
    const p2p_gpu *gpus = runner->run->machine.gpus;
    int owner = plan->buffers[index].gpu;
    p2p_takers takers = {0};
    for (const p2p_flow *flow = plan->flows; flow < plan->flows + plan->flow_count; flow++)
        if (touches(flow, index))
            p2p_takers_add(&takers, &gpus[flow->executor], &gpus[owner]);
    P2P_TRY(p2p_agree(runner, p2p_is_ours(runner, owner) ? create(runner, index, takers.all_kinds)
                                                         : P2P_OK));
    return p2p_agree(
        runner, p2p_exchange_pass(exchange, gpus[owner].rank, &takers, &runner->memory[index].vmm));
}

/* The driver's calls need some context, but not that of any particular GPU. */
static p2p_status use_any_context(const p2p_runner *runner)
{
    int device = p2p_any_device(runner);
    return device == P2P_NONE ? P2P_OK : p2p_cuda(cudaSetDevice(device), "using gpu%d", device);
}

p2p_status p2p_shared_open(p2p_runner *runner)
{
    p2p_exchange exchange;
    p2p_status status = p2p_exchange_open(&exchange, runner->group);
    if (status == P2P_OK)
        status = p2p_agree(runner, use_any_context(runner));
    for (size_t i = 0; i < runner->plan.buffer_count && status == P2P_OK; i++)
        if (runner->plan.buffers[i].kind == P2P_BUFFER_SHARED)
            status = share(runner, &exchange, i);
    if (status == P2P_OK)
        status = p2p_teams_open(runner, &exchange);
    p2p_exchange_close(&exchange);
    return status;
}

static bool is_borrowed(const p2p_runner *runner, size_t index)
{
    return runner->memory[index].vmm.held && !p2p_is_ours(runner, runner->plan.buffers[index].gpu);
}

p2p_status p2p_shared_unmap(p2p_runner *runner)
{
    for (size_t i = 0; i < runner->plan.buffer_count; i++)
        if (is_borrowed(runner, i) && runner->memory[i].device) {
            P2P_TRY(use_any_context(runner));
            p2p_vmm_unmap(&runner->memory[i].vmm);
            runner->memory[i].device = NULL;
        }
    return P2P_OK;
}

p2p_status p2p_shared_map(p2p_runner *runner, bool (*is_wanted)(const p2p_runner *, int, int))
{
    for (size_t i = 0; i < runner->plan.buffer_count; i++) {
        int devices[P2P_MAX_GPUS], count = 0;
        for (int slot = 0; is_borrowed(runner, i) && slot < (int)runner->run->machine.gpu_count;
             slot++)
            if (is_wanted(runner, slot, runner->plan.buffers[i].gpu))
                devices[count++] = runner->gpus[slot].device;
        if (count == 0)
            continue;
        P2P_TRY(use_any_context(runner));
        P2P_TRY(p2p_vmm_map(&runner->memory[i].vmm, devices, count));
        runner->memory[i].device = runner->memory[i].vmm.at;
        P2P_TRY(p2p_report_progress(runner, NULL, 0));
    }
    return P2P_OK;
}

p2p_status p2p_shared_close(int device, void *argument)
{
    p2p_runner *runner = argument;
    (void)device;
    p2p_teams_close(runner);
    for (size_t i = 0; i < runner->plan.buffer_count; i++)
        p2p_vmm_release(&runner->memory[i].vmm);
    return P2P_OK;
}
