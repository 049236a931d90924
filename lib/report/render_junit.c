/* A document as JUnit XML: a suite for the verdict, and one for each table. */
#include "report/render.h"

#include <string.h>

static const char *escape_xml(const char *text, size_t at)
{
    static const char special[] = "&<>\"\t\n\r";
    static const char *const entities[] = {"&amp;", "&lt;",  "&gt;", "&quot;",
                                           "&#9;",  "&#10;", "&#13;"};
    const char *found = strchr(special, text[at]);
    return found ? entities[found - special] : NULL;
}

static void write_attribute(FILE *out, const char *name, const char *value)
{
    fprintf(out, " %s=\"", name);
    p2p_write_text(out, value, escape_xml);
    fputc('"', out);
}

typedef struct case_counts {
    size_t tests, of[P2P_CASE_FAILED + 1];
} case_counts;

static void count_cases(case_counts *t, const p2p_table *table)
{
    t->tests += p2p_table_rows(table);
    for (size_t i = 0; i < table->case_count; i++)
        t->of[table->cases[i].result]++;
}

static void write_counts(FILE *out, const case_counts *t)
{
    fprintf(out, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n", t->tests,
            t->of[P2P_CASE_FAILED], t->of[P2P_CASE_ERROR], t->of[P2P_CASE_SKIPPED]);
}

/* The cells that are not keys, a line each. */
static void write_details(FILE *out, const p2p_table *table, size_t row)
{
    p2p_label scratch;
    for (size_t c = 0; c < table->column_count; c++) {
        const p2p_heading *heading = &table->headings[c];
        const char *text = p2p_shown_text(heading, p2p_table_row(table, row)[c], &scratch);
        if (heading->key || !*text)
            continue;
        p2p_write_text(out, heading->name, escape_xml);
        fputs(": ", out);
        p2p_write_text(out, text, escape_xml);
        fputc('\n', out);
    }
}

/* `listed` is NULL for a case that passed. */
static void write_case(FILE *out, const p2p_table *table, size_t row, const p2p_case *listed)
{
    static const char *const elements[] = {[P2P_CASE_PASSED] = "system-out",
                                           [P2P_CASE_SKIPPED] = "skipped",
                                           [P2P_CASE_FAILED] = "failure",
                                           [P2P_CASE_ERROR] = "error"};
    const char *element = elements[listed ? listed->result : P2P_CASE_PASSED];
    fprintf(out, "    <testcase classname=\"p2pbench.%s\" name=\"", table->name);
    p2p_write_keys(out, table, row, escape_xml);
    fprintf(out, "\">\n      <%s", element);
    if (listed)
        write_attribute(out, "message", listed->message);
    fputc('>', out);
    write_details(out, table, row);
    fprintf(out, "</%s>\n    </testcase>\n", element);
}

static void write_suite(FILE *out, const p2p_document *doc, const p2p_table *table)
{
    case_counts t = {0};
    count_cases(&t, table);
    if (t.tests == 0)
        return;
    fprintf(out, "  <testsuite name=\"p2pbench.%s\"", table->name);
    if (doc->host)
        write_attribute(out, "hostname", doc->host);
    write_counts(out, &t);
    for (size_t row = 0, next = 0; row < t.tests; row++) {
        bool listed = next < table->case_count && table->cases[next].row == row;
        write_case(out, table, row, listed ? &table->cases[next++] : NULL);
    }
    fputs("  </testsuite>\n", out);
}

p2p_status p2p_render_junit(FILE *out, const p2p_document *doc)
{
    p2p_heading headings[] = {
        {"case", .key = true}, {.name = "summary"}, {.name = "source"}, {.name = "notice"}};
    p2p_cell cells[] = {p2p_text_cell("verdict"), p2p_text_cell(doc->summary),
                        p2p_text_cell(doc->source), p2p_text_cell(doc->notice)};
    p2p_case only = {.result =
                         doc->verdict ? p2p_verdict_case_result(doc->verdict) : P2P_CASE_PASSED,
                     .message = doc->summary ? doc->summary : doc->verdict};
    const p2p_table verdict = {.name = doc->name,
                               .headings = headings,
                               .column_count = P2P_COUNT(headings),
                               .cells = cells,
                               .cell_count = doc->verdict ? P2P_COUNT(cells) : 0,
                               .cases = &only,
                               .case_count = only.result != P2P_CASE_PASSED};
    case_counts all = {0};
    count_cases(&all, &verdict);
    for (const p2p_table *table = NULL; p2p_next_table(doc, P2P_FORMAT_JUNIT, &table);)
        count_cases(&all, table);

    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"p2pbench\"", out);
    write_counts(out, &all);
    write_suite(out, doc, &verdict);
    for (const p2p_table *table = NULL; p2p_next_table(doc, P2P_FORMAT_JUNIT, &table);)
        write_suite(out, doc, table);
    fputs("</testsuites>\n", out);
    return P2P_OK;
}
