/* The findings of a run, a comparison or a fleet. */
#include "report/run_tables.h"
#include "verdict/ranking.h"

#include <string.h>

/* With no failure among the findings, a failed verdict comes from --fail-on warn. */
static p2p_case_result case_result(const p2p_document *doc, const p2p_finding *first,
                                   const p2p_finding *finding)
{
    p2p_verdict own = p2p_finding_verdict(finding);
    bool warnings_fail = p2p_verdict_case_result(doc->verdict) == P2P_CASE_FAILED &&
                         !p2p_verdict_is_failure(p2p_finding_verdict(first));
    if (own == P2P_VERDICT_PASS && finding->severity == P2P_WARN && warnings_fail)
        return P2P_CASE_FAILED;
    return p2p_verdict_case_result(p2p_verdict_names[own]);
}

p2p_table *p2p_add_findings_table(p2p_document *doc, bool with_host, unsigned formats)
{
    static const p2p_heading all[] = {{"severity", .key = true}, {"kind", .key = true},
                                      {"host", .key = true},     {"subject", .key = true},
                                      {.name = "evidence"},      {.name = "cause"},
                                      {.name = "advice"},        {.name = "identity"}};
    p2p_heading headings[P2P_COUNT(all)];
    size_t count = 0;
    for (size_t i = 0; i < P2P_COUNT(all); i++)
        if (with_host || strcmp(all[i].name, "host") != 0)
            headings[count++] = all[i];
    p2p_table *table = p2p_document_add(doc, "findings", "Findings", headings, count, formats);
    if (table)
        table->paragraphs = true;
    return table;
}

void p2p_put_finding(p2p_table *table, const p2p_finding *finding, const char *host)
{
    const char *cells[] = {p2p_severity_names[finding->severity],
                           finding->kind,
                           host,
                           finding->subject,
                           finding->evidence,
                           finding->cause,
                           finding->advice,
                           finding->identity};
    for (size_t i = 0; i < P2P_COUNT(cells); i++)
        if (cells[i])
            p2p_put(table, p2p_text_cell(cells[i]));
}

p2p_table *p2p_add_findings(p2p_document *doc, const p2p_finding *findings, size_t count,
                            unsigned formats)
{
    p2p_table *table = p2p_add_findings_table(doc, false, formats);
    for (size_t i = 0; i < count; i++) {
        p2p_put_finding(table, &findings[i], NULL);
        p2p_put_case_result(table, case_result(doc, findings, &findings[i]), findings[i].evidence);
    }
    return table;
}

void p2p_add_findings_within(p2p_document *doc, const p2p_finding *findings, size_t count,
                             size_t most, unsigned formats)
{
    enum {
        HEADER_LINES = 2,
        PARAGRAPH_LINES = 5
    };
    size_t room = most > HEADER_LINES ? most - HEADER_LINES : 1, full = 0;
    /* The first keeps its advice even at the cost of the others' lines. */
    while (full < count && findings[full].severity != P2P_INFO &&
           (full + 1) * PARAGRAPH_LINES + (full == 0 ? count > 1 : count - full - 1) <= room)
        full++;
    p2p_table *table = p2p_add_findings(doc, findings, full, formats);
    room -= full * PARAGRAPH_LINES;
    size_t end = count - full <= room ? count : full + room - 1;
    for (size_t i = full; i < end; i++)
        p2p_put_note(table, "%s %s %s: %s", p2p_severity_names[findings[i].severity],
                     findings[i].kind, findings[i].subject, findings[i].evidence);
    if (end < count)
        p2p_put_note(table, "%zu more; --verbose shows them all.", count - end);
}
