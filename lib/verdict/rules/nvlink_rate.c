/* The driver reports a lower rate for an NVLink than for the others, or than the product has. */
#include "store/cell.h"
#include "verdict/gpu_faults.h"

#include <math.h>

/* The fastest link among the GPUs of this model on its host. */
static double fastest_sibling_link(const p2p_analysis *analysis, int slot)
{
    double fastest = NAN;
    for (int other = 0; other < analysis->gpu_count; other++) {
        const p2p_gpu *gpu = &analysis->machine->gpus[other];
        for (int i = 0; i < gpu->nvlink_count && p2p_are_siblings(analysis, slot, other); i++)
            fastest = fmax(fastest, gpu->nvlinks[i].gbs);
    }
    return fastest;
}

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    const p2p_product *product = analysis->gpus[slot].product;
    if (gpu->nvlink_count == 0)
        return;
    double others = fastest_sibling_link(analysis, slot), slowest = INFINITY;
    double nominal = product && product->nvlinks > 0 ? product->nvlink_gbs : NAN;
    double wanted = fmax(others, nominal);
    uint64_t slow = 0;
    for (const p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++) {
        if (link->before.state == P2P_NVLINK_UP &&
            link->gbs < p2p_thresholds.nvlink_rate * wanted) {
            slow |= UINT64_C(1) << link->number;
            slowest = fmin(slowest, link->gbs);
        }
    }
    if (!slow)
        return;
    bool several = slow & (slow - 1);
    p2p_note_fault(fault, P2P_FAIL, "NVLink%s %s run%s at %s GB/s, where %s %s", several ? "s" : "",
                   p2p_nvlink_numbers(slow).text, several ? "" : "s",
                   p2p_figure_label(slowest).text,
                   wanted == others ? "other links run at" : "this product has",
                   p2p_figure_label(wanted).text);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(
        analysis, findings,
        &(p2p_gpu_check){.examine = examine, .slows = P2P_ROUTES_NVLINK, .names_host = true});
}

const p2p_rule p2p_rule_nvlink_rate = {
    .name = "nvlink-rate",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 71,
    .cause = "The link has trained to a lower speed",
    .advice = "See nvidia-smi nvlink -s; reset the GPU, and reseat it or its bridge if the rate "
              "stays low",
    .check = check,
};
