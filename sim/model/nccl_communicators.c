/* Simulated NCCL: making and ending communicators, and the library's symbols. */
#include "sim/model/engine.h"
#include "sim/model/nccl.h"

#include "probe/os.h"

#include <math.h>
#include <string.h>

#define VERSION 23007
#define MAX_COMMUNICATORS 512
#define START_NS (800 * SIM_MS)
#define START_NS_PER_RANK (4 * SIM_MS)
#define END_NS (5 * SIM_MS)

typedef struct unique_id {
    uint64_t group;
    char rest[120];
} unique_id;

/* The start of ncclConfig_t. */
typedef struct config {
    size_t bytes;
    unsigned magic, version;
    int blocking;
} config;

static sim_communicator communicators[MAX_COMMUNICATORS];
static size_t next_slot;

void sim_forget_nccl(void)
{
    for (size_t i = 0; i < P2P_MIN(next_slot, MAX_COMMUNICATORS); i++)
        communicators[i].group = 0;
    next_slot = 0;
    sim_drop_pending_calls(NULL);
}

sim_communicator *sim_communicator_of(void *handle)
{
    sim_communicator *found = handle;
    if ((uintptr_t)handle - (uintptr_t)communicators >= sizeof communicators || !found->group)
        sim_abort("handle", "%p is no live communicator", handle);
    return found;
}

static int get_version(int *version)
{
    *version = VERSION;
    return SIM_NCCL_SUCCESS;
}

static const char *get_error_string(int result)
{
    return result == SIM_NCCL_SUCCESS ? "no error"
           : result == SIM_NCCL_CUDA_ERROR
               ? "unhandled cuda error (run with NCCL_DEBUG=INFO for details)"
           : result == SIM_NCCL_IN_PROGRESS
               ? "NCCL operation in progress"
               : "invalid usage (run with NCCL_DEBUG=WARN for details)";
}

static const char *get_last_error(void *handle)
{
    (void)handle;
    return "";
}

/* Ranks ask in any order, so an id follows from the rank and its own count alone. */
static int get_unique_id(unique_id *id)
{
    sim_world_lock();
    *id = (unique_id){.group = sim_hash((uint64_t)sim_process->rank, ++sim_process->nccl_ids) | 1};
    sim_unlock();
    return SIM_NCCL_SUCCESS;
}

static sim_nccl_start *start_of(uint64_t group)
{
    sim_nccl_start *unused = NULL;
    for (sim_nccl_start *start = sim_world->nccl_starts + SIM_MAX_NCCL_STARTS;
         start-- > sim_world->nccl_starts;) {
        if (start->group == group)
            return start;
        unused = start->group ? unused : start;
    }
    if (!unused)
        sim_abort("capacity", "the simulator starts %d communicators at once", SIM_MAX_NCCL_STARTS);
    *unused = (sim_nccl_start){.group = group};
    return unused;
}

/* The last rank to be done with the start frees its slot. */
static void leave_start(sim_communicator *own)
{
    sim_nccl_start *start = own->starting;
    own->starting = NULL;
    memcpy(own->gpus, start->gpus, sizeof own->gpus);
    if (++start->left == own->ranks)
        start->group = 0;
}

static bool is_starting(sim_communicator *own)
{
    const sim_nccl_start *start = own->starting;
    if (start && start->joined == own->ranks && sim_own_time() >= start->ready_ns)
        leave_start(own);
    return own->starting;
}

sim_nccl_result sim_finish_starts(void)
{
    sim_nccl_result result = SIM_NCCL_SUCCESS;
    for (sim_communicator *own = communicators;
         own < communicators + P2P_MIN(next_slot, MAX_COMMUNICATORS); own++) {
        sim_lock();
        while (own->group && own->blocking && is_starting(own)) {
            if (sim_world->ranks == 1 && own->starting->joined < own->ranks)
                sim_abort("endless-wait",
                          "NCCL waits for ranks that this thread has yet to start; use a group");
            sim_unlock();
            p2p_os_pause();
            sim_lock();
        }
        if (own->group && own->starting && !own->announced)
            result = SIM_NCCL_IN_PROGRESS;
        own->announced = true;
        sim_unlock();
    }
    return result;
}

static cudaError_t join(void **handle, int ranks, uint64_t group, int rank, bool blocking)
{
    if (ranks < 1 || ranks > SIM_MAX_GPUS || rank < 0 || rank >= ranks || !group)
        return sim_break("collective", cudaErrorInvalidValue, "there is no rank %d of %d, or no id",
                         rank, ranks);
    int device = sim_context();
    sim_may_block("NCCL allocates memory");
    sim_communicator *own;
    size_t tries = 0;
    do
        own = &communicators[next_slot++ % MAX_COMMUNICATORS];
    while (own->group && ++tries < MAX_COMMUNICATORS);
    if (own->group)
        sim_abort("capacity", "the simulator holds %d communicators", MAX_COMMUNICATORS);
    sim_nccl_start *start = start_of(group);
    *own = (sim_communicator){group, rank, ranks, device, blocking, .starting = start};
    start->gpus[rank] = (short)sim_gpu_of(device);
    start->joined++;
    start->ready_ns = fmax(start->ready_ns, sim_own_time() + START_NS + ranks * START_NS_PER_RANK);
    sim_cuda.live_handles++;
    *handle = own;
    return cudaSuccess;
}

static int init_rank_config(void **handle, int ranks, unique_id id, int rank, const config *wanted)
{
    bool blocking = !wanted || wanted->blocking != 0;
    if (SIM_DRIVER_BODY(SIM_NEEDS_CONTEXT, join(handle, ranks, id.group, rank, blocking)))
        return SIM_NCCL_CUDA_ERROR;
    return sim_in_nccl_group() ? SIM_NCCL_SUCCESS : sim_finish_starts();
}

static int get_async_error(void *handle, int *result)
{
    sim_lock();
    sim_communicator *own = sim_communicator_of(handle);
    sim_spend(100, 0);
    if (own->launching)
        sim_launch_pending_calls();
    *result = is_starting(own) ? SIM_NCCL_IN_PROGRESS : own->error;
    sim_unlock();
    return SIM_NCCL_SUCCESS;
}

static int abort_communicator(void *handle)
{
    sim_lock();
    sim_communicator *own = sim_communicator_of(handle);
    sim_drop_pending_calls(own);
    sim_abort_group(own->group, own->rank);
    if (own->starting)
        leave_start(own);
    sim_may_block("NCCL frees memory");
    sim_spend(END_NS, 0);
    own->group = 0;
    sim_cuda.live_handles--;
    sim_unlock();
    return SIM_NCCL_SUCCESS;
}

static const sim_driver_function functions[] = {
    {"ncclGetVersion", 0, (void *)get_version},
    {"ncclGetErrorString", 0, (void *)get_error_string},
    {"ncclGetLastError", 0, (void *)get_last_error},
    {"ncclGetUniqueId", 0, (void *)get_unique_id},
    {"ncclCommInitRankConfig", 0, (void *)init_rank_config},
    {"ncclCommGetAsyncError", 0, (void *)get_async_error},
    {"ncclCommAbort", 0, (void *)abort_communicator},
    {NULL, 0, NULL},
};

void *p2p_os_nccl_symbol(const char *name)
{
    sim_world_lock();
    bool installed = !sim_find_fault(SIM_NO_NCCL, sim_process->node, SIM_ANY);
    sim_unlock();
    const sim_driver_function *found = sim_find_driver_function(functions, name);
    found = found ? found : sim_find_driver_function(sim_nccl_calls, name);
    return installed && found ? found->address : NULL;
}
