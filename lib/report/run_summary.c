/* The table with a line for each test, direction and path. */
#include "report/run_rows.h"
#include "report/run_tables.h"

#include <math.h>
#include <string.h>

static const char *describe_row(const p2p_run_rows *sorted, const p2p_row *row)
{
    const char *ends = p2p_row_ends(sorted->doc, sorted->run, row);
    if (row->status != P2P_ROW_OK)
        return p2p_document_text(sorted->doc, "%s %s: %s", ends, p2p_row_state(row), row->reason);
    return p2p_document_text(sorted->doc, "%s measured %s %s", ends,
                             p2p_figure_label(row->value).text,
                             p2p_unit_names[p2p_test_unit(row->test)]);
}

/* "2 corrupt, 30 pending, 12 skipped" */
static void put_exceptions(p2p_table *table, const p2p_group_extremes *s)
{
    char text[200] = "";
    static const p2p_row_status wrong[] = {P2P_ROW_TIMEOUT, P2P_ROW_FAILED, P2P_ROW_CORRUPT,
                                           P2P_ROW_INVALID};
    for (size_t i = 0; i < P2P_COUNT(wrong); i++)
        if (s->of_status[wrong[i]])
            P2P_TEXT_ADD(text, ", ", "%zu %s", s->of_status[wrong[i]],
                         p2p_row_status_names[wrong[i]]);
    if (s->pending)
        P2P_TEXT_ADD(text, ", ", "%zu pending", s->pending);
    if (s->of_status[P2P_ROW_SKIPPED] > s->pending)
        P2P_TEXT_ADD(text, ", ", "%zu skipped", s->of_status[P2P_ROW_SKIPPED] - s->pending);
    p2p_put(table, p2p_text_cell(text));
}

static void put_group(const p2p_run_rows *sorted, p2p_table *table, p2p_row_group group)
{
    const p2p_row *row = group.rows->row;
    p2p_group_extremes s = p2p_find_extremes(sorted->run, group);
    p2p_put(table, p2p_text_cell(row->test->name));
    p2p_put(table, p2p_text_cell(p2p_series_names[row->series]));
    p2p_put(table, p2p_text_cell(p2p_direction_names[p2p_direction_of(row->src, row->dst)]));
    p2p_put(table, p2p_text_cell(p2p_row_path_name(row)));
    p2p_put(table, p2p_integer_cell((int64_t)s.ok));
    p2p_put(table, p2p_text_cell(p2p_unit_names[p2p_test_unit(row->test)]));
    p2p_put(table,
            p2p_real_cell(p2p_group_median(&sorted->index, group, offsetof(p2p_row, value))));
    p2p_put(table,
            p2p_real_cell(p2p_group_median(&sorted->index, group, offsetof(p2p_row, expected))));
    p2p_put(table, p2p_real_cell(p2p_group_median(&sorted->index, group, offsetof(p2p_row, p99))));
    p2p_put(table, p2p_real_cell(s.ok > 1 ? s.best->value : NAN));
    p2p_put(table, p2p_real_cell(s.ok > 1 ? s.worst->value : NAN));
    p2p_put(table, p2p_text_cell(s.ok > 1 ? p2p_row_ends(sorted->doc, sorted->run, s.worst) : ""));
    p2p_put(table,
            p2p_real_cell(p2p_group_median(&sorted->index, group, offsetof(p2p_row, median))));
    p2p_put(table, p2p_real_cell(s.ok > 1 ? s.worst_median : NAN));
    put_exceptions(table, &s);
    p2p_case_result result = p2p_row_case_result(sorted->run, s.most_severe);
    if (result != P2P_CASE_SKIPPED || s.ok == 0)
        p2p_put_case_result(table, result, describe_row(sorted, s.most_severe));
}

/* A figure of a sweep has its footnote in the sweep's own table. */
static bool needs_note(const p2p_row *row)
{
    return row->status != P2P_ROW_OK || (*row->reason && !p2p_row_is_swept(row));
}

/* "write gpu0->gpu1 and 11 more skipped: no peer access" */
static void put_reason(const p2p_run_rows *sorted, p2p_table *table, const p2p_row *row,
                       size_t others)
{
    p2p_put_note(table, "%s %s%s %s: %s", row->test->name,
                 p2p_row_ends(sorted->doc, sorted->run, row),
                 others ? p2p_document_text(sorted->doc, " and %zu more", others) : "",
                 row->status == P2P_ROW_OK ? "measured" : p2p_row_state(row), row->reason);
}

/* Each reason once, with the first row that gives it. */
static void put_reasons(const p2p_run_rows *sorted, p2p_table *table)
{
    struct {
        const p2p_row *first;
        size_t others;
    } given[12];
    size_t count = 0;
    bool more = false;
    for (const p2p_keyed_row *m = sorted->all.rows; m != sorted->all.rows + sorted->all.count;
         m++) {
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
        put_reason(sorted, table, given[i].first, given[i].others);
    if (more)
        p2p_put_note(table, "results.csv has the other reasons.");
}

void p2p_add_summary(p2p_document *doc, const p2p_run *run, unsigned formats)
{
    static const p2p_heading headings[] = {
        {"test", .key = true}, {"series", .key = true},  {"link", .key = true},
        {"path", .key = true}, {.name = "measured"},     {.name = "unit"},
        {.name = "typical"},   {.name = "expected"},     {.name = "p99"},
        {.name = "best"},      {.name = "worst"},        {.name = "worst at"},
        {.name = "median"},    {.name = "worst median"}, {.name = "not measured"}};
    p2p_table *table =
        p2p_document_add(doc, "tests", "Figures", headings, P2P_COUNT(headings), formats);
    p2p_run_rows sorted = p2p_run_rows_sort(doc, run);
    for (p2p_row_group group = {0}; p2p_next_group(sorted.all, P2P_GROUP_BY_PATH, &group);)
        if (!p2p_row_is_swept(group.rows->row) || formats & P2P_IN_JUNIT)
            put_group(&sorted, table, group);
    put_reasons(&sorted, table);
    p2p_row_index_free(&sorted.index);
}
