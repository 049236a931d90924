/* A GPU has fewer active NVLinks than it should. */
#include "verdict/rule.h"
#include "verdict/survey.h"

/* With direct links, the GPU that lacks the most is the cause if its loss covers all others'. */
static int common_end(const p2p_analysis *analysis)
{
    int worst = 0, total = 0, equals = 0;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        total += p2p_nvlinks_missing(&analysis->gpus[slot]);
        if (p2p_nvlinks_missing(&analysis->gpus[slot]) >
            p2p_nvlinks_missing(&analysis->gpus[worst]))
            worst = slot;
    }
    if (total == 0 || analysis->gpus[worst].on_switch)
        return P2P_UNKNOWN;
    int most = p2p_nvlinks_missing(&analysis->gpus[worst]);
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        equals += p2p_nvlinks_missing(&analysis->gpus[slot]) == most;
    return equals == 1 && total <= 2 * most ? worst : P2P_UNKNOWN;
}

/* Two GPUs that alone lack direct links, and equally many, are their two ends. Link state is the
 * same at both, so it cannot tell which GPU is at fault, or whether their bridge is. */
static p2p_component both_ends(const p2p_analysis *analysis)
{
    p2p_component ends = P2P_NODE;
    int count = 0;
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (p2p_nvlinks_missing(&analysis->gpus[slot]) > 0)
            *(count++ == 0 ? &ends.from : &ends.to) = slot;
    if (count != 2 || !p2p_are_siblings(analysis, ends.from, ends.to))
        return P2P_NODE;
    const p2p_gpu_facts *a = &analysis->gpus[ends.from], *b = &analysis->gpus[ends.to];
    bool direct = true;
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        direct &= !analysis->gpus[slot].on_switch || !p2p_are_siblings(analysis, slot, ends.from);
    return direct && a->nvlinks == b->nvlinks ? ends : P2P_NODE;
}

/* `slot` is one of the component's GPUs. */
static void report_links(const p2p_analysis *analysis, p2p_findings *findings, int slot,
                         p2p_component component)
{
    const p2p_gpu_facts *gpu = &analysis->gpus[slot];
    bool read = analysis->machine->gpus[slot].nvlinks_active >= 0;
    bool bad = gpu->nvlink_grade == P2P_GRADE_BAD,
         one_gpu = component.from >= 0 && component.to < 0;
    p2p_finding *finding =
        p2p_add_finding(findings, bad ? P2P_FAIL : P2P_WARN, component, "%s%d of %d NVLinks %s",
                        component.from < 0 ? "every GPU lacks links: "
                        : one_gpu          ? ""
                                           : "at both ends, ",
                        gpu->nvlinks, gpu->nvlinks_wanted,
                        read ? "are active" : "show in the topology or the rates");
    for (int other = 0; other < analysis->gpu_count && !gpu->on_switch && one_gpu; other++)
        if (other != slot && p2p_nvlinks_missing(&analysis->gpus[other]) > 0)
            p2p_add_evidence(finding, "%s may be the other end",
                             p2p_gpu_label(analysis->machine, other).text);
    if (bad)
        p2p_explain_rows(findings, finding, component, P2P_ROUTES_NVLINK);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    int common = common_end(analysis), used = 0, lacking = 0;
    p2p_component cause = common >= 0 ? P2P_GPU(common) : both_ends(analysis);
    if (cause.from >= 0) {
        report_links(analysis, findings, cause.from, cause);
        return;
    }
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        used += analysis->machine->gpus[slot].state == P2P_GPU_USED;
        lacking += p2p_nvlinks_missing(&analysis->gpus[slot]) > 0;
    }
    bool everywhere = lacking == used && used > 2;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        if (p2p_nvlinks_missing(&analysis->gpus[slot]) <= 0)
            continue;
        report_links(analysis, findings, slot, everywhere ? P2P_NODE : P2P_GPU(slot));
        if (everywhere)
            return;
    }
}

const p2p_rule p2p_rule_nvlink_down = {
    .name = "nvlink-down",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 70,
    .cause = "A link that did not train, or a badly seated GPU or bridge",
    .advice = "See nvidia-smi nvlink -s; reset the GPU, and reseat it or its bridge if the links "
              "stay down",
    .check = check,
};
