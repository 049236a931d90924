/* The NVLink fabric has not started, or a GPU has not joined it. */
#include "verdict/failures.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (p2p_start_failed_with(analysis->run, "fabric"))
        p2p_add_finding(
            findings, P2P_FAIL, P2P_NODE, "%s",
            p2p_why_stopped(analysis->run, "CUDA cannot start: the NVLink fabric is not ready"));
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_gpu *gpu = &analysis->machine->gpus[slot];
        /* Among several nodes, one on which CUDA refuses to start for that has unavailable GPUs. */
        bool wanted = gpu->state == P2P_GPU_USED || gpu->state == P2P_GPU_UNAVAILABLE;
        bool degraded = gpu->before.fabric == P2P_FABRIC_DEGRADED; /* which has its own rule */
        if (wanted && !degraded && gpu->fabric_ready == 0 && analysis->gpus[slot].on_switch &&
            analysis->row_count > 0)
            p2p_add_finding(findings, P2P_FAIL, P2P_GPU(slot),
                            "it has not joined the NVLink fabric");
    }
}

const p2p_rule p2p_rule_fabric_not_ready = {
    .name = "fabric-not-ready",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 30,
    .cause = "The fabric manager is not running, or does not match the driver",
    .advice = "Start nvidia-fabricmanager in the driver's version, and read its log",
    .check = check,
    .applies_to_split = true,
};
