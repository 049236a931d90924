/* p2pbench list: the test table. */
#include "commands.h"

#include "report/document.h"

/* "peer,host", as --scope takes it. */
static p2p_label scopes_label(unsigned scopes)
{
    p2p_label label = {""};
    for (unsigned bit = 0; p2p_scope_names[bit]; bit++)
        if (scopes & (1U << bit))
            P2P_TEXT_ADD(label.text, ",", "%s", p2p_scope_names[bit]);
    return label;
}

int bench_list(const bench_options *options)
{
    static const p2p_heading headings[] = {{.name = "test"},
                                           {.name = "unit"},
                                           {.name = "scopes"},
                                           {.name = "profile"},
                                           {.name = "description"}};
    p2p_document doc = {.name = "list"};
    p2p_table *table = p2p_document_add(&doc, "tests", NULL, headings, P2P_COUNT(headings),
                                        P2P_FOR_PEOPLE | P2P_FOR_PROGRAMS);
    for (const p2p_test *test = p2p_tests; test < p2p_tests + p2p_test_count; test++) {
        p2p_put(table, p2p_text_cell(test->name));
        p2p_put(table, p2p_text_cell(p2p_unit_names[p2p_test_unit(test)]));
        p2p_put(table, p2p_text_cell(scopes_label(test->scopes).text));
        p2p_put(table, p2p_text_cell(p2p_profile_names[test->profile]));
        p2p_put(table, p2p_text_cell(test->help));
    }
    doc.summary =
        "Each profile has the tests of those before it; a test with none runs on request.";
    p2p_status status = p2p_document_write(stdout, &doc, options->format);
    p2p_document_free(&doc);
    return status == P2P_OK ? BENCH_EXIT_PASS : bench_fail(status);
}
