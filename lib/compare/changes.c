/* What differs between two runs other than their figures, under the names that their files use. */
#include "compare/steps.h"

#include "store/schema.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_CHANGES = 200
};

/* Facts that differ between any two runs, or say how a run went and not how it was set up. */
static const char *const ignored_facts[] = {"started_utc",
                                            P2P_FACT_FINISHED,
                                            "out",
                                            "format",
                                            "baseline",
                                            "tolerance",
                                            "strict",
                                            P2P_FACT_LABEL,
                                            P2P_FACT_FAIL_ON,
                                            P2P_FACT_MEASURE_SECONDS,
                                            P2P_FACT_BUDGET,
                                            NULL};
static const char *const host_columns[] = {"driver", "cpu", "kernel", "bios", "board", NULL};
/* Each GPU has its own, so all their changes make one entry. */
static const char *const unique_columns[] = {"uuid", "pci", "serial", "module_id", NULL};
static const char *const gpu_columns[] = {"name",
                                          "state",
                                          "uuid",
                                          "pci",
                                          "serial",
                                          "module_id",
                                          "part_number",
                                          "vbios",
                                          "bar1_bytes",
                                          "ecc",
                                          "ecc_uncorrected_lifetime",
                                          "remapped_rows_uncorrected",
                                          "retired_pages",
                                          "total_bytes",
                                          "memory_gbs",
                                          "mig",
                                          "mps",
                                          "virtualized",
                                          "confidential",
                                          "numa_node",
                                          "c2c",
                                          "nvlinks_active",
                                          "nvlink_version",
                                          "nvlink_gbs",
                                          "pcie_gen",
                                          "pcie_width",
                                          "hop_gen",
                                          "hop_width",
                                          "throttle",
                                          "other_processes",
                                          "fabric_ready",
                                          "iommu",
                                          "acs",
                                          NULL};
static const char *const link_columns[] = {"path",    "distance", "access",
                                           "atomics", "nvlinks",  NULL};

/* The same change of several subjects is one entry, and so are all those of a unique column. */
static p2p_status add_change(p2p_comparison *comparison, const char *what, const char *subject,
                             const char *before, const char *after)
{
    if (strcmp(before, after) == 0)
        return P2P_OK;
    p2p_change change = {.count = 1};
    P2P_TEXT(change.what.text, "%s", what);
    P2P_TEXT(change.before.text, "%s", before);
    P2P_TEXT(change.after.text, "%s", after);
    bool unique = p2p_name_index(unique_columns, what) != P2P_UNKNOWN;
    for (size_t i = 0; i < comparison->change_count; i++) {
        p2p_change *known = &comparison->changes[i];
        if (strcmp(known->what.text, change.what.text) == 0 &&
            (unique || (strcmp(known->before.text, change.before.text) == 0 &&
                        strcmp(known->after.text, change.after.text) == 0))) {
            known->count++;
            return P2P_OK;
        }
    }
    if (comparison->change_count == MAX_CHANGES)
        return P2P_OK;
    p2p_change *kept = P2P_APPEND(comparison->changes, comparison->change_count);
    if (!kept)
        return P2P_ERR_MEMORY;
    *kept = change;
    P2P_TEXT(kept->subject, "%s", subject);
    return P2P_OK;
}

static p2p_status compare_fact(p2p_comparison *comparison, const char *key)
{
    if (p2p_name_index(ignored_facts, key) != P2P_UNKNOWN || strstr(key, P2P_FACT_IMPORT_NOTE))
        return P2P_OK;
    const char *before = p2p_run_fact(comparison->old_run, key);
    const char *after = p2p_run_fact(comparison->new_run, key);
    if (!before != !after && strstr(key, "_version"))
        return P2P_OK; /* only one of the runs used that library */
    return add_change(comparison, key, "", before ? before : "", after ? after : "");
}

static p2p_status compare_facts(p2p_comparison *comparison)
{
    const p2p_run *old = comparison->old_run, *new = comparison->new_run;
    for (size_t i = 0; i < new->fact_count; i++)
        P2P_TRY(compare_fact(comparison, new->facts[i].key));
    for (size_t i = 0; i < old->fact_count; i++)
        if (!p2p_run_fact(new, old->facts[i].key))
            P2P_TRY(compare_fact(comparison, old->facts[i].key));
    return P2P_OK;
}

static void note_unrecorded(p2p_comparison *comparison, const char *name)
{
    p2p_phrase list, item;
    P2P_TEXT(list.text, " %s,", comparison->unrecorded);
    P2P_TEXT(item.text, " %s,", name);
    if (!strstr(list.text, item.text))
        P2P_TEXT_ADD(comparison->unrecorded, ", ", "%s", name);
}

/* A mask of reasons means nothing to a reader, and the run's own finding names them. */
static p2p_cell for_people(const char *name, p2p_cell cell)
{
    return strcmp(name, "throttle") == 0 && cell.kind == P2P_CELL_INTEGER
               ? p2p_flag_cell(cell.integer != 0)
               : cell;
}

/* Compares the named columns of two lines of one of a run's files. */
static p2p_status compare_lines(p2p_comparison *comparison, p2p_csv_table_id id,
                                const char *const *names, const char *subject, const void *old,
                                const void *new)
{
    for (size_t i = 0; i < p2p_csv_tables[id].column_count; i++) {
        const p2p_column *column = &p2p_csv_tables[id].columns[i];
        if (p2p_name_index(names, column->name) == P2P_UNKNOWN)
            continue;
        p2p_label scratch[4];
        p2p_cell before = p2p_column_get(column, old, &comparison->old_run->machine, &scratch[0]);
        p2p_cell after = p2p_column_get(column, new, &comparison->new_run->machine, &scratch[1]);
        if ((before.kind == P2P_CELL_EMPTY) != (after.kind == P2P_CELL_EMPTY))
            note_unrecorded(comparison, column->name);
        else
            P2P_TRY(add_change(comparison, column->name, subject,
                               p2p_cell_text(for_people(column->name, before), &scratch[2]),
                               p2p_cell_text(for_people(column->name, after), &scratch[3])));
    }
    return P2P_OK;
}

static p2p_status compare_hosts(p2p_comparison *comparison, const p2p_old_run *old)
{
    const p2p_machine *before = &old->run->machine, *after = &comparison->new_run->machine;
    for (size_t i = 0; i < before->host_count; i++) {
        if ((size_t)old->hosts[i] >= after->host_count)
            continue;
        p2p_host_line lines[] = {{.host = before->hosts[i]}, {.host = after->hosts[old->hosts[i]]}};
        P2P_TRY(compare_lines(comparison, P2P_CSV_HOSTS, host_columns,
                              after->host_count > 1 ? lines[1].host.name : "", &lines[0],
                              &lines[1]));
    }
    return P2P_OK;
}

static bool used_in_both(const p2p_old_run *old, const p2p_machine *after, int slot)
{
    return (size_t)old->gpus[slot] < after->gpu_count &&
           old->run->machine.gpus[slot].state == P2P_GPU_USED &&
           after->gpus[old->gpus[slot]].state == P2P_GPU_USED;
}

static p2p_status compare_gpu(p2p_comparison *comparison, const p2p_old_run *old, int slot)
{
    static const char *const state_only[] = {"state", NULL};
    const p2p_machine *before = &old->run->machine, *after = &comparison->new_run->machine;
    int partner = old->gpus[slot];
    if ((size_t)partner >= after->gpu_count)
        return add_change(comparison, "state", p2p_gpu_label(before, slot).text,
                          p2p_gpu_state_names[before->gpus[slot].state], "absent");
    p2p_device_line lines[] = {{.gpu = before->gpus[slot]}, {.gpu = after->gpus[partner]}};
    return compare_lines(comparison, P2P_CSV_DEVICES,
                         used_in_both(old, after, slot) ? gpu_columns : state_only,
                         p2p_gpu_label(after, partner).text, &lines[0], &lines[1]);
}

static p2p_status compare_links(p2p_comparison *comparison, const p2p_old_run *old, int slot)
{
    const p2p_machine *before = &old->run->machine, *after = &comparison->new_run->machine;
    if (!before->links || !after->links || !used_in_both(old, after, slot))
        return P2P_OK;
    for (int peer = 0; peer < (int)before->gpu_count; peer++) {
        if (!used_in_both(old, after, peer))
            continue;
        int src = old->gpus[slot], dst = old->gpus[peer];
        p2p_link_line lines[] = {{.link = *p2p_machine_link(before, slot, peer)},
                                 {.link = *p2p_machine_link(after, src, dst)}};
        char subject[200];
        P2P_TEXT(subject, "%s->%s", p2p_gpu_label(after, src).text, p2p_gpu_label(after, dst).text);
        P2P_TRY(
            compare_lines(comparison, P2P_CSV_LINKS, link_columns, subject, &lines[0], &lines[1]));
    }
    return P2P_OK;
}

static p2p_label count_label(size_t count)
{
    p2p_label label;
    P2P_TEXT(label.text, "%zu", count);
    return label;
}

p2p_status p2p_find_changes(p2p_comparison *comparison, const p2p_old_run *old)
{
    size_t gpus = old->run->machine.gpu_count;
    P2P_TRY(compare_hosts(comparison, old));
    P2P_TRY(compare_facts(comparison));
    P2P_TRY(add_change(comparison, "gpus", "", count_label(gpus).text,
                       count_label(comparison->new_run->machine.gpu_count).text));
    for (int slot = 0; slot < (int)gpus; slot++)
        P2P_TRY(compare_gpu(comparison, old, slot));
    for (int slot = 0; slot < (int)gpus; slot++)
        P2P_TRY(compare_links(comparison, old, slot));
    return P2P_OK;
}

void p2p_add_changes_text(const p2p_comparison *comparison, char *text, size_t size)
{
    for (size_t i = 0; i < comparison->change_count; i++) {
        const p2p_change *change = &comparison->changes[i];
        p2p_text_add(text, size, "; ", "%s%s%s%s was '%s', is '%s'", change->what.text,
                     change->subject[0] ? " of " : "", change->subject,
                     change->count > 1 ? " and others" : "", change->before.text,
                     change->after.text);
    }
}

p2p_status p2p_describe_changes(const p2p_run *old_run, const p2p_run *new_run, char *text,
                                size_t size)
{
    p2p_comparison comparison = {.old_run = old_run, .new_run = new_run};
    p2p_old_run old = {.run = old_run};
    p2p_status status = p2p_match_gpus(&old, &new_run->machine);
    if (status == P2P_OK)
        status = p2p_find_changes(&comparison, &old);
    p2p_add_changes_text(&comparison, text, size);
    free(old.hosts);
    free(old.gpus);
    free(comparison.changes);
    return status;
}
