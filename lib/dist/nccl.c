/* NCCL's ABI is declared here, so that building needs no nccl.h. */
#include "dist/nccl.h"

#include "probe/os.h"

#include <limits.h>
#include <string.h>

enum {
    OLDEST_VERSION = 21800,
    NCCL_SUCCESS = 0,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_INVALID_ARGUMENT = 4,
    NCCL_INVALID_USAGE = 5,
    NCCL_IN_PROGRESS = 7,
    NCCL_FLOAT = 7,
    NCCL_SUM = 0
};

/* ncclConfig_t as of NCCL 2.14. Later versions give their further fields the defaults. */
typedef struct nccl_config {
    size_t bytes;
    unsigned magic, version;
    int blocking, padding;
} nccl_config;

static struct {
    int (*GetVersion)(int *);
    const char *(*GetErrorString)(int);
    const char *(*GetLastError)(void *);
    int (*GetUniqueId)(p2p_nccl_id *);
    int (*CommInitRankConfig)(void **, int, p2p_nccl_id, int, nccl_config *);
    int (*CommGetAsyncError)(void *, int *);
    int (*CommAbort)(void *);
    int (*GroupStart)(void), (*GroupEnd)(void);
    int (*AllReduce)(const void *, void *, size_t, int, int, void *, cudaStream_t);
    int (*ReduceScatter)(const void *, void *, size_t, int, int, void *, cudaStream_t);
    int (*AllGather)(const void *, void *, size_t, int, void *, cudaStream_t);
    int (*Send)(const void *, size_t, int, int, void *, cudaStream_t);
    int (*Recv)(void *, size_t, int, int, void *, cudaStream_t);
} nccl;

static struct {
    p2p_nccl_rank *first; /* of those that the open group has used */
    int depth;
    p2p_nccl_waiter *waiter;
    void *context;
} group;

static bool find(const char *name, void *function)
{
    void *address = p2p_os_nccl_symbol(name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}
#define FIND(name) find("nccl" #name, (void *)&nccl.name)

p2p_status p2p_nccl_load(int *version)
{
    if (!FIND(GetVersion) || nccl.GetVersion(version) != NCCL_SUCCESS)
        return p2p_fail(
            P2P_ERR_UNSUPPORTED,
            "NCCL was not found: install it, or add the folder of libnccl.so.2 to LD_LIBRARY_PATH");
    if (*version < OLDEST_VERSION || !FIND(GetErrorString) || !FIND(GetLastError) ||
        !FIND(GetUniqueId) || !FIND(CommInitRankConfig) || !FIND(CommGetAsyncError) ||
        !FIND(CommAbort) || !FIND(GroupStart) || !FIND(GroupEnd) || !FIND(AllReduce) ||
        !FIND(ReduceScatter) || !FIND(AllGather) || !FIND(Send) || !FIND(Recv))
        return p2p_fail(P2P_ERR_UNSUPPORTED, "this NCCL is too old: install 2.18 or later");
    return P2P_OK;
}

void p2p_nccl_set_waiter(p2p_nccl_waiter *waiter, void *context)
{
    group.waiter = waiter;
    group.context = context;
}

static p2p_status status_of(int result)
{
    if (result == NCCL_SUCCESS || result == NCCL_IN_PROGRESS)
        return P2P_OK;
    /* The general text ends in advice to turn the log on; the last error is from that log. */
    const char *general = nccl.GetErrorString(result), *detail = nccl.GetLastError(NULL);
    const char *advice = strstr(general, " (");
    bool set_up = result == NCCL_SYSTEM_ERROR || result == NCCL_INVALID_ARGUMENT ||
                  result == NCCL_INVALID_USAGE;
    return p2p_fail(set_up ? P2P_ERR_UNSUPPORTED : P2P_ERR_CUDA, "%.*s (NCCL error %d)%s%.*s",
                    advice ? (int)(advice - general) : INT_MAX, general, result,
                    *detail ? ": " : "", (int)strcspn(detail, "\n"), detail);
}

/* Keeps the first failure. */
static void note(p2p_nccl_rank *rank, p2p_status status)
{
    if (status == P2P_OK || rank->status != P2P_OK)
        return;
    rank->status = status;
    P2P_TEXT(rank->reason, "%s", p2p_last_error());
}

static bool is_in_progress(p2p_nccl_rank *rank)
{
    if (!rank->handle || rank->status != P2P_OK)
        return false;
    int state = NCCL_SUCCESS, result = nccl.CommGetAsyncError(rank->handle, &state);
    note(rank, status_of(result == NCCL_SUCCESS ? state : result));
    return state == NCCL_IN_PROGRESS;
}

p2p_status p2p_nccl_poll(p2p_nccl_rank *rank)
{
    (void)is_in_progress(rank);
    return rank->status;
}

/* Whether a call on the rank should be made. If so, the end of the group will wait for it. */
static bool admit(p2p_nccl_rank *rank)
{
    if (rank->status != P2P_OK)
        return false;
    p2p_nccl_rank **link = &group.first;
    while (*link && *link != rank)
        link = &(*link)->next_in_group;
    if (!*link) {
        *link = rank;
        rank->next_in_group = NULL;
    }
    return true;
}

static int group_start(void)
{
    if (group.depth++ == 0) {
        group.first = NULL;
        (void)nccl.GroupStart(); /* it only counts */
    }
    return 0;
}

static int group_end(void)
{
    if (--group.depth > 0)
        return 0;
    int result = nccl.GroupEnd();
    int64_t began_ns = p2p_os_now_ns();
    for (p2p_nccl_rank *rank = group.first; rank; rank = rank->next_in_group) {
        note(rank, status_of(result));
        while (is_in_progress(rank)) {
            note(rank, group.waiter(group.context, p2p_os_now_ns() - began_ns));
            p2p_os_pause();
        }
    }
    return 0;
}

static int all_reduce(const void *in, void *out, size_t floats, void *communicator,
                      cudaStream_t stream)
{
    p2p_nccl_rank *rank = communicator;
    group_start();
    if (admit(rank))
        note(rank, status_of(nccl.AllReduce(in, out, floats, NCCL_FLOAT, NCCL_SUM, rank->handle,
                                            stream)));
    return group_end();
}

static int reduce_scatter(const void *in, void *out, size_t floats, void *communicator,
                          cudaStream_t stream)
{
    p2p_nccl_rank *rank = communicator;
    group_start();
    if (admit(rank))
        note(rank, status_of(nccl.ReduceScatter(in, out, floats, NCCL_FLOAT, NCCL_SUM, rank->handle,
                                                stream)));
    return group_end();
}

static int all_gather(const void *in, void *out, size_t floats, void *communicator,
                      cudaStream_t stream)
{
    p2p_nccl_rank *rank = communicator;
    group_start();
    if (admit(rank))
        note(rank, status_of(nccl.AllGather(in, out, floats, NCCL_FLOAT, rank->handle, stream)));
    return group_end();
}

static int peer_of(const p2p_nccl_rank *rank, int named)
{
    return rank->point_to_point ? 1 - rank->index : named;
}

static int send_to(void *at, size_t floats, int peer, void *communicator, cudaStream_t stream)
{
    p2p_nccl_rank *rank = communicator;
    group_start();
    if (admit(rank))
        note(rank, status_of(nccl.Send(at, floats, NCCL_FLOAT, peer_of(rank, peer), rank->handle,
                                       stream)));
    return group_end();
}

static int receive_from(void *at, size_t floats, int peer, void *communicator, cudaStream_t stream)
{
    p2p_nccl_rank *rank = communicator;
    group_start();
    if (admit(rank))
        note(rank, status_of(nccl.Recv(at, floats, NCCL_FLOAT, peer_of(rank, peer), rank->handle,
                                       stream)));
    return group_end();
}

const p2p_nccl_calls p2p_nccl = {.group_start = group_start,
                                 .group_end = group_end,
                                 .all_reduce = all_reduce,
                                 .reduce_scatter = reduce_scatter,
                                 .all_gather = all_gather,
                                 .send = send_to,
                                 .receive = receive_from};

p2p_status p2p_nccl_new_id(p2p_nccl_id *id)
{
    return status_of(nccl.GetUniqueId(id));
}

void p2p_nccl_join(p2p_nccl_rank *rank, const p2p_nccl_id *id, int size)
{
    nccl_config config = {sizeof config, 0xcafebeef, 21400, .blocking = 0, .padding = INT_MIN};
    if (admit(rank))
        note(rank,
             status_of(nccl.CommInitRankConfig(&rank->handle, size, *id, rank->index, &config)));
}

void p2p_nccl_abort(p2p_nccl_rank *rank)
{
    if (rank->handle)
        (void)nccl.CommAbort(rank->handle);
    rank->handle = NULL;
}
