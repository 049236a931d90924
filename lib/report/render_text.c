/* A document for people: in a terminal, and as Markdown. */
#include "report/render.h"

#include <stdlib.h>
#include <string.h>

#define COLUMN_GAP 2
/* GitHub refuses a comment of over 65,536 characters. */
#define MARKDOWN_MAX_BYTES 50000
#define MARKDOWN_MAX_ROWS 120
#define MARKDOWN_MAX_PARAGRAPHS 20

typedef struct layout {
    int width; /* 0 for a column that people do not see */
    bool right;
} layout;

static const char *text_at(const p2p_table *table, size_t row, size_t column, p2p_label *scratch)
{
    return p2p_shown_text(&table->headings[column], p2p_table_row(table, row)[column], scratch);
}

/* A column with nothing in it is left out. */
static layout lay_out_column(const p2p_table *table, size_t column)
{
    const p2p_heading *heading = &table->headings[column];
    layout result = {.right = heading->right};
    p2p_label scratch;
    for (size_t row = 0; row < p2p_table_rows(table) && !heading->detail; row++) {
        p2p_cell_kind kind = p2p_table_row(table, row)[column].kind;
        int width = p2p_text_width(text_at(table, row, column, &scratch));
        result.width = P2P_MAX(result.width, width);
        result.right |= kind == P2P_CELL_INTEGER || kind == P2P_CELL_REAL;
    }
    if (table->pairs)
        result.right = false;
    else if (result.width > 0)
        result.width = P2P_MAX(result.width, p2p_text_width(heading->name));
    return result;
}

/* The caller frees it. */
static layout *lay_out(const p2p_table *table)
{
    layout *columns = calloc(table->column_count + 1, sizeof *columns);
    for (size_t c = 0; columns && c < table->column_count; c++)
        columns[c] = lay_out_column(table, c);
    return columns;
}

static void write_between(FILE *out, const char *before, const char *text, const char *after,
                          p2p_escape *escape)
{
    if (!text || !*text)
        return;
    fputs(before, out);
    p2p_write_text(out, text, escape);
    fputs(after, out);
}

/* The cells of a paragraph other than its keys, each on a line as "name: text". */
static void write_fields(FILE *out, const p2p_table *table, size_t row, const char *indent,
                         p2p_escape *escape)
{
    p2p_label scratch;
    for (size_t c = 0; c < table->column_count; c++) {
        const p2p_heading *heading = &table->headings[c];
        const char *text = text_at(table, row, c, &scratch);
        if (heading->key || heading->detail || !*text)
            continue;
        write_between(out, indent, heading->name, ": ", escape);
        write_between(out, "", text, "\n", escape);
    }
}

/* The terminal */

#define HEADER_ROW SIZE_MAX

static void write_aligned_row(FILE *out, const p2p_table *table, const layout *columns, size_t row)
{
    int spaces = 0; /* held back, so that no line ends in them */
    p2p_label scratch;
    for (size_t c = 0; c < table->column_count; c++) {
        if (columns[c].width == 0)
            continue;
        const char *text =
            row == HEADER_ROW ? table->headings[c].name : text_at(table, row, c, &scratch);
        int padding = columns[c].width - p2p_text_width(text);
        spaces += COLUMN_GAP + (columns[c].right ? padding : 0);
        if (*text) {
            fprintf(out, "%*s", spaces, "");
            p2p_write_text(out, text, p2p_escape_breaks);
            spaces = 0;
        }
        spaces += columns[c].right ? 0 : padding;
    }
    fputc('\n', out);
}

static p2p_status write_aligned_rows(FILE *out, const p2p_table *table)
{
    layout *columns = lay_out(table);
    if (!columns)
        return p2p_out_of_memory();
    if (!table->pairs && table->cell_count > 0)
        write_aligned_row(out, table, columns, HEADER_ROW);
    for (size_t row = 0; row < p2p_table_rows(table); row++)
        write_aligned_row(out, table, columns, row);
    free(columns);
    return P2P_OK;
}

p2p_status p2p_render_terminal(FILE *out, const p2p_document *doc)
{
    write_between(out, "", doc->title, "\n", p2p_escape_breaks);
    write_between(out, "", doc->notice, "\n", p2p_escape_breaks);
    write_between(out, "", doc->subtitle, "\n", p2p_escape_breaks);
    const char *gap = doc->title || doc->notice ? "\n" : "";
    for (const p2p_table *table = NULL; p2p_next_table(doc, P2P_FORMAT_TABLE, &table);) {
        fputs(gap, out);
        gap = "\n";
        write_between(out, "", table->title, "\n", p2p_escape_breaks);
        if (!table->paragraphs)
            P2P_TRY(write_aligned_rows(out, table));
        for (size_t row = 0; table->paragraphs && row < p2p_table_rows(table); row++) {
            fputs("  ", out);
            p2p_write_keys(out, table, row, p2p_escape_breaks);
            fputc('\n', out);
            write_fields(out, table, row, "      ", p2p_escape_breaks);
        }
        for (size_t i = 0; i < table->note_count; i++)
            write_between(out, "  ", table->notes[i], "\n", p2p_escape_breaks);
    }
    if (doc->notice || doc->summary)
        fputs(gap, out);
    write_between(out, "", doc->notice, "\n", p2p_escape_breaks);
    write_between(out, "", doc->summary, "\n", p2p_escape_breaks);
    return P2P_OK;
}

/* Markdown */

static bool is_letter_or_digit(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

static const char *escape_markdown(const char *text, size_t at)
{
    static const char anywhere[] = "\\`*_[]<|&~$@", at_start[] = "#>-+=";
    static const char *const anywhere_as[] = {"\\\\", "\\`", "\\*",   "\\_", "\\[", "\\]",
                                              "&lt;", "\\|", "&amp;", "\\~", "\\$", "\\@"};
    static const char *const at_start_as[] = {"\\#", "\\>", "\\-", "\\+", "\\="};
    char c = text[at];
    /* Inside a word, as in copy_push, an underscore means nothing. */
    if (c == '_' && at > 0 && is_letter_or_digit(text[at - 1]) && is_letter_or_digit(text[at + 1]))
        return NULL;
    const char *found = strchr(anywhere, c);
    if (found)
        return anywhere_as[found - anywhere];
    found = at == 0 ? strchr(at_start, c) : NULL;
    return found ? at_start_as[found - at_start] : p2p_escape_breaks(text, at);
}

static void write_markdown_header(FILE *out, const p2p_table *table, const layout *columns)
{
    for (size_t c = 0; c < table->column_count; c++)
        if (columns[c].width > 0) {
            fputs("| ", out);
            write_between(out, "", table->headings[c].name, " ", escape_markdown);
        }
    fputs("|\n", out);
    for (size_t c = 0; c < table->column_count; c++)
        if (columns[c].width > 0)
            fputs(columns[c].right ? "|--:" : "|---", out);
    fputs("|\n", out);
}

static void write_markdown_row(FILE *out, const p2p_table *table, const layout *columns, size_t row)
{
    if (table->paragraphs) {
        fputs("- **", out);
        p2p_write_keys(out, table, row, escape_markdown);
        fputs("**\n", out);
        write_fields(out, table, row, "  - ", escape_markdown);
        return;
    }
    if (row == 0)
        write_markdown_header(out, table, columns);
    p2p_label scratch;
    for (size_t c = 0; c < table->column_count; c++)
        if (columns[c].width > 0) {
            fputs("| ", out);
            write_between(out, "", text_at(table, row, c, &scratch), " ", escape_markdown);
        }
    fputs("|\n", out);
}

static bool has_room(FILE *out)
{
    return ftell(out) < MARKDOWN_MAX_BYTES;
}

static p2p_status write_markdown_table(FILE *out, const p2p_table *table)
{
    layout *columns = lay_out(table);
    if (!columns)
        return p2p_out_of_memory();
    write_between(out, "\n### ", table->title, "\n", escape_markdown);
    size_t rows = p2p_table_rows(table), shown = 0;
    size_t most = table->paragraphs ? MARKDOWN_MAX_PARAGRAPHS : MARKDOWN_MAX_ROWS;
    if (rows > 0)
        fputc('\n', out);
    for (; shown < P2P_MIN(rows, most) && has_room(out); shown++)
        write_markdown_row(out, table, columns, shown);
    if (shown < rows)
        fprintf(out, "\n%zu more rows are left out; `--format json` has all.\n", rows - shown);
    for (size_t i = 0; i < table->note_count && has_room(out); i++)
        write_between(out, "\n", table->notes[i], "\n", escape_markdown);
    free(columns);
    return P2P_OK;
}

static p2p_status write_markdown(FILE *out, const p2p_document *doc)
{
    fprintf(out, "## p2pbench %s", doc->name);
    write_between(out, ": ", doc->verdict, "", escape_markdown);
    fputc('\n', out);
    write_between(out, "\n", doc->summary, "\n", escape_markdown);
    write_between(out, "\n> **", doc->notice, "**\n", escape_markdown);
    write_between(out, "\n", doc->title, "\n", escape_markdown);
    write_between(out, "\n", doc->subtitle, "\n", escape_markdown);
    for (const p2p_table *table = NULL; p2p_next_table(doc, P2P_FORMAT_MARKDOWN, &table);)
        P2P_TRY(write_markdown_table(out, table));
    write_between(out, "\n> **", doc->notice, "**\n", escape_markdown);
    return P2P_OK;
}

p2p_status p2p_render_markdown(FILE *out, const p2p_document *doc)
{
    /* In memory first, since a pipe cannot tell how much has been written. */
    char *text = NULL;
    size_t length = 0;
    FILE *page = open_memstream(&text, &length);
    if (!page)
        return p2p_out_of_memory();
    bool whole = write_markdown(page, doc) == P2P_OK && !ferror(page);
    whole = fclose(page) == 0 && whole && text;
    if (whole)
        fwrite(text, 1, length, out);
    free(text);
    return whole ? P2P_OK : p2p_out_of_memory();
}
