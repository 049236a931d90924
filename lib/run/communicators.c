#include "run/communicators.h"

#include "dist/nccl_log.h"
#include "probe/os.h"
#include "run/rows.h"

#include <stdlib.h>

/* A healthy start takes 1 to 20 s, with the number of GPUs and ports, and connecting on first use
 * a few. A false alarm costs more than the wait. */
#define START_TIMEOUT_NS (45 * P2P_SECOND)
#define CONNECT_TIMEOUT_NS (15 * P2P_SECOND)
/* With less of a budget than this, starting is not tried. */
#define SHORTEST_START_NS P2P_SECOND

typedef struct communicator {
    const p2p_job *job;   /* the first that uses it; its flows give the order of the ranks */
    p2p_nccl_rank *ranks; /* one for each of those flows; only ours are used */
} communicator;

typedef struct p2p_communicators {
    communicator *all;
    size_t count;
    bool starting;
} p2p_communicators;

static const p2p_flow *flows_of(const p2p_runner *runner, const p2p_job *job)
{
    return &runner->plan.flows[job->first_flow];
}

static bool wants_communicator(const p2p_runner *runner, const p2p_job *job,
                               const p2p_job *stage_of)
{
    return p2p_same_stage(job, stage_of) && flows_of(runner, job)->op->nccl &&
           !p2p_state_of(runner, job)->ended;
}

/* The two directions between a pair of nodes share one. */
static bool serves(const p2p_runner *runner, const communicator *candidate, const p2p_job *job)
{
    const p2p_flow *own = flows_of(runner, candidate->job), *other = flows_of(runner, job);
    if (candidate->job->flow_count != job->flow_count || own->op->network != other->op->network)
        return false;
    if (own->op->network && own[0].executor == other[1].executor)
        return own[1].executor == other[0].executor;
    for (int i = 0; i < job->flow_count; i++)
        if (own[i].executor != other[i].executor)
            return false;
    return true;
}

static communicator *find(const p2p_runner *runner, const p2p_job *job)
{
    for (size_t i = 0; runner->communicators && i < runner->communicators->count; i++)
        if (serves(runner, &runner->communicators->all[i], job))
            return &runner->communicators->all[i];
    return NULL;
}

p2p_nccl_rank *p2p_communicator_of(const p2p_runner *runner, const p2p_work *work)
{
    const communicator *own = work->flow->op->nccl ? find(runner, work->job) : NULL;
    for (int i = 0; own && i < own->job->flow_count; i++)
        if (flows_of(runner, own->job)[i].executor == work->flow->executor)
            return own->ranks[i].handle ? &own->ranks[i] : NULL;
    return NULL;
}

static p2p_status keep_waiting(void *context, int64_t waited_ns)
{
    p2p_runner *runner = context;
    bool starting = runner->communicators->starting;
    int64_t timeout_ns = starting ? START_TIMEOUT_NS : CONNECT_TIMEOUT_NS;
    p2p_heartbeat(runner);
    if (waited_ns > timeout_ns)
        return p2p_fail(P2P_ERR_TIMEOUT, "NCCL did not %s within %d s",
                        starting ? "start" : "connect", (int)(timeout_ns / P2P_SECOND));
    bool late = !runner->communicators->all->job->soak &&
                p2p_os_now_ns() - runner->agreed_ns > p2p_time_left_ns(runner);
    if (late || (runner->observer.stop && *runner->observer.stop))
        return p2p_fail(P2P_ERR_INTERRUPTED, "there was no time left for NCCL");
    return P2P_OK;
}

static void end_stage(p2p_runner *runner, const p2p_job *stage_of, p2p_row_end why)
{
    for (const p2p_job *job = runner->plan.jobs; job < runner->plan.jobs + runner->plan.job_count;
         job++)
        if (wants_communicator(runner, job, stage_of))
            p2p_end_job(runner, job, why);
}

static p2p_status load_here(p2p_runner *runner)
{
    int version;
    if (!p2p_run_fact(runner->run, P2P_FACT_NCCL_SETTINGS))
        P2P_TRY(p2p_nccl_log_open(runner->run));
    P2P_TRY(p2p_nccl_load(&version));
    return p2p_run_set_fact(runner->run, P2P_FACT_NCCL_VERSION, "%d.%d.%d", version / 10000,
                            version / 100 % 100, version % 100);
}

/* A job without NCCL skips its rows. One in which only some processes lack it is set up wrongly. */
static p2p_status load(p2p_runner *runner, const p2p_job *stage_of, bool *loaded)
{
    p2p_status status = load_here(runner);
    bool somewhere = status == P2P_OK;
    status = p2p_agree(runner, status);
    *loaded = status == P2P_OK;
    if (status != P2P_ERR_UNSUPPORTED)
        return status;
    P2P_TRY(p2p_group_merge(runner->group, &somewhere, sizeof somewhere));
    end_stage(
        runner, stage_of,
        (p2p_row_end){somewhere ? P2P_ROW_INVALID : P2P_ROW_SKIPPED, .reason = p2p_last_error()});
    return P2P_OK;
}

static p2p_status list_communicators(p2p_runner *runner, const p2p_job *stage_of)
{
    p2p_communicators *list = runner->communicators = calloc(1, sizeof *list);
    if (!list)
        return p2p_out_of_memory();
    for (const p2p_job *job = runner->plan.jobs; job < runner->plan.jobs + runner->plan.job_count;
         job++) {
        if (!wants_communicator(runner, job, stage_of))
            continue;
        p2p_state_of(runner, job)->connected = false;
        if (find(runner, job))
            continue;
        communicator *added = P2P_APPEND(list->all, list->count);
        if (added)
            *added = (communicator){job, calloc((size_t)job->flow_count, sizeof *added->ranks)};
        if (!added || !added->ranks)
            return p2p_out_of_memory();
        for (int i = 0; i < job->flow_count; i++)
            added->ranks[i] =
                (p2p_nccl_rank){.index = i, .point_to_point = flows_of(runner, job)->op->network};
    }
    return P2P_OK;
}

/* The process of each communicator's first rank makes its id. */
static p2p_status make_ids(const p2p_runner *runner, p2p_nccl_id *ids)
{
    for (size_t i = 0; i < runner->communicators->count; i++)
        if (p2p_is_ours(runner, flows_of(runner, runner->communicators->all[i].job)->executor))
            P2P_TRY(p2p_nccl_new_id(&ids[i]));
    return P2P_OK;
}

/* All in one group, so that they start at the same time. */
static p2p_status join_all(p2p_runner *runner, const p2p_nccl_id *ids)
{
    p2p_communicators *list = runner->communicators;
    cudaError_t error = cudaSuccess;
    list->starting = true;
    p2p_nccl_set_waiter(keep_waiting, runner);
    p2p_nccl.group_start();
    for (size_t i = 0; i < list->count; i++) {
        const p2p_job *job = list->all[i].job;
        for (int rank = 0; rank < job->flow_count && !error; rank++) {
            int device = runner->gpus[flows_of(runner, job)[rank].executor].device;
            if (device == P2P_NONE)
                continue;
            error = cudaSetDevice(device);
            if (!error)
                p2p_nccl_join(&list->all[i].ranks[rank], &ids[i], job->flow_count);
        }
    }
    p2p_nccl.group_end();
    list->starting = false;
    return p2p_cuda(error, "starting NCCL");
}

static void abort_ranks(const communicator *ending)
{
    for (int i = 0; ending->ranks && i < ending->job->flow_count; i++)
        p2p_nccl_abort(&ending->ranks[i]);
}

static p2p_status first_failure(const communicator *failed, const char *doing)
{
    for (int i = 0; i < failed->job->flow_count; i++)
        if (failed->ranks[i].status != P2P_OK)
            return p2p_fail(failed->ranks[i].status, "%s%s", doing, failed->ranks[i].reason);
    return P2P_OK;
}

/* What never worked for lack of shared memory or of a network interface is the job's set-up. */
static p2p_row_status row_status_of(p2p_status failure, const p2p_job_state *state)
{
    if (failure == P2P_ERR_UNSUPPORTED)
        return state->connected ? P2P_ROW_FAILED : P2P_ROW_INVALID;
    return failure == P2P_ERR_CUDA ? P2P_ROW_FAILED : P2P_ROW_TIMEOUT;
}

/* Collective. `job` met the failure, which is a hang if no rank knows of another. The other jobs
 * that need the communicator keep the samples that they have. */
static p2p_status end_communicator(p2p_runner *runner, const communicator *failed,
                                   const p2p_job *job, const char *doing)
{
    p2p_status status = p2p_group_agree(runner->group, first_failure(failed, doing));
    P2P_TRY(p2p_group_agree(runner->group, P2P_OK)); /* which fails if a process is lost */
    char reason[P2P_ERROR_MAX];
    P2P_TEXT(reason, "%s",
             status == P2P_OK ? "NCCL did not finish the operation" : p2p_last_error());
    abort_ranks(failed);
    bool no_time = status == P2P_ERR_INTERRUPTED;
    runner->out_of_time |= no_time;
    p2p_end_job(runner, job,
                (p2p_row_end){row_status_of(status, p2p_state_of(runner, job)), .reason = reason,
                              .pending = no_time});
    P2P_TEXT(reason, "its communicator was lost in %s",
             p2p_flow_label(runner, flows_of(runner, job)).text);
    for (const p2p_job *other = runner->plan.jobs;
         other < runner->plan.jobs + runner->plan.job_count; other++) {
        if (!wants_communicator(runner, other, job) || !serves(runner, failed, other))
            continue;
        bool measured = !runner->run->rows[flows_of(runner, other)->row].pending;
        p2p_end_job(
            runner, other,
            (p2p_row_end){P2P_ROW_INVALID, .reason = reason, .pending = no_time || measured});
    }
    return P2P_OK;
}

static p2p_status start_all(p2p_runner *runner, p2p_nccl_id *ids, bool *failed)
{
    const p2p_communicators *list = runner->communicators;
    p2p_status status = p2p_agree(runner, make_ids(runner, ids));
    if (status == P2P_ERR_CUDA || status == P2P_ERR_UNSUPPORTED) { /* no interface to listen on */
        p2p_set_error("starting NCCL: %s", p2p_last_error());
        end_stage(runner, list->all->job,
                  (p2p_row_end){P2P_ROW_INVALID, .reason = p2p_last_error()});
        return P2P_OK;
    }
    P2P_TRY(status);
    P2P_TRY(p2p_group_merge(runner->group, ids, list->count * sizeof *ids));
    P2P_TRY(p2p_agree(runner, join_all(runner, ids)));
    for (size_t i = 0; i < list->count; i++)
        failed[i] = first_failure(&list->all[i], "") != P2P_OK;
    P2P_TRY(p2p_group_merge(runner->group, failed, list->count * sizeof *failed));
    for (size_t i = 0; i < list->count; i++)
        if (failed[i])
            P2P_TRY(end_communicator(runner, &list->all[i], list->all[i].job, "starting NCCL: "));
    return p2p_agree(runner, P2P_OK);
}

p2p_status p2p_communicators_open(p2p_runner *runner, const p2p_job *stage_of)
{
    bool wanted = false, loaded;
    for (size_t i = 0; i < runner->plan.job_count && !runner->communicators; i++)
        wanted |= wants_communicator(runner, &runner->plan.jobs[i], stage_of);
    if (!wanted)
        return P2P_OK;
    P2P_TRY(load(runner, stage_of, &loaded));
    if (!loaded)
        return P2P_OK;
    if (!stage_of->soak && p2p_time_left_ns(runner) < SHORTEST_START_NS) {
        runner->out_of_time = true;
        end_stage(runner, stage_of, (p2p_row_end){.pending = true});
        return P2P_OK;
    }
    P2P_TRY(p2p_agree(runner, list_communicators(runner, stage_of)));
    p2p_nccl_id *ids = calloc(runner->communicators->count, sizeof *ids);
    bool *failed = calloc(runner->communicators->count, sizeof *failed);
    p2p_status status = p2p_agree(runner, ids && failed ? P2P_OK : p2p_out_of_memory());
    if (ids && failed && status == P2P_OK)
        status = start_all(runner, ids, failed);
    free(ids);
    free(failed);
    return status;
}

p2p_status p2p_communicators_end_failed(p2p_runner *runner, bool *any)
{
    *any = false;
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++)
        if (work->result->nccl_failed && !p2p_state_of(runner, work->job)->ended) {
            *any = true;
            P2P_TRY(end_communicator(runner, find(runner, work->job), work->job, ""));
        }
    return P2P_OK;
}

bool p2p_communicators_close(p2p_runner *runner, const p2p_job *unless_of)
{
    p2p_communicators *list = runner->communicators;
    if (!list || (unless_of && list->count > 0 && p2p_same_stage(list->all->job, unless_of)))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        if (!runner->wedged)
            abort_ranks(&list->all[i]);
        p2p_heartbeat(runner);
        free(list->all[i].ranks);
    }
    free(list->all);
    free(list);
    runner->communicators = NULL;
    return true;
}
