/* What a ticket needs to know of each GPU: its identity, its links, and what is wrong with them. */
#include "compare/positions.h"
#include "report/run_tables.h"
#include "verdict/ranking.h"

#include <inttypes.h>
#include <string.h>

/* The most severe failure or warning that names the GPU, or NULL. */
static const p2p_finding *finding_about(const p2p_run *run, int slot)
{
    p2p_label name = p2p_gpu_label(&run->machine, slot);
    for (const p2p_finding *f = run->findings; f && f < run->findings + run->finding_count; f++)
        if (f->severity != P2P_INFO && p2p_finding_names(f, name.text))
            return f;
    return NULL;
}

static bool is_failure(const p2p_finding *finding)
{
    return finding && p2p_verdict_is_failure(p2p_finding_verdict(finding));
}

static int64_t rise_of(const p2p_nvlink *link, int counter)
{
    int64_t before = link->before.counters[counter], after = link->after.counters[counter];
    return before >= 0 && after > before ? after - before : 0;
}

/* "2 recoveries, 140 CRC errors" */
static p2p_phrase errors_of(const p2p_nvlink *link)
{
    p2p_phrase text = {""};
    for (int counter = 0; counter < P2P_NVLINK_COUNTER_COUNT; counter++)
        if (rise_of(link, counter) > 0)
            P2P_TEXT_ADD(text.text, ", ", "%" PRId64 " %s", rise_of(link, counter),
                         p2p_nvlink_counter_names[counter]);
    return text;
}

static bool has_errors(const p2p_nvlink *link)
{
    return errors_of(link).text[0] != '\0';
}

static void put_gpu(p2p_table *table, const p2p_run *run, int slot, const p2p_finding *finding)
{
    const p2p_gpu *gpu = &run->machine.gpus[slot];
    p2p_label nvlinks = {""}, pcie = {""};
    if (gpu->nvlinks_total > 0 && gpu->nvlinks_active >= 0)
        P2P_TEXT(nvlinks.text, "%d of %d", gpu->nvlinks_active, gpu->nvlinks_total);
    if (gpu->pcie_gen > 0 && gpu->pcie_width > 0)
        P2P_TEXT(pcie.text, "Gen%d x%d", gpu->pcie_gen, gpu->pcie_width);
    p2p_put(table, p2p_text_cell(p2p_gpu_label(&run->machine, slot).text));
    p2p_put(table, p2p_text_cell(gpu->info.pci));
    p2p_put(table, p2p_text_cell(gpu->serial));
    p2p_put(table, p2p_integer_cell(gpu->module_id));
    p2p_put(table, p2p_text_cell(gpu->vbios));
    p2p_put(table, p2p_text_cell(pcie.text));
    p2p_put(table, p2p_text_cell(nvlinks.text));
    p2p_put(table, p2p_text_cell(p2p_gpu_nvlink_list(gpu, p2p_nvlink_was_down).text));
    p2p_put(table, p2p_text_cell(p2p_gpu_nvlink_list(gpu, has_errors).text));
    p2p_put(table,
            p2p_text_cell(gpu->state == P2P_GPU_USED ? "" : p2p_gpu_state_names[gpu->state]));
    if (!finding)
        p2p_put(table, p2p_text_cell(NULL));
    else
        p2p_put_text(table, "%s: %s on %s", is_failure(finding) ? "FAULT" : "warning",
                     finding->kind, finding->subject);
    if (is_failure(finding))
        p2p_put_case_result(table, P2P_CASE_FAILED, finding->evidence);
    else if (gpu->state != P2P_GPU_USED)
        p2p_put_case_result(table, P2P_CASE_SKIPPED, gpu->reason);
}

/* A card without a bridge has all its links down, and its line in the table of GPUs says so. */
static bool is_worth_a_line(const p2p_gpu *gpu, const p2p_nvlink *link)
{
    return has_errors(link) || p2p_nvlink_dropped(link) ||
           (p2p_nvlink_was_down(link) && gpu->nvlinks_active > 0);
}

static void add_faulty_nvlinks(p2p_document *doc, const p2p_machine *machine, unsigned formats)
{
    static const p2p_heading headings[] = {{.name = "gpu"},      {.name = "link"},
                                           {.name = "state"},    {.name = "far end"},
                                           {.name = "its link"}, {.name = "errors during the run"}};
    p2p_table *table =
        p2p_document_add(doc, "faulty_nvlinks", "NVLinks that are down or had errors", headings,
                         P2P_COUNT(headings), formats);
    for (int slot = 0; slot < (int)machine->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        for (const p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count;
             link++) {
            if (!is_worth_a_line(gpu, link))
                continue;
            p2p_put(table, p2p_text_cell(p2p_gpu_label(machine, slot).text));
            p2p_put(table, p2p_integer_cell(link->number));
            p2p_put(table, p2p_text_cell(p2p_nvlink_dropped(link)
                                             ? "dropped"
                                             : p2p_nvlink_state_names[link->before.state]));
            p2p_put_text(table, "%s%s%s", p2p_remote_names[link->remote],
                         link->remote_pci[0] ? " " : "", link->remote_pci);
            p2p_put(table, p2p_integer_cell(link->remote_link));
            p2p_put(table, p2p_text_cell(errors_of(link).text));
        }
    }
}

void p2p_add_gpus(p2p_document *doc, const p2p_run *run, bool all, unsigned formats)
{
    static const p2p_heading headings[] = {
        {"gpu", .key = true},    {.name = "pci"},   {.name = "serial"},  {.name = "module"},
        {.name = "vbios"},       {.name = "pcie"},  {.name = "nvlinks"}, {.name = "down"},
        {.name = "with errors"}, {.name = "state"}, {.name = "finding"}};
    bool every = all && (run->machine.gpu_count <= P2P_MATRIX_MAX_GPUS || formats & P2P_IN_JUNIT);
    p2p_table *table = p2p_document_add(doc, "gpus", every ? "GPUs" : "GPUs that the findings name",
                                        headings, P2P_COUNT(headings), formats);
    for (int slot = 0; slot < (int)run->machine.gpu_count; slot++) {
        const p2p_finding *finding = finding_about(run, slot);
        if (every || finding)
            put_gpu(table, run, slot, finding);
    }
    if (all)
        add_faulty_nvlinks(doc, &run->machine, formats & P2P_FOR_PEOPLE);
}

static void add_nvlink_metrics(p2p_document *doc, const p2p_machine *machine)
{
    static const p2p_heading headings[] = {
        {"gpu", .key = true},
        {"link", .key = true},
        {"up", .metric = "nvlink_up", .help = "1 if the NVLink was up before and after the run"},
        {"errors", .metric = "nvlink_errors",
         .help = "What all its error counters rose by during the run"}};
    p2p_table *table =
        p2p_document_add(doc, "nvlinks", NULL, headings, P2P_COUNT(headings), P2P_IN_PROMETHEUS);
    for (int slot = 0; slot < (int)machine->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        for (const p2p_nvlink *link = gpu->nvlinks; link < gpu->nvlinks + gpu->nvlink_count;
             link++) {
            int64_t errors = P2P_UNKNOWN;
            for (int counter = 0; counter < P2P_NVLINK_COUNTER_COUNT; counter++)
                if (link->after.counters[counter] >= 0)
                    errors = P2P_MAX(errors, 0) + rise_of(link, counter);
            p2p_put(table, p2p_text_cell(p2p_gpu_label(machine, slot).text));
            p2p_put(table, p2p_integer_cell(link->number));
            p2p_put(table, p2p_flag_cell(link->before.state == P2P_NVLINK_UNKNOWN
                                             ? P2P_UNKNOWN
                                             : !p2p_nvlink_was_down(link)));
            p2p_put(table, p2p_integer_cell(errors));
        }
    }
}

void p2p_add_gpu_metrics(p2p_document *doc, const p2p_run *run)
{
    static const p2p_heading headings[] = {
        {"gpu", .key = true},
        {"pci", .key = true},
        {"serial", .key = true},
        {"module", .key = true},
        {"faulty", .metric = "gpu_faulty", .help = "1 if a failing finding names the GPU"},
        {"nvlinks", .metric = "gpu_nvlinks_active", .help = "NVLinks that were up at the start"}};
    p2p_table *table =
        p2p_document_add(doc, "gpus", NULL, headings, P2P_COUNT(headings), P2P_IN_PROMETHEUS);
    for (int slot = 0; slot < (int)run->machine.gpu_count; slot++) {
        const p2p_gpu *gpu = &run->machine.gpus[slot];
        p2p_put(table, p2p_text_cell(p2p_gpu_label(&run->machine, slot).text));
        p2p_put(table, p2p_text_cell(gpu->info.pci));
        p2p_put(table, p2p_text_cell(gpu->serial));
        p2p_put(table, p2p_integer_cell(gpu->module_id));
        p2p_put(table, p2p_flag_cell(is_failure(finding_about(run, slot))));
        p2p_put(table, p2p_integer_cell(gpu->nvlinks_active));
    }
    add_nvlink_metrics(doc, &run->machine);
}
