/* The NVLink fabric has not started, or a GPU has not joined it. */
#include "verdict/failures.h"
#include "verdict/gpu_faults.h"

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    bool degraded = gpu->before.fabric == P2P_FABRIC_DEGRADED; /* which has its own rule */
    if (gpu->start_error == P2P_START_FABRIC ||
        analysis->machine->hosts[gpu->host].start_error == P2P_START_FABRIC)
        p2p_note_fault(fault, P2P_FAIL,
                       "CUDA cannot start: the NVLink fabric is not ready (CUDA error 802)");
    else if (gpu->fabric_ready == 0 && !degraded && analysis->gpus[slot].on_switch &&
             analysis->row_count > 0)
        p2p_note_fault(fault, P2P_FAIL, "registration with the NVLink fabric has not completed");
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (p2p_start_failed_with(analysis->run, "fabric"))
        p2p_add_finding(
            findings, P2P_FAIL, P2P_NODE, "%s",
            p2p_why_stopped(analysis->run, "CUDA cannot start: the NVLink fabric is not ready"));
    else /* among several nodes, the others go on */
        p2p_report_gpu_faults(analysis, findings,
                              &(p2p_gpu_check){.examine = examine, .names_host = true});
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
