/* Operations that all GPUs run together: a row for each size, on each set of hosts that NVLink
 * joins, and across the network on the whole job. */
#include "plan/builder.h"

#define SMALL_SIZE (16 * P2P_KIB)
#define LARGE_SIZE (256 * P2P_MIB)
/* Two sizes in between, since the time of the sizes that jobs use follows from neither end. */
#define DEFAULT_STEP 32
#define SWEEP_FROM P2P_KIB
#define SWEEP_TO P2P_GIB

/* The kind of link that holds a collective back most. */
static p2p_path slowest_path(const p2p_machine *machine, const p2p_ranks *ranks)
{
    static const p2p_path slowest_first[] = {P2P_PATH_STAGED, P2P_PATH_PCIE, P2P_PATH_UNKNOWN,
                                             P2P_PATH_NVLINK, P2P_PATH_NVSWITCH};
    unsigned found = 0;
    for (int a = 0; a < ranks->count; a++)
        for (int b = 0; b < ranks->count; b++) {
            const p2p_link *link = p2p_machine_link(machine, ranks->slots[a], ranks->slots[b]);
            found |= a == b ? 0 : 1U << (link->access == 1 ? link->path : P2P_PATH_STAGED);
        }
    for (size_t i = 0; i < P2P_COUNT(slowest_first); i++)
        if (found & 1U << slowest_first[i])
            return slowest_first[i];
    return P2P_PATH_UNKNOWN;
}

/* The largest default size that the free memory allows; 0 if there is none. */
static int64_t size_cap(const p2p_builder *builder, const p2p_ranks *ranks)
{
    int64_t room =
        p2p_ranks_cap(builder, ranks) - builder->batch.test->op->collective->reserved_bytes;
    int64_t size = SWEEP_TO;
    while (size > 0 && 2 * size > room)
        size /= 2;
    return size < SMALL_SIZE ? 0 : size;
}

/* Says why the GPUs cannot run it, if they cannot. */
static bool refuse(const p2p_builder *builder, const p2p_ranks *ranks, p2p_path path, char *why,
                   size_t size)
{
    const p2p_op *op = builder->batch.test->op;
    int most = op->collective->max_ranks;
    for (int i = 0; i < ranks->count; i++)
        if (p2p_cannot_execute(&builder->machine->gpus[ranks->slots[i]], op, why, size))
            return true;
    if (ranks->count < 2)
        p2p_text(why, size, "needs two GPUs or more");
    else if (most && ranks->count > most)
        p2p_text(why, size, "takes at most %d GPUs", most);
    else if (p2p_op_maps_all_ranks(op) && path == P2P_PATH_STAGED)
        p2p_text(why, size, "needs peer access between all the GPUs; nccl_all_reduce does not");
    else if (p2p_op_maps_all_ranks(op) && path != P2P_PATH_NVSWITCH &&
             ranks->count > P2P_MAX_PEERS + 1)
        p2p_text(why, size,
                 "without NVSwitch a GPU has at most %d peers; try nccl_all_reduce or --devices",
                 P2P_MAX_PEERS);
    else if (size_cap(builder, ranks) == 0)
        p2p_text(why, size, "too little GPU memory is free");
    else
        return false;
    return true;
}

static int stage_of(const p2p_op *op, p2p_path path)
{
    if (path == P2P_PATH_NETWORK)
        return P2P_STAGE_WHOLE_JOB;
    return op->nccl ? P2P_STAGE_NCCL : P2P_STAGE_COLLECTIVE;
}

static bool can_use_multicast(const p2p_collective *collective)
{
    for (int i = 0; i < collective->algorithm_count; i++)
        if (collective->algorithms[i].multicast)
            return true;
    return false;
}

static p2p_status add_size(p2p_builder *builder, const p2p_ranks *ranks, p2p_path path,
                           int64_t size)
{
    const p2p_op *op = builder->batch.test->op;
    const p2p_gpu *gpus = builder->machine->gpus;
    p2p_run *run = builder->run;
    p2p_endpoint first = {P2P_END_ALL, gpus[ranks->slots[0]].host, 0}, last = first;
    if (path == P2P_PATH_NETWORK)
        last.host = gpus[ranks->slots[ranks->count - 1]].host;
    p2p_row *row = p2p_add_pending_row(builder, first, last, path);
    if (!row)
        return P2P_ERR_MEMORY;
    row->series = builder->batch.series == P2P_SERIES_SOAK ? P2P_SERIES_SOAK : P2P_SERIES_SIZE;
    row->bytes = row->working_set = size;
    row->ranks = ranks->count;
    row->pending = !refuse(builder, ranks, path, row->reason, sizeof row->reason);
    if (!row->pending)
        return P2P_OK;
    P2P_TRY(p2p_add_ranks_job(builder, ranks, (int)run->row_count - 1, stage_of(op, path)));
    p2p_job *job = &builder->plan->jobs[builder->plan->job_count - 1];
    int64_t end = builder->plan->flows[job->first_flow].dst.offset + size;
    /* A second set of buffers is for GPUs that have memory to spare. */
    if (can_use_multicast(op->collective) && 4 * end <= p2p_ranks_cap(builder, ranks))
        return p2p_add_multicast_buffers(builder, ranks, end, &job->multicast);
    return P2P_OK;
}

/* Sizes from `from` to `to`, each `factor` times the one before. */
typedef struct size_range {
    int64_t from, to, factor;
} size_range;

static size_range sizes_of(const p2p_builder *builder, const p2p_ranks *ranks, p2p_path path)
{
    const p2p_settings *settings = builder->settings;
    int64_t cap = P2P_MAX(size_cap(builder, ranks), SMALL_SIZE), large = P2P_MIN(LARGE_SIZE, cap);
    if (settings->size)
        return (size_range){settings->size, settings->size, 2};
    if (builder->batch.series == P2P_SERIES_SOAK)
        return (size_range){large, large, 2};
    if (settings->sweep_to)
        return (size_range){settings->sweep_from, settings->sweep_to, 2};
    if (path == P2P_PATH_NETWORK)
        return (size_range){cap, cap, 2};
    if (settings->tests || settings->profile == P2P_PROFILE_FULL)
        return (size_range){SWEEP_FROM, cap, 2};
    return (size_range){SMALL_SIZE, large, DEFAULT_STEP};
}

/* The jobs of one size get the same batch number on every set of hosts, so they share a round. */
static p2p_status add_sizes(p2p_builder *builder, const p2p_ranks *ranks, p2p_path path,
                            int first_batch)
{
    size_range range = sizes_of(builder, ranks, path);
    builder->batch_number = first_batch;
    for (int64_t wanted = range.from, last = 0;;
         wanted = P2P_MIN(wanted * range.factor, range.to)) {
        int64_t size =
            p2p_collective_size(builder->batch.test->op->collective, wanted, ranks->count);
        builder->batch_number++;
        if (size != last)
            P2P_TRY(add_size(builder, ranks, path, size));
        last = size;
        if (wanted == range.to)
            return P2P_OK;
    }
}

p2p_status p2p_plan_collective(p2p_builder *builder)
{
    const p2p_machine *machine = builder->machine;
    int islands[P2P_MAX_GPUS], slots[P2P_MAX_GPUS], island_count = 0;
    int first_batch = builder->batch_number, last_batch = first_batch;
    p2p_machine_islands(machine, islands);
    for (int host = 0; host < (int)machine->host_count; host++) {
        p2p_ranks ranks = {slots, 0};
        for (int i = 0; i < builder->member_count; i++)
            if (islands[machine->gpus[builder->members[i]].host] == host)
                slots[ranks.count++] = builder->members[i];
        island_count += ranks.count > 0;
        /* A profile does not list it as skipped on a lone GPU. */
        if (ranks.count >= (builder->settings->tests ? 1 : 2) &&
            (builder->batch.scopes & P2P_SCOPE_PEER))
            P2P_TRY(add_sizes(builder, &ranks, slowest_path(machine, &ranks), first_batch));
        last_batch = P2P_MAX(last_batch, builder->batch_number);
    }
    builder->batch_number = last_batch;
    if (island_count < 2 || !(builder->batch.scopes & P2P_SCOPE_NETWORK))
        return P2P_OK;
    return add_sizes(builder, &(p2p_ranks){builder->members, builder->member_count},
                     P2P_PATH_NETWORK, last_batch);
}
