/* A board has fewer GPUs than any board is built with. A GPU that the driver never saw leaves no
 * other trace. */
#include "verdict/rule.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (p2p_run_fact(analysis->run, P2P_FACT_EXPECT_GPUS))
        return;
    const p2p_gpu *gpus = analysis->machine->gpus;
    int reported_host = P2P_UNKNOWN;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_gpu_facts *facts = &analysis->gpus[slot];
        if (!p2p_product_on_board(facts->product) || facts->repeated ||
            gpus[slot].host == reported_host)
            continue;
        /* A GPU that is lost, or hidden from this job, may have no name; a MIG instance has a
         * longer one. */
        int present = 0, full = 1;
        for (int other = 0; other < analysis->gpu_count; other++)
            present +=
                gpus[other].host == gpus[slot].host && !analysis->gpus[other].repeated &&
                (analysis->gpus[other].product == facts->product || !gpus[other].info.name[0]);
        while (full < present)
            full *= 2;
        if (present == full)
            continue;
        reported_host = gpus[slot].host;
        p2p_add_finding(findings, P2P_WARN, p2p_host_component(analysis->machine, slot),
                        "there are %d of %s, which comes on boards of %d", present,
                        gpus[slot].info.name, full);
    }
}

const p2p_rule p2p_rule_partial_board = {
    .name = "partial-board",
    .verdict = P2P_VERDICT_PASS,
    .priority = 62,
    .cause = "A GPU is off the bus, or this job or virtual machine was given only some",
    .advice = "Compare nvidia-smi -L with lspci. Give --expect-gpus with the number that should be "
              "there, which passes or fails it",
    .check = check,
};
