/* A GPU's clocks were lowered for heat or lack of power. */
#include "verdict/rule.h"

/* NVML's clock event reasons that mean trouble. A power cap is normal under load. */
static const struct {
    int64_t bit;
    const char *name;
} throttle_reasons[] = {{0x08, "hardware slowdown"},
                        {0x20, "software thermal slowdown"},
                        {0x40, "hardware thermal slowdown"},
                        {0x80, "power brake"}};

static int64_t harmful(int64_t reasons)
{
    int64_t found = 0;
    for (size_t i = 0; i < P2P_COUNT(throttle_reasons) && reasons > 0; i++)
        found |= reasons & throttle_reasons[i].bit;
    return found;
}

static int other_end(const p2p_graded_row *graded, int slot)
{
    return graded->src == slot ? graded->dst : graded->src;
}

/* Lower clocks slow all that a GPU runs. If only one of its links is slow, that link is the cause.
 */
static bool may_explain_speed(const p2p_analysis *analysis, int slot)
{
    const p2p_graded_row *first = NULL, *first_slow = NULL;
    bool several_links = false;
    for (const p2p_graded_row *graded = analysis->rows;
         graded < analysis->rows + analysis->row_count; graded++) {
        if (graded->route_class == P2P_ROUTE_NONE || !p2p_row_is_on(P2P_GPU(slot), graded) ||
            p2p_row_is_total(graded->row))
            continue;
        first = first ? first : graded;
        several_links |= other_end(graded, slot) != other_end(first, slot);
        if (graded->grade == P2P_GRADE_FINE || p2p_symptom_of(graded) == P2P_SYMPTOM_UNDER_LOAD)
            continue;
        first_slow = first_slow ? first_slow : graded;
        if (other_end(graded, slot) != other_end(first_slow, slot) || graded->src == graded->dst)
            return true;
    }
    return !several_links || !first_slow;
}

/* Throttling fails a GPU only where it has cost speed. */
static void check_throttling(const p2p_analysis *analysis, p2p_findings *findings, int slot)
{
    const p2p_run *run = analysis->run;
    const p2p_reading *first = NULL;
    int64_t seen = harmful(run->machine.gpus[slot].throttle);
    for (size_t i = 0; i < run->reading_count; i++) {
        int64_t now = run->readings[i].slot == slot ? harmful(run->readings[i].throttle) : 0;
        first = now && !first ? &run->readings[i] : first;
        seen |= now;
    }
    if (!seen)
        return;
    p2p_finding *finding =
        p2p_add_finding(findings, P2P_WARN, P2P_GPU(slot), "its clocks were lowered");
    for (size_t i = 0; i < P2P_COUNT(throttle_reasons); i++)
        if (seen & throttle_reasons[i].bit)
            p2p_add_evidence(finding, "%s", throttle_reasons[i].name);
    if (first)
        p2p_add_evidence(finding, "first at %.1f s", first->seconds);
    if (first && first->temperature > 0)
        p2p_add_evidence(finding, "%d C then", first->temperature);
    if (may_explain_speed(analysis, slot))
        p2p_explain_rows(findings, finding, P2P_GPU(slot), P2P_ROUTES_ALL);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->machine->gpus[slot].state == P2P_GPU_USED)
            check_throttling(analysis, findings, slot);
}

const p2p_rule p2p_rule_throttled = {
    .name = "throttled",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 140,
    .cause = "Too hot, or short of power",
    .advice = "Check the cooling and the power supplies",
    .check = check,
};
