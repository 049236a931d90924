/* What the verdict could not check: unknown is never fine, and never a fault. */
#include "verdict/inquiry.h"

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

static void note_gpu(const p2p_inquiry *inquiry, int slot, gaps *list)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    const p2p_gpu_view *view = &inquiry->gpus[slot];
    bool has_nvlink = view->siblings > 1 && (!view->product || view->product->nvlinks > 0);
    note_gap(list, has_nvlink && view->nvlinks < 0, "the number of active NVLinks");
    note_gap(list, view->pcie_inferred && !view->c2c,
             "the PCIe generation and width (so PCIe rates that are all low may pass)");
    note_gap(list, gpu->before.pcie_replays < 0 && gpu->before.nvlink_errors < 0, "error counters");
    note_gap(list, gpu->throttle < 0, "throttling");
    note_gap(list, gpu->other_processes < 0, "other processes");
    note_gap(list, gpu->confidential == 1, "speed under confidential computing");
    note_gap(list, !view->product, "what this model of GPU should have");
}

static void note_row(const p2p_inquiry *inquiry, const p2p_row_view *view, gaps *list)
{
    const p2p_row *row = view->row;
    if (view->lane == P2P_ROUTE_NONE || row->series != P2P_SERIES_NONE ||
        !p2p_test_tells_direction(row->test))
        return;
    note_gap(list, !p2p_view_shows_rate(view), "the speed of transfers under 1 MiB");
    if (!p2p_view_is_pair(view))
        return;
    const p2p_gpu *gpu = &inquiry->machine->gpus[view->src];
    note_gap(list, row->path == P2P_PATH_UNKNOWN, "the topology (inferred from the figures)");
    note_gap(list,
             view->lane == P2P_ROUTE_UNKNOWN ||
                 (view->lane == P2P_ROUTE_NVLINK && isnan(view->nominal_gbs)),
             "peer rates against their links");
    note_gap(list, view->lane >= P2P_ROUTE_PCIE && !gpu->iommu[0], "the IOMMU mode");
    note_gap(list, view->lane == P2P_ROUTE_PCIE_SWITCH && gpu->acs < 0, "ACS");
}

void p2p_check_blind_spots(p2p_inquiry *inquiry)
{
    gaps list = {""};
    if (inquiry->row_count == 0)
        return;
    note_gap(&list, inquiry->run->source == P2P_SOURCE_IMPORTED, "data integrity");
    for (size_t i = 0; i < inquiry->row_count; i++)
        note_row(inquiry, &inquiry->rows[i], &list);
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (inquiry->machine->gpus[slot].state == P2P_GPU_USED && !inquiry->gpus[slot].repeated)
            note_gpu(inquiry, slot, &list);
    if (list.text[0])
        p2p_add_finding(inquiry, P2P_FINDING_UNCHECKED, P2P_INFO, P2P_NODE, "could not check %s",
                        list.text);
}
