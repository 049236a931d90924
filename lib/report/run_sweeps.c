/* A table for each sweep: a column for each leg and path, and a line for each step. */
#include "report/run_groups.h"

#include "model/stats.h"

#include <math.h>
#include <string.h>

enum {
    MAX_SWEEP_COLUMNS = (P2P_LEG_TOTAL + 1) * (P2P_PATH_STAGED + 1),
};

typedef struct sweep {
    const p2p_row *example;
    p2p_stretch columns[MAX_SWEEP_COLUMNS];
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

static bool is_curve_of(const sweep *s, size_t column, const p2p_curve *curve)
{
    const p2p_member *m = s->columns[column].first;
    if (curve->test != m->row->test || curve->series != m->row->series ||
        p2p_leg_of(curve->src, curve->dst) != m->keys[P2P_BY_LEG])
        return false;
    /* A curve does not say its path. The rows of one step name each transfer of the column. */
    bool alone = true;
    for (size_t c = 0; c < s->count; c++)
        alone &= c == column || s->columns[c].first->keys[P2P_BY_LEG] != m->keys[P2P_BY_LEG];
    p2p_stretch step = {0};
    p2p_next_stretch(s->columns[column], P2P_BY_STEP, &step);
    for (m = step.first; !alone && m != step.end; m++)
        if (p2p_endpoint_equal(m->row->src, curve->src) &&
            p2p_endpoint_equal(m->row->dst, curve->dst))
            return true;
    return alone;
}

static void put_knee(const p2p_digest *d, const sweep *s, size_t column, p2p_table *table)
{
    size_t count = 0;
    for (size_t i = 0; i < d->run->curve_count; i++) {
        const p2p_curve *curve = &d->run->curves[i];
        if (!isnan(curve->knee) && is_curve_of(s, column, curve))
            d->scratch[count++] = curve->knee;
    }
    double knee = p2p_median(d->scratch, count);
    if (count == 0)
        p2p_put(table, p2p_text_cell("-"));
    else if (s->example->series == P2P_SERIES_SIZE)
        p2p_put(table, p2p_text_cell(size_near(knee).text));
    else
        p2p_put_text(table, "%s SMs", p2p_fixed_label(knee, 0).text);
}

/* The smallest step that any column has left, given the step that each is at. */
static int64_t next_step(const sweep *s, const p2p_stretch *at)
{
    int64_t step = INT64_MAX;
    for (size_t c = 0; c < s->count; c++)
        if (at[c].first != at[c].end)
            step = P2P_MIN(step, at[c].first->keys[P2P_BY_STEP]);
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
static void put_point(const p2p_digest *d, p2p_table *table, p2p_stretch point)
{
    p2p_spread s = p2p_stretch_spread(d->run, point);
    const p2p_row *row = s.best && s.gravest->status <= P2P_ROW_SKIPPED ? s.best : s.gravest;
    p2p_label median = p2p_figure_label(p2p_stretch_median(d, point, offsetof(p2p_row, value)));
    p2p_put_text(table, "%s%s%s", footnote(table, row->reason).text, s.gravest->suspect ? "!" : "",
                 row->status == P2P_ROW_OK ? median.text : p2p_row_state(row));
}

static void put_steps(const p2p_digest *d, const sweep *s, p2p_table *table)
{
    p2p_stretch at[MAX_SWEEP_COLUMNS] = {{0}};
    for (size_t c = 0; c < s->count; c++)
        p2p_next_stretch(s->columns[c], P2P_BY_STEP, &at[c]);
    for (int64_t step; (step = next_step(s, at)) != INT64_MAX;) {
        if (s->example->series == P2P_SERIES_SIZE)
            p2p_put(table, p2p_text_cell(p2p_size_label(step).text));
        else
            p2p_put(table, p2p_integer_cell(step));
        for (size_t c = 0; c < s->count; c++) {
            if (at[c].first == at[c].end || at[c].first->keys[P2P_BY_STEP] != step) {
                p2p_put(table, p2p_text_cell(""));
                continue;
            }
            put_point(d, table, at[c]);
            p2p_next_stretch(s->columns[c], P2P_BY_STEP, &at[c]);
        }
    }
}

static bool is_all_skipped(const p2p_digest *d, p2p_stretch g)
{
    p2p_spread s = p2p_stretch_spread(d->run, g);
    return s.of_status[P2P_ROW_SKIPPED] == (size_t)(g.end - g.first);
}

static const char *column_name(const p2p_digest *d, p2p_stretch g)
{
    const char *leg = p2p_leg_names[g.first->keys[P2P_BY_LEG]];
    p2p_path path = g.first->row->path;
    if (path <= P2P_PATH_LOCAL)
        return leg;
    return p2p_document_text(d->doc, "%s, %s", leg, p2p_path_names[path]);
}

static void add_sweep(const p2p_digest *d, p2p_stretch rows, unsigned formats)
{
    sweep s = {.example = rows.first->row};
    bool sizes = s.example->series == P2P_SERIES_SIZE;
    s.headings[0] = (p2p_heading){sizes ? "size" : "SMs", .right = true};
    for (p2p_stretch g = {0}; p2p_next_stretch(rows, P2P_BY_PATH, &g);) {
        if (is_all_skipped(d, g))
            continue;
        s.columns[s.count++] = g;
        s.headings[s.count] = (p2p_heading){column_name(d, g), .right = true};
    }
    const p2p_test *test = s.example->test;
    const char *title =
        p2p_document_text(d->doc, "%s sweep, %s by %s: the median of like links", test->name,
                          p2p_unit_names[p2p_test_unit(test)], s.headings[0].name);
    p2p_table *table = p2p_document_add(d->doc, "sweep", title, s.headings, 1 + s.count, formats);
    put_steps(d, &s, table);
    if (s.count > 0 && !p2p_test_is_latency(test)) {
        p2p_put(table, p2p_text_cell(sizes ? "half of peak at" : "saturated by"));
        for (size_t c = 0; c < s.count; c++)
            put_knee(d, &s, c, table);
    }
    for (p2p_stretch g = {0}; p2p_next_stretch(rows, P2P_BY_PATH, &g);)
        if (is_all_skipped(d, g))
            p2p_put_note(table, "%s is %s: %s", column_name(d, g), p2p_row_state(g.first->row),
                         g.first->row->reason);
}

void p2p_add_sweeps(p2p_document *doc, const p2p_run *run, unsigned formats)
{
    p2p_digest d = p2p_digest_open(doc, run);
    for (p2p_stretch g = {0}; p2p_next_stretch(d.all, P2P_BY_SERIES, &g);)
        if (p2p_row_is_swept(g.first->row))
            add_sweep(&d, g, formats);
    p2p_digest_close(&d);
}
