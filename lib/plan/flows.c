/* From a request to a row, a flow and the memory that it needs. */
#include "plan/builder.h"

#include <string.h>

#define REGION_ALIGNMENT 4096

static bool is_host(p2p_end end)
{
    return end.numa_node != P2P_NONE;
}

static bool is_peer(const p2p_request *request)
{
    return request->src.gpu != request->dst.gpu;
}

static bool is_limited(const p2p_builder *builder, int accessor, int peer)
{
    const p2p_link *link =
        p2p_machine_link(builder->machine, builder->members[accessor], builder->members[peer]);
    return link->access == 1 && link->path != P2P_PATH_NVSWITCH;
}

void p2p_find_members(p2p_builder *builder)
{
    const p2p_machine *machine = builder->machine;
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        builder->originals[slot] = p2p_machine_original(machine, (int)slot);
        if (machine->gpus[slot].state == P2P_GPU_USED && builder->originals[slot] == (int)slot)
            builder->members[builder->member_count++] = (int)slot;
    }
    for (int a = 0; a < builder->member_count; a++) {
        int limited_peers = 0;
        /* Access in either direction takes up a peer at both ends. */
        for (int b = 0; b < builder->member_count; b++)
            limited_peers += a != b && (is_limited(builder, a, b) || is_limited(builder, b, a));
        builder->peer_limit |= limited_peers > P2P_MAX_PEERS;
    }
    builder->last_stage = builder->member_count / P2P_MAX_PEERS;
}

p2p_endpoint p2p_end_endpoint(const p2p_builder *builder, p2p_end end)
{
    const p2p_gpu *gpu = &builder->machine->gpus[end.gpu];
    return is_host(end) ? (p2p_endpoint){P2P_END_NUMA, gpu->host, end.numa_node}
                        : p2p_gpu_endpoint(gpu);
}

int p2p_near_node(const p2p_machine *machine, int slot)
{
    const p2p_gpu *gpu = &machine->gpus[slot];
    const p2p_host *host = &machine->hosts[gpu->host];
    for (int i = 0; i < host->numa_count; i++)
        if (host->numa_nodes[i] == gpu->numa_node)
            return gpu->numa_node;
    return host->numa_count > 0 ? host->numa_nodes[0] : 0;
}

/* The fused flow of a duplex kernel is its loads, so that flow's destination executes it. */
static bool source_executes(const p2p_request *request)
{
    p2p_side side = request->op->executor;
    if (request->role == P2P_ROLE_FUSED)
        return false;
    return side == P2P_SIDE_GPU ? !is_host(request->src) : side == P2P_SIDE_SRC;
}

static p2p_end executing_end(const p2p_request *request)
{
    return source_executes(request) ? request->src : request->dst;
}

static p2p_end other_end(const p2p_request *request)
{
    return source_executes(request) ? request->dst : request->src;
}

static const p2p_link *link_of(const p2p_builder *builder, const p2p_request *request)
{
    return p2p_machine_link(builder->machine, executing_end(request).gpu, other_end(request).gpu);
}

p2p_path p2p_request_path(const p2p_builder *builder, const p2p_request *request)
{
    const p2p_machine *machine = builder->machine;
    const p2p_op *op = request->op;
    int src = request->src.gpu, dst = request->dst.gpu;
    if (is_host(request->src) || is_host(request->dst))
        return machine->gpus[src].c2c == 1 ? P2P_PATH_C2C : P2P_PATH_PCIE;
    if (src == dst)
        return P2P_PATH_LOCAL;
    /* CUDA does not say whether access one way makes a copy direct, so such a pair copies with
     * access off, where the answer is known. */
    bool mutual = p2p_machine_link(machine, src, dst)->access == 1 &&
                  p2p_machine_link(machine, dst, src)->access == 1;
    if (op->staged || (!op->kernel && !mutual))
        return P2P_PATH_STAGED;
    return link_of(builder, request)->path;
}

static bool crosses_processes(const p2p_builder *builder, const p2p_request *request)
{
    return builder->machine->gpus[request->src.gpu].rank !=
           builder->machine->gpus[request->dst.gpu].rank;
}

/* Ranks that share a GPU are time-sliced, so their kernels cannot run at the same time. */
static bool needs_both_ranks_at_once(const p2p_builder *builder, const p2p_request *request)
{
    const p2p_pattern *pattern = builder->batch.test->pattern;
    return crosses_processes(builder, request) &&
           link_of(builder, request)->path == P2P_PATH_LOCAL &&
           (request->op->needs_answer || !(pattern->alone || pattern->sweeps_sms));
}

bool p2p_cannot_execute(const p2p_gpu *gpu, const p2p_op *op, char *why, size_t size)
{
    if (gpu->info.compute_capability < op->min_compute_capability)
        p2p_text(why, size, "needs sm_%d or later", op->min_compute_capability);
    else if (gpu->kernel_arch > 0 && gpu->kernel_arch < op->min_compute_capability)
        p2p_text(why, size,
                 "this build's kernels are for sm_%d; rebuild with -DCMAKE_CUDA_ARCHITECTURES=%d",
                 gpu->kernel_arch, gpu->info.compute_capability);
    else
        return false;
    return true;
}

/* A millisecond or two on the path's hardware, which makes the 3 to 5 us that an operation takes
 * to start less than 0.5% of it. The size never follows the measured rate, so that a slow link
 * stays comparable with a healthy one. */
int64_t p2p_default_size(const p2p_builder *builder, const p2p_request *request)
{
    bool recent = builder->machine->gpus[request->src.gpu].info.compute_capability >= 80;
    switch (p2p_request_path(builder, request)) {
    case P2P_PATH_LOCAL:
        return P2P_GIB; /* at least eight times any L2 */
    case P2P_PATH_NVLINK:
    case P2P_PATH_NVSWITCH:
        return (recent ? 512 : 128) * P2P_MIB;
    case P2P_PATH_UNKNOWN:
        return 256 * P2P_MIB;
    case P2P_PATH_C2C:
        return 128 * P2P_MIB;
    case P2P_PATH_PCIE:
        return (is_peer(request) ? 32 : 64) * P2P_MIB;
    case P2P_PATH_NETWORK:
    case P2P_PATH_STAGED:
        break;
    }
    return 64 * P2P_MIB;
}

int64_t p2p_ranks_cap(const p2p_builder *builder, const p2p_ranks *ranks)
{
    int64_t cap = INT64_MAX;
    for (int i = 0; i < ranks->count; i++)
        cap = P2P_MIN(cap, builder->caps->gpus[ranks->slots[i]]);
    return cap;
}

/* The most regions that a request's job puts in one GPU's memory. */
static int regions_per_gpu(const p2p_builder *builder, const p2p_request *request)
{
    const p2p_pattern *pattern = builder->batch.test->pattern;
    int ends = request->op->in_registers ? 1 : 2;
    if (pattern->concurrent)
        return ends * request->sharing;
    if (pattern->two_way || pattern->loaded)
        return 2;
    return p2p_request_path(builder, request) == P2P_PATH_LOCAL ? ends : 1;
}

/* A GPU that is short of memory shrinks only its own transfers, each no further than its job needs.
 * The transfers of a concurrent pattern all shrink, since they are compared with each other. */
int64_t p2p_size_cap(const p2p_builder *builder, const p2p_request *request)
{
    const p2p_size_caps *caps = builder->caps;
    int64_t cap = P2P_MIN(caps->gpus[builder->originals[request->src.gpu]],
                          caps->gpus[builder->originals[request->dst.gpu]]);
    if (builder->batch.test->pattern->concurrent)
        cap = P2P_MIN(
            cap, p2p_ranks_cap(builder, &(p2p_ranks){builder->members, builder->member_count}));
    for (int share = 1; share < regions_per_gpu(builder, request); share *= 2)
        cap /= 2;
    cap = P2P_MAX(cap, P2P_SMALLEST_DEFAULT_SIZE);
    return is_host(request->src) || is_host(request->dst) ? P2P_MIN(cap, caps->host) : cap;
}

static bool moves_bulk(const p2p_op *op)
{
    return op->unit == P2P_UNIT_GBS;
}

static int64_t chosen_size(const p2p_builder *builder, const p2p_request *request)
{
    if (request->role == P2P_ROLE_LOAD)
        return 0;
    return request->bytes ? request->bytes : builder->batch.size;
}

static unsigned passes_for(const p2p_builder *builder, const p2p_request *request)
{
    bool on_host_pcie = !is_peer(request) && p2p_request_path(builder, request) == P2P_PATH_PCIE;
    return on_host_pcie && !chosen_size(builder, request) ? P2P_MAX(request->op->host_passes, 1)
                                                          : 1;
}

static int64_t region_bytes(const p2p_builder *builder, const p2p_request *request)
{
    const p2p_op *op = request->op;
    bool local = !is_peer(request) && !is_host(request->src);
    int64_t fixed = local && op->local_bytes ? op->local_bytes : op->fixed_bytes;
    if (fixed)
        return P2P_MIN(fixed, p2p_size_cap(builder, request));
    int64_t chosen = chosen_size(builder, request);
    if (chosen)
        return op->pitch ? chosen / op->width * op->pitch + chosen % op->width : chosen;
    int64_t bytes = p2p_default_size(builder, request) / passes_for(builder, request);
    for (int share = 1; share < request->sharing && bytes > 4 * P2P_MIB; share *= 2)
        bytes /= 2;
    return P2P_MIN(bytes, p2p_size_cap(builder, request));
}

/* At its default size a link is slower than the memory behind it, cached or not. */
static bool fits_in_cache(const p2p_builder *builder, const p2p_request *request)
{
    bool local = p2p_request_path(builder, request) == P2P_PATH_LOCAL;
    bool matters = moves_bulk(request->op) ? local || chosen_size(builder, request)
                                           : local && request->op->local_bytes;
    return matters && region_bytes(builder, request) <=
                          builder->machine->gpus[executing_end(request).gpu].info.l2_bytes;
}

static int64_t moved_bytes(const p2p_builder *builder, const p2p_request *request)
{
    return p2p_op_moves(request->op, region_bytes(builder, request)) * passes_for(builder, request);
}

/* Says why the hardware does not offer a request, if it does not. */
static bool refuse(const p2p_builder *builder, const p2p_request *request, char *why, size_t size)
{
    const p2p_op *op = request->op;
    const p2p_gpu *executor = &builder->machine->gpus[executing_end(request).gpu];
    const p2p_link *link = link_of(builder, request);
    bool staged = p2p_request_path(builder, request) == P2P_PATH_STAGED;
    bool host = is_host(other_end(request));

    if (p2p_cannot_execute(executor, op, why, size))
        return true;
    if (is_peer(request) && link->access != 1 &&
        (op->kernel || crosses_processes(builder, request)))
        p2p_text(why, size, "no peer access%s%s", link->reason[0] ? ": " : "", link->reason);
    else if (staged && crosses_processes(builder, request))
        p2p_text(why, size, "no staged copy between processes");
    else if (needs_both_ranks_at_once(builder, request))
        p2p_text(why, size, "the two ranks take turns on one GPU, with no link between them");
    else if (staged && request->role == P2P_ROLE_LOAD)
        p2p_text(why, size, "the load needs peer access both ways");
    else if (op->pitch && !builder->settings->tests &&
             region_bytes(builder, request) > p2p_size_cap(builder, request))
        p2p_text(why, size, "with the gaps between its rows, this size does not fit in memory");
    else if (op->atomics && host && executor->host_atomics != 1)
        p2p_text(why, size, "no native atomics on host memory");
    else if (op->atomics && is_peer(request) && link->atomics != 1)
        p2p_text(why, size, "no native atomics between these GPUs");
    else
        return false;
    return true;
}

p2p_row *p2p_add_pending_row(p2p_builder *builder, p2p_endpoint src, p2p_endpoint dst,
                             p2p_path path)
{
    p2p_row *row = p2p_run_add_row(builder->run, builder->batch.test, src, dst);
    if (row) {
        row->path = path;
        row->series = builder->batch.series;
        row->status = P2P_ROW_SKIPPED;
        row->pending = true;
        P2P_TEXT(row->reason, P2P_NOT_REACHED);
    }
    return row;
}

static p2p_status add_row(p2p_builder *builder, const p2p_request *request, p2p_row **added)
{
    const p2p_gpu *executor = &builder->machine->gpus[executing_end(request).gpu];
    p2p_row *row = p2p_add_pending_row(builder, p2p_end_endpoint(builder, request->src),
                                       p2p_end_endpoint(builder, request->dst),
                                       p2p_request_path(builder, request));
    if (!row)
        return P2P_ERR_MEMORY;
    row->executor = p2p_gpu_endpoint(executor);
    row->sms = builder->batch.sms ? builder->batch.sms : P2P_UNKNOWN;
    row->working_set = region_bytes(builder, request);
    row->bytes =
        request->op->operand_bytes ? request->op->operand_bytes : moved_bytes(builder, request);
    *added = row;
    return P2P_OK;
}

static p2p_buffer buffer_for(const p2p_builder *builder, const p2p_request *request, bool source)
{
    const p2p_machine *machine = builder->machine;
    p2p_end end = source ? request->src : request->dst;
    if (!is_host(end)) {
        bool shared = crosses_processes(builder, request) && end.gpu != executing_end(request).gpu;
        return (p2p_buffer){shared ? P2P_BUFFER_SHARED : P2P_BUFFER_DEVICE, end.gpu,
                            .numa_node = P2P_NONE};
    }
    p2p_buffer buffer = {source ? P2P_BUFFER_HOST_SOURCE : P2P_BUFFER_HOST_SINK, end.gpu,
                         end.numa_node, .pageable = request->op->pageable};
    /* The GPUs of a process that are far from a node take turns with one buffer there. */
    if (end.numa_node != p2p_near_node(machine, end.gpu))
        for (int i = builder->member_count - 1; i >= 0; i--) {
            int slot = builder->members[i];
            if (machine->gpus[slot].rank == machine->gpus[end.gpu].rank &&
                end.numa_node != p2p_near_node(machine, slot))
                buffer.gpu = slot;
        }
    return buffer;
}

p2p_status p2p_add_buffer(p2p_builder *builder, p2p_buffer buffer)
{
    p2p_plan *plan = builder->plan;
    if (!P2P_APPEND(builder->taken, builder->taken_count) ||
        !P2P_APPEND(plan->buffers, plan->buffer_count))
        return P2P_ERR_MEMORY;
    plan->buffers[plan->buffer_count - 1] = buffer;
    return P2P_OK;
}

p2p_status p2p_take_region(p2p_builder *builder, p2p_buffer wanted, int64_t bytes,
                           p2p_region *region)
{
    p2p_plan *plan = builder->plan;
    size_t i = 0;
    while (i < plan->buffer_count &&
           !(plan->buffers[i].gpu == wanted.gpu && plan->buffers[i].kind == wanted.kind &&
             plan->buffers[i].numa_node == wanted.numa_node &&
             plan->buffers[i].pageable == wanted.pageable))
        i++;
    if (i == plan->buffer_count)
        P2P_TRY(p2p_add_buffer(builder, wanted));
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): `taken` grows with the buffers */
    *region = (p2p_region){(int)i, builder->taken[i]};
    int64_t end = region->offset + p2p_round_up(bytes, REGION_ALIGNMENT);
    plan->buffers[i].bytes = P2P_MAX(plan->buffers[i].bytes, end);
    if (wanted.kind != P2P_BUFFER_HOST_SOURCE) /* all readers share a host source */
        builder->taken[i] = end;
    return P2P_OK;
}

static p2p_status add_flow(p2p_builder *builder, const p2p_request *request, int row)
{
    p2p_plan *plan = builder->plan;
    p2p_flow *flow = P2P_APPEND(plan->flows, plan->flow_count);
    if (!flow)
        return P2P_ERR_MEMORY;
    *flow = (p2p_flow){
        .op = request->op,
        .role = request->role,
        .path = p2p_request_path(builder, request),
        .row = row,
        .total_row = request->total_row,
        .executor = executing_end(request).gpu,
        .peer = is_peer(request) ? other_end(request).gpu : P2P_NONE,
        .sms = builder->batch.sms,
        .bytes = region_bytes(builder, request),
        .passes = passes_for(builder, request),
        .moved_bytes = moved_bytes(builder, request),
        .cached = fits_in_cache(builder, request),
        .divisible = !chosen_size(builder, request) && !builder->batch.sms &&
                     moves_bulk(request->op) &&
                     p2p_request_path(builder, request) != P2P_PATH_LOCAL,
        .src = {P2P_NONE, 0},
        .dst = {P2P_NONE, 0},
    };
    bool both = !request->op->in_registers, stores = source_executes(request);
    if (both || !stores)
        P2P_TRY(
            p2p_take_region(builder, buffer_for(builder, request, true), flow->bytes, &flow->src));
    if (both || stores)
        P2P_TRY(
            p2p_take_region(builder, buffer_for(builder, request, false), flow->bytes, &flow->dst));
    return P2P_OK;
}

/* Gives each flow of an executor its own stream, and each kernel its own SMs: a kernel that
 * filled the GPU would keep the others from starting. */
static p2p_status share_executors(const p2p_builder *builder, const p2p_job *job)
{
    p2p_flow *flows = builder->plan->flows + job->first_flow;
    int streams[P2P_MAX_GPUS], kernels[P2P_MAX_GPUS];
    for (int i = 0; i < job->flow_count; i++)
        streams[flows[i].executor] = kernels[flows[i].executor] = 0;
    for (int i = 0; i < job->flow_count; i++) {
        if (flows[i].role == P2P_ROLE_FUSED)
            continue;
        flows[i].stream_slot = streams[flows[i].executor]++;
        kernels[flows[i].executor] += flows[i].op->kernel && moves_bulk(flows[i].op);
    }
    for (int i = 0; i < job->flow_count; i++) {
        const p2p_gpu *gpu = &builder->machine->gpus[flows[i].executor];
        if (streams[flows[i].executor] > P2P_MAX_STREAMS)
            return p2p_fail(P2P_ERR_USAGE, "gpu%d cannot run more than %d transfers at once",
                            gpu->index, P2P_MAX_STREAMS);
        if (kernels[flows[i].executor] > 1)
            flows[i].sms = P2P_MAX(1, gpu->info.sm_count / kernels[flows[i].executor]);
    }
    return P2P_OK;
}

static bool has_no_access(const p2p_builder *builder, const p2p_flow *flow)
{
    return p2p_machine_link(builder->machine, flow->executor, flow->peer)->access != 1 &&
           p2p_machine_link(builder->machine, flow->peer, flow->executor)->access != 1;
}

static p2p_status finish_job(p2p_builder *builder, p2p_job job)
{
    p2p_plan *plan = builder->plan;
    job.flow_count = (int)plan->flow_count - job.first_flow;
    if (job.flow_count == 0)
        return P2P_OK;
    P2P_TRY(share_executors(builder, &job));
    int independent = 0, staged = 0;
    for (const p2p_flow *flow = plan->flows + job.first_flow; flow < plan->flows + plan->flow_count;
         flow++) {
        independent += flow->role == P2P_ROLE_MAIN || flow->role == P2P_ROLE_LOAD;
        staged += flow->path == P2P_PATH_STAGED;
        job.ungated |= flow->path == P2P_PATH_STAGED || flow->op->pageable;
    }
    job.overlap = independent > 1;
    /* A soak's stages take turns, so it keeps in one those copies that need no access taken away.
     */
    if (staged == job.flow_count &&
        !(job.soak && job.flow_count == 1 && has_no_access(builder, &plan->flows[job.first_flow])))
        job.stage = P2P_STAGE_STAGED;
    p2p_job *added = P2P_APPEND(plan->jobs, plan->job_count);
    if (!added)
        return P2P_ERR_MEMORY;
    *added = job;
    return P2P_OK;
}

p2p_status p2p_add_job(p2p_builder *builder, const p2p_request *requests, int count, int stage,
                       int order)
{
    p2p_run *run = builder->run;
    p2p_job job = {.first_flow = (int)builder->plan->flow_count,
                   .stage = stage,
                   .soak = builder->batch.series == P2P_SERIES_SOAK,
                   .batch = builder->batch_number,
                   .order = order};
    bool independent = builder->batch.test->pattern->concurrent, refused = false;
    char why[sizeof run->rows->reason];
    for (int i = 0; i < count && !independent && !refused; i++)
        refused = refuse(builder, &requests[i], why, sizeof why);
    if (builder->taken)
        memset(builder->taken, 0, builder->taken_count * sizeof *builder->taken);

    for (const p2p_request *request = requests; request < requests + count; request++) {
        if (independent)
            refused = refuse(builder, request, why, sizeof why);
        if (request->role == P2P_ROLE_MAIN || request->role == P2P_ROLE_FUSED) {
            p2p_row *row;
            P2P_TRY(add_row(builder, request, &row));
            if (refused) {
                row->pending = false;
                P2P_TEXT(row->reason, "%s", why);
            }
        }
        if (!refused)
            P2P_TRY(add_flow(builder, request, (int)run->row_count - 1));
    }
    return finish_job(builder, job);
}
