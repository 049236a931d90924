#include "verdict/gpu_faults.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void p2p_note_fault(p2p_gpu_fault *fault, p2p_severity severity, const char *clause, ...)
{
    if (!fault->evidence[0] || severity == P2P_FAIL || fault->severity == P2P_INFO)
        fault->severity = severity;
    char text[2 * sizeof fault->evidence];
    va_list args;
    va_start(args, clause);
    vsnprintf(text, sizeof text, clause, args);
    va_end(args);
    P2P_TEXT_ADD(fault->evidence, "; ", "%s", text);
}

bool p2p_has_own_health(const p2p_analysis *analysis, int slot)
{
    return p2p_gpu_is_wanted(&analysis->machine->gpus[slot]) && !analysis->gpus[slot].repeated;
}

static p2p_gpu_fault examine(const p2p_analysis *analysis, const p2p_gpu_check *check, int slot)
{
    p2p_gpu_fault fault = {.severity = P2P_INFO};
    if (p2p_has_own_health(analysis, slot))
        check->examine(analysis, slot, &fault);
    return fault;
}

/* The first GPU of this one's host, if the host has several and all have this fault. */
static int first_of_whole_host(const p2p_analysis *analysis, const p2p_gpu_check *check, int slot,
                               const p2p_gpu_fault *fault)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    int first = slot, count = 0;
    for (int other = 0; other < analysis->gpu_count; other++) {
        if (gpus[other].host != gpus[slot].host || !p2p_has_own_health(analysis, other))
            continue;
        if (strcmp(examine(analysis, check, other).evidence, fault->evidence) != 0)
            return P2P_UNKNOWN;
        first = P2P_MIN(first, other);
        count++;
    }
    return count > 1 ? first : P2P_UNKNOWN;
}

void p2p_report_gpu_faults(const p2p_analysis *analysis, p2p_findings *findings,
                           const p2p_gpu_check *check)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        p2p_gpu_fault fault = examine(analysis, check, slot);
        if (!fault.evidence[0])
            continue;
        int first =
            check->names_host ? first_of_whole_host(analysis, check, slot, &fault) : P2P_UNKNOWN;
        if (first >= 0 && first != slot)
            continue;
        p2p_component component =
            first < 0 ? P2P_GPU(slot) : p2p_host_component(analysis->machine, slot);
        p2p_finding *finding = p2p_add_finding(findings, fault.severity, component, "%s%s",
                                               first < 0 ? "" : "on every GPU, ", fault.evidence);
        if (fault.cause)
            P2P_TEXT(finding->cause, "%s", fault.cause);
        if (fault.advice)
            P2P_TEXT(finding->advice, "%s", fault.advice);
        if (fault.severity == P2P_FAIL && check->slows)
            p2p_explain_rows(findings, finding, component, check->slows);
    }
}

static int64_t count_at(const p2p_health *health, size_t offset)
{
    int64_t count;
    memcpy(&count, (const char *)health + offset, sizeof count);
    return count;
}

int64_t p2p_rise_at(const p2p_run *run, int slot, size_t offset, double *seconds)
{
    const p2p_gpu *gpu = &run->machine.gpus[slot];
    int64_t first = count_at(&gpu->before, offset), last = count_at(&gpu->after, offset);
    *seconds = NAN;
    for (size_t i = 0; i < run->reading_count; i++) {
        int64_t count = count_at(&run->readings[i].health, offset);
        if (run->readings[i].slot != slot || count < 0)
            continue;
        first = first < 0 ? count : first;
        last = P2P_MAX(last, count);
        if (count > first && isnan(*seconds))
            *seconds = run->readings[i].seconds;
    }
    return first < 0 || last < first ? 0 : last - first;
}

double p2p_periods_measured(const p2p_run *run, double period_seconds)
{
    const char *fact = p2p_run_fact(run, P2P_FACT_MEASURE_SECONDS);
    /* Whole seconds are enough, and read the same in every locale. */
    return fmax(1, (fact ? (double)strtol(fact, NULL, 10) : 0) / period_seconds);
}

int p2p_remote_slot(const p2p_machine *machine, int slot, const p2p_nvlink *link)
{
    for (size_t other = 0; other < machine->gpu_count && link->remote_pci[0]; other++)
        if (machine->gpus[other].host == machine->gpus[slot].host &&
            strcmp(machine->gpus[other].info.pci, link->remote_pci) == 0)
            return (int)other;
    return P2P_UNKNOWN;
}

p2p_label p2p_nvlink_label(const p2p_machine *machine, int slot, const p2p_nvlink *link)
{
    p2p_label label;
    int remote = p2p_remote_slot(machine, slot, link);
    P2P_TEXT(label.text, "link %d", link->number);
    if (remote >= 0)
        P2P_TEXT_ADD(label.text, " to ", "%s", p2p_gpu_label(machine, remote).text);
    else if (link->remote == P2P_REMOTE_SWITCH && link->remote_pci[0])
        P2P_TEXT_ADD(label.text, " to the switch at ", "%s", link->remote_pci);
    return label;
}
