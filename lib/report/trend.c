#include "report/trend.h"

#include "model/stats.h"
#include "report/run_tables.h"
#include "verdict/finding.h"
#include "verdict/summary.h"

#include <math.h>
#include <string.h>

#define MOST_LABELS 12  /* that people see: the newest */
#define FIGURE_FIELDS 5 /* a figure is a test, a direction, a path, and a sweep's step */

static void put_figure_keys(p2p_table *table, const p2p_row *row)
{
    p2p_put(table, p2p_text_cell(row->test->name));
    p2p_put(table, p2p_text_cell(p2p_direction_names[p2p_direction_of(row->src, row->dst)]));
    p2p_put(table, p2p_text_cell(p2p_path_names[row->path]));
    p2p_put(table, p2p_text_cell(row->series == P2P_SERIES_SIZE ? p2p_size_label(row->bytes).text
                                                                : p2p_series_names[row->series]));
}

static void add_runs(p2p_document *doc, const p2p_trend *trend, p2p_format format)
{
    static const p2p_heading headings[] = {{.name = "run"},
                                           {.name = "started_utc"},
                                           {.name = "label"},
                                           {.name = "verdict"},
                                           {"folder", .detail = true}};
    p2p_table *table = p2p_document_add(doc, "runs", "Labelled runs", headings, P2P_COUNT(headings),
                                        P2P_FOR_PEOPLE | P2P_IN_JSON);
    size_t labels = 0;
    for (size_t i = 0; i < trend->run_count; i++)
        labels += trend->runs[i].label.text[0] != '\0';
    for (size_t i = 0; i < trend->run_count; i++) {
        const p2p_trend_run *run = &trend->runs[i];
        if (format != P2P_FORMAT_JSON && (!run->label.text[0] || labels-- > MOST_LABELS))
            continue;
        p2p_put(table, p2p_integer_cell((int64_t)i + 1));
        p2p_put(table, p2p_text_cell(p2p_run_time_label(run->time).text));
        p2p_put(table, p2p_text_cell(run->label.text));
        p2p_put(table, p2p_text_cell(p2p_verdict_names[run->verdict]));
        p2p_put(table, p2p_text_cell(run->time.dir));
    }
}

/* The median over a figure's links in one run; NAN if the run lacks it. */
static double median_in(const p2p_trend *trend, const p2p_row_index *index, p2p_row_group figure,
                        size_t run)
{
    size_t count = 0;
    for (size_t i = 0; i < figure.count; i++) {
        index->scratch[count] =
            p2p_trend_value_at(trend, run, trend->series[figure.rows[i].tag]).value;
        count += !isnan(index->scratch[count]);
    }
    return p2p_median(index->scratch, count);
}

static void put_first_and_newest(p2p_table *table, const p2p_trend *trend,
                                 const p2p_row_index *index, p2p_row_group figure)
{
    double first = NAN, newest = NAN;
    for (size_t run = 0; run < trend->run_count && isnan(first); run++)
        first = median_in(trend, index, figure, run);
    for (size_t run = trend->run_count; run-- > 0 && isnan(newest);)
        newest = median_in(trend, index, figure, run);
    if (isnan(first))
        return;
    put_figure_keys(table, figure.rows->row);
    p2p_put(table, p2p_text_cell(p2p_unit_names[p2p_test_unit(figure.rows->row->test)]));
    p2p_put(table, p2p_real_cell(first));
    p2p_put(table, p2p_real_cell(newest));
    p2p_put(table, p2p_real_cell(newest / first));
}

static void put_point(p2p_table *table, const p2p_row *row, const char *link, size_t run,
                      double value)
{
    if (isnan(value))
        return;
    put_figure_keys(table, row);
    p2p_put(table, p2p_text_cell(p2p_unit_names[p2p_test_unit(row->test)]));
    p2p_put(table, p2p_text_cell(link));
    p2p_put(table, p2p_integer_cell((int64_t)run + 1));
    p2p_put(table, p2p_real_cell(value));
}

/* "" for an event of the node, which its figure's median shows. */
static p2p_phrase link_of(const p2p_trend *trend, const p2p_trend_event *event)
{
    bool of_node = strcmp(event->finding.subject, P2P_SUBJECT_NODE) == 0;
    return of_node ? (p2p_phrase){""} : p2p_trend_link_name(trend, event->series);
}

/* Each figure's median in each run, and each link that stands for an event. */
static void add_series(p2p_document *doc, const p2p_trend *trend, const p2p_row_index *index)
{
    static const p2p_heading headings[] = {
        {.name = "test"}, {.name = "leg"},     {.name = "path"}, {.name = "series"},
        {.name = "unit"}, {.name = "subject"}, {.name = "run"},  {.name = "value"}};
    p2p_table *table =
        p2p_document_add(doc, "series", NULL, headings, P2P_COUNT(headings), P2P_IN_JSON);
    for (p2p_row_group figure = {0};
         p2p_next_group((p2p_row_group){index->rows, index->count}, FIGURE_FIELDS, &figure);)
        for (size_t run = 0; run < trend->run_count; run++)
            put_point(table, figure.rows->row, NULL, run, median_in(trend, index, figure, run));
    for (const p2p_trend_event *event = trend->events;
         event && event < trend->events + trend->event_count; event++) {
        p2p_phrase link = link_of(trend, event);
        bool wanted = link.text[0];
        for (const p2p_trend_event *earlier = trend->events; earlier < event; earlier++)
            wanted &= earlier->series != event->series || !link_of(trend, earlier).text[0];
        for (size_t run = 0; run < trend->run_count && wanted; run++)
            put_point(table, &event->series->example, link.text, run,
                      p2p_trend_value_at(trend, run, event->series).value);
    }
}

static void add_figures(p2p_document *doc, const p2p_trend *trend, p2p_format format, bool all)
{
    static const p2p_heading headings[] = {
        {"test", .key = true},
        {"leg", .key = true},
        {"path", .key = true},
        {"series", .key = true},
        {.name = "unit"},
        {.name = "first"},
        {.name = "newest"},
        {"ratio", .decimals = 3, .metric = "trend_ratio",
         .help = "The newest run's median over the first's, of one test on one kind of path"}};
    p2p_table *table =
        p2p_document_add(doc, "figures", "Medians over the links", headings, P2P_COUNT(headings),
                         P2P_FOR_PEOPLE | P2P_IN_JSON | P2P_IN_PROMETHEUS);
    p2p_row_index index;
    doc->failed |= p2p_row_index_init(&index, trend->series_count) != P2P_OK;
    for (size_t i = 0; i < trend->series_count && !doc->failed; i++) {
        const p2p_row *row = &trend->series[i]->example;
        bool basic = p2p_test_tells_direction(row->test) && row->test->op->required &&
                     row->series == P2P_SERIES_NONE;
        if (all || basic)
            p2p_row_index_add(
                &index, row, (int)i,
                (p2p_row_key){{p2p_direction_of(row->src, row->dst), p2p_test_key(row->test),
                               row->path, row->series, p2p_row_sweep_step(row)}});
    }
    p2p_row_group sorted = p2p_row_index_sort(&index);
    for (p2p_row_group figure = {0}; p2p_next_group(sorted, FIGURE_FIELDS, &figure);)
        put_first_and_newest(table, trend, &index, figure);
    if (format == P2P_FORMAT_JSON)
        add_series(doc, trend, &index);
    p2p_row_index_free(&index);
}

static void add_events(p2p_document *doc, const p2p_trend *trend)
{
    static const p2p_heading headings[] = {
        {"run", .key = true},
        {.name = "started_utc"},
        {"kind", .key = true},
        {"outcome", .key = true},
        {"subject", .key = true},
        {"test", .key = true},
        {"leg", .detail = true},
        {"path", .detail = true},
        {"series", .detail = true},
        {"link", .detail = true},
        {"last_run", .detail = true},
        {"measurements", .detail = true},
        {"ratio", .decimals = 3, .metric = "trend_event_ratio",
         .help = "The figure after a step or a drift over that before"},
        {.name = "changes"}};
    p2p_table *table =
        p2p_document_add(doc, "events", "Steps and drifts", headings, P2P_COUNT(headings),
                         P2P_FOR_PEOPLE | P2P_FOR_PROGRAMS | P2P_IN_PROMETHEUS);
    for (const p2p_trend_event *event = trend->events;
         event && event < trend->events + trend->event_count; event++) {
        p2p_put(table, p2p_integer_cell((int64_t)event->first_run + 1));
        p2p_put(table, p2p_text_cell(p2p_run_time_label(trend->runs[event->first_run].time).text));
        p2p_put(table, p2p_text_cell(event->drift ? "drift" : "step"));
        p2p_put(table, p2p_text_cell(event->unconfirmed ? "unconfirmed"
                                     : event->lasting   ? "loss"
                                     : event->loss      ? "recovered"
                                                        : "gain"));
        p2p_put(table, p2p_text_cell(event->finding.subject));
        put_figure_keys(table, &event->series->example);
        p2p_put(table, p2p_text_cell(link_of(trend, event).text));
        p2p_put(table, p2p_integer_cell((int64_t)event->last_run + 1));
        p2p_put(table, p2p_integer_cell((int64_t)event->series_count));
        p2p_put(table, p2p_real_cell(event->ratio));
        p2p_put(table, p2p_text_cell(event->changes));
    }
    if (trend->event_count == 0)
        p2p_put_note(table, "None.");
}

p2p_status p2p_write_trend(FILE *out, const p2p_trend *trend, p2p_format format, bool verbose)
{
    const p2p_trend_run *last = &trend->runs[trend->run_count - 1];
    p2p_document doc = {.name = "trend",
                        .notice = p2p_source_notice(trend->newest->source),
                        .verdict = p2p_verdict_names[trend->verdict],
                        .summary = trend->summary,
                        .host = last->host.text,
                        .source = p2p_source_names[trend->newest->source]};
    doc.title = p2p_document_text(
        &doc, "%s; %zu run%s from %s to %s", p2p_machine_title(&doc, &trend->newest->machine),
        trend->run_count, p2p_plural(trend->run_count),
        p2p_run_time_label(trend->runs[0].time).text, p2p_run_time_label(last->time).text);
    if (trend->runs_left_out > 0)
        doc.subtitle = p2p_document_text(
            &doc, "Left out: %zu that cannot be read, or are of another source, tool or GPU model.",
            trend->runs_left_out);
    add_figures(&doc, trend, format, verbose || !((1U << format) & P2P_FOR_PEOPLE));
    add_runs(&doc, trend, format);
    add_events(&doc, trend);
    p2p_add_findings(&doc, trend->findings, trend->finding_count,
                     P2P_FOR_PEOPLE | P2P_IN_JSON | P2P_IN_JUNIT);
    p2p_status status = p2p_document_write(out, &doc, format);
    p2p_document_free(&doc);
    return status;
}
