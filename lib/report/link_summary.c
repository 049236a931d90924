/* The table with a line for each kind of link. */
#include "compare/contrast.h"
#include "report/run_rows.h"
#include "report/run_tables.h"

#include <math.h>

/* The fields of a row's key. The first three are its kind of link. */
enum {
    KEY_DIRECTION,
    KEY_PATH,
    KEY_DETAIL,
    KEY_PREFERENCE,
    KEY_TEST,
    KEY_FIELDS
};

static const p2p_link *link_of(const p2p_machine *machine, const p2p_row *row)
{
    int src = p2p_endpoint_slot(machine, row->src), dst = p2p_endpoint_slot(machine, row->dst);
    if (!machine->links || src < 0 || dst < 0 || src == dst)
        return NULL;
    const p2p_link *link = p2p_machine_link(machine, src, dst);
    return link->path == row->path && row->path != P2P_PATH_STAGED ? link : NULL;
}

/* The test with the lowest stands for its kind of link: a kernel's latency before a copy's, and a
 * rate with a published figure before one without. */
static int preference_of(const p2p_row *row)
{
    bool latency = p2p_test_is_latency(row->test);
    return latency ? !row->test->op->kernel : row->test->op->judged == P2P_JUDGED_AGAINST_SIMILAR;
}

static void add_rows(p2p_row_index *index, const p2p_run *run)
{
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        if (row->status != P2P_ROW_OK || row->series != P2P_SERIES_NONE ||
            !(row->test->pattern->alone || row->test->op->network))
            continue;
        const p2p_link *link = link_of(&run->machine, row);
        int detail = !link                            ? 0
                     : p2p_path_is_nvlink(link->path) ? -link->nvlinks
                                                      : (int)link->distance;
        p2p_row_key key = {{p2p_direction_of(row->src, row->dst), row->path, detail,
                            preference_of(row), p2p_test_key(row->test)}};
        p2p_row_index_add(index, row, 0, key);
    }
}

/* The rows of the first test in this unit; none if there is no such test. */
static p2p_row_group first_test(p2p_row_group kind, p2p_unit unit)
{
    for (p2p_row_group test = {0}; p2p_next_group(kind, KEY_FIELDS, &test);)
        if (p2p_test_unit(test.rows->row->test) == unit)
            return test;
    return (p2p_row_group){0};
}

static void put_kind(p2p_table *table, const p2p_run *run, const p2p_row_index *index,
                     p2p_row_group rates, p2p_row_group latencies)
{
    const p2p_row *row = rates.rows->row;
    const p2p_link *link = link_of(&run->machine, row);
    p2p_group_extremes found = p2p_find_extremes(run, rates);
    p2p_label path = link ? p2p_link_label(link) : (p2p_label){""};
    const char *name = link && link->path != P2P_PATH_UNKNOWN ? path.text : p2p_row_path_name(row);
    p2p_put_text(table, "%s%s%s", p2p_direction_names[p2p_direction_of(row->src, row->dst)],
                 *name ? ", " : "", name);
    p2p_put(table, p2p_integer_cell((int64_t)rates.count));
    p2p_put(table, p2p_text_cell(row->test->name));
    p2p_put_text(table, "%s%s", found.worst->suspect ? "!" : "",
                 p2p_figure_label(found.worst->value).text);
    p2p_put(table, p2p_real_cell(p2p_group_median(index, rates, offsetof(p2p_row, value))));
    p2p_put(table, p2p_real_cell(p2p_group_median(index, rates, offsetof(p2p_row, expected))));
    p2p_put(table, p2p_real_cell(found.worst_median));
    p2p_put(table,
            p2p_text_cell(rates.count > 1 ? p2p_row_ends(table->document, run, found.worst) : ""));
    p2p_put(table, p2p_real_cell(p2p_group_median(index, latencies, offsetof(p2p_row, value))));
}

/* "all_reduce, 8 GPUs: 2.52 us at 16 KiB; busbw 472.9 GB/s at 256 MiB" */
static void note_collective(p2p_table *table, const p2p_run *run, const p2p_test *test)
{
    const p2p_row *smallest = NULL, *largest = NULL;
    int ranks = p2p_collective_ranks(run, test);
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        if (!p2p_is_collective_point(row, test, ranks))
            continue;
        smallest = !smallest || row->bytes < smallest->bytes ? row : smallest;
        largest = !largest || row->bytes > largest->bytes ? row : largest;
    }
    if (smallest && largest)
        p2p_put_note(table, "%s, %d GPUs: %s us at %s; busbw %s GB/s at %s", test->name, ranks,
                     p2p_figure_label(smallest->op_ns / 1e3).text,
                     p2p_size_label(smallest->bytes).text, p2p_figure_label(largest->value).text,
                     p2p_size_label(largest->bytes).text);
}

void p2p_add_link_summary(p2p_document *doc, const p2p_run *run, unsigned formats)
{
    static const p2p_heading headings[] = {
        {.name = "link"},          {.name = "count"},     {.name = "test"},
        {"lowest", .right = true}, {.name = "typical"},   {.name = "expected"},
        {.name = "lowest median"}, {.name = "lowest at"}, {.name = "latency, ns"}};
    p2p_table *table = p2p_document_add(doc, "links", "Each kind of link, GB/s one way", headings,
                                        P2P_COUNT(headings), formats);
    p2p_row_index index;
    doc->failed |= p2p_row_index_init(&index, run->row_count) != P2P_OK;
    if (!doc->failed)
        add_rows(&index, run);
    p2p_row_group all = p2p_row_index_sort(&index);
    for (p2p_row_group kind = {0}; p2p_next_group(all, KEY_PREFERENCE, &kind);) {
        p2p_row_group rates = first_test(kind, P2P_UNIT_GBS);
        if (rates.count > 0)
            put_kind(table, run, &index, rates, first_test(kind, P2P_UNIT_NS));
    }
    p2p_row_index_free(&index);
    for (const p2p_test *test = p2p_tests; test < p2p_tests + p2p_test_count; test++)
        if (test->op->collective)
            note_collective(table, run, test);
}
