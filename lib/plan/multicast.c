/* The multicast pattern: each GPU in turn stores to, or loads the sum of, the buffers of all
 * members of its group, its own included. */
#include "plan/builder.h"

#define MULTICAST_ARCH 90
#define VECTOR_BYTES 16 /* what the kernels move at a time */

/* Says why, if a GPU can be in no group. */
static bool refuse(const p2p_builder *builder, int slot, p2p_phrase *why)
{
    const p2p_gpu *gpu = &builder->machine->gpus[slot];
    P2P_TEXT(why->text, "the GPU or its driver does not support multicast");
    return p2p_cannot_execute(gpu, builder->batch.test->op, why->text, sizeof why->text) ||
           gpu->multicast != 1;
}

/* Most machines have no multicast, and a profile does not list it as skipped on those. */
static bool is_expected(const p2p_builder *builder, int slot)
{
    const p2p_gpu *gpu = &builder->machine->gpus[slot];
    return builder->settings->tests ||
           (builder->member_count > 1 && gpu->nvlinks_to_switch > 0 &&
            gpu->info.compute_capability >= builder->batch.test->op->min_compute_capability);
}

static bool stores(const p2p_builder *builder)
{
    return builder->batch.test->op->executor == P2P_SIDE_SRC;
}

static bool reaches_group(const p2p_machine *machine, int slot, const int *group, int size)
{
    for (int i = 0; i < size; i++) {
        const p2p_link *out = p2p_machine_link(machine, slot, group[i]);
        if (out->access != 1 || p2p_machine_link(machine, group[i], slot)->access != 1 ||
            out->path == P2P_PATH_PCIE)
            return false;
    }
    return true;
}

/* The members from `first` on that are in no group yet and all reach each other. */
static int gather_group(const p2p_builder *builder, int first, bool *placed, int *group)
{
    int size = 0;
    p2p_phrase why;
    for (int i = first; i < builder->member_count && size < P2P_MAX_FAN; i++) {
        int slot = builder->members[i];
        if (placed[i] || refuse(builder, slot, &why) ||
            !reaches_group(builder->machine, slot, group, size))
            continue;
        placed[i] = true;
        group[size++] = slot;
    }
    return size;
}

/* These buffers come on top of all others, so little memory shrinks them most. */
static int64_t group_bytes(const p2p_builder *builder, const int *group)
{
    p2p_request write = {.op = builder->batch.test->op,
                         .src = p2p_end_of_gpu(group[0]),
                         .dst = p2p_end_of_gpu(group[1])};
    int64_t usual = p2p_default_size(builder, &write);
    for (int i = 0; i < builder->member_count; i++)
        usual = P2P_MIN(usual, builder->caps->gpus[builder->members[i]] / 16);
    usual = P2P_MAX(usual, P2P_SMALLEST_DEFAULT_SIZE);
    return p2p_round_up(builder->batch.size ? builder->batch.size : usual, VECTOR_BYTES);
}

/* It is skipped, or with NULL for the reason, pending. */
static p2p_row *add_row(p2p_builder *builder, int slot, const char *refusal)
{
    p2p_endpoint gpu = p2p_gpu_endpoint(&builder->machine->gpus[slot]), all = {.kind = P2P_END_ALL};
    p2p_row *row =
        p2p_add_pending_row(builder, stores(builder) ? gpu : all, stores(builder) ? all : gpu,
                            refusal ? P2P_PATH_UNKNOWN : P2P_PATH_NVSWITCH);
    if (row) {
        row->executor = gpu;
        row->bytes = builder->batch.size ? builder->batch.size : P2P_UNKNOWN;
        p2p_skip_row(row, refusal);
    }
    return row;
}

/* The group's buffers follow each other; all tests and their soaks share them. */
static p2p_status add_buffers(p2p_builder *builder, const p2p_ranks *group, int64_t bytes,
                              int *first)
{
    p2p_plan *plan = builder->plan;
    *first = 0;
    while (*first < (int)plan->buffer_count &&
           !(plan->buffers[*first].kind == P2P_BUFFER_MULTICAST &&
             plan->buffers[*first].gpu == group->slots[0]))
        ++*first;
    for (int i = 0; i < group->count; i++) {
        if (*first + i == (int)plan->buffer_count)
            P2P_TRY(p2p_add_buffer(builder, (p2p_buffer){P2P_BUFFER_MULTICAST, group->slots[i],
                                                         P2P_NONE, .first_member = *first}));
        plan->buffers[*first + i].bytes = P2P_MAX(plan->buffers[*first + i].bytes, bytes);
    }
    return P2P_OK;
}

p2p_status p2p_add_multicast_buffers(p2p_builder *builder, const p2p_ranks *ranks, int64_t bytes,
                                     int *first)
{
    for (int i = 0; i < ranks->count; i++) {
        const p2p_gpu *gpu = &builder->machine->gpus[ranks->slots[i]];
        if (gpu->multicast != 1 || gpu->kernel_arch < MULTICAST_ARCH ||
            !reaches_group(builder->machine, ranks->slots[i], ranks->slots, i))
            return P2P_OK;
    }
    return add_buffers(builder, ranks, bytes, first);
}

/* The executor's own flow comes first. The others only stand for the other members' buffers. */
static p2p_status add_executor(p2p_builder *builder, const int *group, int size, int executor,
                               int first_buffer)
{
    p2p_plan *plan = builder->plan;
    p2p_row *row = add_row(builder, group[executor], NULL);
    p2p_job *job = row ? P2P_APPEND(plan->jobs, plan->job_count) : NULL;
    if (!job)
        return P2P_ERR_MEMORY;
    row->bytes = row->working_set = group_bytes(builder, group);
    *job = (p2p_job){(int)plan->flow_count,          size,
                     .stage = P2P_STAGE_MULTICAST,   .soak = row->series == P2P_SERIES_SOAK,
                     .batch = builder->batch_number, .order = executor};
    for (int i = 0; i < size; i++) {
        int member = (executor + i) % size;
        p2p_flow *flow = P2P_APPEND(plan->flows, plan->flow_count);
        if (!flow)
            return P2P_ERR_MEMORY;
        *flow = (p2p_flow){.op = builder->batch.test->op,
                           .role = i == 0 ? P2P_ROLE_MAIN : P2P_ROLE_RECEIVER,
                           .path = row->path,
                           .row = (int)builder->run->row_count - 1,
                           .total_row = P2P_NONE,
                           .executor = group[executor],
                           .peer = i == 0 ? P2P_NONE : group[member],
                           .bytes = row->bytes,
                           .passes = 1,
                           .divisible = !builder->batch.size,
                           .moved_bytes = row->bytes,
                           .src = {P2P_NONE, 0},
                           .dst = {P2P_NONE, 0}};
        (stores(builder) ? &flow->dst : &flow->src)->buffer = first_buffer + member;
    }
    return P2P_OK;
}

p2p_status p2p_plan_multicast(p2p_builder *builder)
{
    if (builder->batch.series == P2P_SERIES_SIZE && builder->batch.size < VECTOR_BYTES)
        return P2P_OK;
    bool placed[P2P_MAX_GPUS] = {0};
    for (int i = 0; i < builder->member_count; i++) {
        if (placed[i])
            continue;
        int slot = builder->members[i], group[P2P_MAX_FAN], first;
        p2p_phrase why;
        int size = refuse(builder, slot, &why) ? 0 : gather_group(builder, i, placed, group);
        if (size < 2) {
            if (is_expected(builder, slot) &&
                !add_row(builder, slot,
                         size ? "NVSwitch joins it to no other GPU in use" : why.text))
                return P2P_ERR_MEMORY;
            continue;
        }
        P2P_TRY(
            add_buffers(builder, &(p2p_ranks){group, size}, group_bytes(builder, group), &first));
        for (int executor = 0; executor < size; executor++)
            P2P_TRY(add_executor(builder, group, size, executor, first));
    }
    return P2P_OK;
}
