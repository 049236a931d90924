/* A GPU has fallen off the bus. */
#include "verdict/failures.h"

#include <strings.h>

/* A GPU's place among its host's in PCI order; P2P_UNKNOWN if any address is. */
static int place_on_bus(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    int place = 0;
    for (int other = 0; other < analysis->gpu_count; other++) {
        if (gpus[other].host != gpus[slot].host || analysis->gpus[other].repeated)
            continue;
        if (!gpus[other].info.pci[0])
            return P2P_UNKNOWN;
        place += strcasecmp(gpus[other].info.pci, gpus[slot].info.pci) < 0;
    }
    return place;
}

/* CUDA renumbers the remaining GPUs, so the run lists a lost one last. nvidia-smi does not, and
 * whoever reads the finding goes there next. */
static void report_lost(const p2p_analysis *analysis, p2p_findings *findings, int slot)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    p2p_finding *finding = p2p_add_finding(findings, P2P_FAIL, P2P_GPU(slot), "the GPU is lost%s%s",
                                           gpu->reason[0] ? ": " : "", gpu->reason);
    p2p_endpoint usual = p2p_gpu_endpoint(gpu);
    usual.index = place_on_bus(analysis, slot);
    if (usual.index < 0 || usual.index == gpu->index || p2p_gpu_has_rows(analysis, slot))
        return;
    P2P_TEXT(finding->subject, "%s", p2p_endpoint_full_label(analysis->machine, usual).text);
    p2p_add_evidence(finding,
                     "that is its number in nvidia-smi, but CUDA has renumbered the rest, so this "
                     "run's tables list it as %s",
                     p2p_gpu_label(analysis->machine, slot).text);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->machine->gpus[slot].state == P2P_GPU_LOST)
            report_lost(analysis, findings, slot);
}

const p2p_rule p2p_rule_gpu_lost = {
    .name = "gpu-lost",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 20,
    .cause = "It fell off the PCIe bus: power, heat or seating",
    .advice = "Drain the node, look for Xid 79 in dmesg, and power-cycle it",
    .check = check,
    .applies_to_split = true,
};
