#include "run/core.h"

#include "probe/os.h"

#include <math.h>

static p2p_status agree(p2p_runner *runner, p2p_status status, void *data, size_t bytes)
{
    if (status == P2P_OK && runner->observer.stop && *runner->observer.stop)
        status = p2p_fail(P2P_ERR_INTERRUPTED, "interrupted");
    runner->agreed_ns = p2p_os_now_ns();
    runner->now_ns = runner->agreed_ns - runner->started_ns;
    if (!runner->group)
        return status;
    status = p2p_group_sync(runner->group, status, data, bytes, &runner->now_ns);
    runner->agreed_ns = p2p_os_now_ns();
    return status;
}

p2p_status p2p_agree(p2p_runner *runner, p2p_status status)
{
    p2p_sync_trailer room;
    return agree(runner, status, &room, 0);
}

p2p_status p2p_agree_on_results(p2p_runner *runner, p2p_status status)
{
    return agree(runner, status, runner->results, runner->work_count * sizeof(p2p_flow_result));
}

p2p_status p2p_notify_progress(p2p_runner *runner, const char *doing, double share)
{
    const p2p_observer *observer = &runner->observer;
    return observer->progress ? observer->progress(observer->context, doing, fmin(share, 1))
                              : P2P_OK;
}

void p2p_heartbeat(p2p_runner *runner)
{
    int64_t now_ns = p2p_os_now_ns();
    if (now_ns < runner->heartbeat_ns + 500 * P2P_MS)
        return;
    runner->heartbeat_ns = now_ns;
    (void)p2p_notify_progress(runner, NULL, 0);
}
