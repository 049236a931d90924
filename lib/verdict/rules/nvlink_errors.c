/* NVLink error counters rose during the run, or a link's bit error rate is too high. */
#include "store/cell.h"
#include "verdict/gpu_faults.h"

#include <math.h>

static int64_t rise_on(const p2p_nvlink *link, p2p_nvlink_counter counter)
{
    int64_t before = link->before.counters[counter], after = link->after.counters[counter];
    return before >= 0 && after > before ? after - before : 0;
}

/* A few CRC errors only warn: the link detects them, and no packet is lost. */
static p2p_severity severity_of_crc(const p2p_analysis *analysis, double errors)
{
    double allowed = p2p_thresholds.nvlink_crc_errors * p2p_periods_measured(analysis->run, 1);
    return errors >= allowed ? P2P_FAIL : P2P_WARN;
}

static void examine_link(const p2p_analysis *analysis, int slot, const p2p_nvlink *link,
                         double crc_errors, p2p_gpu_fault *fault)
{
    p2p_phrase rises = {""};
    p2p_severity severity = severity_of_crc(analysis, crc_errors);
    for (p2p_nvlink_counter counter = 0; counter < P2P_NVLINK_COUNTER_COUNT; counter++) {
        if (rise_on(link, counter) == 0)
            continue;
        P2P_TEXT_ADD(rises.text, ", ", "%s rose by %lld", p2p_nvlink_counter_names[counter],
                     (long long)rise_on(link, counter));
        if (counter != P2P_NVLINK_CRC_ERRORS)
            severity = P2P_FAIL;
    }
    double rate = fmax(link->before.effective_ber, link->after.effective_ber);
    if (rate > p2p_thresholds.nvlink_effective_ber) {
        P2P_TEXT_ADD(rises.text, ", ", "the bit error rate is %s (limit %s)",
                     p2p_real_label(rate).text,
                     p2p_real_label(p2p_thresholds.nvlink_effective_ber).text);
        severity = P2P_FAIL;
    }
    if (link->before.symbol_ber == 0 && link->after.symbol_ber > 0) {
        P2P_TEXT_ADD(rises.text, ", ", "the symbol error rate rose to %s",
                     p2p_real_label(link->after.symbol_ber).text);
        severity = P2P_FAIL;
    }
    if (rises.text[0])
        p2p_note_fault(fault, severity, "on %s, %s",
                       p2p_nvlink_label(analysis->machine, slot, link).text, rises.text);
}

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    double crc_errors = 0, errors_at, retries_at;
    for (int i = 0; i < gpu->nvlink_count; i++)
        crc_errors += (double)rise_on(&gpu->nvlinks[i], P2P_NVLINK_CRC_ERRORS);
    for (int i = 0; i < gpu->nvlink_count; i++)
        examine_link(analysis, slot, &gpu->nvlinks[i], crc_errors, fault);

    /* The sums say the same, and are all that a run of version 0.1.0 has. */
    long long replays = P2P_RISE_OF(analysis, slot, nvlink_replays, &retries_at);
    long long retries = P2P_RISE_OF(analysis, slot, nvlink_retries, &retries_at);
    long long errors = P2P_RISE_OF(analysis, slot, nvlink_errors, &errors_at);
    if (errors > 0 && fault->severity != P2P_FAIL)
        p2p_note_fault(fault, P2P_FAIL, "NVLink recoveries rose by %lld during the run", errors);
    p2p_severity of_retries = replays > 0 ? P2P_FAIL : severity_of_crc(analysis, (double)retries);
    if (retries > 0 && fault->severity != P2P_FAIL && fault->severity != of_retries)
        p2p_note_fault(fault, of_retries,
                       "NVLink CRC errors and replays rose by %lld during the run", retries);
    if (fault->evidence[0] && !isnan(fmin(errors_at, retries_at)))
        p2p_note_fault(fault, P2P_INFO, "first at %.1f s", fmin(errors_at, retries_at));
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(analysis, findings,
                          &(p2p_gpu_check){.examine = examine, .slows = P2P_ROUTES_NVLINK});
}

const p2p_rule p2p_rule_nvlink_errors = {
    .name = "nvlink-errors",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 80,
    .cause = "Poor signal on an NVLink",
    .advice = "See nvlinks.csv or nvidia-smi nvlink -e for the link; reseat the GPU or bridge",
    .check = check,
};
