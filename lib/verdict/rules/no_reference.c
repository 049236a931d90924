/* An import says too little for its rates to be held to anything but each other. */
#include "verdict/limit_match.h"
#include "verdict/rule.h"

static bool has_limit(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    for (size_t i = 0; i < analysis->run->limit_count; i++)
        if (p2p_limit_applies(analysis, &analysis->run->limits[i], graded))
            return true;
    return false;
}

/* The first GPU of the row that is no known product, or P2P_UNKNOWN. A collective is of all. */
static int unknown_gpu(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        bool involved = graded->src < 0 && graded->dst < 0
                            ? analysis->machine->gpus[slot].state == P2P_GPU_USED
                            : slot == graded->src || slot == graded->dst;
        if (involved && !analysis->gpus[slot].product)
            return slot;
    }
    return P2P_UNKNOWN;
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (analysis->run->source != P2P_SOURCE_IMPORTED)
        return;
    int rates = 0, held = 0, unknown = P2P_UNKNOWN;
    for (const p2p_graded_row *graded = analysis->rows;
         graded < analysis->rows + analysis->row_count; graded++) {
        if (!p2p_row_is_measured(graded->row))
            continue;
        if (has_limit(analysis, graded))
            return;
        rates += p2p_row_shows_rate(graded->row);
        held += graded->row->expected > 0 ||
                (p2p_row_shows_rate(graded->row) && !graded->row->test->op->collective);
        unknown = unknown >= 0 ? unknown : unknown_gpu(analysis, graded);
    }
    const char *name = unknown >= 0 ? analysis->machine->gpus[unknown].info.name : "";
    if (rates == 0 && !p2p_run_fact(analysis->run, P2P_FACT_STOPPED)) {
        p2p_finding *finding = p2p_add_finding(
            findings, P2P_WARN, P2P_NODE,
            "the text has no rate of a transfer of 1 MiB or more; add the output of nvbandwidth");
        P2P_TEXT(finding->advice, "Import it together with the output of nvbandwidth or "
                                  "p2pBandwidthLatencyTest, or run p2pbench on the machine");
    } else if (rates > 0 && *name) {
        p2p_add_finding(findings, P2P_WARN, P2P_NODE,
                        "p2pbench does not know what a %s should reach; give floors with --limits",
                        name);
    } else if (rates > 0 && (unknown >= 0 || analysis->gpu_count == 0)) {
        p2p_add_finding(
            findings, P2P_WARN, P2P_NODE,
            "the text does not name the GPUs; add the output of nvidia-smi -L, or give --limits");
    } else if (rates > 0 && held == 0) {
        p2p_add_finding(findings, P2P_WARN, P2P_NODE,
                        "no rate is known for this collective here; add the output of nvbandwidth, "
                        "or give --limits");
    }
}

const p2p_rule p2p_rule_no_reference = {
    .name = "no-reference",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 395,
    .cause =
        "The text lacks what a pass rests on: a machine that is evenly slow would look the same",
    .advice = "Import the tool's whole output with that of nvidia-smi -L and nvidia-smi topo -m, "
              "or give your own floors with --limits",
    .check = check,
};
