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

/* What the import's results amount to. */
typedef struct evidence {
    bool limited;    /* a line of --limits applies to one of them */
    int unknown;     /* the slot of a GPU with results that is no known product, or -1 */
    bool plain_rate; /* of a single transfer */
    bool peer_rate;  /* the same, between GPUs */
    bool collective; /* of any size */
    bool large,
        expected; /* a collective that is large enough to judge; one with an expected rate */
} evidence;

static evidence survey(const p2p_analysis *analysis)
{
    evidence found = {.unknown = P2P_UNKNOWN};
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        const p2p_row *row = graded->row;
        if (!p2p_row_is_measured(row))
            continue;
        found.limited |= has_limit(analysis, graded);
        found.unknown = found.unknown >= 0 ? found.unknown : unknown_gpu(analysis, graded);
        if (row->test->op->collective) {
            found.collective = true;
            found.large |= (double)row->bytes >= p2p_thresholds.large_collective_bytes;
            found.expected |= row->expected > 0;
        } else if (p2p_row_shows_rate(row)) {
            found.plain_rate = true;
            found.peer_rate |= p2p_is_between_gpus(graded);
        }
    }
    return found;
}

/* What the text lacks and how to supply it, or "". */
static p2p_phrase what_is_missing(const p2p_analysis *analysis, const evidence *found)
{
    p2p_phrase text = {""};
    const char *name = found->unknown >= 0 ? analysis->machine->gpus[found->unknown].info.name : "";
    if (!found->plain_rate && !found->large) {
        if (!p2p_run_fact(analysis->run, P2P_FACT_STOPPED))
            P2P_TEXT(
                text.text, "%s",
                found->collective
                    ? "the collectives are too small to judge; run nccl-tests with -e 1G"
                    : "the text has no rate that can be judged; add the output of nvbandwidth");
    } else if (*name) {
        P2P_TEXT(text.text,
                 "p2pbench does not know what a %s should reach; give floors with --limits", name);
    } else if (found->unknown >= 0 || analysis->gpu_count == 0) {
        P2P_TEXT(
            text.text,
            "the text does not name the GPUs; add the output of nvidia-smi -L, or give --limits");
    } else if (found->large && !found->expected && analysis->machine->host_count > 1) {
        P2P_TEXT(text.text,
                 "the text does not say what the network should reach; give floors with --limits");
    } else if (found->large && !found->expected && !found->peer_rate) {
        P2P_TEXT(text.text, "no rate is known for a collective over these links; add the output of "
                            "nvbandwidth, or give --limits");
    }
    return text;
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    if (analysis->run->source != P2P_SOURCE_IMPORTED)
        return;
    evidence found = survey(analysis);
    p2p_phrase missing = what_is_missing(analysis, &found);
    if (!found.limited && missing.text[0])
        p2p_add_finding(findings, P2P_WARN, P2P_NODE, "%s", missing.text);
}

const p2p_rule p2p_rule_no_reference = {
    .name = "no-reference",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 395,
    .cause =
        "The text lacks what a pass rests on: a machine that is evenly slow would look the same",
    .advice = "Import it again with what the evidence names, or run p2pbench on the machine",
    .check = check,
};
