#include "report/output.h"

#include "report/render.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static p2p_status render_csv(FILE *out, const p2p_document *doc)
{
    const p2p_table *table = NULL;
    if (!p2p_next_table(doc, P2P_FORMAT_CSV, &table))
        return P2P_OK;
    size_t columns = table->column_count;
    for (size_t c = 0; c < columns; c++)
        p2p_csv_write(out, p2p_text_cell(table->headings[c].name), c + 1 == columns);
    for (size_t row = 0; row < p2p_table_rows(table); row++)
        for (size_t c = 0; c < columns; c++)
            p2p_csv_write(out, p2p_table_row(table, row)[c], c + 1 == columns);
    return P2P_OK;
}

p2p_status p2p_document_write(FILE *out, const p2p_document *doc, p2p_format format)
{
    static p2p_status (*const renderers[])(FILE *, const p2p_document *) = {
        [P2P_FORMAT_TABLE] = p2p_render_terminal, [P2P_FORMAT_CSV] = render_csv,
        [P2P_FORMAT_JSON] = p2p_render_json,      [P2P_FORMAT_MARKDOWN] = p2p_render_markdown,
        [P2P_FORMAT_JUNIT] = p2p_render_junit,    [P2P_FORMAT_PROMETHEUS] = p2p_render_prometheus};
    if (doc->failed)
        return p2p_out_of_memory();
    bool says_verdict = doc->verdict && format != P2P_FORMAT_CSV;
    const p2p_table *first = NULL;
    if (!says_verdict && !p2p_next_table(doc, format, &first))
        return p2p_fail(P2P_ERR_USAGE, "--format %s has no meaning for %s",
                        p2p_format_names[format], doc->name);
    P2P_TRY(renderers[format](out, doc));
    if (fflush(out) != 0 || ferror(out))
        return p2p_fail(P2P_ERR_OUTPUT, "cannot write the output: %s", strerror(errno));
    return P2P_OK;
}

size_t p2p_document_lines(const p2p_document *doc)
{
    char *text = NULL;
    size_t length = 0, lines = 0;
    FILE *page = doc->failed ? NULL : open_memstream(&text, &length);
    if (!page)
        return 0;
    bool written = p2p_render_terminal(page, doc) == P2P_OK;
    written &= fclose(page) == 0;
    for (size_t i = 0; written && text && i < length; i++)
        lines += text[i] == '\n';
    free(text);
    return lines;
}
