/* A run as Prometheus gauges. */
#include "compare/positions.h"
#include "report/run_tables.h"

#include <math.h>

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
         .help = "Bandwidth, each byte counted once: the 95th percentile of its samples"},
        {"Gop/s", .metric = "atomic_operations_per_second", .scale = 1e9,
         .help = "Rate of system-scope atomic adds"},
        {"ns", .metric = "latency_seconds", .scale = 1e-9,
         .help = "Latency: the 5th percentile of its samples"},
        {"median GB/s", .metric = "bandwidth_median_bytes_per_second", .scale = 1e9,
         .help = "The median of the samples of a bandwidth"},
        {"median Gop/s", .metric = "atomic_operations_median_per_second", .scale = 1e9,
         .help = "The median of the samples of a rate of atomic adds"},
        {"median ns", .metric = "latency_median_seconds", .scale = 1e-9,
         .help = "The median of the samples of a latency"},
        {"p10", .metric = "bandwidth_p10_bytes_per_second", .scale = 1e9,
         .help = "The 10th percentile of the samples of a bandwidth"},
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
        for (size_t u = 0; u < P2P_COUNT(units); u++)
            p2p_put(table, p2p_real_cell(units[u] == p2p_test_unit(row->test) ? row->median : NAN));
        p2p_put(table, p2p_real_cell(p2p_test_unit(row->test) == P2P_UNIT_GBS ? row->p10 : NAN));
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

void p2p_add_run_metrics(p2p_document *doc, const p2p_run *run)
{
    static const p2p_heading times[] = {
        {"finished", .metric = "run_completion_timestamp_seconds",
         .help = "When the run ended, in Unix time"},
        {"duration", .metric = "run_duration_seconds", .help = "How long measuring took"}};
    p2p_table *table =
        p2p_document_add(doc, "times", NULL, times, P2P_COUNT(times), P2P_IN_PROMETHEUS);
    p2p_put(table, p2p_real_cell(p2p_run_number(run, P2P_FACT_FINISHED)));
    p2p_put(table, p2p_real_cell(p2p_run_number(run, P2P_FACT_MEASURE_SECONDS)));
    add_count_metrics(doc, run);
    add_finding_metrics(doc, run);
    p2p_add_gpu_metrics(doc, run);
    add_row_metrics(doc, run);
}
