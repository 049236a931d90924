/* BAR1, the window through which other PCIe devices reach a GPU's memory, is small. */
#include "verdict/gpu_faults.h"

static bool is_small(const p2p_gpu *gpu, int64_t memory_bytes)
{
    return gpu->bar1_bytes > 0 &&
           (double)gpu->bar1_bytes < p2p_thresholds.small_bar1 * (double)memory_bytes;
}

/* A100, H100, B200 and the like. Many other cards have 256 MiB by design. */
static bool is_always_large(const p2p_gpu *gpu)
{
    int capability = gpu->info.compute_capability;
    return gpu->c2c != 1 && (capability == 80 || capability == 90 || capability / 10 == 10);
}

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_gpu *gpus = analysis->machine->gpus, *gpu = &gpus[slot];
    if (!is_small(gpu, gpu->info.total_bytes))
        return;
    int64_t largest = gpu->bar1_bytes;
    bool lacks_access = false;
    for (int other = 0; other < analysis->gpu_count; other++) {
        if (other == slot || !p2p_are_siblings(analysis, slot, other))
            continue;
        largest = P2P_MAX(largest, gpus[other].bar1_bytes);
        lacks_access |= p2p_link_of(analysis, other, slot)->access == 0;
    }
    p2p_label size = p2p_size_label(gpu->bar1_bytes);
    if (largest > gpu->bar1_bytes)
        p2p_note_fault(fault, P2P_WARN, "BAR1 is %s, but %s on another GPU of this model",
                       size.text, p2p_size_label(largest).text);
    else if (is_always_large(gpu))
        p2p_note_fault(fault, P2P_WARN, "BAR1 is %s, and should cover all of its memory",
                       size.text);
    else if (lacks_access && gpu->info.compute_capability >= 120) /* whose P2P goes through BAR1 */
        p2p_note_fault(fault, P2P_INFO, "BAR1 is %s, and peer access is not available", size.text);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(analysis, findings,
                          &(p2p_gpu_check){.examine = examine, .names_host = true});
}

const p2p_rule p2p_rule_small_bar1 = {
    .name = "small-bar1",
    .verdict = P2P_VERDICT_PASS,
    .priority = 115,
    .cause =
        "The firmware or the hypervisor gave the GPU too little PCI address space, which limits "
        "P2P over PCIe and GPUDirect RDMA",
    .advice = "Turn on Above 4G Decoding and Resizable BAR in the BIOS, or enlarge the virtual "
              "machine's 64-bit MMIO window; confirm with nvidia-smi -q -d MEMORY",
    .check = check,
};
