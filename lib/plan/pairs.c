/* The patterns that measure one link at a time. */
#include "plan/builder.h"

enum {
    MAX_CLASSES = 64
};

typedef struct walk {
    p2p_builder *builder;
    int classes[MAX_CLASSES]; /* of the links that a one-of-each batch has taken */
    int class_count;
} walk;

/* The round of a round-robin schedule that pairs two members. The pairs of one round have
 * no GPU in common, and n - 1 rounds hold all pairs of n members. */
static int pairing_round(int a, int b, int members)
{
    int rounds = members - 1 + members % 2;
    int low = P2P_MIN(a, b), high = P2P_MAX(a, b);
    return (low + (high == rounds ? low : high)) % rounds;
}

static bool is_first_of_its_class(walk *w, const p2p_request *request)
{
    const p2p_machine *machine = w->builder->machine;
    int node = P2P_MAX(request->src.numa_node, request->dst.numa_node);
    if (node != P2P_NONE && node != p2p_near_node(machine, request->src.gpu))
        return false;
    p2p_path path = p2p_request_path(w->builder, request);
    int link_class = (int)path * 3 + (request->src.numa_node != P2P_NONE) +
                     2 * (request->dst.numa_node != P2P_NONE);
    if (request->src.gpu != request->dst.gpu) {
        const p2p_link *link = p2p_machine_link(machine, request->src.gpu, request->dst.gpu);
        link_class += 100 * (path == P2P_PATH_PCIE     ? (int)link->distance
                             : path == P2P_PATH_NVLINK ? link->nvlinks
                                                       : 0);
    }
    for (int i = 0; i < w->class_count; i++)
        if (w->classes[i] == link_class)
            return false;
    if (w->class_count == MAX_CLASSES)
        return false;
    w->classes[w->class_count++] = link_class;
    return true;
}

static bool is_wanted(walk *w, const p2p_request *request)
{
    const p2p_builder *builder = w->builder;
    const p2p_batch *batch = &builder->batch;
    const p2p_transfer *only = builder->settings->only;
    if (only && !(p2p_endpoint_equal(only->src, p2p_end_endpoint(builder, request->src)) &&
                  p2p_endpoint_equal(only->dst, p2p_end_endpoint(builder, request->dst))))
        return false;
    if (batch->only_staged)
        return p2p_request_path(builder, request) == P2P_PATH_STAGED;
    if (batch->below_switches) {
        p2p_distance distance =
            p2p_machine_link(builder->machine, request->src.gpu, request->dst.gpu)->distance;
        return p2p_request_path(builder, request) == P2P_PATH_PCIE &&
               (distance == P2P_DISTANCE_PIX || distance == P2P_DISTANCE_PXB);
    }
    if (!batch->one_of_each)
        return true;
    /* A sweep that nobody asked for by name stops at each path's default size. */
    if (batch->series == P2P_SERIES_SIZE &&
        batch->size > P2P_MIN(p2p_default_size(builder, request), p2p_size_cap(builder, request)))
        return false;
    return is_first_of_its_class(w, request);
}

/* Adds the job, if the pattern has one, whose first flow moves data from `src` to `dst`. */
static p2p_status add_link(walk *w, p2p_end src, p2p_end dst, int stage, int order)
{
    const p2p_test *test = w->builder->batch.test;
    p2p_side executor = test->op->executor;
    bool from_host = src.numa_node != P2P_NONE, to_host = dst.numa_node != P2P_NONE;
    if ((from_host && executor == P2P_SIDE_SRC) || (to_host && executor == P2P_SIDE_DST))
        return P2P_OK;

    p2p_request flows[2] = {{test->op, P2P_ROLE_MAIN, src, dst, .total_row = P2P_NONE},
                            {test->op, P2P_ROLE_MAIN, dst, src, .total_row = P2P_NONE}};
    int count = 2;
    if (test->pattern->one_executor) {
        flows[1].role = P2P_ROLE_FUSED;
    } else if (test->pattern->two_way) {
        if (!w->builder->settings->only && (to_host || src.gpu > dst.gpu))
            return P2P_OK; /* the job from the other end has this direction too */
        flows[0].sharing = flows[1].sharing = 2;
    } else if (test->pattern->loaded) {
        flows[1] = (p2p_request){&p2p_op_copy_pull, P2P_ROLE_LOAD,        src, dst,
                                 .sharing = 2,      .total_row = P2P_NONE};
    } else if (test->op->needs_answer) {
        flows[1].role = P2P_ROLE_ECHO;
    } else {
        count = 1;
    }
    return is_wanted(w, &flows[0]) ? p2p_add_job(w->builder, flows, count, stage, order) : P2P_OK;
}

static p2p_status add_host_links(walk *w, int slot)
{
    const p2p_builder *builder = w->builder;
    const p2p_host *host = &builder->machine->hosts[builder->machine->gpus[slot].host];
    int near = p2p_near_node(builder->machine, slot);
    bool far_too = builder->settings->all_numa || builder->settings->profile == P2P_PROFILE_FULL;
    for (int i = 0; i < P2P_MAX(host->numa_count, 1); i++) {
        p2p_end memory = {slot, host->numa_count > 0 ? host->numa_nodes[i] : near};
        if (memory.numa_node != near && (!far_too || builder->batch.series == P2P_SERIES_SOAK))
            continue;
        P2P_TRY(add_link(w, memory, p2p_end_of_gpu(slot), 0, -2));
        P2P_TRY(add_link(w, p2p_end_of_gpu(slot), memory, 0, -2));
    }
    return P2P_OK;
}

/* Ranks that share a GPU measure each other's memory, and only the first runs the other tests. */
static p2p_status add_ranks_of_one_gpu(walk *w)
{
    const p2p_machine *machine = w->builder->machine;
    for (int a = 0; a < (int)machine->gpu_count; a++)
        for (int b = 0; b < (int)machine->gpu_count; b++)
            if (machine->gpus[a].rank != machine->gpus[b].rank &&
                machine->gpus[a].state == P2P_GPU_USED && machine->gpus[b].state == P2P_GPU_USED &&
                p2p_machine_link(machine, a, b)->path == P2P_PATH_LOCAL)
                P2P_TRY(add_link(w, p2p_end_of_gpu(a), p2p_end_of_gpu(b), 0, -1));
    return P2P_OK;
}

/* Hosts that were not built to be joined by NVLink have no rows between them. This gives each
 * member its host, or P2P_NONE if it is part of a fabric that may reach any other. */
static void find_reach(const p2p_builder *builder, int *reach)
{
    for (int i = 0; i < builder->member_count; i++) {
        const p2p_gpu *gpu = &builder->machine->gpus[builder->members[i]];
        reach[i] = gpu->clique[0] ? P2P_NONE : gpu->host;
    }
}

p2p_status p2p_plan_pairs(p2p_builder *builder)
{
    walk w = {.builder = builder};
    unsigned scopes = builder->batch.scopes;
    int count = builder->member_count, reach[P2P_MAX_GPUS];
    find_reach(builder, reach);
    for (int a = 0; a < count; a++)
        for (int b = 0; b < count; b++) {
            if (!(scopes & (a == b ? P2P_SCOPE_LOCAL : P2P_SCOPE_PEER)) ||
                (reach[a] != reach[b] && reach[a] != P2P_NONE && reach[b] != P2P_NONE))
                continue;
            /* Eight rounds of the schedule give each GPU eight peers: one stage's worth. */
            int round = a == b ? 0 : pairing_round(a, b, count);
            int stage = builder->peer_limit ? round / P2P_MAX_PEERS : 0;
            int order = a == b ? -1 : 2 * round + (a > b);
            P2P_TRY(add_link(&w, p2p_end_of_gpu(builder->members[a]),
                             p2p_end_of_gpu(builder->members[b]), stage, order));
        }
    if (scopes & P2P_SCOPE_PEER)
        P2P_TRY(add_ranks_of_one_gpu(&w));
    for (int a = 0; a < count && (scopes & P2P_SCOPE_HOST); a++)
        P2P_TRY(add_host_links(&w, builder->members[a]));
    return P2P_OK;
}
