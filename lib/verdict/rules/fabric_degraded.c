/* The fabric manager reports a fault for a GPU, or the GPU has left the fabric. */
#include "verdict/gpu_faults.h"

#include <string.h>

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_health *before = &analysis->machine->gpus[slot].before;
    const p2p_health *after = &analysis->machine->gpus[slot].after;
    /* A virtual machine with one GPU may be cut off from the fabric on purpose. */
    if (before->fabric == P2P_FABRIC_DEGRADED)
        p2p_note_fault(fault, analysis->gpu_count > 1 ? P2P_FAIL : P2P_WARN,
                       "the driver has degraded the GPU and keeps it out of the NVLink fabric");
    if (before->fabric == P2P_FABRIC_READY && after->fabric != P2P_FABRIC_READY &&
        after->fabric != P2P_FABRIC_UNKNOWN)
        p2p_note_fault(fault, P2P_FAIL, "the GPU left the NVLink fabric during the run (state: %s)",
                       p2p_fabric_state_names[after->fabric]);

    p2p_phrase first = p2p_fabric_health_faults(before->fabric_health);
    p2p_phrase last = p2p_fabric_health_faults(after->fabric_health);
    if (first.text[0])
        p2p_note_fault(fault, P2P_FAIL, "the fabric health mask reports %s", first.text);
    if (last.text[0] && strcmp(first.text, last.text) != 0)
        p2p_note_fault(fault, P2P_FAIL, "after the run, the fabric health mask reports %s",
                       last.text);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(
        analysis, findings,
        &(p2p_gpu_check){.examine = examine, .slows = P2P_ROUTES_NVLINK, .names_host = true});
}

const p2p_rule p2p_rule_fabric_degraded = {
    .name = "fabric-degraded",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 72,
    .cause = "A failed NVLink, switch port or route in the NVSwitch fabric",
    .advice =
        "Read the Fabric section of nvidia-smi -q and the fabric manager's log; then reset the "
        "GPUs and restart nvidia-fabricmanager",
    .check = check,
};
