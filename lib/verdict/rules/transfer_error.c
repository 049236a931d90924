/* CUDA reported an error during a transfer. */
#include "verdict/failures.h"

static bool covers_candidates(const p2p_analysis *analysis, p2p_component component)
{
    for (size_t i = 0; i < analysis->row_count; i++)
        if (p2p_failed_with_others(analysis->rows[i].row) &&
            !p2p_row_is_on(component, &analysis->rows[i]))
            return false;
    return true;
}

/* The narrowest component that every failed transfer touches; `one` is any of them. */
static p2p_component common_component(const p2p_analysis *analysis, const p2p_graded_row *one)
{
    p2p_component pair = {one->src, one->dst};
    if (p2p_is_between_gpus(one) && covers_candidates(analysis, pair))
        return pair;
    if (one->src >= 0 && covers_candidates(analysis, P2P_GPU(one->src)))
        return P2P_GPU(one->src);
    if (one->dst >= 0 && covers_candidates(analysis, P2P_GPU(one->dst)))
        return P2P_GPU(one->dst);
    return P2P_NODE;
}

/* One error ends all transfers of a process, and all but one of them may be healthy. */
static void check_candidates(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_graded_row *first = NULL;
    char links[sizeof findings->spare.evidence] = "";
    for (const p2p_graded_row *graded = analysis->rows;
         graded < analysis->rows + analysis->row_count; graded++) {
        if (!p2p_failed_with_others(graded->row))
            continue;
        first = first ? first : graded;
        P2P_TEXT_ADD(links, ", ", "%s->%s",
                     p2p_endpoint_full_label(analysis->machine, graded->row->src).text,
                     p2p_endpoint_full_label(analysis->machine, graded->row->dst).text);
    }
    if (first)
        p2p_add_finding(findings, P2P_FAIL, common_component(analysis, first),
                        "%s failed %s; any of these may be at fault: %s", first->row->test->name,
                        first->row->reason, links);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (p2p_lost_a_gpu_midway(analysis))
        return;
    p2p_report_failed_rows(analysis, findings, P2P_ROW_FAILED);
    check_candidates(analysis, findings);
    const char *retried = p2p_run_fact(analysis->run, "retried");
    if (retried)
        p2p_add_finding(findings, P2P_WARN, P2P_NODE, "a call worked only at the second try: %s",
                        retried);
}

const p2p_rule p2p_rule_transfer_error = {
    .name = "transfer-error",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 50,
    .cause = "A fault of the link or the GPU, which CUDA reported",
    .advice = "Drain the node, look for Xid errors in dmesg, and reset the GPUs",
    .check = check,
    .applies_to_split = true,
};
