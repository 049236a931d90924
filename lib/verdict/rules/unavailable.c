/* A GPU that was selected could not be used. */
#include "verdict/failures.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_gpu *gpu = &analysis->machine->gpus[slot];
        if (gpu->state == P2P_GPU_UNAVAILABLE && !p2p_start_error_is_hardware(gpu->start_error) &&
            !p2p_lacks_driver(analysis->run, (size_t)gpu->host) &&
            gpu->start_error != P2P_START_FABRIC && !p2p_start_failed_with(analysis->run, "fabric"))
            p2p_add_finding(findings, P2P_WARN, P2P_GPU(slot), "it could not be measured%s%s",
                            gpu->reason[0] ? ": " : "", gpu->reason);
    }
}

const p2p_rule p2p_rule_unavailable = {
    .name = "unavailable",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 340,
    .cause = "Another process holds the GPU or its memory",
    .advice = "Measure again when it is free, or leave it out with --exclude",
    .check = check,
    .applies_to_split = true,
};
