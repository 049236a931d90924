/* An NVLink that was up at the start went down during the run. */
#include "verdict/gpu_faults.h"

static int count_dropped(const p2p_gpu *gpu)
{
    int count = 0;
    for (int i = 0; i < gpu->nvlink_count; i++)
        count += p2p_nvlink_dropped(&gpu->nvlinks[i]);
    return count;
}

/* The GPU at the far end of every link that this one lost; P2P_UNKNOWN if there is no such one. */
static int only_far_end(const p2p_analysis *analysis, int slot)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    int far_end = P2P_UNKNOWN;
    for (const p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++) {
        if (!p2p_nvlink_dropped(link))
            continue;
        int remote = p2p_remote_slot(analysis->machine, slot, link);
        if (remote < 0 || (far_end >= 0 && remote != far_end))
            return P2P_UNKNOWN;
        far_end = remote;
    }
    return far_end >= 0 && p2p_has_own_health(analysis, far_end) ? far_end : P2P_UNKNOWN;
}

/* A direct link drops at both ends. The GPU that lost more is named; if both lost only the links
 * between them, nothing tells which is at fault, and the pair is named. */
static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_gpu *gpus = analysis->machine->gpus;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        int dropped = count_dropped(&gpus[slot]);
        if (dropped == 0 || !p2p_has_own_health(analysis, slot))
            continue;
        int far_end = only_far_end(analysis, slot);
        bool mutual = far_end >= 0 && only_far_end(analysis, far_end) == slot;
        if (mutual ? far_end < slot : far_end >= 0 && count_dropped(&gpus[far_end]) > dropped)
            continue;
        p2p_component component = {slot, mutual ? far_end : P2P_UNKNOWN};
        p2p_finding *finding = p2p_add_finding(
            findings, P2P_FAIL, component, "NVLink%s %s of %s went down during the run",
            dropped > 1 ? "s" : "", p2p_gpu_nvlink_list(&gpus[slot], p2p_nvlink_dropped).text,
            p2p_gpu_label(analysis->machine, slot).text);
        p2p_explain_rows(findings, finding, component, P2P_ROUTES_NVLINK);
        if (mutual)
            p2p_explain_rows(findings, NULL, (p2p_component){far_end, slot}, P2P_ROUTES_NVLINK);
    }
}

const p2p_rule p2p_rule_nvlink_dropped = {
    .name = "nvlink-dropped",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 22,
    .cause = "A link that fails under load: poor signal, or a badly seated GPU or bridge",
    .advice =
        "See nvlinks.csv for its far end and errors, and dmesg for an Xid; reset the GPU, and "
        "reseat it or its bridge if the link drops again",
    .check = check,
};
