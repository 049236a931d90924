/* Multicast teams. Each member binds a buffer of its own to the team's object, and a store to
 * the object's addresses lands in all of them. The first member's buffer keeps the object.
 *
 * Binding and mapping block until every member has been added, so the processes agree after
 * each step, and none goes on if one has failed. */
#include "run/state.h"

typedef struct team {
    p2p_runner *runner;
    p2p_vmm *object;
    int first_buffer, size;
    p2p_handle_kind kind;
    p2p_takers takers;
    int own_count;
    int own_buffers[P2P_MAX_FAN], own_devices[P2P_MAX_FAN];
} team;

static bool is_in_team(const p2p_plan *plan, int buffer, int first_buffer)
{
    return buffer != P2P_NONE && plan->buffers[buffer].kind == P2P_BUFFER_TEAM &&
           plan->buffers[buffer].team == first_buffer;
}

static team find_team(p2p_runner *runner, int first_buffer)
{
    const p2p_plan *plan = &runner->plan;
    const p2p_gpu *gpus = runner->run->machine.gpus;
    team t = {runner, &runner->memory[first_buffer].multicast, .first_buffer = first_buffer};
    for (int i = first_buffer; i < (int)plan->buffer_count; i++) {
        int slot = plan->buffers[i].gpu;
        if (!is_in_team(plan, i, first_buffer))
            continue;
        t.size++;
        p2p_takers_add(&t.takers, &gpus[slot], &gpus[plan->buffers[first_buffer].gpu]);
        if (p2p_is_ours(runner, slot)) {
            t.own_buffers[t.own_count] = i;
            t.own_devices[t.own_count++] = runner->gpus[slot].device;
        }
    }
    /* One kind of handle for all, as NCCL has it. */
    t.kind = t.takers.all_kinds & P2P_HANDLE_FABRIC ? P2P_HANDLE_FABRIC : P2P_HANDLE_POSIX;
    for (size_t rank = 0; rank < P2P_COUNT(t.takers.kinds); rank++)
        t.takers.kinds[rank] = t.takers.kinds[rank] ? t.kind : P2P_HANDLE_NONE;
    t.takers.all_kinds &= t.kind;
    return t;
}

static p2p_status add_members(team *t)
{
    for (int i = 0; i < t->own_count; i++)
        P2P_TRY(p2p_multicast_add(t->object, t->own_devices[i]));
    return P2P_OK;
}

static p2p_status bind_members(team *t)
{
    for (int i = 0; i < t->own_count; i++) {
        p2p_memory *memory = &t->runner->memory[t->own_buffers[i]];
        int device = t->own_devices[i];
        P2P_TRY(p2p_cuda(cudaSetDevice(device), "using gpu%d", device));
        P2P_TRY(p2p_vmm_create(&memory->vmm, device, t->object->bytes, t->kind));
        P2P_TRY(p2p_vmm_map(&memory->vmm, &device, 1));
        memory->device = memory->vmm.at;
        P2P_TRY(p2p_multicast_bind(t->object, &memory->vmm));
    }
    return P2P_OK;
}

static p2p_status form(team *t, p2p_exchange *exchange)
{
    p2p_runner *runner = t->runner;
    const p2p_buffer *first = &runner->plan.buffers[t->first_buffer];
    p2p_status status = P2P_OK;
    if (p2p_is_ours(runner, first->gpu))
        status = p2p_multicast_create(t->object, t->size, (size_t)first->bytes, t->kind);
    P2P_TRY(p2p_agree(runner, status));
    int creator = runner->run->machine.gpus[first->gpu].rank;
    P2P_TRY(p2p_agree(runner, p2p_exchange_pass(exchange, creator, &t->takers, t->object)));
    P2P_TRY(p2p_agree(runner, add_members(t)));
    P2P_TRY(p2p_agree(runner, bind_members(t)));
    return p2p_agree(runner, t->own_count > 0 ? p2p_vmm_map(t->object, t->own_devices, t->own_count)
                                              : P2P_OK);
}

/* The other tests can do without it. */
static void give_up(const team *t, p2p_status failure)
{
    const p2p_plan *plan = &t->runner->plan;
    for (const p2p_job *job = plan->jobs; job < plan->jobs + plan->job_count; job++)
        if (is_in_team(plan, plan->flows[job->first_flow].dst.buffer, t->first_buffer))
            p2p_end_job(t->runner, job,
                        failure == P2P_ERR_UNSUPPORTED ? P2P_ROW_SKIPPED : P2P_ROW_INVALID,
                        p2p_last_error());
}

p2p_status p2p_teams_open(p2p_runner *runner, p2p_exchange *exchange)
{
    for (int i = 0; i < (int)runner->plan.buffer_count; i++) {
        if (!is_in_team(&runner->plan, i, i))
            continue;
        team t = find_team(runner, i);
        p2p_status status = form(&t, exchange);
        if (status == P2P_ERR_INTERRUPTED)
            return status;
        if (status != P2P_OK)
            give_up(&t, status);
    }
    return P2P_OK;
}

void p2p_teams_close(p2p_runner *runner)
{
    for (int i = 0; i < (int)runner->plan.buffer_count; i++) {
        if (!is_in_team(&runner->plan, i, i))
            continue;
        team t = find_team(runner, i);
        p2p_vmm_unmap(t.object);
        for (int own = 0; own < t.own_count; own++)
            p2p_multicast_unbind(t.object, &runner->memory[t.own_buffers[own]].vmm,
                                 t.own_devices[own]);
        p2p_vmm_release(t.object);
    }
}
