/* The patterns in which many transfers run at once.
 *
 * A pattern that needs more streams or peers than a GPU has runs in waves. Its total is that of
 * the widest waves, since a narrower one may leave links idle. */
#include "plan/builder.h"

#include <stdlib.h>
#include <string.h>

/* One queue of each GPU is left to the driver. */
enum {
    MAX_OUTGOING = P2P_MAX_STREAMS - 1
};

typedef struct wave {
    p2p_builder *builder;
    p2p_request *flows;
    size_t count;
    int total_row; /* P2P_NONE until the first wave has made it */
    size_t widest;
    p2p_endpoint everyone; /* on the first host of the members */
} wave;

static p2p_status add_transfer(wave *w, const p2p_op *op, p2p_end src, p2p_end dst, int64_t bytes)
{
    p2p_request *request = P2P_APPEND(w->flows, w->count);
    if (!request)
        return P2P_ERR_MEMORY;
    *request =
        (p2p_request){op, P2P_ROLE_MAIN, src, dst, bytes, .sharing = 2, .total_row = P2P_NONE};
    return P2P_OK;
}

/* Adds a transfer between two members, if they reach each other directly. */
static p2p_status add_pair(wave *w, int from, int to)
{
    const p2p_builder *builder = w->builder;
    p2p_end src = p2p_end_of_gpu(builder->members[from]),
            dst = p2p_end_of_gpu(builder->members[to]);
    p2p_request copy = {.op = &p2p_op_copy, .src = src, .dst = dst};
    if (from == to || p2p_request_path(builder, &copy) == P2P_PATH_STAGED)
        return P2P_OK;
    return add_transfer(w, builder->batch.test->op, src, dst, 0);
}

static p2p_status add_total(p2p_builder *builder, p2p_endpoint src, p2p_endpoint dst, int *index)
{
    p2p_row *row = p2p_add_pending_row(builder, src, dst, P2P_PATH_UNKNOWN);
    if (!row)
        return P2P_ERR_MEMORY;
    row->bytes = builder->batch.size ? builder->batch.size : P2P_UNKNOWN;
    p2p_skip_row(row, "none of its transfers is offered");
    *index = (int)builder->run->row_count - 1;
    return P2P_OK;
}

/* A total takes the path and the size of its flows, where they agree. */
static void describe_totals(const p2p_builder *builder, size_t first_flow)
{
    for (size_t i = first_flow; i < builder->plan->flow_count; i++) {
        const p2p_flow *flow = &builder->plan->flows[i];
        if (flow->total_row == P2P_NONE)
            continue;
        p2p_row *total = &builder->run->rows[flow->total_row];
        bool first = !total->pending;
        total->path = first || total->path == flow->path ? flow->path : P2P_PATH_UNKNOWN;
        total->bytes = first || total->bytes == flow->moved_bytes ? flow->moved_bytes : P2P_UNKNOWN;
        total->pending = true;
        P2P_TEXT(total->reason, P2P_NOT_REACHED);
    }
}

static p2p_status emit(wave *w, bool between_peers)
{
    p2p_builder *builder = w->builder;
    size_t first_flow = builder->plan->flow_count;
    /* A user's transfers may include staged copies, which take peer access from their stage. */
    bool own_stage = builder->peer_limit || builder->batch.test->pattern->user_defined;
    int stage = between_peers && own_stage ? ++builder->last_stage : 0;
    p2p_status status = p2p_add_job(builder, w->flows, (int)w->count, stage, 0);
    describe_totals(builder, first_flow);
    free(w->flows);
    w->flows = NULL;
    w->count = 0;
    return status;
}

/* Ends a wave in which up to `sharing` flows split one GPU's links. */
static p2p_status end_wave(wave *w, p2p_endpoint src, p2p_endpoint dst, int sharing)
{
    if (w->count == 0)
        return P2P_OK;
    if (w->total_row == P2P_NONE) {
        P2P_TRY(add_total(w->builder, src, dst, &w->total_row));
        w->widest = w->count;
    }
    for (size_t i = 0; i < w->count; i++) {
        w->flows[i].sharing = P2P_MAX(sharing, 2);
        w->flows[i].total_row = w->count == w->widest ? w->total_row : P2P_NONE;
    }
    return emit(w, true);
}

static p2p_status plan_fans(wave *w, bool inward)
{
    const p2p_builder *builder = w->builder;
    bool hub_executes = inward == (builder->batch.test->op->executor == P2P_SIDE_DST);
    size_t width = hub_executes ? MAX_OUTGOING : builder->peer_limit ? P2P_MAX_PEERS : P2P_MAX_FAN;
    for (int hub = 0; hub < builder->member_count; hub++) {
        p2p_endpoint centre = p2p_gpu_endpoint(&builder->machine->gpus[builder->members[hub]]);
        w->total_row = P2P_NONE;
        for (int other = 0; other < builder->member_count; other++) {
            P2P_TRY(inward ? add_pair(w, other, hub) : add_pair(w, hub, other));
            if (w->count == width || other == builder->member_count - 1)
                P2P_TRY(end_wave(w, inward ? w->everyone : centre, inward ? centre : w->everyone,
                                 (int)w->count));
        }
    }
    return P2P_OK;
}

/* Every member sends to those 1 to `last` places after it. */
static p2p_status plan_shifts(wave *w, int last)
{
    int members = w->builder->member_count;
    /* Each shift gives a GPU one peer to send to and another to receive from. */
    int width = w->builder->peer_limit ? P2P_MAX_PEERS / 2 : MAX_OUTGOING;
    for (int start = 1; start <= last; start += width) {
        int end = P2P_MIN(start + width - 1, last);
        for (int from = 0; from < members; from++)
            for (int shift = start; shift <= end; shift++)
                P2P_TRY(add_pair(w, from, (from + shift) % members));
        P2P_TRY(end_wave(w, w->everyone, w->everyone, end - start + 1));
    }
    return P2P_OK;
}

static p2p_status plan_bisection(wave *w)
{
    int half = w->builder->member_count / 2, upper = w->builder->member_count - half;
    for (int i = 0; i < half; i++) {
        P2P_TRY(add_pair(w, i, upper + i));
        P2P_TRY(add_pair(w, upper + i, i));
    }
    return end_wave(w, w->everyone, w->everyone, 2);
}

/* All GPUs of one host, each with its nearest memory; a total for each NUMA node. */
static p2p_status add_host_transfers(wave *w, int host, bool from_host)
{
    size_t first = w->count;
    p2p_builder *builder = w->builder;
    for (int i = 0; i < builder->member_count; i++) {
        int slot = builder->members[i];
        if (builder->machine->gpus[slot].host != host)
            continue;
        p2p_end gpu = p2p_end_of_gpu(slot), memory = {slot, p2p_near_node(builder->machine, slot)};
        P2P_TRY(add_transfer(w, builder->batch.test->op, from_host ? memory : gpu,
                             from_host ? gpu : memory, 0));
        p2p_request *added = &w->flows[w->count - 1];
        for (const p2p_request *earlier = w->flows + first; earlier < added; earlier++)
            if (P2P_MAX(earlier->src.numa_node, earlier->dst.numa_node) == memory.numa_node)
                added->total_row = earlier->total_row;
        p2p_endpoint node = p2p_end_endpoint(builder, memory), all = {P2P_END_ALL, host, 0};
        if (added->total_row == P2P_NONE)
            P2P_TRY(add_total(builder, from_host ? node : all, from_host ? all : node,
                              &added->total_row));
    }
    return P2P_OK;
}

static p2p_status plan_all_host(wave *w)
{
    for (size_t host = 0; host < w->builder->machine->host_count; host++) {
        P2P_TRY(add_host_transfers(w, (int)host, true));
        if (!w->builder->batch.test->pattern->two_way)
            P2P_TRY(emit(w, false));
        P2P_TRY(add_host_transfers(w, (int)host, false));
        P2P_TRY(emit(w, false));
    }
    return P2P_OK;
}

/* A user's endpoint; `other` is the transfer's other one, whose GPU reaches host memory. */
static p2p_status resolve(const p2p_machine *machine, p2p_endpoint endpoint, p2p_endpoint other,
                          p2p_end *end)
{
    bool memory = endpoint.kind == P2P_END_NUMA;
    p2p_endpoint gpu = memory ? other : endpoint;
    int slot = p2p_endpoint_slot(machine, gpu);
    if (slot == P2P_UNKNOWN || machine->gpus[slot].state != P2P_GPU_USED)
        return p2p_fail(P2P_ERR_USAGE, "--transfers names %s, which is not among the GPUs in use",
                        p2p_endpoint_label(gpu).text);
    *end = (p2p_end){slot, memory ? endpoint.index : P2P_NONE};
    const p2p_host *host = &machine->hosts[machine->gpus[slot].host];
    bool known = !memory;
    for (int i = 0; i < host->numa_count; i++)
        known |= host->numa_nodes[i] == endpoint.index;
    if (!known)
        return p2p_fail(P2P_ERR_USAGE, "--transfers names %s, whose memory this job cannot use",
                        p2p_endpoint_label(endpoint).text);
    return P2P_OK;
}

static bool joins(const p2p_request *request, int a, int b)
{
    return a != b && ((request->src.gpu == a && request->dst.gpu == b) ||
                      (request->src.gpu == b && request->dst.gpu == a));
}

/* Whether one GPU can have all the peer access that a wave needs of it at once. */
static p2p_status check_access(const wave *w, int slot)
{
    const p2p_builder *builder = w->builder;
    const p2p_gpu *gpus = builder->machine->gpus;
    int peers = 0;
    for (const int *peer = builder->members; peer < builder->members + builder->member_count;
         peer++) {
        bool staged = false, direct = false, limited = false;
        for (const p2p_request *flow = w->flows; flow < w->flows + w->count; flow++) {
            if (!joins(flow, slot, *peer))
                continue;
            p2p_path path = p2p_request_path(builder, flow);
            staged |= path == P2P_PATH_STAGED && !flow->op->kernel;
            direct |= path != P2P_PATH_STAGED;
            limited |= path != P2P_PATH_STAGED && path != P2P_PATH_NVSWITCH;
        }
        if (staged && direct)
            return p2p_fail(P2P_ERR_USAGE,
                            "--transfers: gpu%d and gpu%d have peer access one way only, so they "
                            "cannot run a copy and a kernel at once",
                            gpus[slot].index, gpus[*peer].index);
        peers += limited;
    }
    if (peers > P2P_MAX_PEERS)
        return p2p_fail(P2P_ERR_USAGE,
                        "--transfers gives gpu%d %d peers; without NVSwitch it can have %d at once",
                        gpus[slot].index, peers, P2P_MAX_PEERS);
    return P2P_OK;
}

static p2p_status plan_custom(wave *w)
{
    const p2p_settings *settings = w->builder->settings;
    if (settings->transfer_count == 0)
        return p2p_fail(P2P_ERR_USAGE, "the test 'custom' needs --transfers");
    for (size_t i = 0; i < settings->transfer_count; i++) {
        const p2p_transfer *transfer = &settings->transfers[i];
        p2p_end src, dst;
        P2P_TRY(resolve(w->builder->machine, transfer->src, transfer->dst, &src));
        P2P_TRY(resolve(w->builder->machine, transfer->dst, transfer->src, &dst));
        P2P_TRY(add_transfer(w, transfer->op, src, dst, transfer->bytes));
    }
    for (int i = 0; i < w->builder->member_count; i++)
        P2P_TRY(check_access(w, w->builder->members[i]));
    return end_wave(w, w->everyone, w->everyone, 2);
}

static p2p_status plan_waves(wave *w)
{
    const p2p_pattern *pattern = w->builder->batch.test->pattern;
    int others = w->builder->member_count - 1;
    if (pattern->hub != P2P_HUB_NONE)
        return plan_fans(w, pattern->hub == P2P_HUB_DST);
    if (pattern->with_host)
        return plan_all_host(w);
    if (pattern->user_defined)
        return plan_custom(w);
    if (pattern->partners == P2P_PARTNERS_OPPOSITE)
        return plan_bisection(w);
    return plan_shifts(w, pattern->partners == P2P_PARTNERS_NEXT ? P2P_MIN(others, 1) : others);
}

/* A pattern that has no transfer at all says why. */
static p2p_status add_skipped_total(const wave *w)
{
    int index;
    P2P_TRY(add_total(w->builder, w->everyone, w->everyone, &index));
    P2P_TEXT(w->builder->run->rows[index].reason, "no peer access between the GPUs that it pairs");
    return P2P_OK;
}

static p2p_status plan_members(p2p_builder *builder, int first_host)
{
    wave w = {.builder = builder, .total_row = P2P_NONE, .everyone = {P2P_END_ALL, first_host, 0}};
    size_t rows_before = builder->run->row_count;
    p2p_status status = plan_waves(&w);
    free(w.flows);
    bool empty = builder->run->row_count == rows_before && builder->member_count > 1;
    return status == P2P_OK && empty ? add_skipped_total(&w) : status;
}

/* Hosts that NVLink does not join each run a pattern of their own, with its own total. */
p2p_status p2p_plan_concurrent(p2p_builder *builder)
{
    const p2p_pattern *pattern = builder->batch.test->pattern;
    if (pattern->with_host || pattern->user_defined)
        return plan_members(builder, 0);
    int islands[P2P_MAX_GPUS], all[P2P_MAX_GPUS], count = builder->member_count;
    p2p_machine_islands(builder->machine, islands);
    memcpy(all, builder->members, sizeof all);
    p2p_status status = P2P_OK;
    for (int host = 0; host < (int)builder->machine->host_count && status == P2P_OK; host++) {
        builder->member_count = 0;
        for (int i = 0; i < count; i++)
            if (islands[builder->machine->gpus[all[i]].host] == host)
                builder->members[builder->member_count++] = all[i];
        status = plan_members(builder, host);
    }
    memcpy(builder->members, all, sizeof all);
    builder->member_count = count;
    return status;
}
