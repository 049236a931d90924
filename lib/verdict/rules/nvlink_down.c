/* A GPU has fewer active NVLinks than it should. */
#include "verdict/rule.h"
#include "verdict/survey.h"

static bool lacks_links(const p2p_analysis *analysis, int slot)
{
    return p2p_nvlinks_missing(&analysis->gpus[slot]) > 0 && !analysis->gpus[slot].repeated;
}

/* `slot` is one of the component's GPUs. */
static p2p_finding *report(const p2p_analysis *analysis, p2p_findings *findings, int slot,
                           p2p_component component)
{
    const p2p_gpu_facts *facts = &analysis->gpus[slot];
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    bool bad = facts->nvlink_grade == P2P_GRADE_BAD;
    const char *where = component.to >= 0 ? "at both ends, " : "";
    p2p_finding *finding = p2p_add_finding(
        findings, bad ? P2P_FAIL : P2P_WARN, component, "%s%d of %d NVLinks %s",
        component.from < 0 ? "every GPU lacks links: " : where, facts->nvlinks,
        facts->nvlinks_wanted,
        gpu->nvlinks_active >= 0 ? "are active" : "are active, going by the topology or the rates");
    const int ends[] = {slot, component.to};
    for (size_t i = 0; i < P2P_COUNT(ends) && ends[i] >= 0; i++) {
        p2p_label down =
            p2p_gpu_nvlink_list(&analysis->machine->gpus[ends[i]], p2p_nvlink_was_down);
        if (down.text[0])
            p2p_add_evidence(finding, "down on %s: link %s",
                             p2p_gpu_label(analysis->machine, ends[i]).text, down.text);
    }
    if (gpu->filtered)
        p2p_add_evidence(finding, "--filter left it out of the run");
    if (bad) {
        p2p_explain_rows(findings, finding, component, P2P_ROUTES_NVLINK);
    } else {
        P2P_TEXT(finding->cause, "A bridge is missing or badly seated, or the machine is built or "
                                 "virtualized without these links");
        P2P_TEXT(finding->advice,
                 "If it is by design, give --expect-nvlinks %d. If not, --expect-nvlinks %d makes "
                 "it a failure; see nvidia-smi nvlink -s, and reseat the bridges",
                 facts->nvlinks, facts->nvlinks_wanted);
    }
    return finding;
}

/* Reports a host, or the node, if it has more than two GPUs and all lack equally many links. */
static bool report_if_everywhere(const p2p_analysis *analysis, p2p_findings *findings,
                                 p2p_component whole, bool *reported)
{
    int first = P2P_UNKNOWN, count = 0;
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        if (!p2p_component_covers(whole, slot, slot) ||
            !p2p_gpu_is_wanted(&analysis->machine->gpus[slot]) || analysis->gpus[slot].repeated)
            continue;
        first = count++ == 0 ? slot : first;
        if (reported[slot] || !lacks_links(analysis, slot) ||
            analysis->gpus[slot].nvlinks != analysis->gpus[first].nvlinks)
            return false;
    }
    if (count <= 2)
        return false;
    report(analysis, findings, first, whole);
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        reported[slot] |= p2p_component_covers(whole, slot, slot);
    return true;
}

/* Link state is the same at both ends of a direct link, so it cannot tell either GPU from their
 * bridge. Only a GPU that lacks links to several peers, or more than its peer does, stands out. */
static void report_with_far_ends(const p2p_analysis *analysis, p2p_findings *findings, int slot,
                                 bool *reported)
{
    int missing = p2p_nvlinks_missing(&analysis->gpus[slot]), peers = 0, last = P2P_UNKNOWN;
    char far_ends[200] = "";
    for (int peer = 0; peer < analysis->gpu_count; peer++) {
        int down = p2p_route_of(analysis, slot, peer)->nvlinks_down;
        bool only_sibling = peer != slot && analysis->gpus[slot].siblings == 2 &&
                            p2p_are_siblings(analysis, slot, peer) &&
                            analysis->gpus[slot].nvlink_grade == P2P_GRADE_DOUBTFUL;
        if (reported[peer] || (down == 0 && !only_sibling))
            continue;
        peers++;
        last = peer;
        reported[peer] = only_sibling || down == p2p_nvlinks_missing(&analysis->gpus[peer]);
        P2P_TEXT_ADD(far_ends, ", ", "%s", p2p_gpu_label(analysis->machine, peer).text);
    }
    reported[slot] = true;
    if (peers == 1 && p2p_nvlinks_missing(&analysis->gpus[last]) == missing) {
        report(analysis, findings, slot, (p2p_component){slot, last});
        return;
    }
    p2p_finding *finding = report(analysis, findings, slot, P2P_GPU(slot));
    if (peers > 0)
        p2p_add_evidence(finding, "the other ends are on %s", far_ends);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    bool reported[P2P_MAX_GPUS] = {false};
    if (report_if_everywhere(analysis, findings, P2P_NODE, reported))
        return;
    for (;;) {
        int worst = P2P_UNKNOWN;
        for (int slot = 0; slot < analysis->gpu_count; slot++)
            if (!reported[slot] && lacks_links(analysis, slot) &&
                (worst < 0 || p2p_nvlinks_missing(&analysis->gpus[slot]) >
                                  p2p_nvlinks_missing(&analysis->gpus[worst])))
                worst = slot;
        if (worst < 0)
            return;
        if (!report_if_everywhere(analysis, findings, p2p_host_component(analysis->machine, worst),
                                  reported))
            report_with_far_ends(analysis, findings, worst, reported);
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
