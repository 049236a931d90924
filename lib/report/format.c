/* A run as a document. Only the tables that the wanted format shows are built. */
#include "report/format.h"

#include "report/run_tables.h"

#include <math.h>

static double numeric_fact(const p2p_run *run, const char *key)
{
    const char *text = p2p_run_fact(run, key);
    double number;
    return text && p2p_parse_number(text, '.', &number) ? number : NAN;
}

static const char *title_of(p2p_document *doc, const p2p_run *run)
{
    const char *title = p2p_machine_title(doc, &run->machine);
    double seconds = numeric_fact(run, P2P_FACT_MEASURE_SECONDS);
    if (run->source == P2P_SOURCE_IMPORTED)
        return p2p_document_text(doc, "%s, imported from another tool", title);
    if (isnan(seconds))
        return title;
    return p2p_document_text(doc, "%s, %s in %s s", title,
                             run->source == P2P_SOURCE_SIMULATED ? "simulated" : "measured",
                             p2p_fixed_label(seconds, seconds < 1 ? 2 : 1).text);
}

/* What to know about how the figures were taken. */
static void add_remarks(p2p_document *doc, const p2p_run *run, unsigned formats)
{
    static const char *const facts[][2] = {{P2P_FACT_BUDGET, "Budget"},
                                           {P2P_FACT_STOPPED, "Stopped"}};
    p2p_table *table = p2p_document_add(doc, "remarks", "Remarks", NULL, 0, formats);
    p2p_note_left_out(table, &run->machine);
    for (size_t i = 0; i < P2P_COUNT(facts); i++)
        if (p2p_run_fact(run, facts[i][0]))
            p2p_put_note(table, "%s: %s", facts[i][1], p2p_run_fact(run, facts[i][0]));
}

static bool fits_matrices(const p2p_run *run)
{
    /* About four times a full run of 16 GPUs; laying out a matrix takes quadratic time. */
    enum {
        MAX_ROWS = 20000
    };
    size_t gpus = 0, rows = 0;
    for (size_t i = 0; i < run->machine.gpu_count; i++)
        gpus += run->machine.gpus[i].state == P2P_GPU_USED;
    for (size_t i = 0; i < run->row_count; i++)
        rows += !p2p_row_is_swept(&run->rows[i]);
    return gpus <= P2P_MATRIX_MAX_GPUS && rows <= MAX_ROWS;
}

static void describe_for_terminal(p2p_document *doc, const p2p_run *run)
{
    p2p_add_links(doc, &run->machine, true, P2P_IN_TABLE);
    if (fits_matrices(run))
        p2p_add_matrices(doc, run, P2P_IN_TABLE);
    else
        p2p_add_summary(doc, run, P2P_IN_TABLE);
    p2p_add_sweeps(doc, run, P2P_IN_TABLE);
    add_remarks(doc, run, P2P_IN_TABLE);
    p2p_add_findings(doc, run->findings, run->finding_count, P2P_IN_TABLE);
}

static void describe_for_markdown(p2p_document *doc, const p2p_run *run)
{
    p2p_add_findings(doc, run->findings, run->finding_count, P2P_IN_MARKDOWN);
    add_remarks(doc, run, P2P_IN_MARKDOWN);
    p2p_add_summary(doc, run, P2P_IN_MARKDOWN);
    p2p_add_sweeps(doc, run, P2P_IN_MARKDOWN);
}

static void describe_for_junit(p2p_document *doc, const p2p_run *run)
{
    p2p_add_findings(doc, run->findings, run->finding_count, P2P_IN_JUNIT);
    p2p_add_summary(doc, run, P2P_IN_JUNIT);
}

/* Every file of the folder but the raw samples. */
static void describe_for_json(p2p_document *doc, const p2p_run *run)
{
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT; id++)
        if (id != P2P_CSV_SAMPLES)
            p2p_document_add_csv_table(doc, id, run, P2P_IN_JSON);
}

static void put_row_labels(p2p_table *table, const p2p_machine *machine, const p2p_row *row)
{
    p2p_put(table, p2p_text_cell(row->test->name));
    p2p_put(table, p2p_text_cell(p2p_endpoint_full_label(machine, row->src).text));
    p2p_put(table, p2p_text_cell(p2p_endpoint_full_label(machine, row->dst).text));
    p2p_put(table, p2p_text_cell(p2p_endpoint_full_label(machine, row->executor).text));
    p2p_put(table, p2p_text_cell(p2p_path_names[row->path]));
    p2p_put(table, p2p_text_cell(p2p_series_names[row->series]));
    /* A default size may change with free memory or a budget, and must not start a new series. */
    p2p_put(table, p2p_integer_cell(row->series == P2P_SERIES_SIZE ? row->bytes : P2P_UNKNOWN));
    p2p_put(table, p2p_integer_cell(row->series == P2P_SERIES_SMS ? row->sms : P2P_UNKNOWN));
}

static void add_row_metrics(p2p_document *doc, const p2p_run *run)
{
    static const p2p_unit units[] = {P2P_UNIT_GBS, P2P_UNIT_GOPS, P2P_UNIT_NS};
    static const p2p_heading headings[] = {
        {"test", .key = true},
        {"src", .key = true},
        {"dst", .key = true},
        {"executor", .key = true},
        {"path", .key = true},
        {"series", .key = true},
        {"bytes", .key = true},
        {"sms", .key = true},
        {"GB/s", .metric = "bandwidth_bytes_per_second", .scale = 1e9,
         .help = "Bandwidth of a transfer, each byte counted once"},
        {"Gop/s", .metric = "atomic_operations_per_second", .scale = 1e9,
         .help = "Rate of system-scope atomic adds"},
        {"ns", .metric = "latency_seconds", .scale = 1e-9,
         .help = "Latency: the 5th percentile of its samples"},
        {"p99", .metric = "latency_p99_seconds", .scale = 1e-9,
         .help = "99th percentile of the latency of single operations"},
        {"share", .metric = "expected_ratio", .help = "The figure over the one expected"}};
    p2p_table *table =
        p2p_document_add(doc, "results", NULL, headings, P2P_COUNT(headings), P2P_IN_PROMETHEUS);
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        if (row->status != P2P_ROW_OK)
            continue;
        put_row_labels(table, &run->machine, row);
        for (size_t u = 0; u < P2P_COUNT(units); u++)
            p2p_put(table, p2p_real_cell(units[u] == p2p_test_unit(row->test) ? row->value : NAN));
        p2p_put(table, p2p_real_cell(row->p99));
        p2p_put(table, p2p_real_cell(row->value / row->expected));
    }
}

/* A gauge with a series for each name, even at 0, so that none goes stale. */
static void add_counts(p2p_document *doc, const char *label, const char *metric, const char *help,
                       const char *const *names, const int64_t *counts)
{
    p2p_heading headings[] = {{label, .key = true}, {"count", .metric = metric, .help = help}};
    p2p_table *table = p2p_document_add(doc, metric, NULL, headings, 2, P2P_IN_PROMETHEUS);
    for (size_t i = 0; names[i]; i++) {
        p2p_put(table, p2p_text_cell(names[i]));
        p2p_put(table, p2p_integer_cell(counts[i]));
    }
}

static void add_count_metrics(p2p_document *doc, const p2p_run *run)
{
    int64_t rows[P2P_ROW_TIMEOUT + 1] = {0}, findings[P2P_INFO + 1] = {0};
    int64_t gpus[P2P_GPU_LOST + 1] = {0};
    for (size_t i = 0; i < run->row_count; i++)
        rows[run->rows[i].status]++;
    for (size_t i = 0; i < run->finding_count; i++)
        findings[run->findings[i].severity]++;
    for (size_t i = 0; i < run->machine.gpu_count; i++)
        gpus[run->machine.gpus[i].state]++;
    add_counts(doc, "status", "rows", "Rows of the run", p2p_row_status_names, rows);
    add_counts(doc, "severity", "findings", "Findings of the run", p2p_severity_names, findings);
    add_counts(doc, "state", "gpus", "GPUs of the machine", p2p_gpu_state_names, gpus);
}

static void add_finding_metrics(p2p_document *doc, const p2p_run *run)
{
    static const p2p_heading headings[] = {
        {"severity", .key = true},
        {"kind", .key = true},
        {"subject", .key = true},
        {"present", .metric = "finding", .help = "1 for each finding"}};
    p2p_table *table =
        p2p_document_add(doc, "findings", NULL, headings, P2P_COUNT(headings), P2P_IN_PROMETHEUS);
    for (size_t i = 0; i < run->finding_count; i++) {
        p2p_put(table, p2p_text_cell(p2p_severity_names[run->findings[i].severity]));
        p2p_put(table, p2p_text_cell(run->findings[i].kind));
        p2p_put(table, p2p_text_cell(run->findings[i].subject));
        p2p_put(table, p2p_integer_cell(1));
    }
}

static void describe_for_prometheus(p2p_document *doc, const p2p_run *run)
{
    static const p2p_heading times[] = {
        {"finished", .metric = "run_completion_timestamp_seconds",
         .help = "When the run ended, in Unix time"},
        {"duration", .metric = "run_duration_seconds", .help = "How long measuring took"}};
    p2p_table *table =
        p2p_document_add(doc, "times", NULL, times, P2P_COUNT(times), P2P_IN_PROMETHEUS);
    p2p_put(table, p2p_real_cell(numeric_fact(run, P2P_FACT_FINISHED)));
    p2p_put(table, p2p_real_cell(numeric_fact(run, P2P_FACT_MEASURE_SECONDS)));
    add_count_metrics(doc, run);
    add_finding_metrics(doc, run);
    add_row_metrics(doc, run);
}

static void describe_for_csv(p2p_document *doc, const p2p_run *run)
{
    p2p_document_add_csv_table(doc, P2P_CSV_RESULTS, run, P2P_IN_CSV);
}

p2p_status p2p_write_run(FILE *out, const p2p_run *run, p2p_format format)
{
    static void (*const describe[])(p2p_document *, const p2p_run *) = {
        [P2P_FORMAT_TABLE] = describe_for_terminal,
        [P2P_FORMAT_CSV] = describe_for_csv,
        [P2P_FORMAT_JSON] = describe_for_json,
        [P2P_FORMAT_MARKDOWN] = describe_for_markdown,
        [P2P_FORMAT_JUNIT] = describe_for_junit,
        [P2P_FORMAT_PROMETHEUS] = describe_for_prometheus};
    p2p_document doc = {.name = "run",
                        .notice = p2p_source_notice(run->source),
                        .verdict = p2p_verdict_names[run->verdict],
                        .summary = run->summary,
                        .host = run->machine.host_count ? run->machine.hosts[0].name : NULL,
                        .source = p2p_source_names[run->source]};
    doc.title = title_of(&doc, run);
    describe[format](&doc, run);
    p2p_status status = p2p_document_write(out, &doc, format);
    p2p_document_free(&doc);
    return status;
}
