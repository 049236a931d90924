/* A table for each sweep: a column for each direction and path, and a line for each step. */
#include "model/stats.h"
#include "report/run_rows.h"
#include "report/run_tables.h"

#include <math.h>
#include <string.h>

#define MAX_SWEEP_COLUMNS 128 /* more than there are combinations of direction and path */

typedef struct sweep {
    const p2p_row *example;
    p2p_row_group columns[MAX_SWEEP_COLUMNS];
    p2p_heading headings[1 + MAX_SWEEP_COLUMNS];
    size_t count;
} sweep;

static p2p_label size_near(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < P2P_COUNT(units); unit++)
        bytes /= 1024;
    p2p_label label;
    P2P_TEXT(label.text, "%.40s %s", p2p_fixed_label(bytes, bytes < 10 && unit).text, units[unit]);
    return label;
}

static p2p_direction leg_of(p2p_row_group column)
{
    return p2p_direction_of(column.rows->row->src, column.rows->row->dst);
}

static bool is_curve_of(const sweep *s, size_t column, const p2p_curve *curve)
{
    p2p_row_group rows = s->columns[column], step = {0};
    if (curve->test != s->example->test || curve->series != s->example->series ||
        p2p_direction_of(curve->src, curve->dst) != leg_of(rows))
        return false;
    /* A curve does not say its path. The rows of one step name each transfer of the column. */
    bool alone = true;
    for (size_t c = 0; c < s->count; c++)
        alone &= c == column || leg_of(s->columns[c]) != leg_of(rows);
    p2p_next_group(rows, P2P_GROUP_BY_STEP, &step);
    for (size_t i = 0; !alone && i < step.count; i++)
        if (p2p_endpoint_equal(step.rows[i].row->src, curve->src) &&
            p2p_endpoint_equal(step.rows[i].row->dst, curve->dst))
            return true;
    return alone;
}

static void put_knee(const p2p_run_rows *sorted, const sweep *s, size_t column, p2p_table *table)
{
    size_t count = 0;
    for (size_t i = 0; i < sorted->run->curve_count; i++) {
        const p2p_curve *curve = &sorted->run->curves[i];
        if (!isnan(curve->knee) && is_curve_of(s, column, curve))
            sorted->index.scratch[count++] = curve->knee;
    }
    double knee = p2p_median(sorted->index.scratch, count);
    if (count == 0)
        p2p_put(table, p2p_text_cell("-"));
    else if (s->example->series == P2P_SERIES_SIZE)
        p2p_put(table, p2p_text_cell(size_near(knee).text));
    else
        p2p_put_text(table, "%s SMs", p2p_fixed_label(knee, 0).text);
}

/* The smallest step that any column has left, given the step that each is at. */
static int64_t next_step(const sweep *s, const p2p_row_group *at)
{
    int64_t step = INT64_MAX;
    for (size_t c = 0; c < s->count; c++)
        if (at[c].count > 0)
            step = P2P_MIN(step, p2p_row_sweep_step(at[c].rows->row));
    return step;
}

/* "(a) ", for a note below the table that is added the first time. */
static p2p_label footnote(p2p_table *table, const char *reason)
{
    enum {
        MAX_FOOTNOTES = 8
    };
    p2p_label mark = {""};
    if (!table || !*reason)
        return mark;
    size_t i = 0;
    while (i < table->note_count && !strstr(table->notes[i], reason))
        i++;
    P2P_TEXT(mark.text, "(%c) ", (int)('a' + P2P_MIN(i, MAX_FOOTNOTES)));
    if (i == table->note_count && i <= MAX_FOOTNOTES)
        p2p_put_note(table, "%s%s", mark.text, i < MAX_FOOTNOTES ? reason : "see results.csv");
    return mark;
}

/* The median, unless a row has gone wrong. */
static void put_point(const p2p_run_rows *sorted, p2p_table *table, p2p_row_group point)
{
    p2p_group_extremes s = p2p_find_extremes(sorted->run, point);
    const p2p_row *row =
        s.best && s.ok + s.of_status[P2P_ROW_SKIPPED] == point.count ? s.best : s.most_severe;
    p2p_label median =
        p2p_figure_label(p2p_group_median(&sorted->index, point, offsetof(p2p_row, value)));
    p2p_put_text(table, "%s%s%s", footnote(table, row->reason).text,
                 s.most_severe->suspect ? "!" : "",
                 row->status == P2P_ROW_OK ? median.text : p2p_row_state(row));
}

static void put_steps(const p2p_run_rows *sorted, const sweep *s, p2p_table *table)
{
    p2p_row_group at[MAX_SWEEP_COLUMNS] = {{0}};
    for (size_t c = 0; c < s->count; c++)
        p2p_next_group(s->columns[c], P2P_GROUP_BY_STEP, &at[c]);
    for (int64_t step; (step = next_step(s, at)) != INT64_MAX;) {
        if (s->example->series == P2P_SERIES_SIZE)
            p2p_put(table, p2p_text_cell(p2p_size_label(step).text));
        else
            p2p_put(table, p2p_integer_cell(step));
        for (size_t c = 0; c < s->count; c++) {
            if (at[c].count == 0 || p2p_row_sweep_step(at[c].rows->row) != step) {
                p2p_put(table, p2p_text_cell(""));
                continue;
            }
            put_point(sorted, table, at[c]);
            if (!p2p_next_group(s->columns[c], P2P_GROUP_BY_STEP, &at[c]))
                at[c].count = 0;
        }
    }
}

static bool is_all_skipped(const p2p_run_rows *sorted, p2p_row_group group)
{
    p2p_group_extremes s = p2p_find_extremes(sorted->run, group);
    return s.of_status[P2P_ROW_SKIPPED] == group.count;
}

static const char *column_name(const p2p_run_rows *sorted, p2p_row_group group)
{
    const char *path = p2p_row_path_name(group.rows->row);
    return p2p_document_text(sorted->doc, "%s%s%s", p2p_direction_names[leg_of(group)],
                             *path ? ", " : "", path);
}

static void add_sweep(const p2p_run_rows *sorted, p2p_row_group rows, unsigned formats)
{
    sweep s = {.example = rows.rows->row};
    bool sizes = s.example->series == P2P_SERIES_SIZE;
    s.headings[0] = (p2p_heading){sizes ? "size" : "SMs", .right = true};
    for (p2p_row_group group = {0}; p2p_next_group(rows, P2P_GROUP_BY_PATH, &group);) {
        if (is_all_skipped(sorted, group))
            continue;
        s.columns[s.count++] = group;
        s.headings[s.count] = (p2p_heading){column_name(sorted, group), .right = true};
    }
    const p2p_test *test = s.example->test;
    const char *title =
        p2p_document_text(sorted->doc, "%s sweep, %s by %s: the median over similar links",
                          test->name, p2p_unit_names[p2p_test_unit(test)], s.headings[0].name);
    p2p_table *table =
        p2p_document_add(sorted->doc, "sweep", title, s.headings, 1 + s.count, formats);
    put_steps(sorted, &s, table);
    if (s.count > 0 && !p2p_test_is_latency(test)) {
        p2p_put(table, p2p_text_cell(sizes ? "half of peak at" : "saturated by"));
        for (size_t c = 0; c < s.count; c++)
            put_knee(sorted, &s, c, table);
    }
    for (p2p_row_group group = {0}; p2p_next_group(rows, P2P_GROUP_BY_PATH, &group);)
        if (is_all_skipped(sorted, group))
            p2p_put_note(table, "%s (%s) is %s: %s", test->name, column_name(sorted, group),
                         p2p_row_state(group.rows->row), group.rows->row->reason);
}

void p2p_add_sweeps(p2p_document *doc, const p2p_run *run, unsigned formats)
{
    p2p_run_rows sorted = p2p_run_rows_sort(doc, run);
    for (p2p_row_group group = {0}; p2p_next_group(sorted.all, P2P_GROUP_BY_SERIES, &group);)
        if (p2p_row_is_swept(group.rows->row))
            add_sweep(&sorted, group, formats);
    p2p_row_index_free(&sorted.index);
}
