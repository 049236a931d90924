/* A document as JSON: one object, with an array of objects for each table. */
#include "report/render.h"

/* p2p_write_text() replaces the other control characters. */
static const char *escape_json(const char *text, size_t at)
{
    static const char *const spellings[128] = {
        ['"'] = "\\\"", ['\\'] = "\\\\", ['\t'] = "\\t", ['\n'] = "\\n", ['\r'] = "\\r"};
    return spellings[(unsigned char)text[at]];
}

static void write_string(FILE *out, const char *text)
{
    putc_unlocked('"', out);
    p2p_write_text(out, text, escape_json);
    putc_unlocked('"', out);
}

/* Numbers are spelt as in the CSV files. */
static void write_value(FILE *out, p2p_cell cell)
{
    p2p_label scratch;
    if (cell.kind == P2P_CELL_TEXT)
        write_string(out, cell.text);
    else if (cell.kind == P2P_CELL_FLAG)
        fputs_unlocked(cell.integer ? "true" : "false", out);
    else
        fputs_unlocked(cell.kind == P2P_CELL_EMPTY ? "null" : p2p_cell_text(cell, &scratch), out);
}

static void write_key(FILE *out, const char *before, const char *key)
{
    fputs_unlocked(before, out);
    write_string(out, key);
    fputs_unlocked(": ", out);
}

static void write_member(FILE *out, const char *before, const char *key, p2p_cell cell)
{
    write_key(out, before, key);
    write_value(out, cell);
}

static void write_row(FILE *out, const p2p_table *table, const p2p_cell *cells)
{
    p2p_label scratch;
    if (table->pairs) {
        write_member(out, "", p2p_cell_text(cells[0], &scratch), cells[1]);
        return;
    }
    for (size_t c = 0; c < table->column_count; c++)
        write_member(out, c ? ", " : "{", table->headings[c].name, cells[c]);
    putc_unlocked('}', out);
}

static void write_table(FILE *out, const p2p_table *table)
{
    size_t rows = p2p_table_rows(table);
    write_key(out, ",\n  ", table->name);
    putc_unlocked(table->pairs ? '{' : '[', out);
    for (size_t row = 0; row < rows; row++) {
        fputs_unlocked(row ? ",\n    " : "\n    ", out);
        write_row(out, table, p2p_table_row(table, row));
    }
    fprintf(out, "%s%c", rows ? "\n  " : "", table->pairs ? '}' : ']');
}

p2p_status p2p_render_json(FILE *out, const p2p_document *doc)
{
    const char *const members[][2] = {{"verdict", doc->verdict}, {"summary", doc->summary},
                                      {"host", doc->host},       {"source", doc->source},
                                      {"notice", doc->notice},   {"note", doc->note}};
    write_member(out, "{\n  ", "document", p2p_text_cell(doc->name));
    for (size_t i = 0; i < P2P_COUNT(members); i++)
        if (members[i][1])
            write_member(out, ",\n  ", members[i][0], p2p_text_cell(members[i][1]));
    for (const p2p_table *table = NULL; p2p_next_table(doc, P2P_FORMAT_JSON, &table);)
        write_table(out, table);
    fputs("\n}\n", out);
    return P2P_OK;
}
