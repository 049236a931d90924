/* The findings of a run or of a comparison. */
#include "report/run_tables.h"

void p2p_add_findings(p2p_document *doc, const p2p_finding *findings, size_t count,
                      unsigned formats)
{
    static const p2p_heading headings[] = {{"severity", .key = true}, {"kind", .key = true},
                                           {"subject", .key = true},  {.name = "evidence"},
                                           {.name = "cause"},         {.name = "advice"},
                                           {.name = "identity"}};
    p2p_table *table =
        p2p_document_add(doc, "findings", "Findings", headings, P2P_COUNT(headings), formats);
    if (table)
        table->paragraphs = true;
    for (size_t i = 0; i < count; i++) {
        const p2p_finding *f = &findings[i];
        const char *cells[] = {p2p_severity_names[f->severity],
                               f->kind,
                               f->subject,
                               f->evidence,
                               f->cause,
                               f->advice,
                               f->identity};
        for (size_t c = 0; c < P2P_COUNT(cells); c++)
            p2p_put(table, p2p_text_cell(cells[c]));
        if (f->severity == P2P_FAIL)
            p2p_put_case_result(table, p2p_verdict_case_result(doc->verdict), f->evidence);
    }
}
