/* What the output of a run and of `topo` both say about the machine. */
#include "report/run_tables.h"

#include <string.h>

#define MAX_LINK_KINDS 16

const char *p2p_machine_title(p2p_document *doc, const p2p_machine *machine)
{
    const char *model = NULL;
    size_t used = 0;
    for (size_t i = 0; i < machine->gpu_count; i++) {
        const p2p_gpu *gpu = &machine->gpus[i];
        if (gpu->state != P2P_GPU_USED)
            continue;
        model = !model || strcmp(model, gpu->info.name) == 0 ? gpu->info.name : "mixed GPUs";
        used++;
    }
    const char *title =
        model ? p2p_document_text(doc, "%zu x %s", used, *model ? model : "GPU") : "no usable GPU";
    if (used < machine->gpu_count)
        title = p2p_document_text(doc, "%s (%zu left out)", title, machine->gpu_count - used);
    if (machine->host_count == 0)
        return title;
    const p2p_host *host = &machine->hosts[0];
    if (machine->host_count > 1)
        return p2p_document_text(doc, "%zu hosts: %s", machine->host_count, title);
    return p2p_document_text(doc, "%s%s%s%s%s", host->name, *host->name ? ": " : "", title,
                             *host->driver ? ", driver " : "", host->driver);
}

static bool has_same_reason(const p2p_gpu *a, const p2p_gpu *b)
{
    return a->state == b->state && strcmp(a->reason, b->reason) == 0;
}

static void note_left_out_group(p2p_table *table, const p2p_machine *machine, const p2p_gpu *first)
{
    const char *names = "";
    size_t count = 0;
    for (const p2p_gpu *gpu = first; gpu < machine->gpus + machine->gpu_count; gpu++)
        if (has_same_reason(gpu, first) && count++ < P2P_MATRIX_MAX_GPUS)
            names = p2p_document_text(table->document, "%s%s%s", names, *names ? ", " : "",
                                      p2p_endpoint_full_label(machine, p2p_gpu_endpoint(gpu)).text);
    p2p_put_note(table, "%s%s %s left out (%s): %s", names,
                 count > P2P_MATRIX_MAX_GPUS ? " and others" : "", count > 1 ? "are" : "is",
                 p2p_gpu_state_names[first->state], first->reason);
}

void p2p_note_left_out(p2p_table *table, const p2p_machine *machine)
{
    for (size_t slot = 0; table && slot < machine->gpu_count; slot++) {
        const p2p_gpu *gpu = &machine->gpus[slot], *first = machine->gpus;
        while (!has_same_reason(first, gpu))
            first++;
        if (gpu == first && gpu->state != P2P_GPU_USED)
            note_left_out_group(table, machine, gpu);
    }
}

/* What to know about how the figures were taken. */
void p2p_add_remarks(p2p_document *doc, const p2p_run *run, unsigned formats)
{
    static const char *const facts[][2] = {{P2P_FACT_BUDGET, "Budget"},
                                           {P2P_FACT_STOPPED, "Stopped"}};
    p2p_table *table = p2p_document_add(doc, "remarks", "Remarks", NULL, 0, formats);
    p2p_note_left_out(table, &run->machine);
    for (size_t i = 0; i < P2P_COUNT(facts); i++)
        if (p2p_run_fact(run, facts[i][0]))
            p2p_put_note(table, "%s: %s", facts[i][1], p2p_run_fact(run, facts[i][0]));
}

const char *p2p_gpu_heading(p2p_document *doc, const p2p_machine *machine, int slot, bool of_line)
{
    if (slot < 0)
        return "?";
    p2p_label name = p2p_gpu_label(machine, slot);
    if (machine->host_count < 2)
        return p2p_document_text(doc, "%s", name.text);
    return p2p_document_text(doc, "#%d%s%s", slot, of_line ? " " : "", of_line ? name.text : "");
}

/* As `nvidia-smi topo -m` would have it, but a pair without peer access says so. */
p2p_label p2p_link_label(const p2p_link *link)
{
    p2p_label label;
    if (p2p_path_is_nvlink(link->path) && link->nvlinks > 0)
        P2P_TEXT(label.text, "%s%d", link->path == P2P_PATH_NVSWITCH ? "NVS" : "NV", link->nvlinks);
    else if (link->path == P2P_PATH_PCIE && link->distance != P2P_DISTANCE_UNKNOWN)
        P2P_TEXT(label.text, "%s", p2p_distance_names[link->distance]);
    else
        P2P_TEXT(label.text, "%s", p2p_path_names[link->path]);
    return label;
}

typedef struct link_kind {
    const p2p_link *link; /* the first of its kind */
    int64_t pairs;
} link_kind;

static bool is_same_kind(const p2p_link *a, const p2p_link *b)
{
    return a->path == b->path && a->nvlinks == b->nvlinks && a->access == b->access &&
           a->atomics == b->atomics && a->performance_rank == b->performance_rank &&
           (a->path != P2P_PATH_PCIE || a->distance == b->distance) &&
           strcmp(a->reason, b->reason) == 0;
}

static const char *meaning_of(const p2p_link *link)
{
    static const char *const distances[] = {[P2P_DISTANCE_UNKNOWN] = "PCIe",
                                            [P2P_DISTANCE_PIX] = "PCIe, through one switch",
                                            [P2P_DISTANCE_PXB] = "PCIe, through several switches",
                                            [P2P_DISTANCE_PHB] = "PCIe, through a host bridge",
                                            [P2P_DISTANCE_NODE] = "PCIe, between host bridges",
                                            [P2P_DISTANCE_SYS] = "PCIe, between NUMA nodes"};
    switch (link->path) {
    case P2P_PATH_NVLINK:
        return "direct NVLinks";
    case P2P_PATH_NVSWITCH:
        return "NVLinks through NVSwitch";
    case P2P_PATH_PCIE:
        return distances[link->distance];
    case P2P_PATH_STAGED:
        return "copies pass through the host";
    default:
        return "";
    }
}

static size_t list_slots(const p2p_machine *machine, int *slots)
{
    size_t count = 0;
    for (size_t slot = 0; slot < machine->gpu_count && machine->links; slot++)
        if (machine->gpus[slot].state == P2P_GPU_USED)
            slots[count++] = (int)slot;
    return count;
}

p2p_label p2p_machine_paths(const p2p_machine *machine)
{
    static const struct {
        p2p_path path;
        const char *name;
    } direct[] = {
        {P2P_PATH_NVSWITCH, "NVSwitch"}, {P2P_PATH_NVLINK, "NVLink"}, {P2P_PATH_PCIE, "PCIe"}};
    int slots[P2P_MAX_GPUS];
    size_t count = list_slots(machine, slots);
    unsigned paths = 0;
    for (size_t a = 0; a < count; a++)
        for (size_t b = 0; b < a; b++)
            paths |= 1U << p2p_machine_link(machine, slots[a], slots[b])->path;
    p2p_label text = {""};
    for (size_t i = 0; i < P2P_COUNT(direct); i++)
        if (paths & (1U << direct[i].path))
            P2P_TEXT_ADD(text.text, " and ", "%s", direct[i].name);
    return text;
}

static void put_link_kind(p2p_table *table, const link_kind *kind)
{
    const p2p_link *link = kind->link;
    p2p_put(table, p2p_text_cell(p2p_link_label(link).text));
    p2p_put(table, p2p_integer_cell(kind->pairs));
    p2p_put(table, p2p_text_cell(p2p_path_names[link->path]));
    p2p_put_known(table, p2p_flag_cell(link->access));
    p2p_put_known(table, p2p_flag_cell(link->atomics));
    p2p_put_known(table, p2p_integer_cell(link->performance_rank));
    p2p_put_text(table, "%s%s%s", meaning_of(link), *link->reason ? ": " : "", link->reason);
}

typedef struct link_kinds {
    link_kind kinds[MAX_LINK_KINDS];
    size_t count, others;
} link_kinds;

static void count_link(link_kinds *c, const p2p_link *link)
{
    size_t k = 0;
    while (k < c->count && !is_same_kind(c->kinds[k].link, link))
        k++;
    if (k == c->count && c->count < MAX_LINK_KINDS)
        c->kinds[c->count++] = (link_kind){link, 0};
    if (k < c->count)
        c->kinds[k].pairs++;
    else
        c->others++;
}

static void add_link_kinds(p2p_document *doc, const link_kinds *c, unsigned formats)
{
    static const p2p_heading headings[] = {
        {.name = "link"},    {.name = "pairs"}, {.name = "path"},   {.name = "access"},
        {.name = "atomics"}, {.name = "rank"},  {.name = "meaning"}};
    p2p_table *table = p2p_document_add(doc, "link_kinds", "Kinds of link, over ordered pairs",
                                        headings, P2P_COUNT(headings), formats);
    for (size_t k = 0; k < c->count; k++)
        put_link_kind(table, &c->kinds[k]);
    if (c->others)
        p2p_put_note(table, "%zu pairs are of other kinds; `--format json` has each.", c->others);
}

static void add_link_matrix(p2p_document *doc, const p2p_machine *machine, const int *slots,
                            size_t count, unsigned formats)
{
    p2p_heading headings[1 + P2P_MATRIX_MAX_GPUS] = {{.name = "from \\ to"}};
    for (size_t i = 0; i < count; i++)
        headings[1 + i] =
            (p2p_heading){p2p_gpu_heading(doc, machine, slots[i], false), .right = true};
    p2p_table *table = p2p_document_add(doc, "matrix", "Links", headings, 1 + count, formats);
    for (size_t a = 0; a < count; a++) {
        p2p_put(table, p2p_text_cell(p2p_gpu_heading(doc, machine, slots[a], true)));
        for (size_t b = 0; b < count; b++) {
            p2p_label link = p2p_link_label(p2p_machine_link(machine, slots[a], slots[b]));
            p2p_put(table, p2p_text_cell(a == b ? "-" : link.text));
        }
    }
}

void p2p_add_links(p2p_document *doc, const p2p_machine *machine, bool brief, unsigned formats)
{
    int slots[P2P_MAX_GPUS];
    size_t count = list_slots(machine, slots);
    link_kinds c = {0};
    for (size_t a = 0; a < count; a++)
        for (size_t b = 0; b < count; b++)
            if (a != b)
                count_link(&c, p2p_machine_link(machine, slots[a], slots[b]));
    if (c.count == 0 || (brief && c.count == 1 && c.kinds[0].link->path == P2P_PATH_UNKNOWN))
        return;
    if (count <= P2P_MATRIX_MAX_GPUS && (!brief || c.count > 1))
        add_link_matrix(doc, machine, slots, count, formats);
    add_link_kinds(doc, &c, formats);
}
