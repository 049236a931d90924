/* A document in Prometheus's text format, for the textfile collector: gauges, no timestamps. */
#include "report/render.h"

#include <stdlib.h>
#include <string.h>

/* Of one row. */
typedef struct series {
    const char *labels;
    size_t row;
    int repeat; /* how many rows before it have the same labels */
} series;

static const char *escape_label(const char *text, size_t at)
{
    if (text[at] == '\\')
        return "\\\\";
    return text[at] == '"' ? "\\\"" : p2p_escape_breaks(text, at);
}

/* With a comma in front. An empty label is the same as none. */
static void write_label(FILE *out, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    fprintf(out, ",%s=\"", name);
    p2p_write_text(out, value, escape_label);
    fputc('"', out);
}

static void write_labels(FILE *out, const p2p_document *doc, const p2p_table *table, size_t row)
{
    const char *host = doc->host, *source = doc->source;
    p2p_label scratch;
    for (size_t c = 0; c < table->column_count; c++) {
        const p2p_heading *heading = &table->headings[c];
        if (!heading->key)
            continue;
        write_label(out, heading->name, p2p_cell_text(p2p_table_row(table, row)[c], &scratch));
        host = strcmp(heading->name, "host") == 0 ? NULL : host;
        source = strcmp(heading->name, "source") == 0 ? NULL : source;
    }
    write_label(out, "host", host);
    write_label(out, "source", source);
}

/* Every row's labels, each ended by a NUL; or NULL. The caller frees them. */
static char *format_labels(const p2p_document *doc, const p2p_table *table)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    for (size_t row = 0; row < p2p_table_rows(table); row++) {
        write_labels(out, doc, table, row);
        fputc('\0', out);
    }
    bool whole = !ferror(out);
    if (fclose(out) == 0 && whole)
        return text;
    free(text);
    return NULL;
}

static int compare_series(const void *a, const void *b)
{
    const series *first = a, *second = b;
    int order = strcmp(first->labels, second->labels);
    return order ? order : (first->row > second->row) - (first->row < second->row);
}

/* The collector drops a whole file for one duplicate, so equal rows are told apart by number. */
static void list_series(series *all, size_t count, const char *labels)
{
    for (size_t row = 0; row < count; row++, labels += strlen(labels) + 1)
        all[row] = (series){labels, row, 0};
    qsort(all, count, sizeof *all, compare_series);
    for (size_t i = 1; i < count; i++)
        if (strcmp(all[i].labels, all[i - 1].labels) == 0)
            all[i].repeat = all[i - 1].repeat + 1;
}

static void write_sample(FILE *out, const p2p_heading *heading, const series *s, p2p_cell cell)
{
    double value = cell.kind == P2P_CELL_REAL ? cell.real : (double)cell.integer;
    p2p_label repeat = {""};
    if (s->repeat > 0)
        P2P_TEXT(repeat.text, "%srepeat=\"%d\"", *s->labels ? "," : "", s->repeat);
    fprintf(out, "p2pbench_%s", heading->metric);
    if (*s->labels || *repeat.text)
        fprintf(out, "{%s%s}", s->labels + (*s->labels != '\0'), repeat.text);
    fprintf(out, " %s\n", p2p_real_label(heading->scale ? value * heading->scale : value).text);
}

static void write_metric(FILE *out, const p2p_table *table, size_t column, const series *all)
{
    const p2p_heading *heading = &table->headings[column];
    bool introduced = false;
    for (size_t i = 0; i < p2p_table_rows(table); i++) {
        p2p_cell cell = p2p_table_row(table, all[i].row)[column];
        if (cell.kind == P2P_CELL_EMPTY || cell.kind == P2P_CELL_TEXT)
            continue;
        if (!introduced)
            fprintf(out, "# HELP p2pbench_%s %s\n# TYPE p2pbench_%s gauge\n", heading->metric,
                    heading->help ? heading->help : heading->name, heading->metric);
        introduced = true;
        write_sample(out, heading, &all[i], cell);
    }
}

static p2p_status write_metrics(FILE *out, const p2p_document *doc, const p2p_table *table)
{
    size_t rows = p2p_table_rows(table);
    char *labels = format_labels(doc, table);
    series *all = calloc(rows + 1, sizeof *all);
    p2p_status status = labels && all ? P2P_OK : p2p_out_of_memory();
    if (status == P2P_OK) {
        list_series(all, rows, labels);
        for (size_t c = 0; c < table->column_count; c++)
            if (table->headings[c].metric)
                write_metric(out, table, c, all);
    }
    free(all);
    free(labels);
    return status;
}

/* A series for every verdict, so that none goes stale when the verdict changes. */
static p2p_status write_verdict(FILE *out, const p2p_document *doc)
{
    p2p_label metric;
    P2P_TEXT(metric.text, "%s_verdict", doc->name);
    p2p_heading headings[] = {
        {"verdict", .key = true},
        {"given", .metric = metric.text, .help = "1 for the verdict given, 0 for the others"}};
    p2p_cell cells[P2P_VERDICT_CORRUPT + 1][2];
    for (size_t v = 0; v < P2P_COUNT(cells); v++) {
        cells[v][0] = p2p_text_cell(p2p_verdict_names[v]);
        cells[v][1] = p2p_flag_cell(strcmp(doc->verdict, p2p_verdict_names[v]) == 0);
    }
    return write_metrics(out, doc,
                         &(p2p_table){.headings = headings,
                                      .column_count = P2P_COUNT(headings),
                                      .cells = (p2p_cell *)cells,
                                      .cell_count = P2P_COUNT(cells) * P2P_COUNT(headings)});
}

p2p_status p2p_render_prometheus(FILE *out, const p2p_document *doc)
{
    if (doc->verdict)
        P2P_TRY(write_verdict(out, doc));
    for (const p2p_table *table = NULL; p2p_next_table(doc, P2P_FORMAT_PROMETHEUS, &table);)
        P2P_TRY(write_metrics(out, doc, table));
    return P2P_OK;
}
