/* A run as a document. Only the tables that the wanted format shows are built. */
#include "report/format.h"

#include "compare/positions.h"
#include "report/run_tables.h"

#include <math.h>

static const char *title_of(p2p_document *doc, const p2p_run *run)
{
    const char *title = p2p_machine_title(doc, &run->machine);
    const char *label = p2p_run_fact(run, P2P_FACT_LABEL);
    if (label && *label)
        title = p2p_document_text(doc, "[%s] %s", label, title);
    double seconds = p2p_run_number(run, P2P_FACT_MEASURE_SECONDS);
    if (run->source == P2P_SOURCE_IMPORTED)
        return p2p_document_text(doc, "%s, imported from another tool", title);
    if (isnan(seconds))
        return title;
    return p2p_document_text(doc, "%s, %s in %s s", title,
                             run->source == P2P_SOURCE_SIMULATED ? "simulated" : "measured",
                             p2p_fixed_label(seconds, seconds < 1 ? 2 : 1).text);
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
    p2p_add_peer_access(doc, run, P2P_IN_TABLE);
    p2p_add_gpus(doc, run, true, P2P_IN_TABLE);
    p2p_add_links(doc, &run->machine, true, P2P_IN_TABLE);
    if (fits_matrices(run))
        p2p_add_matrices(doc, run, P2P_IN_TABLE);
    else
        p2p_add_summary(doc, run, P2P_IN_TABLE);
    p2p_add_sweeps(doc, run, P2P_IN_TABLE);
    p2p_add_remarks(doc, run, P2P_IN_TABLE);
    p2p_add_findings(doc, run->findings, run->finding_count, P2P_IN_TABLE);
}

static void describe_for_markdown(p2p_document *doc, const p2p_run *run)
{
    p2p_add_findings(doc, run->findings, run->finding_count, P2P_IN_MARKDOWN);
    p2p_add_remarks(doc, run, P2P_IN_MARKDOWN);
    p2p_add_peer_access(doc, run, P2P_IN_MARKDOWN);
    p2p_add_gpus(doc, run, true, P2P_IN_MARKDOWN);
    p2p_add_summary(doc, run, P2P_IN_MARKDOWN);
    p2p_add_sweeps(doc, run, P2P_IN_MARKDOWN);
}

static void describe_for_junit(p2p_document *doc, const p2p_run *run)
{
    p2p_add_findings(doc, run->findings, run->finding_count, P2P_IN_JUNIT);
    p2p_add_gpus(doc, run, true, P2P_IN_JUNIT);
    p2p_add_summary(doc, run, P2P_IN_JUNIT);
}

/* Every file of the folder but the raw samples. */
static void describe_for_json(p2p_document *doc, const p2p_run *run)
{
    for (p2p_csv_table_id id = 0; id < P2P_CSV_COUNT; id++)
        if (id != P2P_CSV_SAMPLES)
            p2p_document_add_csv_table(doc, id, run, P2P_IN_JSON);
    p2p_add_peer_access(doc, run, P2P_IN_JSON);
}

static void describe_for_csv(p2p_document *doc, const p2p_run *run)
{
    p2p_document_add_csv_table(doc, P2P_CSV_RESULTS, run, P2P_IN_CSV);
}

typedef void describer(p2p_document *doc, const p2p_run *run);

static p2p_status write_with(FILE *out, const p2p_run *run, describer *describe, p2p_format format)
{
    p2p_document doc = {.name = "run",
                        .notice = p2p_source_notice(run->source),
                        .verdict = p2p_verdict_names[run->verdict],
                        .summary = run->summary,
                        .host = *p2p_run_host(run) ? p2p_run_host(run) : NULL,
                        .source = p2p_source_names[run->source]};
    doc.title = title_of(&doc, run);
    describe(&doc, run);
    p2p_status status = p2p_document_write(out, &doc, format);
    p2p_document_free(&doc);
    return status;
}

p2p_status p2p_write_run(FILE *out, const p2p_run *run, p2p_format format)
{
    static describer *const describe[] = {
        [P2P_FORMAT_TABLE] = describe_for_terminal, [P2P_FORMAT_CSV] = describe_for_csv,
        [P2P_FORMAT_JSON] = describe_for_json,      [P2P_FORMAT_MARKDOWN] = describe_for_markdown,
        [P2P_FORMAT_JUNIT] = describe_for_junit,    [P2P_FORMAT_PROMETHEUS] = p2p_add_run_metrics};
    return write_with(out, run, describe[format], format);
}

p2p_status p2p_write_run_briefly(FILE *out, const p2p_run *run)
{
    return write_with(out, run, p2p_add_overview, P2P_FORMAT_TABLE);
}
