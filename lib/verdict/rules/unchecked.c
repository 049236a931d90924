/* What the verdict could not check: unknown is never fine, and never a fault. */
#include "verdict/rule.h"

#include <math.h>
#include <string.h>

#define MAX_GAPS 48

typedef struct gaps {
    const char *names[MAX_GAPS];
    size_t count;
} gaps;

static void note_gap(gaps *list, bool missing, const char *name)
{
    for (size_t i = 0; i < list->count && missing; i++)
        missing = strcmp(list->names[i], name) != 0;
    if (missing && list->count < MAX_GAPS)
        list->names[list->count++] = name;
}

static bool lacks_error_rates(const p2p_gpu *gpu)
{
    for (const p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++)
        if (link->before.state == P2P_NVLINK_UP && isnan(link->after.effective_ber))
            return true;
    return gpu->nvlink_count == 0;
}

static bool lacks_link_states(const p2p_gpu *gpu)
{
    for (const p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count; link++)
        if (link->after.state == P2P_NVLINK_UNKNOWN)
            return true;
    return gpu->nvlink_count == 0;
}

/* A value counts as checked only if it was read after the run too. */
static void note_nvlinks(const p2p_gpu *gpu, const p2p_gpu_facts *facts, gaps *list)
{
    note_gap(list, facts->nvlinks < 0, "the number of active NVLinks");
    note_gap(list, lacks_link_states(gpu), "the state of each NVLink");
    if (gpu->nvlinks_active == 0)
        return;
    note_gap(list, gpu->after.nvlink_errors < 0, "NVLink error counters");
    bool nvlink5 = gpu->nvlink_version >= 5 || gpu->info.compute_capability / 10 == 10;
    note_gap(list, nvlink5 && lacks_error_rates(gpu), "NVLink bit error rates");
    /* Only Hopper and later register with the fabric manager. A mask of 0 is "not supported". */
    bool registers = gpu->before.fabric != P2P_FABRIC_NONE && gpu->nvlinks_to_switch != 0 &&
                     (gpu->info.compute_capability >= 90 || gpu->info.compute_capability < 0);
    note_gap(list, registers && gpu->after.fabric_health <= 0, "fabric health");
}

static void note_health(const p2p_gpu *gpu, gaps *list)
{
    note_gap(list, gpu->ecc == P2P_ECC_OFF, "ECC errors (ECC is off)");
    bool counts_errors = gpu->ecc != P2P_ECC_NONE && gpu->ecc != P2P_ECC_OFF;
    note_gap(list, counts_errors && gpu->after.ecc_uncorrected < 0, "ECC errors");
    note_gap(list, gpu->ecc != P2P_ECC_NONE && gpu->after.remap_pending < 0, "row remapping");
    note_gap(list, gpu->after.recovery == P2P_RECOVERY_UNKNOWN, "the recovery action");
    note_gap(list, !gpu->xids_watched, "Xid events");
    note_gap(list, gpu->c2c != 1 && gpu->after.pcie_replays < 0, "PCIe replays");
    note_gap(list, gpu->bar1_bytes < 0, "BAR1");
}

/* A card without ECC has no InfoROM either, which is where these are kept. */
static void note_identity(const p2p_gpu *gpu, const p2p_host *host, gaps *list)
{
    note_gap(list, gpu->ecc != P2P_ECC_NONE && !gpu->serial[0], "serial numbers");
    note_gap(list, gpu->ecc != P2P_ECC_NONE && !gpu->part_number[0], "part numbers");
    note_gap(list, gpu->nvlinks_to_switch > 0 && gpu->module_id < 0, "module ids");
    note_gap(list, !gpu->vbios[0], "the VBIOS");
    note_gap(list, !host->kernel[0], "the kernel");
    note_gap(list, !host->bios[0], "the BIOS");
    note_gap(list, !host->board[0], "the board");
}

static void note_gpu(const p2p_analysis *analysis, int slot, gaps *list)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    const p2p_gpu_facts *facts = &analysis->gpus[slot];
    bool has_nvlink = facts->siblings > 1 && (!facts->product || facts->product->nvlinks > 0);
    if (has_nvlink || gpu->nvlinks_active > 0)
        note_nvlinks(gpu, facts, list);
    note_gap(list, facts->pcie_inferred && !facts->c2c,
             "the PCIe generation and width (so PCIe rates that are all low may pass)");
    note_health(gpu, list);
    note_gap(list, gpu->throttle < 0, "throttling");
    note_gap(list, gpu->other_processes < 0, "other processes");
    note_gap(list, gpu->confidential == 1, "speed under confidential computing");
    note_gap(list, !facts->product, "what this model of GPU should have");
    note_identity(gpu, &analysis->machine->hosts[gpu->host], list);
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
    gaps list = {0};
    if (analysis->row_count == 0)
        return;
    note_gap(&list, analysis->run->source == P2P_SOURCE_IMPORTED, "data integrity");
    for (size_t i = 0; i < analysis->row_count; i++)
        note_row(analysis, &analysis->rows[i], &list);
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (analysis->machine->gpus[slot].state == P2P_GPU_USED && !analysis->gpus[slot].repeated)
            note_gpu(analysis, slot, &list);
    /* A list that is too long for one finding goes on in another. */
    p2p_finding *finding = NULL;
    for (size_t i = 0; i < list.count; i++) {
        size_t added = strlen(", ") + strlen(list.names[i]);
        if (finding && strlen(finding->evidence) + added < sizeof finding->evidence)
            P2P_TEXT_ADD(finding->evidence, ", ", "%s", list.names[i]);
        else
            finding =
                p2p_add_finding(findings, P2P_INFO, P2P_NODE, "could not check %s", list.names[i]);
    }
}

const p2p_rule p2p_rule_unchecked = {
    .name = "unchecked",
    .verdict = P2P_VERDICT_PASS,
    .priority = 280,
    .cause = "The run does not hold this evidence",
    .advice = "Run p2pbench with its default sizes on the machine itself, outside a virtual "
              "machine and with a recent driver, or check these by other means",
    .check = check,
};
