#include "report/topo.h"

#include "report/output.h"
#include "report/run_tables.h"

static void put_integer(p2p_table *table, int64_t integer)
{
    p2p_put_known(table, p2p_integer_cell(integer));
}

static void put_flag(p2p_table *table, int flag)
{
    p2p_put_known(table, p2p_flag_cell(flag));
}

static void put_word(p2p_table *table, const char *text)
{
    p2p_put_known(table, p2p_text_cell(text));
}

static void put_mebibytes(p2p_table *table, int64_t bytes)
{
    put_integer(table, bytes < 0 ? P2P_UNKNOWN : bytes / P2P_MIB);
}

/* "gen5 x16" */
static p2p_label pcie_label(int generation, int width)
{
    p2p_label label = {""};
    if (generation > 0 && width > 0)
        P2P_TEXT(label.text, "gen%d x%d", generation, width);
    return label;
}

static void put_identity(p2p_table *table, const p2p_gpu *gpu)
{
    put_word(table, gpu->info.name);
    put_word(table, gpu->info.pci);
    put_word(table, gpu->info.uuid);
    put_word(table, p2p_gpu_state_names[gpu->state]);
}

/* For what a product without ECC, and so without an InfoROM, does not have. */
static void put_if_it_has_ecc(p2p_table *table, const p2p_gpu *gpu, p2p_cell cell)
{
    bool absent = gpu->ecc == P2P_ECC_NONE && cell.kind == P2P_CELL_EMPTY;
    p2p_put_known(table, absent ? p2p_text_cell("-") : cell);
}

static void put_board(p2p_table *table, const p2p_gpu *gpu)
{
    put_if_it_has_ecc(table, gpu, p2p_text_cell(gpu->serial));
    put_integer(table, gpu->module_id);
    put_if_it_has_ecc(table, gpu, p2p_text_cell(gpu->part_number));
    put_word(table, gpu->vbios);
    put_mebibytes(table, gpu->bar1_bytes);
}

static void put_health(p2p_table *table, const p2p_gpu *gpu)
{
    const p2p_health *health = &gpu->before;
    put_word(table, p2p_ecc_mode_names[gpu->ecc]);
    put_if_it_has_ecc(table, gpu, p2p_integer_cell(health->ecc_corrected));
    put_if_it_has_ecc(table, gpu, p2p_integer_cell(health->ecc_uncorrected));
    put_if_it_has_ecc(table, gpu, p2p_flag_cell(health->remap_pending));
    put_if_it_has_ecc(table, gpu, p2p_flag_cell(health->remap_failed));
    put_word(table, health->reset_required == 1 ? "reset" : p2p_recovery_names[health->recovery]);
    p2p_phrase faults = p2p_fabric_health_faults(health->fabric_health);
    put_word(table, faults.text[0] ? faults.text : p2p_fabric_state_names[health->fabric]);
}

static void put_properties(p2p_table *table, const p2p_gpu *gpu)
{
    if (gpu->info.compute_capability > 0)
        p2p_put_text(table, "sm_%d", gpu->info.compute_capability);
    else
        put_word(table, "");
    put_integer(table, gpu->info.sm_count);
    put_mebibytes(table, gpu->info.l2_bytes);
    put_mebibytes(table, gpu->info.total_bytes);
    p2p_put_known(table, p2p_real_cell(gpu->memory_gbs));
    put_integer(table, gpu->numa_node);
    put_word(table, gpu->cpus);
}

static void put_nvlink(p2p_table *table, const p2p_gpu *gpu)
{
    put_integer(table, gpu->nvlinks_active);
    put_integer(table, gpu->nvlinks_total);
    put_integer(table, gpu->nvlinks_to_switch);
    if (gpu->nvlinks_total == 0) {
        for (size_t c = 4; table && c < table->column_count; c++)
            put_word(table, "-");
        return;
    }
    put_integer(table, gpu->nvlink_version);
    p2p_put_known(table, p2p_real_cell(gpu->nvlink_gbs));
    put_integer(table, gpu->before.nvlink_errors);
    put_integer(table, gpu->before.nvlink_retries);
    p2p_label down = p2p_gpu_nvlink_list(gpu, p2p_nvlink_was_down);
    put_word(table, gpu->nvlink_count > 0 && !down.text[0] ? "none" : down.text);
    put_word(table, gpu->clique);
}

static void put_host_link(p2p_table *table, const p2p_gpu *gpu)
{
    bool c2c = gpu->c2c == 1;
    put_word(table, c2c ? "NVLink-C2C" : pcie_label(gpu->pcie_gen, gpu->pcie_width).text);
    put_word(table, c2c ? "-" : pcie_label(gpu->pcie_max_gen, gpu->pcie_max_width).text);
    put_word(table, c2c ? "-" : gpu->hop_pci);
    put_word(table, c2c ? "-" : pcie_label(gpu->hop_gen, gpu->hop_width).text);
    put_word(table, c2c ? "-" : pcie_label(gpu->hop_max_gen, gpu->hop_max_width).text);
    put_word(table, gpu->pci_root);
    put_integer(table, gpu->before.pcie_replays);
    put_word(table, gpu->iommu);
    put_flag(table, gpu->acs);
}

static void put_throttle(p2p_table *table, int64_t reasons)
{
    /* By bit, as NVML numbers its clock event reasons. */
    static const char *const names[] = {
        "idle",         "clock setting",   "power cap",       "slowdown",
        "sync boost",   "heat (software)", "heat (hardware)", "power brake",
        "display clock"};
    char text[200] = "";
    for (size_t bit = 0; bit < P2P_COUNT(names) && reasons > 0; bit++)
        if (reasons & (INT64_C(1) << bit))
            P2P_TEXT_ADD(text, ", ", "%s", names[bit]);
    put_word(table, reasons == 0 ? "none" : reasons > 0 && !*text ? "other" : text);
}

static void put_condition(p2p_table *table, const p2p_gpu *gpu)
{
    put_integer(table, gpu->other_processes);
    put_integer(table, gpu->utilization);
    put_throttle(table, gpu->throttle);
    put_flag(table, gpu->mig);
    put_flag(table, gpu->mps);
    put_flag(table, gpu->virtualized);
    put_flag(table, gpu->confidential);
    put_flag(table, gpu->host_atomics);
    put_flag(table, gpu->multicast);
}

#define MAX_COLUMNS 9

/* A table with a row for each GPU. */
typedef struct gpu_table {
    const char *title;
    void (*put)(p2p_table *table, const p2p_gpu *gpu);
    const char *columns[MAX_COLUMNS];
    const char *note;
} gpu_table;

static const gpu_table gpu_tables[] = {
    {"GPUs", put_identity, .columns = {"name", "PCI address", "UUID", "state"}},
    {"Boards", put_board, .columns = {"serial", "module", "part number", "VBIOS", "BAR1 MiB"}},
    {"Properties", put_properties,
     .columns = {"arch", "SMs", "L2 MiB", "memory MiB", "memory GB/s", "NUMA", "CPUs"}},
    {"NVLink", put_nvlink,
     .columns = {"active", "of", "to switch", "version", "GB/s each", "errors", "retries",
                 "links down", "clique"}},
    {"Host link", put_host_link,
     .columns = {"now", "at most", "slowest hop", "hop now", "hop at most", "root port", "replays",
                 "IOMMU", "ACS"},
     .note =
         "PCIe links are read idle here, when they may slow down; a run reads them under load."},
    {"Health", put_health,
     .columns = {"ECC", "corrected", "uncorrected", "remap pending", "remap failed",
                 "recovery action", "fabric"}},
    {"Condition", put_condition,
     .columns = {"other processes", "busy %", "throttling", "MIG", "MPS", "virtual", "confidential",
                 "host atomics", "multicast"}},
};

static void add_gpu_table(p2p_document *doc, const p2p_machine *machine, const gpu_table *v)
{
    p2p_heading headings[1 + MAX_COLUMNS] = {{.name = "gpu"}};
    size_t count = 0;
    for (; count < MAX_COLUMNS && v->columns[count]; count++)
        headings[1 + count].name = v->columns[count];
    p2p_table *table = p2p_document_add(doc, "view", v->title, headings, 1 + count, P2P_FOR_PEOPLE);
    for (size_t slot = 0; slot < machine->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot];
        put_word(table, p2p_endpoint_label(p2p_gpu_endpoint(gpu)).text);
        v->put(table, gpu);
    }
    if (v == gpu_tables)
        p2p_note_left_out(table, machine);
    if (v->note && machine->gpu_count > 0)
        p2p_put_note(table, "%s", v->note);
}

static void add_ports(p2p_document *doc, const p2p_machine *machine)
{
    static const p2p_heading headings[] = {
        {.name = "port"},   {.name = "of"},        {.name = "state"},
        {.name = "Gb/s"},   {.name = "layer"},     {.name = "PCI address"},
        {.name = "PCIe"},   {.name = "NUMA"},      {.name = "to nearest GPU"},
        {.name = "errors"}, {.name = "link downs"}};
    const p2p_host *host = machine->hosts;
    if (host->port_count == 0)
        return;
    p2p_table *table = p2p_document_add(doc, "view", "Network ports", headings, P2P_COUNT(headings),
                                        P2P_FOR_PEOPLE);
    for (const p2p_port *port = host->ports; port && port < host->ports + host->port_count;
         port++) {
        int slot = p2p_port_gpu(machine, 0, port);
        put_word(table, port->name);
        put_word(table, slot < 0 ? "-" : p2p_gpu_label(machine, slot).text);
        put_word(table, p2p_port_state_names[port->before.state]);
        p2p_cell gigabits = p2p_real_cell(8 * port->before.gbs);
        p2p_put_known(table, port->before.state == P2P_PORT_ACTIVE ? gigabits : p2p_text_cell("-"));
        put_word(table, port->link_layer);
        put_word(table, port->pci);
        put_word(table, pcie_label(port->pcie_gen, port->pcie_width).text);
        put_integer(table, port->numa_node);
        put_word(table, p2p_distance_names[port->distance]);
        put_integer(table, port->before.errors);
        put_integer(table, port->before.link_downs);
    }
}

p2p_status p2p_write_topo(FILE *out, const p2p_machine *machine, p2p_source source,
                          p2p_format format)
{
    const p2p_run run = {.source = source, .machine = *machine};
    p2p_document doc = {.name = "topo",
                        .notice = p2p_source_notice(run.source),
                        .host = machine->host_count ? machine->hosts[0].name : NULL,
                        .source = p2p_source_names[run.source]};
    doc.title = p2p_machine_title(&doc, machine);
    for (size_t v = 0; v < P2P_COUNT(gpu_tables); v++)
        add_gpu_table(&doc, machine, &gpu_tables[v]);
    add_ports(&doc, machine);
    p2p_add_links(&doc, machine, false, P2P_FOR_PEOPLE);
    p2p_document_add_csv_table(&doc, P2P_CSV_HOSTS, &run, P2P_IN_JSON);
    p2p_document_add_csv_table(&doc, P2P_CSV_DEVICES, &run, P2P_FOR_PROGRAMS);
    p2p_document_add_csv_table(&doc, P2P_CSV_LINKS, &run, P2P_IN_JSON);
    p2p_document_add_csv_table(&doc, P2P_CSV_NVLINKS, &run, P2P_IN_JSON);
    p2p_document_add_csv_table(&doc, P2P_CSV_PORTS, &run, P2P_IN_JSON);
    p2p_status status = p2p_document_write(out, &doc, format);
    p2p_document_free(&doc);
    return status;
}
