/* Another process uses a GPU, so slow results say nothing about the hardware. */
#include "verdict/rule.h"

#include <string.h>

static bool is_at_work(const p2p_gpu *gpu)
{
    return gpu->other_processes > 0 && gpu->utilization >= P2P_BUSY_UTILIZATION;
}

static void report_busy(const p2p_analysis *analysis, p2p_findings *findings, int slot,
                        const char *what, const p2p_graded_row *worst)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    p2p_finding *finding = p2p_add_finding(findings, P2P_WARN, P2P_GPU(slot), "%s", what);
    if (gpu->other_processes > 0)
        p2p_add_evidence(finding, "other processes on it: %d", gpu->other_processes);
    if (gpu->utilization >= P2P_BUSY_UTILIZATION)
        p2p_add_evidence(finding, "%d%% in use by other work", gpu->utilization);
    if (worst)
        p2p_add_evidence(finding, "%s", p2p_describe_slow_row(analysis, worst).text);
}

/* A process that was idle whenever it was looked at may still have worked in between. That can
 * account for rates that were low at times, but not for any that were low throughout. */
static void check_idle_process(const p2p_analysis *analysis, p2p_findings *findings, int slot)
{
    const p2p_graded_row *worst = NULL;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->grade != P2P_GRADE_BAD || !p2p_row_is_on(P2P_GPU(slot), graded))
            continue;
        p2p_symptom symptom = p2p_symptom_of(graded);
        if (symptom == P2P_SYMPTOM_SLOW && graded->row->series != P2P_SERIES_SOAK)
            return;
        if (symptom == P2P_SYMPTOM_AT_TIMES || symptom == P2P_SYMPTOM_DROOP)
            worst =
                !worst || p2p_slow_row_weight(graded) > p2p_slow_row_weight(worst) ? graded : worst;
    }
    if (!worst)
        return;
    double depth = p2p_typical_depth(findings, P2P_GPU(slot), P2P_ROUTES_ALL);
    p2p_mark_explained(findings, P2P_GPU(slot), P2P_ROUTES_ALL, depth);
    p2p_mark_loads_explained(findings, P2P_ROUTES_ALL, depth);
    report_busy(analysis, findings, slot, "it may have been busy at times", worst);
}

/* Load without a process may be the end of the last job, so it is reported only with slow rows. */
static void check_busy_gpu(const p2p_analysis *analysis, p2p_findings *findings, int slot)
{
    double depth = p2p_typical_depth(findings, P2P_GPU(slot), P2P_ROUTES_ALL);
    const p2p_graded_row *worst = p2p_mark_explained(findings, P2P_GPU(slot), P2P_ROUTES_ALL, 0);
    if (!is_at_work(&analysis->machine->gpus[slot]) && !worst)
        return;
    p2p_mark_loads_explained(findings, P2P_ROUTES_ALL, depth);
    report_busy(analysis, findings, slot, "it is busy", worst);
}

/* Another job's GPU takes its share of the uplink that it has in common with one of ours. */
static void check_neighbour(const p2p_analysis *analysis, p2p_findings *findings, int neighbour)
{
    const p2p_gpu *gpus = analysis->machine->gpus, *other = &gpus[neighbour];
    for (int slot = 0; slot < analysis->gpu_count && other->pci_root[0]; slot++) {
        if (gpus[slot].state != P2P_GPU_USED || gpus[slot].host != other->host ||
            strcmp(gpus[slot].pci_root, other->pci_root) != 0)
            continue;
        const p2p_graded_row *worst =
            p2p_mark_explained(findings, P2P_GPU(slot), P2P_ROUTES_UPLINK, 0);
        if (!worst)
            continue;
        p2p_phrase what;
        P2P_TEXT(what.text, "it is busy, and shares its PCIe uplink with %s",
                 p2p_gpu_label(analysis->machine, slot).text);
        report_busy(analysis, findings, neighbour, what.text, worst);
    }
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (p2p_gpu_is_busy(analysis, slot))
            check_busy_gpu(analysis, findings, slot);
        else if (analysis->gpus[slot].maybe_busy)
            check_idle_process(analysis, findings, slot);
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->machine->gpus[slot].state != P2P_GPU_USED &&
            is_at_work(&analysis->machine->gpus[slot]))
            check_neighbour(analysis, findings, slot);
}

const p2p_rule p2p_rule_busy = {
    .name = "busy",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 135,
    .cause = "Another process uses this GPU",
    .advice = "Measure again when it is idle",
    .check = check,
};
