#include "report/document.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

const char *const p2p_format_names[] = {"table", "csv",        "json", "markdown",
                                        "junit", "prometheus", NULL};

const char *p2p_source_notice(p2p_source source)
{
    if (source == P2P_SOURCE_SIMULATED)
        return "SIMULATED: these figures come from a model, not from hardware.";
    if (source == P2P_SOURCE_SPLIT)
        return "SPLIT: one GPU stands in for several, so no figure is that of a link between GPUs.";
    return NULL;
}

/* Passes on the result of an allocation, and remembers if it failed. */
static void *checked(p2p_document *doc, void *memory)
{
    doc->failed |= !memory;
    return memory;
}

static const char *keep_text(p2p_document *doc, char *text)
{
    if (p2p_strings_take(&doc->strings, text) == P2P_OK)
        return text;
    doc->failed = true;
    return "";
}

static const char *format_text(p2p_document *doc, const char *format, va_list args)
    P2P_PRINTF(2, 0);
static const char *format_text(p2p_document *doc, const char *format, va_list args)
{
    char *text;
    return keep_text(doc, vasprintf(&text, format, args) < 0 ? NULL : text);
}

const char *p2p_document_text(p2p_document *doc, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = format_text(doc, format, args);
    va_end(args);
    return text;
}

p2p_table *p2p_document_add(p2p_document *doc, const char *name, const char *title,
                            const p2p_heading *headings, size_t count, unsigned formats)
{
    p2p_table *table = checked(doc, malloc(sizeof *table + count * sizeof *headings));
    if (!table)
        return NULL;
    *table = (p2p_table){.document = doc,
                         .name = name,
                         .title = title,
                         .formats = formats,
                         .headings = (p2p_heading *)(table + 1),
                         .column_count = count};
    for (size_t c = 0; c < count; c++)
        table->headings[c] = headings[c];
    p2p_table **last = &doc->tables;
    while (*last)
        last = &(*last)->next;
    return *last = table;
}

void p2p_document_clear(p2p_document *doc)
{
    while (doc->tables) {
        p2p_table *table = doc->tables;
        doc->tables = table->next;
        free(table->cells);
        free(table->cases);
        free(table->notes);
        free(table);
    }
}

void p2p_document_free(p2p_document *doc)
{
    p2p_document_clear(doc);
    p2p_strings_free(&doc->strings);
}

static bool is_open(const p2p_table *table)
{
    return table && !table->document->failed;
}

static void append_cell(p2p_table *table, p2p_cell cell)
{
    p2p_cell *slot = checked(table->document, P2P_APPEND(table->cells, table->cell_count));
    if (slot)
        *slot = cell;
}

void p2p_put(p2p_table *table, p2p_cell cell)
{
    if (!is_open(table))
        return;
    if (cell.kind == P2P_CELL_TEXT)
        cell = p2p_text_cell(keep_text(table->document, strdup(cell.text)));
    append_cell(table, cell);
}

void p2p_put_known(p2p_table *table, p2p_cell cell)
{
    p2p_put(table, cell.kind == P2P_CELL_EMPTY ? p2p_text_cell("unknown") : cell);
}

void p2p_put_text(p2p_table *table, const char *format, ...)
{
    if (!is_open(table))
        return;
    va_list args;
    va_start(args, format);
    append_cell(table, p2p_text_cell(format_text(table->document, format, args)));
    va_end(args);
}

void p2p_put_case_result(p2p_table *table, p2p_case_result result, const char *message)
{
    if (!is_open(table) || result == P2P_CASE_PASSED)
        return;
    message = keep_text(table->document, strdup(message ? message : ""));
    p2p_case *slot = checked(table->document, P2P_APPEND(table->cases, table->case_count));
    if (slot)
        *slot = (p2p_case){p2p_table_rows(table) - 1, result, message};
}

p2p_case_result p2p_verdict_case_result(const char *verdict)
{
    switch (p2p_name_index(p2p_verdict_names, verdict)) {
    case P2P_VERDICT_PASS:
        return P2P_CASE_PASSED;
    case P2P_VERDICT_INCOMPLETE:
        return P2P_CASE_ERROR;
    default:
        return P2P_CASE_FAILED;
    }
}

void p2p_put_note(p2p_table *table, const char *format, ...)
{
    if (!is_open(table))
        return;
    va_list args;
    va_start(args, format);
    const char *note = format_text(table->document, format, args);
    va_end(args);
    const char **slot = checked(table->document, P2P_APPEND(table->notes, table->note_count));
    if (slot)
        *slot = note;
}

size_t p2p_table_rows(const p2p_table *table)
{
    return table && table->column_count ? table->cell_count / table->column_count : 0;
}

const p2p_cell *p2p_table_row(const p2p_table *table, size_t row)
{
    return &table->cells[row * table->column_count];
}

typedef struct csv_copy {
    p2p_table *table;
    const p2p_csv_table *schema;
    const p2p_machine *machine;
} csv_copy;

static void put_line(const void *line, void *context)
{
    const csv_copy *copy = context;
    p2p_label scratch;
    for (size_t c = 0; c < copy->schema->column_count; c++)
        p2p_put(copy->table,
                p2p_column_get(&copy->schema->columns[c], line, copy->machine, &scratch));
}

p2p_table *p2p_document_add_csv_table(p2p_document *doc, p2p_csv_table_id id, const p2p_run *run,
                                      unsigned formats)
{
    const p2p_csv_table *schema = &p2p_csv_tables[id];
    p2p_heading headings[P2P_CSV_MAX_CELLS];
    for (size_t c = 0; c < schema->column_count; c++)
        headings[c] = (p2p_heading){.name = schema->columns[c].name};
    p2p_table *table =
        p2p_document_add(doc, schema->name, NULL, headings, schema->column_count, formats);
    if (table) {
        table->pairs = id == P2P_CSV_RUN;
        schema->each_line(run, put_line, &(csv_copy){table, schema, &run->machine});
    }
    return table;
}

static bool is_shown(const p2p_table *table, p2p_format format)
{
    bool blank = table->cell_count == 0 && table->note_count == 0;
    unsigned formats = blank ? table->formats & ~(unsigned)P2P_FOR_PEOPLE : table->formats;
    return formats & (1U << format);
}

bool p2p_next_table(const p2p_document *doc, p2p_format format, const p2p_table **table)
{
    do
        *table = *table ? (*table)->next : doc->tables;
    while (*table && !is_shown(*table, format));
    return *table != NULL;
}

const char *p2p_shown_text(const p2p_heading *heading, p2p_cell cell, p2p_label *scratch)
{
    if (cell.kind != P2P_CELL_REAL)
        return p2p_cell_text(cell, scratch);
    *scratch = heading->decimals ? p2p_fixed_label(cell.real, heading->decimals)
                                 : p2p_figure_label(cell.real);
    return scratch->text;
}

void p2p_write_keys(FILE *out, const p2p_table *table, size_t row, p2p_escape *escape)
{
    const char *space = "";
    p2p_label scratch;
    for (size_t c = 0; c < table->column_count; c++) {
        p2p_cell cell = p2p_table_row(table, row)[c];
        if (!table->headings[c].key || cell.kind == P2P_CELL_EMPTY)
            continue;
        fputs(space, out);
        p2p_write_text(out, p2p_cell_text(cell, &scratch), escape);
        space = " ";
    }
}
