/* MIG is on, which switches peer access and NVLink off. */
#include "verdict/rule.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    int count = 0, first = P2P_UNKNOWN;
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->machine->gpus[slot].mig == 1 &&
            p2p_gpu_is_wanted(&analysis->machine->gpus[slot]) && count++ == 0)
            first = slot;
    if (count > 0)
        p2p_add_finding(
            findings, P2P_WARN, count == 1 ? P2P_GPU(first) : P2P_NODE,
            "MIG is enabled on %d GPU%s, whose NVLinks and peer access (P2P) were not tested",
            count, count == 1 ? "" : "s");
}

const p2p_rule p2p_rule_mig = {
    .name = "mig",
    .verdict = P2P_VERDICT_PASS,
    .priority = 64,
    .cause = "MIG partitions the GPU, and CUDA may then hide the other GPUs",
    .advice = "To test the links, turn MIG off with nvidia-smi -mig 0 and measure again",
    .check = check,
};
