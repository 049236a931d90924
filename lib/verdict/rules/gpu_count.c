/* There are fewer GPUs than --expect-gpus. */
#include "verdict/rule.h"

#include <stdlib.h>

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const char *fact = p2p_run_fact(analysis->run, P2P_FACT_EXPECT_GPUS);
    long expected = fact ? strtol(fact, NULL, 10) : 0;
    int found = 0, hidden = 0;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        p2p_gpu_state state = analysis->machine->gpus[slot].state;
        found += state != P2P_GPU_LOST && state != P2P_GPU_HIDDEN && !analysis->gpus[slot].repeated;
        hidden += state == P2P_GPU_HIDDEN;
    }
    if (found >= expected)
        return;
    p2p_finding *finding = p2p_add_finding(
        findings, P2P_FAIL, P2P_NODE, "%d of the %ld expected GPUs are there", found, expected);
    if (hidden > 0)
        p2p_add_evidence(finding, "%d more are hidden from this job", hidden);
}

const p2p_rule p2p_rule_gpu_count = {
    .name = "gpu-count",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 60,
    .cause = "A GPU is off the bus, or was not given to this job",
    .advice = "Compare nvidia-smi -L with lspci and with the job's allocation",
    .check = check,
    .applies_to_split = true,
};
