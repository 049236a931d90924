#include "run/peers.h"

#include "probe/device.h"
#include "probe/os.h"
#include "run/communicators.h"
#include "run/refusals.h"

/* Bits of runner->access. */
enum {
    KNOWN = 1,
    ON = 2,
    WAS_ON = 4,
    WANTED = 8,
    FORBIDDEN = 16,
    IMPORTED = 32, /* wanted, but the peer is another process's */
    STALE = 64     /* NCCL may have switched it since */
};

static unsigned char *access_of(const p2p_runner *runner, int accessor, int peer)
{
    return &runner->access[(size_t)accessor * runner->run->machine.gpu_count + (size_t)peer];
}

static p2p_status switch_to(p2p_runner *runner, int accessor, int peer, bool on)
{
    unsigned char *access = access_of(runner, accessor, peer);
    if ((*access & (KNOWN | STALE)) == KNOWN && (bool)(*access & ON) == on)
        return P2P_OK;
    bool changed;
    P2P_TRY(
        p2p_peer_switch(runner->gpus[accessor].device, runner->gpus[peer].device, on, &changed));
    if (!(*access & KNOWN) && changed != on)
        *access |= WAS_ON;
    *access = (unsigned char)((*access & ~(ON | STALE)) | KNOWN | (on ? ON : 0));
    return P2P_OK;
}

/* Both directions get the same treatment: CUDA does not say which of them a copy depends on. */
static void mark_pair(p2p_runner *runner, const p2p_flow *flow, int peer)
{
    if (!p2p_is_ours(runner, peer)) {
        *access_of(runner, flow->executor, peer) |= IMPORTED;
        return;
    }
    int ends[] = {flow->executor, peer};
    for (int i = 0; i < 2; i++)
        if (p2p_machine_link(&runner->run->machine, ends[i], ends[1 - i])->access == 1)
            *access_of(runner, ends[i], ends[1 - i]) |=
                flow->path == P2P_PATH_STAGED ? FORBIDDEN : WANTED;
}

static void mark(p2p_runner *runner, const p2p_job *job, const p2p_flow *flow)
{
    if (flow->op->multicast || !p2p_is_ours(runner, flow->executor))
        return;
    if (flow->peer != P2P_NONE)
        mark_pair(runner, flow, flow->peer);
    const p2p_flow *ranks = &runner->plan.flows[job->first_flow];
    for (int i = 0; i < job->flow_count && p2p_op_maps_all_ranks(flow->op); i++)
        if (&ranks[i] != flow)
            mark_pair(runner, flow, ranks[i].executor);
}

/* One refusal may be chance, and must not condemn a node. */
static void switch_or_note(p2p_runner *runner, int accessor, int peer, bool on)
{
    if (switch_to(runner, accessor, peer, on) == P2P_OK)
        return;
    p2p_refusal *refusal = p2p_note_refusal(runner, accessor, peer, on);
    refusal->overcome = switch_to(runner, accessor, peer, on) == P2P_OK;
}

/* Mapping large buffers takes long, and unmapping them at the end takes as long again. */
static bool is_out_of_time(const p2p_runner *runner, const p2p_job *stage_of)
{
    return !stage_of->soak &&
           runner->now_ns + 2 * (p2p_os_now_ns() - runner->agreed_ns) > runner->deadline_ns;
}

static p2p_status switch_marked(p2p_runner *runner, const p2p_job *stage_of, bool enabling)
{
    int count = (int)runner->run->machine.gpu_count;
    for (int pair = 0; pair < count * count; pair++) {
        int access = runner->access[pair];
        bool on = (access & WANTED) && !(access & FORBIDDEN);
        if (enabling && on && is_out_of_time(runner, stage_of))
            break;
        if (enabling ? on : !on && (access & (ON | FORBIDDEN))) {
            switch_or_note(runner, pair / count, pair % count, on);
            P2P_TRY(p2p_notify_progress(runner, NULL, 0));
        }
    }
    return P2P_OK;
}

/* Lists our GPUs that want a buffer of another process. With `trying` each first tries the mapping.
 */
static int find_importers(p2p_runner *runner, size_t buffer, bool trying, int *devices)
{
    int owner = runner->plan.buffers[buffer].gpu, count = 0;
    for (int slot = 0; slot < (int)runner->run->machine.gpu_count; slot++) {
        int device = runner->gpus[slot].device;
        if (!(*access_of(runner, slot, owner) & IMPORTED))
            continue;
        if (trying && p2p_shared_map(&runner->shared, buffer, &device, 1) != P2P_OK)
            p2p_note_refusal(runner, slot, owner, true);
        else
            devices[count++] = device;
        if (trying)
            p2p_vmm_unmap(&runner->shared.memory[buffer]);
    }
    return count;
}

static p2p_status map_imported(p2p_runner *runner)
{
    for (size_t i = 0; i < runner->plan.buffer_count; i++) {
        int devices[P2P_MAX_GPUS], count = find_importers(runner, i, false, devices);
        if (p2p_shared_map(&runner->shared, i, devices, count) != P2P_OK) {
            count = find_importers(runner, i, true, devices);
            P2P_TRY(p2p_shared_map(&runner->shared, i, devices, count));
        }
        P2P_TRY(p2p_notify_progress(runner, NULL, 0));
    }
    return P2P_OK;
}

p2p_status p2p_peers_enter(p2p_runner *runner, const p2p_job *stage_of)
{
    const p2p_plan *plan = &runner->plan;
    size_t count = runner->run->machine.gpu_count;
    int stale = p2p_communicators_close(runner, stage_of) ? STALE : 0;
    for (size_t pair = 0; pair < count * count; pair++)
        runner->access[pair] =
            (unsigned char)((runner->access[pair] & ~(WANTED | FORBIDDEN | IMPORTED)) | stale);
    for (const p2p_job *job = plan->jobs; job < plan->jobs + plan->job_count; job++)
        for (int i = 0; i < job->flow_count && p2p_same_stage(job, stage_of); i++)
            mark(runner, job, &plan->flows[job->first_flow + i]);
    /* The limit on peers holds across processes, so all give up access before any takes more. */
    p2p_status status = p2p_shared_unmap(&runner->shared);
    P2P_TRY(p2p_agree(runner, status == P2P_OK ? switch_marked(runner, stage_of, false) : status));
    int64_t began_ns = runner->now_ns;
    status = switch_marked(runner, stage_of, true);
    P2P_TRY(p2p_agree(runner, status == P2P_OK ? map_imported(runner) : status));
    runner->unmapping_ns = P2P_MAX(runner->unmapping_ns, runner->now_ns - began_ns);
    P2P_TRY(p2p_apply_refusals(runner, stage_of));
    return p2p_communicators_open(runner, stage_of);
}

void p2p_peers_restore(p2p_runner *runner)
{
    int count = (int)runner->run->machine.gpu_count;
    for (int enabling = 0; enabling < 2; enabling++)
        for (int pair = 0; pair < count * count; pair++)
            if ((runner->access[pair] & KNOWN) && (bool)(runner->access[pair] & WAS_ON) == enabling)
                (void)switch_to(runner, pair / count, pair % count, enabling);
}
