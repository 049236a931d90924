/* The GPU's memory has had errors that ECC could not correct. */
#include "verdict/gpu_faults.h"

#include <math.h>

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    double seconds;
    long long corrected = P2P_RISE_OF(analysis, slot, ecc_corrected, &seconds);
    long long recent = P2P_RISE_OF(analysis, slot, ecc_uncorrected, &seconds);
    long long total = P2P_MAX(gpu->before.ecc_uncorrected, gpu->after.ecc_uncorrected);
    if (recent > 0)
        p2p_note_fault(fault, P2P_FAIL, "%lld uncorrected ECC errors during the run", recent);
    if (recent > 0 && !isnan(seconds))
        p2p_note_fault(fault, P2P_FAIL, "first at %.1f s", seconds);
    if (total > recent)
        p2p_note_fault(fault, P2P_FAIL, "%lld uncorrected ECC errors since the driver was loaded",
                       total);
    if (corrected > 0 && !fault->evidence[0]) {
        fault->cause = "Single-bit memory errors, which ECC corrected";
        fault->advice =
            "No data was lost. Watch whether the count keeps rising: nvidia-smi -q -d ECC";
    }
    if (corrected > 0)
        p2p_note_fault(fault, P2P_INFO, "%lld corrected ECC errors during the run", corrected);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(analysis, findings, &(p2p_gpu_check){.examine = examine});
}

const p2p_rule p2p_rule_ecc_errors = {
    .name = "ecc-errors",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 22,
    .cause = "Faulty GPU memory: data was lost",
    .advice =
        "Drain the node and reset the GPU, so that the bad rows are remapped; see nvidia-smi -q "
        "-d ECC,ROW_REMAPPER. If the errors return, ask for an RMA",
    .check = check,
};
