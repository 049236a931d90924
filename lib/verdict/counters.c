#include "verdict/counters.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int64_t count_in(const p2p_health *all, const p2p_counter *which)
{
    int64_t count;
    memcpy(&count, (const char *)all + which->offset, sizeof count);
    return count;
}

/* How far a counter climbed, and when a soak's readings first showed it; NAN if they do not. */
static int64_t climb_of(const p2p_run *run, int slot, const p2p_counter *which, double *seconds)
{
    const p2p_gpu *gpu = &run->machine.gpus[slot];
    int64_t first = count_in(&gpu->before, which), last = count_in(&gpu->after, which);
    *seconds = NAN;
    for (size_t i = 0; i < run->reading_count; i++) {
        int64_t count = count_in(&run->readings[i].health, which);
        if (run->readings[i].slot != slot || count < 0)
            continue;
        first = first < 0 ? count : first;
        last = P2P_MAX(last, count);
        if (count > first && isnan(*seconds))
            *seconds = run->readings[i].seconds;
    }
    return first < 0 ? 0 : last - first;
}

bool p2p_report_counter(const p2p_analysis *analysis, p2p_findings *findings, int slot,
                        const p2p_counter *which)
{
    double seconds;
    int64_t climb = climb_of(analysis->run, slot, which, &seconds);
    if (climb <= 0 || analysis->machine->gpus[slot].state != P2P_GPU_USED)
        return false;
    const char *fact = p2p_run_fact(analysis->run, P2P_FACT_MEASURE_SECONDS);
    /* Whole seconds are enough, and read the same in every locale. */
    double run_seconds = fact ? (double)strtol(fact, NULL, 10) : 0;
    bool bad = (double)climb > which->allowed * fmax(1, run_seconds / which->period_seconds);
    p2p_finding *finding =
        p2p_add_finding(findings, bad ? P2P_FAIL : P2P_INFO, P2P_GPU(slot),
                        "%s rose by %lld during the run", which->name, (long long)climb);
    if (!isnan(seconds))
        p2p_add_evidence(finding, "first at %.1f s", seconds);
    if (bad)
        p2p_explain_rows(findings, finding, P2P_GPU(slot), which->routes);
    return bad;
}
