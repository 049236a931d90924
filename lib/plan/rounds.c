/* Packs jobs into rounds. Jobs run at the same time only where the topology proves that they
 * share nothing:
 *
 * - A job has each of its GPUs to itself. Even the opposite direction of a link is not free,
 *   since it carries requests and acknowledgements.
 * - That is all for NVLink and for NVSwitch, which does not block.
 * - Network transfers are meant to load the fabric together, even with --serial.
 * - PCIe traffic takes its GPUs' CPU sockets, even below one switch, where ACS may send it up to
 *   the root complex.
 * - Whatever cannot be placed takes the whole host: staged copies, far memory, unknown paths,
 *   and the sockets of a virtual machine, which may be invented. */
#include "plan/builder.h"

#include <stdlib.h>
#include <string.h>

#define ALL_SOCKETS UINT32_MAX

typedef struct claims {
    bool gpus[P2P_MAX_GPUS];
    uint32_t sockets[P2P_MAX_GPUS]; /* of each host */
} claims;

static bool uses_far_memory(const p2p_plan *plan, const p2p_gpu *gpu, p2p_region region)
{
    if (region.buffer == P2P_NONE)
        return false;
    const p2p_buffer *buffer = &plan->buffers[region.buffer];
    return p2p_buffer_is_host(buffer) && (buffer->pageable || buffer->numa_node != gpu->numa_node);
}

static uint32_t sockets_of(const p2p_plan *plan, const p2p_flow *flow, const p2p_gpu *gpu)
{
    if (p2p_path_is_nvlink(flow->path) || flow->path == P2P_PATH_NETWORK ||
        (flow->path == P2P_PATH_LOCAL && flow->peer == P2P_NONE))
        return 0;
    bool placed = (flow->path == P2P_PATH_PCIE || flow->path == P2P_PATH_C2C) &&
                  gpu->package >= 0 && gpu->virtualized != 1 &&
                  !uses_far_memory(plan, gpu, flow->src) && !uses_far_memory(plan, gpu, flow->dst);
    return placed ? UINT32_C(1) << (gpu->package % 32) : ALL_SOCKETS;
}

/* Says whether a job fits beside what is claimed or, with `take`, claims what it needs. */
static bool claim(claims *taken, const p2p_plan *plan, const p2p_machine *machine,
                  const p2p_job *job, bool take)
{
    for (int i = 0; i < job->flow_count; i++) {
        const p2p_flow *flow = &plan->flows[job->first_flow + i];
        int slots[] = {flow->executor, flow->peer == P2P_NONE ? flow->executor : flow->peer};
        for (size_t end = 0; end < P2P_COUNT(slots); end++) {
            if (flow->path == P2P_PATH_LOCAL)
                slots[end] = p2p_machine_original(machine, slots[end]);
            const p2p_gpu *gpu = &machine->gpus[slots[end]];
            uint32_t sockets = sockets_of(plan, flow, gpu);
            if (take) {
                taken->gpus[slots[end]] = true;
                taken->sockets[gpu->host] |= sockets;
            } else if (taken->gpus[slots[end]] || (taken->sockets[gpu->host] & sockets)) {
                return false;
            }
        }
    }
    return true;
}

static int by_stage_and_batch(const void *left, const void *right)
{
    const p2p_job *a = left, *b = right;
    int keys[] = {a->soak - b->soak, a->stage - b->stage, a->batch - b->batch, a->order - b->order,
                  a->first_flow - b->first_flow};
    for (size_t i = 0; i < P2P_COUNT(keys); i++)
        if (keys[i])
            return keys[i];
    return 0;
}

/* Moves the jobs that can join the one at `first` up behind it, and returns the round's size.
 * The rest keep their order. */
static int gather_round(p2p_plan *plan, const p2p_machine *machine, size_t first, p2p_job *passed)
{
    p2p_job *jobs = plan->jobs;
    claims taken = {0};
    size_t end = first, passed_count = 0;
    const p2p_job lead = jobs[first];
    for (size_t i = first;
         i < plan->job_count && jobs[i].batch == lead.batch && jobs[i].stage == lead.stage; i++) {
        if (jobs[i].ungated == lead.ungated && claim(&taken, plan, machine, &jobs[i], false)) {
            claim(&taken, plan, machine, &jobs[i], true);
            jobs[end++] = jobs[i];
        } else {
            passed[passed_count++] = jobs[i];
        }
    }
    memcpy(jobs + end, passed, passed_count * sizeof *jobs);
    return (int)(end - first);
}

p2p_status p2p_plan_rounds(p2p_plan *plan, const p2p_machine *machine, bool serial)
{
    if (plan->job_count == 0)
        return P2P_OK;
    qsort(plan->jobs, plan->job_count, sizeof *plan->jobs, by_stage_and_batch);
    p2p_job *passed = malloc(plan->job_count * sizeof *passed);
    p2p_status status = passed ? P2P_OK : p2p_out_of_memory();
    for (size_t first = 0; status == P2P_OK && first < plan->job_count;) {
        p2p_round *round = P2P_APPEND(plan->rounds, plan->round_count);
        if (!round) {
            status = P2P_ERR_MEMORY;
            break;
        }
        bool alone = serial && !plan->flows[plan->jobs[first].first_flow].op->network;
        *round = (p2p_round){(int)first, alone ? 1 : gather_round(plan, machine, first, passed)};
        first += (size_t)round->job_count;
    }
    free(passed);
    return status;
}
