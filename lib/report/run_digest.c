/* The table with a line for each group of like rows. */
#include "report/run_groups.h"

#include <math.h>
#include <string.h>

static const char *describe_row(const p2p_digest *d, const p2p_row *row)
{
    const char *ends = p2p_row_ends(d->doc, d->run, row);
    if (row->status != P2P_ROW_OK)
        return p2p_document_text(d->doc, "%s %s: %s", ends, p2p_row_state(row), row->reason);
    return p2p_document_text(d->doc, "%s measured %s %s", ends, p2p_figure_label(row->value).text,
                             p2p_unit_names[p2p_test_unit(row->test)]);
}

/* "2 corrupt, 30 pending, 12 skipped" */
static void put_exceptions(p2p_table *table, const p2p_spread *s)
{
    char text[200] = "";
    for (int status = P2P_ROW_TIMEOUT; status > P2P_ROW_SKIPPED; status--)
        if (s->of_status[status])
            P2P_TEXT_ADD(text, ", ", "%zu %s", s->of_status[status], p2p_row_status_names[status]);
    if (s->pending)
        P2P_TEXT_ADD(text, ", ", "%zu pending", s->pending);
    if (s->of_status[P2P_ROW_SKIPPED] > s->pending)
        P2P_TEXT_ADD(text, ", ", "%zu skipped", s->of_status[P2P_ROW_SKIPPED] - s->pending);
    p2p_put(table, p2p_text_cell(text));
}

static void put_group(const p2p_digest *d, p2p_table *table, p2p_stretch g)
{
    const p2p_row *row = g.first->row;
    p2p_spread s = p2p_stretch_spread(d->run, g);
    p2p_put(table, p2p_text_cell(row->test->name));
    p2p_put(table, p2p_text_cell(p2p_series_names[row->series]));
    p2p_put(table, p2p_text_cell(p2p_leg_names[g.first->keys[P2P_BY_LEG]]));
    p2p_put(table, p2p_text_cell(row->path > P2P_PATH_LOCAL ? p2p_path_names[row->path] : ""));
    p2p_put(table, p2p_integer_cell((int64_t)s.ok));
    p2p_put(table, p2p_text_cell(p2p_unit_names[p2p_test_unit(row->test)]));
    p2p_put(table, p2p_real_cell(p2p_stretch_median(d, g, offsetof(p2p_row, value))));
    p2p_put(table, p2p_real_cell(p2p_stretch_median(d, g, offsetof(p2p_row, expected))));
    p2p_put(table, p2p_real_cell(p2p_stretch_median(d, g, offsetof(p2p_row, p99))));
    p2p_put(table, p2p_real_cell(s.ok > 1 ? s.best->value : NAN));
    p2p_put(table, p2p_real_cell(s.ok > 1 ? s.worst->value : NAN));
    p2p_put(table, p2p_text_cell(s.ok > 1 ? p2p_row_ends(d->doc, d->run, s.worst) : ""));
    put_exceptions(table, &s);
    p2p_case_result outcome = p2p_row_case_result(d->run, s.gravest);
    if (outcome > P2P_CASE_SKIPPED || s.ok == 0)
        p2p_put_case_result(table, outcome, describe_row(d, s.gravest));
}

/* A figure of a sweep has its footnote in the sweep's own table. */
static bool needs_note(const p2p_row *row)
{
    return row->status != P2P_ROW_OK || (*row->reason && !p2p_row_is_swept(row));
}

/* "write gpu0->gpu1 and 11 more skipped: no peer access" */
static void put_reason(const p2p_digest *d, p2p_table *table, const p2p_row *row, size_t others)
{
    p2p_put_note(table, "%s %s%s %s: %s", row->test->name, p2p_row_ends(d->doc, d->run, row),
                 others ? p2p_document_text(d->doc, " and %zu more", others) : "",
                 row->status == P2P_ROW_OK ? "measured" : p2p_row_state(row), row->reason);
}

/* Each reason once, with the first row that gives it. */
static void put_reasons(const p2p_digest *d, p2p_table *table)
{
    struct {
        const p2p_row *first;
        size_t others;
    } given[12];
    size_t count = 0;
    bool more = false;
    for (const p2p_member *m = d->all.first; m != d->all.end; m++) {
        if (!needs_note(m->row))
            continue;
        size_t i = 0;
        while (i < count && strcmp(given[i].first->reason, m->row->reason) != 0)
            i++;
        if (i < count) {
            given[i].others++;
        } else if (count < P2P_COUNT(given)) {
            given[count].first = m->row;
            given[count++].others = 0;
        } else {
            more = true;
        }
    }
    for (size_t i = 0; i < count; i++)
        put_reason(d, table, given[i].first, given[i].others);
    if (more)
        p2p_put_note(table, "results.csv has the other reasons.");
}

void p2p_add_digest(p2p_document *doc, const p2p_run *run, unsigned formats)
{
    static const p2p_heading headings[] = {
        {"test", .key = true},   {"series", .key = true}, {"link", .key = true},
        {"path", .key = true},   {.name = "measured"},    {.name = "unit"},
        {.name = "median"},      {.name = "expected"},    {.name = "p99"},
        {.name = "best"},        {.name = "worst"},       {.name = "worst at"},
        {.name = "not measured"}};
    p2p_table *table =
        p2p_document_add(doc, "tests", "Figures", headings, P2P_COUNT(headings), formats);
    p2p_digest d = p2p_digest_open(doc, run);
    for (p2p_stretch g = {0}; p2p_next_stretch(d.all, P2P_BY_PATH, &g);)
        if (!p2p_row_is_swept(g.first->row) || formats & P2P_IN_JUNIT)
            put_group(&d, table, g);
    put_reasons(&d, table);
    p2p_digest_close(&d);
}
