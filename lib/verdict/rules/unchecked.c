/* What the verdict could not check: unknown is never fine, and never a fault. */
#include "verdict/rule.h"

#include <math.h>
#include <string.h>

typedef struct gaps {
    char text[sizeof((p2p_finding *)0)->evidence];
} gaps;

static void note_gap(gaps *list, bool missing, const char *what)
{
    if (missing && !strstr(list->text, what))
        P2P_TEXT_ADD(list->text, ", ", "%s", what);
}

static void note_gpu(const p2p_analysis *analysis, int slot, gaps *list)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    const p2p_gpu_facts *facts = &analysis->gpus[slot];
    bool has_nvlink = facts->siblings > 1 && (!facts->product || facts->product->nvlinks > 0);
    note_gap(list, has_nvlink && facts->nvlinks < 0, "the number of active NVLinks");
    note_gap(list, facts->pcie_inferred && !facts->c2c,
             "the PCIe generation and width (so PCIe rates that are all low may pass)");
    note_gap(list, gpu->before.pcie_replays < 0 && gpu->before.nvlink_errors < 0, "error counters");
    note_gap(list, gpu->throttle < 0, "throttling");
    note_gap(list, gpu->other_processes < 0, "other processes");
    note_gap(list, gpu->confidential == 1, "speed under confidential computing");
    note_gap(list, !facts->product, "what this model of GPU should have");
}

static void note_row(const p2p_analysis *analysis, const p2p_graded_row *graded, gaps *list)
{
    const p2p_row *row = graded->row;
    if (graded->route_class == P2P_ROUTE_NONE || row->series != P2P_SERIES_NONE ||
        !p2p_test_tells_direction(row->test))
        return;
    note_gap(list, !p2p_row_shows_rate(graded->row), "the speed of transfers under 1 MiB");
    if (!p2p_is_between_gpus(graded))
        return;
    const p2p_gpu *gpu = &analysis->machine->gpus[graded->src];
    note_gap(list, row->path == P2P_PATH_UNKNOWN, "the topology (inferred from the figures)");
    note_gap(list,
             graded->route_class == P2P_ROUTE_UNKNOWN ||
                 (graded->route_class == P2P_ROUTE_NVLINK && isnan(graded->nominal_gbs)),
             "peer rates against their links");
    note_gap(list, p2p_takes_route(graded, P2P_ROUTES_PCIE_PEER) && !gpu->iommu[0],
             "the IOMMU mode");
    note_gap(list, graded->route_class == P2P_ROUTE_PCIE_SWITCH && gpu->acs < 0, "ACS");
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    gaps list = {""};
    if (analysis->row_count == 0)
        return;
    note_gap(&list, analysis->run->source == P2P_SOURCE_IMPORTED, "data integrity");
    for (size_t i = 0; i < analysis->row_count; i++)
        note_row(analysis, &analysis->rows[i], &list);
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->machine->gpus[slot].state == P2P_GPU_USED && !analysis->gpus[slot].repeated)
            note_gpu(analysis, slot, &list);
    if (list.text[0])
        p2p_add_finding(findings, P2P_INFO, P2P_NODE, "could not check %s", list.text);
}

const p2p_rule p2p_rule_unchecked = {
    .name = "unchecked",
    .verdict = P2P_VERDICT_PASS,
    .priority = 280,
    .cause = "The run does not hold this evidence",
    .advice = "Run p2pbench with its default sizes on the machine itself, where NVML can be read, "
              "or set your own floors with --limits",
    .check = check,
};
