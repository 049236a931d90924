/* There are fewer GPUs than --expect-gpus. */
#include "verdict/failures.h"

#include <stdlib.h>

typedef struct gpu_counts {
    int found, hidden, lost;
} gpu_counts;

/* Of one host, or with P2P_UNKNOWN of all. With MIG on, CUDA may hide GPUs that are there. */
static gpu_counts count_gpus(const p2p_analysis *analysis, int host)
{
    gpu_counts counts = {0};
    bool mig = false;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_gpu *gpu = &analysis->machine->gpus[slot];
        if ((host >= 0 && gpu->host != host) || analysis->gpus[slot].repeated)
            continue;
        mig |= gpu->mig == 1;
        counts.lost += gpu->state == P2P_GPU_LOST;
        counts.hidden += gpu->state == P2P_GPU_HIDDEN;
        counts.found += gpu->state != P2P_GPU_LOST && gpu->state != P2P_GPU_HIDDEN;
    }
    return mig ? (gpu_counts){counts.found + counts.hidden, 0, counts.lost} : counts;
}

/* Returns whether it has too few. A lost GPU or a missing driver has a finding of its own. */
static bool check_host(const p2p_analysis *analysis, p2p_findings *findings, int host,
                       long expected)
{
    gpu_counts counts = count_gpus(analysis, host);
    if (counts.found >= expected)
        return false;
    if (p2p_lacks_driver(analysis->run, (size_t)P2P_MAX(host, 0)) ||
        (host >= 0 && counts.found + counts.lost >= expected))
        return true;
    p2p_finding *finding =
        p2p_add_finding(findings, P2P_FAIL, P2P_NODE, "%d of the %ld expected GPUs are there",
                        counts.found, expected);
    if (counts.hidden > 0)
        p2p_add_evidence(finding, "%d more are hidden from this job", counts.hidden);
    if (host >= 0)
        P2P_TEXT(finding->subject, "%s", analysis->machine->hosts[host].name);
    return true;
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const char *fact = p2p_run_fact(analysis->run, P2P_FACT_EXPECT_GPUS);
    long expected = fact ? strtol(fact, NULL, 10) : 0;
    /* A run that was stopped before it had listed the GPUs says nothing of their number. */
    bool listed = analysis->gpu_count > 0 || p2p_start_failed_with(analysis->run, NULL);
    if (!listed || count_gpus(analysis, P2P_UNKNOWN).found >= expected)
        return;
    int hosts = (int)analysis->machine->host_count;
    bool named = false;
    for (int host = 0; hosts > 1 && expected % hosts == 0 && host < hosts; host++)
        named |= check_host(analysis, findings, host, expected / hosts);
    if (!named)
        check_host(analysis, findings, P2P_UNKNOWN, expected);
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
