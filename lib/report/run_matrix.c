/* Every figure of a small machine, in matrices for the terminal. */
#include "report/run_rows.h"
#include "report/run_tables.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_REASONS 20

/* What the marks in the cells stand for; it follows the last matrix. */
typedef struct legend {
    const char *reasons[MAX_REASONS];
    size_t reason_count;
    bool more_reasons, suspect, staged;
} legend;

typedef struct column {
    p2p_direction direction;
    int index; /* the peer's slot, or the NUMA node; else 0 */
} column;

/* A row's place in a matrix. */
typedef struct entry {
    const p2p_row *row;
    int line;
    column column;
    bool p99; /* it shows that, not the headline */
    bool shown;
} entry;

typedef struct matrix {
    p2p_document *doc;
    const p2p_run *run;
    unsigned formats;
    bool brief;   /* without the ranges of other figures below each matrix */
    bool by_test; /* on one GPU, the lines are tests */
    legend legend;
    entry *entries;
    size_t entry_count;
    column *columns;
    size_t column_count;
} matrix;

static const char *reason_mark(matrix *m, const char *reason)
{
    legend *l = &m->legend;
    size_t i = 0;
    if (!*reason)
        return "";
    while (i < l->reason_count && strcmp(l->reasons[i], reason) != 0)
        i++;
    if (i == MAX_REASONS) {
        l->more_reasons = true;
        return "[+]";
    }
    if (i == l->reason_count)
        l->reasons[l->reason_count++] = reason;
    return p2p_document_text(m->doc, "[%zu]", i + 1);
}

/* Marks go in front, so that the digits line up. */
static const char *cell_text(matrix *m, const p2p_row *row)
{
    const char *mark = reason_mark(m, row->reason);
    if (row->status != P2P_ROW_OK) {
        static const char *const loud[] = {[P2P_ROW_CORRUPT] = "CORRUPT",
                                           [P2P_ROW_FAILED] = "FAILED",
                                           [P2P_ROW_TIMEOUT] = "TIMEOUT"};
        const char *word = row->status == P2P_ROW_SKIPPED && !row->pending ? "skip"
                           : loud[row->status]                             ? loud[row->status]
                                                                           : p2p_row_state(row);
        return p2p_document_text(m->doc, "%s%s", word, mark);
    }
    bool staged = row->path == P2P_PATH_STAGED && !row->test->op->staged;
    m->legend.staged |= staged;
    m->legend.suspect |= row->suspect;
    return p2p_document_text(m->doc, "%s%s%s%s%s", mark, *mark ? " " : "", row->suspect ? "!" : "",
                             staged ? "*" : "", p2p_figure_label(row->value).text);
}

static void add_legend(const matrix *m)
{
    const legend *l = &m->legend;
    p2p_table *table = p2p_document_add(m->doc, "legend", "Marks", NULL, 0, m->formats);
    if (l->suspect)
        p2p_put_note(table, "! outside the expected range; see the findings");
    if (l->staged)
        p2p_put_note(table,
                     "* staged through the host, because peer access (P2P) is not available");
    for (size_t i = 0; i < l->reason_count; i++)
        p2p_put_note(table, "[%zu] %s", i + 1, l->reasons[i]);
    if (l->more_reasons)
        p2p_put_note(table, "[+] see results.csv");
}

static void add_entry(matrix *m, const p2p_row *row, bool p99)
{
    const p2p_machine *machine = &m->run->machine;
    p2p_direction direction = p2p_direction_of(row->src, row->dst);
    bool inward = direction == P2P_DIRECTION_FROM_HOST || direction == P2P_DIRECTION_FROM_ALL;
    p2p_endpoint gpu = inward ? row->dst : row->src, other = inward ? row->src : row->dst;
    entry *e = P2P_APPEND(m->entries, m->entry_count);
    if (!e) {
        m->doc->failed = true;
        return;
    }
    *e = (entry){.row = row,
                 .line = p2p_endpoint_slot(machine, gpu),
                 .column.direction = direction,
                 .p99 = p99};
    if (m->by_test)
        e->line = (int)p2p_test_key(row->test) * 4 + (row->series == P2P_SERIES_SOAK) * 2 + p99;
    if (direction == P2P_DIRECTION_PEER)
        e->column.index = p2p_endpoint_slot(machine, other);
    else if (other.kind == P2P_END_NUMA)
        e->column.index = other.index;
}

static bool is_host_direction(p2p_direction direction)
{
    return direction == P2P_DIRECTION_TO_HOST || direction == P2P_DIRECTION_FROM_HOST;
}

/* If no line has figures for two NUMA nodes, one pair of columns serves for the host. */
static void merge_numa_nodes(matrix *m)
{
    entry *end = m->entries + m->entry_count;
    for (const entry *a = m->entries; a != end; a++)
        for (const entry *b = m->entries; b != a && is_host_direction(a->column.direction); b++)
            if (a->line == b->line && a->column.direction == b->column.direction &&
                a->column.index != b->column.index)
                return;
    for (entry *e = m->entries; e != end; e++)
        if (is_host_direction(e->column.direction))
            e->column.index = P2P_UNKNOWN;
}

static int compare_columns(const void *a, const void *b)
{
    const column *first = a, *second = b;
    if (first->direction != second->direction)
        return first->direction < second->direction ? -1 : 1;
    return (first->index > second->index) - (first->index < second->index);
}

static void list_columns(matrix *m)
{
    for (size_t i = 0; i < m->entry_count; i++) {
        size_t c = 0;
        while (c < m->column_count && compare_columns(&m->columns[c], &m->entries[i].column) != 0)
            c++;
        if (c == m->column_count)
            m->columns[m->column_count++] = m->entries[i].column;
    }
    qsort(m->columns, m->column_count, sizeof *m->columns, compare_columns);
}

static const char *column_heading(const matrix *m, column c)
{
    if (c.direction == P2P_DIRECTION_PEER)
        return p2p_gpu_heading(m->doc, &m->run->machine, c.index, false);
    if (is_host_direction(c.direction) && c.index >= 0)
        return p2p_document_text(m->doc, "%s numa%d",
                                 c.direction == P2P_DIRECTION_TO_HOST ? "to" : "from", c.index);
    return p2p_direction_names[c.direction];
}

static p2p_table *add_table(matrix *m, const char *title)
{
    p2p_heading *headings = calloc(m->column_count + 2, sizeof *headings);
    if (!headings) {
        m->doc->failed = true;
        return NULL;
    }
    bool peers = m->column_count > 0 && m->columns[0].direction == P2P_DIRECTION_PEER;
    headings[0].name = m->by_test ? "test" : peers ? "from \\ to" : "";
    for (size_t c = 0; c < m->column_count; c++)
        headings[1 + c] = (p2p_heading){column_heading(m, m->columns[c]), .right = true};
    headings[1 + m->column_count].name = "unit";
    p2p_table *table =
        p2p_document_add(m->doc, "matrix", title, headings, m->column_count + 2, m->formats);
    free(headings);
    return table;
}

/* The first of the lowest line that is not yet shown. A line repeats if a cell has two rows. */
static const entry *next_line(const matrix *m)
{
    const entry *lowest = NULL;
    for (size_t i = 0; i < m->entry_count; i++)
        if (!m->entries[i].shown && (!lowest || m->entries[i].line < lowest->line))
            lowest = &m->entries[i];
    return lowest;
}

static const char *take_cell(matrix *m, int line, column c)
{
    for (size_t i = 0; i < m->entry_count; i++) {
        entry *e = &m->entries[i];
        if (e->shown || e->line != line || compare_columns(&e->column, &c) != 0)
            continue;
        e->shown = true;
        return e->p99 ? p2p_document_text(m->doc, "%s", p2p_figure_label(e->row->p99).text)
                      : cell_text(m, e->row);
    }
    return "-";
}

static void put_line(matrix *m, p2p_table *table, const entry *first)
{
    const p2p_row *row = first->row;
    if (!m->by_test)
        p2p_put(table, p2p_text_cell(p2p_gpu_heading(m->doc, &m->run->machine, first->line, true)));
    else
        p2p_put_text(table, "%s%s%s", row->test->name, row->series ? " soak" : "",
                     first->p99 ? " p99" : "");
    for (size_t c = 0; c < m->column_count; c++)
        p2p_put(table, p2p_text_cell(take_cell(m, first->line, m->columns[c])));
    p2p_put(table, p2p_text_cell(m->by_test ? p2p_unit_names[p2p_test_unit(row->test)] : ""));
}

/* Whether a single sentence says as much as the matrix would. */
static bool is_all_skipped(const matrix *m)
{
    for (size_t i = 0; i < m->entry_count; i++) {
        const p2p_row *row = m->entries[i].row;
        if (row->status != P2P_ROW_SKIPPED || strcmp(row->reason, m->entries[0].row->reason) != 0)
            return false;
    }
    return m->entry_count > 0 && !m->by_test;
}

/* Makes a table of the entries. */
static p2p_table *put_entries(matrix *m, const char *title)
{
    m->columns = calloc(m->entry_count + 1, sizeof *m->columns);
    m->column_count = 0;
    m->doc->failed |= !m->columns;
    if (m->doc->failed) {
        free(m->columns);
        return NULL;
    }
    if (m->entry_count > 0)
        merge_numa_nodes(m);
    list_columns(m);
    p2p_table *table = add_table(m, title);
    if (is_all_skipped(m))
        p2p_put_note(table, "%s: %s", p2p_row_state(m->entries[0].row), m->entries[0].row->reason);
    else
        for (const entry *first; (first = next_line(m));)
            put_line(m, table, first);
    free(m->columns);
    return table;
}

/* "<name>: peer 368.0 to 371.2, local 1480", over the double at `offset` in each row. */
static void put_ranges(const matrix *m, p2p_table *table, const char *name, size_t offset)
{
    const char *text = "";
    for (p2p_direction direction = 0; p2p_direction_names[direction]; direction++) {
        double low = NAN, high = NAN;
        for (size_t i = 0; i < m->entry_count; i++) {
            double figure = *(const double *)((const char *)m->entries[i].row + offset);
            low = m->entries[i].column.direction == direction ? fmin(low, figure) : low;
            high = m->entries[i].column.direction == direction ? fmax(high, figure) : high;
        }
        p2p_label from = p2p_figure_label(low), to = p2p_figure_label(high);
        bool same = strcmp(from.text, to.text) == 0;
        if (!isnan(low))
            text = p2p_document_text(m->doc, "%s%s%s %s%s%s", text, *text ? ", " : "",
                                     p2p_direction_names[direction], from.text, same ? "" : "-",
                                     same ? "" : to.text);
    }
    if (*text)
        p2p_put_note(table, "%s: %s", name, text);
}

/* A test's rows are split over several matrices where they would share cells. */
typedef enum matrix_kind {
    ALL_ROWS,
    DUPLEX_STORES,
    DUPLEX_LOADS,
    SOAK_ROWS,
    MATRIX_KIND_COUNT
} matrix_kind;

static bool belongs_to(const p2p_row *row, const p2p_test *test, matrix_kind kind)
{
    if (row->test != test || p2p_row_is_swept(row) || test->pattern->whole_memory)
        return false;
    if (row->series == P2P_SERIES_SOAK)
        return kind == SOAK_ROWS;
    if (!test->pattern->one_executor)
        return kind == ALL_ROWS;
    return kind == (p2p_endpoint_equal(row->executor, row->dst) ? DUPLEX_LOADS : DUPLEX_STORES);
}

static bool has_gpu_end(const p2p_row *row)
{
    return row->src.kind == P2P_END_GPU || row->dst.kind == P2P_END_GPU;
}

static void add_matrix(matrix *m, const p2p_test *test, matrix_kind kind)
{
    static const char *const suffixes[MATRIX_KIND_COUNT] = {[ALL_ROWS] = "",
                                                            [DUPLEX_STORES] = " (the stores)",
                                                            [DUPLEX_LOADS] = " (the loads)",
                                                            [SOAK_ROWS] = " (soak)"};
    const p2p_row *rows = m->run->rows;
    size_t found = 0;
    m->entry_count = 0;
    for (size_t i = 0; i < m->run->row_count; i++) {
        if (!belongs_to(&rows[i], test, kind))
            continue;
        found++;
        if (has_gpu_end(&rows[i]))
            add_entry(m, &rows[i], false);
    }
    if (found == 0)
        return;
    const char *unit = p2p_unit_names[p2p_test_unit(test)];
    p2p_table *table =
        put_entries(m, p2p_document_text(m->doc, "%s%s, %s%s: %s", test->name, suffixes[kind], unit,
                                         test->pattern->two_way ? " each way" : "", test->help));
    for (size_t i = 0; i < m->run->row_count; i++)
        if (belongs_to(&rows[i], test, kind) && !has_gpu_end(&rows[i]))
            p2p_put_note(table, "total %s: %s", p2p_row_ends(m->doc, m->run, &rows[i]),
                         cell_text(m, &rows[i]));
    if (m->brief)
        return;
    put_ranges(m, table, "median of the samples", offsetof(p2p_row, median));
    put_ranges(m, table, "expected", offsetof(p2p_row, expected));
    put_ranges(m, table, "p99", offsetof(p2p_row, p99));
}

/* With one GPU, a total that is ok only repeats its one transfer. */
static void add_one_gpu_table(matrix *m)
{
    for (size_t i = 0; i < m->run->row_count; i++) {
        const p2p_row *row = &m->run->rows[i];
        if (p2p_row_is_swept(row) || row->test->pattern->whole_memory ||
            (!has_gpu_end(row) && row->status == P2P_ROW_OK))
            continue;
        add_entry(m, row, false);
        if (!isnan(row->p99) && !m->brief)
            add_entry(m, row, true);
    }
    put_entries(m, NULL);
}

static bool has_one_gpu(const p2p_run *run)
{
    const p2p_endpoint *only = NULL;
    for (size_t i = 0; i < 2 * run->row_count; i++) {
        const p2p_endpoint *end = i % 2 ? &run->rows[i / 2].dst : &run->rows[i / 2].src;
        if (end->kind != P2P_END_GPU)
            continue;
        if (only && !p2p_endpoint_equal(*only, *end))
            return false;
        only = end;
    }
    return only != NULL;
}

/* Each GPU has one such row, so a list says more than a matrix. */
static void add_memory_list(matrix *m)
{
    static const p2p_heading headings[] = {{.name = "memory of"},
                                           {.name = "written by"},
                                           {"GiB", .decimals = 1},
                                           {"GB/s", .right = true}};
    p2p_table *table = NULL;
    for (const p2p_row *row = m->run->rows; row && row < m->run->rows + m->run->row_count; row++) {
        if (!row->test->pattern->whole_memory)
            continue;
        if (!table)
            table = p2p_document_add(
                m->doc, "memory",
                p2p_document_text(m->doc, "%s: %s", row->test->name, row->test->help), headings,
                P2P_COUNT(headings), m->formats);
        p2p_put(table, p2p_text_cell(p2p_endpoint_full_label(&m->run->machine, row->dst).text));
        p2p_put(table, p2p_text_cell(p2p_endpoint_full_label(&m->run->machine, row->src).text));
        p2p_put(table, p2p_real_cell(row->bytes > 0 ? (double)row->bytes / P2P_GIB : NAN));
        p2p_put(table, p2p_text_cell(cell_text(m, row)));
    }
}

void p2p_add_matrices_of(p2p_document *doc, const p2p_run *run, const p2p_test *const *tests,
                         size_t count, unsigned formats)
{
    matrix m = {.doc = doc,
                .run = run,
                .formats = formats,
                .brief = true,
                .by_test = count > 0 && has_one_gpu(run)};
    if (m.by_test)
        add_one_gpu_table(&m);
    for (size_t i = 0; i < count && !m.by_test; i++)
        if (tests[i])
            add_matrix(&m, tests[i], ALL_ROWS);
    add_legend(&m);
    free(m.entries);
}

void p2p_add_matrices(p2p_document *doc, const p2p_run *run, unsigned formats)
{
    matrix m = {.doc = doc, .run = run, .formats = formats, .by_test = has_one_gpu(run)};
    if (m.by_test)
        add_one_gpu_table(&m);
    for (size_t t = 0; t < p2p_test_count && !m.by_test; t++)
        for (matrix_kind kind = 0; kind < MATRIX_KIND_COUNT; kind++)
            add_matrix(&m, &p2p_tests[t], kind);
    add_memory_list(&m);
    add_legend(&m);
    free(m.entries);
}
