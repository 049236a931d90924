/* Simulated NCCL: groups, collectives, sends and receives. The calls of a group become one kernel
 * for each collective, and one for all sends and receives of a communicator. */
#include "sim/model/nccl.h"

#define MAX_CALLS (64 * SIM_MAX_GPUS)
#define NCCL_FLOAT 7
#define NCCL_SUM 0
#define NCCL_KERNEL 63 /* as an entry of rules/kernels.c */
#define CONNECT_COLLECTIVE_NS (150 * SIM_MS)
#define CONNECT_PEERS_NS (30 * SIM_MS)

typedef struct call {
    sim_communicator *communicator; /* NULL once it is queued or dropped */
    cudaStream_t stream;
    sim_work_kind kind;
    sim_exchange exchange;
    p2p_span from, to;
    int peer;
} call;

static call calls[MAX_CALLS];
static size_t call_count, group_start; /* those before group_start are of groups that have ended */
static _Thread_local int depth;

bool sim_in_nccl_group(void)
{
    return depth > 0;
}

void sim_drop_pending_calls(const sim_communicator *communicator)
{
    for (size_t i = 0; i < call_count; i++)
        if (calls[i].communicator == communicator)
            calls[i].communicator = NULL;
    if (!communicator)
        call_count = group_start = (size_t)(depth = 0);
}

/* Takes in a send or a receive, if the work has room for it: as its only one, or as the next share
 * of an all-to-all. */
static bool add_share(p2p_span *all, int *last_peer, p2p_span share, int peer)
{
    if (all->at && (peer != *last_peer + 1 || share.at != (char *)all->at + all->bytes))
        return false;
    *all = (p2p_span){.at = all->at ? all->at : share.at, .bytes = all->bytes + share.bytes};
    *last_peer = peer;
    return true;
}

static void gather_sends_and_receives(call *first, const call *end, sim_work *work)
{
    sim_communicator *own = first->communicator;
    sim_collective *peers = &work->collective;
    int sends = 0, receives = 0;
    bool fits = true;
    for (call *next = first; next < end; next++) {
        if (next->communicator != own || next->kind != SIM_SEND_RECEIVE)
            continue;
        sends += next->from.at != NULL;
        receives += next->to.at != NULL;
        fits &= next->from.at
                    ? add_share(&work->from.span, &peers->send_to, next->from, next->peer)
                    : add_share(&work->to.span, &peers->receive_from, next->to, next->peer);
        next->communicator = NULL;
    }
    bool all_to_all = own->ranks > 1 && sends == own->ranks && receives == own->ranks;
    if (!fits || (!all_to_all && (sends > 1 || receives > 1)))
        sim_abort("capacity",
                  "a group holds one send and one receive, or an all-to-all in rank order");
    work->kind = all_to_all ? SIM_COLLECTIVE : SIM_SEND_RECEIVE;
    peers->exchange = SIM_ALL_TO_ALL;
}

/* Numbers the work. Returns the time that it takes to connect, if this is a first use. */
static double number(sim_communicator *own, sim_work *work)
{
    sim_collective *collective = &work->collective;
    if (work->kind == SIM_SEND_RECEIVE) {
        collective->sequence = work->from.span.at ? ++own->sends[collective->send_to] : 0;
        collective->receive_sequence =
            work->to.span.at ? ++own->receives[collective->receive_from] : 0;
        if (collective->sequence == 1)
            sim_log_connection(own, collective->send_to, true);
        if (collective->receive_sequence == 1)
            sim_log_connection(own, collective->receive_from, false);
        return collective->sequence == 1 || collective->receive_sequence == 1 ? CONNECT_PEERS_NS
                                                                              : 0;
    }
    bool connected = own->connected >> collective->exchange & 1;
    if (!connected && own->ranks > 1) {
        sim_log_connection(own, (own->rank + 1) % own->ranks, true);
        sim_log_connection(own, (own->rank + own->ranks - 1) % own->ranks, false);
    }
    own->connected |= 1u << collective->exchange;
    collective->sequence = ++own->collectives;
    collective->shape =
        sim_hash(sim_hash(collective->exchange, work->from.span.bytes), work->to.span.bytes);
    return connected ? 0 : CONNECT_COLLECTIVE_NS;
}

/* NCCL makes the communicator's device current for its launch, and then restores the caller's. */
static cudaError_t launch(const sim_communicator *own, cudaStream_t stream, sim_work *work)
{
    int current = sim_context();
    cudaError_t error;
    sim_set_context(own->device);
    if (sim_admit_launch(NCCL_KERNEL, &stream, work, &error))
        error = sim_backend_submit(stream, work);
    sim_set_context(current);
    return error ? error : sim_cuda.sticky_error;
}

/* All of a group's communicators connect at once, and then launch. */
static sim_nccl_result launch_calls(call *first, const call *end)
{
    static struct {
        sim_communicator *communicator;
        cudaStream_t stream;
        sim_work work;
    } kernels[MAX_CALLS / 16];
    size_t count = 0;
    double connecting_ns = 0;
    for (call *next = first; next < end; next++) {
        sim_communicator *own = next->communicator;
        if (!own)
            continue;
        if (count == P2P_COUNT(kernels))
            sim_abort("capacity", "a group holds %zu kernels", count);
        sim_work work = {
            .kind = next->kind,
            .alignment = 1,
            .collective = {next->exchange, SIM_NCCL, own->rank, own->ranks, .group = own->group}};
        if (next->kind == SIM_SEND_RECEIVE) {
            gather_sends_and_receives(next, end, &work);
        } else {
            work.from.span = next->from;
            work.to.span = next->to;
        }
        double own_ns = number(own, &work);
        connecting_ns = P2P_MAX(connecting_ns, own_ns);
        kernels[count].communicator = own;
        kernels[count].stream = next->stream;
        kernels[count++].work = work;
    }
    if (connecting_ns > 0) {
        sim_may_block("NCCL connects on first use");
        sim_spend(connecting_ns, 0);
    }
    sim_nccl_result result = SIM_NCCL_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        kernels[i].communicator->launching = false;
        if (launch(kernels[i].communicator, kernels[i].stream, &kernels[i].work))
            result = kernels[i].communicator->error = SIM_NCCL_CUDA_ERROR;
    }
    return result;
}

void sim_launch_pending_calls(void)
{
    if (group_start < call_count)
        sim_abort("collective", "a communicator is polled inside a group");
    launch_calls(calls, calls + call_count);
    call_count = group_start = 0;
}

static sim_nccl_result end_group(void)
{
    bool deferred = false;
    for (size_t i = group_start; i < call_count; i++)
        if (calls[i].communicator && !calls[i].communicator->blocking)
            deferred = calls[i].communicator->launching = true;
    if (deferred) {
        group_start = call_count;
        return SIM_NCCL_IN_PROGRESS;
    }
    sim_nccl_result result = launch_calls(calls + group_start, calls + call_count);
    call_count = group_start;
    return result;
}

static int group_start_call(void)
{
    depth++;
    return SIM_NCCL_SUCCESS;
}

static int group_end_call(void)
{
    if (depth == 0)
        return SIM_NCCL_INVALID_USAGE;
    if (--depth > 0)
        return SIM_NCCL_SUCCESS;
    sim_nccl_result result = sim_finish_starts();
    if (sim_enter("ncclGroupEnd", SIM_NEEDS_CONTEXT)) {
        result = result ? result : end_group();
    } else {
        call_count = group_start;
        result = SIM_NCCL_CUDA_ERROR;
    }
    sim_leave_driver(cudaSuccess);
    return result;
}

static int add_call(void *handle, call made)
{
    sim_lock();
    sim_communicator *own = made.communicator = sim_communicator_of(handle);
    bool known_peer = made.peer >= 0 && made.peer < own->ranks;
    bool valid = known_peer && !own->starting && !own->launching;
    if (!valid)
        sim_break("collective", cudaSuccess,
                  known_peer ? "a communicator is used before its last call is complete"
                             : "there is no such peer");
    if (call_count == MAX_CALLS)
        sim_abort("capacity", "a group holds %d calls", MAX_CALLS);
    if (valid)
        calls[call_count++] = made;
    sim_unlock();
    if (!valid)
        return SIM_NCCL_INVALID_ARGUMENT;
    depth++;
    return group_end_call();
}

static p2p_span elements(const void *at, size_t count, int type)
{
    static const size_t bytes_of_type[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    if ((size_t)type >= P2P_COUNT(bytes_of_type))
        sim_abort("collective", "%d is no data type", type);
    return (p2p_span){.at = (void *)at, .bytes = count * bytes_of_type[type]};
}

static int add_collective(void *handle, cudaStream_t stream, sim_exchange exchange, p2p_span from,
                          p2p_span to)
{
    return add_call(handle, (call){NULL, stream, SIM_COLLECTIVE, exchange, .from = from, .to = to});
}

static size_t ranks_of(void *handle)
{
    return (size_t)sim_communicator_of(handle)->ranks;
}

static void require_float_sum(int type, int operation)
{
    if (type != NCCL_FLOAT || operation != NCCL_SUM)
        sim_abort("capacity", "the simulator reduces by summing floats alone");
}

static int all_reduce(const void *from, void *to, size_t count, int type, int operation,
                      void *handle, cudaStream_t stream)
{
    require_float_sum(type, operation);
    return add_collective(handle, stream, SIM_SUM, elements(from, count, type),
                          elements(to, count, type));
}

static int reduce_scatter(const void *from, void *to, size_t count, int type, int operation,
                          void *handle, cudaStream_t stream)
{
    require_float_sum(type, operation);
    return add_collective(handle, stream, SIM_SUM_AND_SCATTER,
                          elements(from, count * ranks_of(handle), type),
                          elements(to, count, type));
}

static int all_gather(const void *from, void *to, size_t count, int type, void *handle,
                      cudaStream_t stream)
{
    return add_collective(handle, stream, SIM_GATHER, elements(from, count, type),
                          elements(to, count * ranks_of(handle), type));
}

static int send_to(const void *from, size_t count, int type, int peer, void *handle,
                   cudaStream_t stream)
{
    return add_call(handle, (call){NULL, stream, SIM_SEND_RECEIVE,
                                   .from = elements(from, count, type), .peer = peer});
}

static int receive_from(void *to, size_t count, int type, int peer, void *handle,
                        cudaStream_t stream)
{
    return add_call(handle, (call){NULL, stream, SIM_SEND_RECEIVE, .to = elements(to, count, type),
                                   .peer = peer});
}

const sim_driver_function sim_nccl_calls[] = {
    {"ncclGroupStart", 0, (void *)group_start_call},
    {"ncclGroupEnd", 0, (void *)group_end_call},
    {"ncclAllReduce", 0, (void *)all_reduce},
    {"ncclReduceScatter", 0, (void *)reduce_scatter},
    {"ncclAllGather", 0, (void *)all_gather},
    {"ncclSend", 0, (void *)send_to},
    {"ncclRecv", 0, (void *)receive_from},
    {NULL, 0, NULL},
};
