/* The test of all free memory. It needs the room that the other tests' buffers take, so it has a
 * plan of its own, which is made from its rows when those tests are over. */
#include "plan/builder.h"

/* Lower is better: the most NVLinks, then the nearest PCIe peer, then the one with the least to do.
 */
static int cost_of(const p2p_link *link, int duties)
{
    return (p2p_path_is_nvlink(link->path) ? -link->nvlinks : 10 + (int)link->distance) *
               P2P_MAX_PEERS +
           duties;
}

/* The GPU that is to write a member's memory; its own slot if no other can. */
static int choose_writer(const p2p_builder *builder, int member, const int *duties)
{
    int owner = builder->members[member], best = owner, lowest = INT32_MAX;
    for (int step = 1; step < builder->member_count; step++) {
        int slot = builder->members[(member + step) % builder->member_count];
        const p2p_link *link = p2p_machine_link(builder->machine, slot, owner);
        /* One of a GPU's peers is kept for the writer of its own memory. */
        if (link->access == 1 && duties[slot] < P2P_MAX_PEERS - 1 &&
            cost_of(link, duties[slot]) < lowest) {
            best = slot;
            lowest = cost_of(link, duties[slot]);
        }
    }
    return best;
}

/* Why a GPU's memory is left alone, or NULL. */
static const char *refusal(const p2p_builder *builder, int writer, int owner)
{
    const p2p_gpu *gpu = &builder->machine->gpus[owner];
    if (writer == owner && !(builder->batch.scopes & P2P_SCOPE_LOCAL))
        return "no other GPU has peer access to it";
    if (gpu->integrated == 1)
        return "its memory is the host's";
    if (gpu->other_processes > 0 && !builder->settings->tests)
        return "another process may need the free memory; name the test to run it all the same";
    return NULL;
}

p2p_status p2p_add_all_memory_rows(p2p_builder *builder)
{
    const p2p_machine *machine = builder->machine;
    int duties[P2P_MAX_GPUS] = {0};
    for (int i = 0; i < builder->member_count && builder->batch.series == P2P_SERIES_NONE; i++) {
        int owner = builder->members[i];
        int writer =
            builder->batch.scopes & P2P_SCOPE_PEER ? choose_writer(builder, i, duties) : owner;
        duties[writer]++;
        p2p_row *row = p2p_add_pending_row(
            builder, p2p_gpu_endpoint(&machine->gpus[writer]),
            p2p_gpu_endpoint(&machine->gpus[owner]),
            writer == owner ? P2P_PATH_LOCAL : p2p_machine_link(machine, writer, owner)->path);
        if (!row)
            return P2P_ERR_MEMORY;
        row->executor = row->src;
        p2p_skip_row(row, refusal(builder, writer, owner));
    }
    return P2P_OK;
}

static p2p_status add_job(const p2p_run *run, const p2p_row *row, const int64_t *bytes,
                          p2p_plan *plan)
{
    const p2p_gpu *gpus = run->machine.gpus;
    int writer = p2p_endpoint_slot(&run->machine, row->src),
        owner = p2p_endpoint_slot(&run->machine, row->dst), index = (int)plan->job_count;
    if (!P2P_APPEND(plan->buffers, plan->buffer_count) ||
        !P2P_APPEND(plan->flows, plan->flow_count) || !P2P_APPEND(plan->jobs, plan->job_count))
        return P2P_ERR_MEMORY;
    plan->buffers[index] =
        (p2p_buffer){gpus[writer].rank == gpus[owner].rank ? P2P_BUFFER_DEVICE : P2P_BUFFER_SHARED,
                     owner, P2P_NONE, .bytes = bytes[owner]};
    plan->flows[index] = (p2p_flow){.op = row->test->op,
                                    .path = row->path,
                                    .row = (int)(row - run->rows),
                                    .total_row = P2P_NONE,
                                    .executor = writer,
                                    .peer = writer == owner ? P2P_NONE : owner,
                                    .passes = 1,
                                    .src = {P2P_NONE, 0},
                                    .dst = {index, 0}};
    plan->jobs[index] = (p2p_job){index, 1, .order = index};
    return P2P_OK;
}

p2p_status p2p_plan_all_memory(const p2p_settings *settings, const p2p_run *run,
                               const int64_t *bytes, p2p_plan *plan)
{
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++)
        if (p2p_awaits_all_memory(row))
            P2P_TRY(add_job(run, row, bytes, plan));
    return p2p_plan_rounds(plan, &run->machine, settings->serial);
}
