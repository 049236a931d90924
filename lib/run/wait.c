#include "run/wait.h"

#include "probe/os.h"
#include "run/communicators.h"
#include "run/figures.h"

cudaError_t p2p_await_event(p2p_runner *runner, cudaEvent_t event, int64_t deadline_ns)
{
    for (;;) {
        int64_t now_ns = p2p_os_now_ns(); /* read first, in case we are descheduled */
        cudaError_t error = cudaEventQuery(event);
        if (error != cudaErrorNotReady || now_ns > deadline_ns)
            return error;
        p2p_heartbeat(runner);
        p2p_os_pause();
    }
}

/* Under MPS another client can hold every SM for as long as it likes, which is no fault. */
static p2p_status give_up_on_owner(p2p_runner *runner, int slot)
{
    runner->wedged = true;
    if (runner->run->machine.gpus[slot].mps == 1)
        return p2p_fail(P2P_ERR_TIMEOUT,
                        "gpu%d is shared through MPS, and gave this process no turn",
                        runner->gpus[slot].device);
    for (p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        work->result->executor_hung = work->flow->executor == slot;
        work->result->peer_hung = work->flow->peer == slot;
    }
    return p2p_fail(P2P_ERR_TIMEOUT, "gpu%d does not finish filling or checking its own memory",
                    runner->gpus[slot].device);
}

p2p_status p2p_await_owners(p2p_runner *runner, p2p_status queued)
{
    P2P_TRY(queued);
    int64_t deadline_ns = p2p_os_now_ns() + P2P_SAMPLE_TIMEOUT_NS;
    for (int waiting = 0; waiting < 2; waiting++)
        for (p2p_gpu_context *gpu = runner->gpus;
             gpu < runner->gpus + runner->run->machine.gpu_count; gpu++) {
            if (!gpu->involved)
                continue;
            cudaError_t error = waiting ? p2p_await_event(runner, gpu->fence, deadline_ns)
                                        : cudaSetDevice(gpu->device);
            if (!error && !waiting)
                error = cudaEventRecord(gpu->fence, gpu->streams[0].stream);
            if (error == cudaErrorNotReady)
                return give_up_on_owner(runner, (int)(gpu - runner->gpus));
            P2P_TRY(p2p_cuda(error, "waiting for gpu%d", gpu->device));
        }
    return P2P_OK;
}

p2p_status p2p_flow_failed(const p2p_runner *runner, const p2p_work *work, cudaError_t error)
{
    return error ? p2p_cuda(error, "running %s", p2p_flow_label(runner, work->flow).text) : P2P_OK;
}

p2p_status p2p_record_phase(const p2p_runner *runner, p2p_work *work, int phase)
{
    const p2p_stream_slot *slot = p2p_stream_of(runner, work->flow);
    cudaError_t error = cudaSetDevice(runner->gpus[work->flow->executor].device);
    work->last_event = slot->after[phase];
    return p2p_flow_failed(runner, work,
                           error ? error : cudaEventRecord(work->last_event, slot->stream));
}

/* NCCL may know of an error long before the deadline. */
static cudaError_t await_nccl(p2p_runner *runner, cudaEvent_t event, p2p_nccl_rank *rank,
                              int64_t deadline_ns)
{
    cudaError_t error;
    do
        error = p2p_await_event(runner, event, P2P_MIN(deadline_ns, p2p_os_now_ns() + 50 * P2P_MS));
    while (error == cudaErrorNotReady && p2p_nccl_poll(rank) == P2P_OK &&
           p2p_os_now_ns() < deadline_ns);
    return error;
}

p2p_status p2p_await_flows(p2p_runner *runner, int64_t timeout_ns)
{
    int64_t deadline_ns = p2p_os_now_ns() + timeout_ns;
    p2p_status hung = P2P_OK;
    for (p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        if (!work->last_event)
            continue;
        p2p_nccl_rank *rank = p2p_communicator_of(runner, work);
        cudaError_t error = rank ? await_nccl(runner, work->last_event, rank, deadline_ns)
                                 : p2p_await_event(runner, work->last_event, deadline_ns);
        if (rank && (error == cudaErrorNotReady || (!error && rank->status != P2P_OK))) {
            work->result->nccl_failed = true;
            continue;
        }
        if (error == cudaErrorNotReady) {
            work->result->hung = runner->wedged = true;
            hung = p2p_fail(P2P_ERR_TIMEOUT, "%s did not end",
                            p2p_flow_label(runner, work->flow).text);
            continue;
        }
        P2P_TRY(p2p_flow_failed(runner, work, error));
        work->under_way = false;
        work->last_event = NULL;
    }
    return hung;
}

p2p_status p2p_note_sticky_error(p2p_runner *runner, p2p_status status, p2p_work *work,
                                 size_t count)
{
    if (status == P2P_OK || status == P2P_ERR_TIMEOUT)
        return status;
    cudaError_t sticky = cudaSuccess;
    size_t affected = 0;
    for (size_t i = 0; i < count; i++) {
        if (!p2p_is_ours(runner, work[i].flow->executor) || work[i].flow->role == P2P_ROLE_RECEIVER)
            continue;
        cudaError_t error = cudaEventQuery(runner->gpus[work[i].flow->executor].fence);
        if (error != cudaSuccess && error != cudaErrorNotReady) {
            work[i].result->sticky_errors = runner->wedged = true;
            sticky = error;
            affected++;
        }
    }
    for (size_t i = 0; i < count; i++)
        work[i].result->sticky_errors *= affected;
    if (affected > 1) /* the flow whose call met the error first is no likelier than the others */
        (void)p2p_cuda(sticky, "running %zu transfers at once", affected);
    return status;
}

p2p_status p2p_share_results(p2p_runner *runner, p2p_status status)
{
    status = p2p_agree_on_results(runner, status);
    /* When a process dies, work in its memory fails through no fault of a link. */
    if (status != P2P_OK && status != P2P_ERR_INTERRUPTED)
        p2p_record_gpu_failure(runner);
    return status;
}

p2p_status p2p_share_gpu_failure(p2p_runner *runner, p2p_status status)
{
    if (status != P2P_ERR_TIMEOUT && status != P2P_ERR_CUDA)
        return status;
    P2P_TRY(p2p_group_merge(runner->group, runner->results,
                            runner->work_count * sizeof *runner->results));
    p2p_record_gpu_failure(runner);
    return status;
}
