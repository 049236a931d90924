/* An NVLink had counted errors before the run began. */
#include "verdict/gpu_faults.h"

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    for (const p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++) {
        p2p_phrase counts = {""};
        for (p2p_nvlink_counter counter = 0; counter < P2P_NVLINK_COUNTER_COUNT; counter++)
            if (link->before.counters[counter] > 0)
                P2P_TEXT_ADD(counts.text, ", ", "%lld %s",
                             (long long)link->before.counters[counter],
                             p2p_nvlink_counter_names[counter]);
        if (!counts.text[0] && link->before.symbol_ber > 0)
            P2P_TEXT(counts.text, "a symbol error rate above zero");
        if (counts.text[0])
            p2p_note_fault(fault, P2P_WARN, "before the run, %s had %s",
                           p2p_nvlink_label(analysis->machine, slot, link).text, counts.text);
    }
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(analysis, findings, &(p2p_gpu_check){.examine = examine});
}

const p2p_rule p2p_rule_nvlink_earlier_errors = {
    .name = "nvlink-earlier-errors",
    .verdict = P2P_VERDICT_PASS,
    .priority = 265,
    .cause = "Poor signal on an NVLink, at some time since the GPU was last reset",
    .advice =
        "Run p2pbench --soak 10m to see whether the errors still rise; a reset clears the counts",
    .check = check,
};
