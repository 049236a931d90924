/* The GPU could not replace a bad part of its memory, or waits for a reset to do so. */
#include "verdict/gpu_faults.h"

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    if (gpu->before.remap_failed == 1 || gpu->after.remap_failed == 1)
        p2p_note_fault(fault, P2P_FAIL, "a row remap has failed");
    if (gpu->memory_unrepairable == 1)
        p2p_note_fault(fault, P2P_FAIL, "the driver calls its memory unrepairable");
    if (gpu->retired_pages >= p2p_thresholds.retired_pages)
        p2p_note_fault(fault, P2P_FAIL, "%d pages are retired, and no more can be",
                       gpu->retired_pages);

    if (gpu->before.remap_pending == 1 || gpu->after.remap_pending == 1) {
        if (!fault->evidence[0]) {
            fault->cause = "A bad part of the GPU's memory is not replaced until the GPU is reset";
            fault->advice = "Drain the node and reset the GPU (nvidia-smi -r) or reboot, then run "
                            "p2pbench again";
        }
        p2p_note_fault(fault, P2P_FAIL, "a %s is pending",
                       gpu->retired_pages >= 0 ? "page retirement" : "row remap");
    }

    int rows = gpu->remapped_rows_uncorrected;
    if (rows >= p2p_thresholds.remapped_rows || (rows > 0 && fault->evidence[0]))
        p2p_note_fault(fault, P2P_WARN, "rows remapped for uncorrectable errors: %d", rows);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(analysis, findings, &(p2p_gpu_check){.examine = examine});
}

const p2p_rule p2p_rule_row_remap = {
    .name = "row-remap",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 21,
    .cause = "The GPU's memory has run out of spare rows",
    .advice = "Drain the node and ask for an RMA, with this run's report and the output of "
              "nvidia-bug-report.sh",
    .check = check,
};
