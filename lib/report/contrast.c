#include "report/contrast.h"

#include "report/run_tables.h"

#include <math.h>
#include <string.h>

static void add_runs(p2p_document *doc, const p2p_contrast *contrast)
{
    static const p2p_heading headings[] = {{.name = "name"},
                                           {.name = "machine"},
                                           {.name = "links"},
                                           {.name = "source"},
                                           {.name = "verdict"}};
    p2p_table *table = p2p_document_add(doc, "runs", NULL, headings, P2P_COUNT(headings),
                                        P2P_FOR_PEOPLE | P2P_IN_JSON);
    for (size_t i = 0; i < contrast->run_count; i++) {
        const p2p_run *run = &contrast->runs[i];
        p2p_put(table, p2p_text_cell(contrast->names[i].text));
        p2p_put(table, p2p_text_cell(p2p_machine_title(doc, &run->machine)));
        p2p_label paths = p2p_machine_paths(&run->machine);
        p2p_put(table, p2p_text_cell(paths.text[0] ? paths.text : "none known"));
        p2p_put(table, p2p_text_cell(p2p_source_names[run->source]));
        p2p_put(table, p2p_text_cell(p2p_verdict_names[run->verdict]));
    }
}

/* "7.5x" where the run is better than the first, and "0.13x" where it is worse. */
static void put_factor(p2p_table *table, const p2p_contrast_line *line, size_t run)
{
    double factor = line->values[run] / line->values[0];
    factor = line->lower_is_better ? 1 / factor : factor;
    if (isfinite(factor))
        p2p_put_text(table, "%s%sx", line->estimated[0] || line->estimated[run] ? "~" : "",
                     p2p_fixed_label(factor, factor < 10 ? 2 : 1).text);
    else
        p2p_put(table, p2p_text_cell(NULL));
}

static const char *describe_workload(p2p_document *doc, p2p_workload workload)
{
    return p2p_document_text(
        doc,
        "Tensor parallel: 2 x layers all-reduces of batch x hidden x bytes = %s each, for one "
        "token of each sequence; --workload hidden=%d,layers=%d,batch=%d,bytes=%d",
        p2p_size_label((int64_t)p2p_workload_bytes(workload)).text, workload.hidden,
        workload.layers, workload.batch, workload.bytes);
}

static void add_side_by_side(p2p_document *doc, const p2p_contrast *contrast)
{
    p2p_heading headings[3 + 2 * P2P_MAX_CONTRAST_RUNS] = {
        {.name = ""}, {.name = "measure"}, {.name = "unit"}};
    size_t columns = 3;
    for (size_t i = 0; i < contrast->run_count; i++) {
        headings[columns++] = (p2p_heading){contrast->names[i].text, .right = true};
        if (i > 0)
            headings[columns++] = (p2p_heading){"gain", .right = true};
    }
    p2p_table *table = p2p_document_add(doc, "contrast", NULL, headings, columns, P2P_FOR_PEOPLE);
    bool estimated = false, partial = false, missing = false, per_token = false;
    for (const p2p_contrast_line *line = contrast->lines;
         line && line < contrast->lines + contrast->line_count; line++) {
        p2p_put(table,
                p2p_text_cell(line > contrast->lines && strcmp(line[-1].section, line->section) == 0
                                  ? NULL
                                  : line->section));
        p2p_put(table, p2p_text_cell(line->measure.text));
        p2p_put(table, p2p_text_cell(line->unit));
        per_token |= line->per_token;
        for (size_t i = 0; i < contrast->run_count; i++) {
            estimated |= line->estimated[i];
            partial |= line->partial[i];
            missing |= isnan(line->values[i]);
            p2p_put_text(table, "%s%s",
                         line->estimated[i] ? "~"
                         : line->partial[i] ? "*"
                                            : "",
                         isnan(line->values[i]) ? "-" : p2p_figure_label(line->values[i]).text);
            if (i > 0)
                put_factor(table, line, i);
        }
    }
    p2p_put_note(table, "gain: how many times better than %s.", contrast->names[0].text);
    p2p_put_note(table, "%s", describe_workload(doc, contrast->workload));
    if (!per_token)
        p2p_put_note(table, "No run has all-reduce times on both sides of that size; --profile "
                            "full has 1 KiB to 1 GiB.");
    if (estimated)
        p2p_put_note(table, "~ rough: interpolated between distant sizes; --profile full measures "
                            "every size, and NCCL.");
    if (partial)
        p2p_put_note(
            table,
            "* of only the pairs that have peer access (P2P); the others cannot run this test.");
    if (missing)
        p2p_put_note(
            table,
            "- not measured, or not possible there. Without P2P between all GPUs, --profile full "
            "still gives NCCL's figures.");
}

static void add_lines(p2p_document *doc, const p2p_contrast *contrast)
{
    static const p2p_heading headings[] = {
        {.name = "name"},      {.name = "section"}, {.name = "measure"},
        {.name = "unit"},      {.name = "value"},   {.name = "lower_is_better"},
        {.name = "estimated"}, {.name = "partial"}, {.name = "source"}};
    p2p_table *table =
        p2p_document_add(doc, "lines", NULL, headings, P2P_COUNT(headings), P2P_FOR_PROGRAMS);
    for (const p2p_contrast_line *line = contrast->lines;
         line && line < contrast->lines + contrast->line_count; line++)
        for (size_t i = 0; i < contrast->run_count; i++) {
            p2p_put(table, p2p_text_cell(contrast->names[i].text));
            p2p_put(table, p2p_text_cell(line->section));
            p2p_put(table, p2p_text_cell(line->measure.text));
            p2p_put(table, p2p_text_cell(line->unit));
            p2p_put(table, p2p_real_cell(line->values[i]));
            p2p_put(table, p2p_flag_cell(line->lower_is_better));
            p2p_put(table, p2p_flag_cell(line->estimated[i]));
            p2p_put(table, p2p_flag_cell(line->partial[i]));
            p2p_put(table, p2p_text_cell(p2p_source_names[contrast->runs[i].source]));
        }
}

static void put_curve(p2p_table *table, const char *name, const p2p_run *run, const p2p_test *test)
{
    int ranks = p2p_collective_ranks(run, test);
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        if (!p2p_is_collective_point(row, test, ranks))
            continue;
        p2p_put(table, p2p_text_cell(name));
        p2p_put(table, p2p_text_cell(test->name));
        p2p_put(table, p2p_integer_cell(ranks));
        p2p_put(table, p2p_integer_cell(row->bytes));
        p2p_put(table, p2p_real_cell(row->op_ns));
        p2p_put(table, p2p_real_cell(row->value));
    }
}

static void add_curves(p2p_document *doc, const p2p_contrast *contrast)
{
    static const p2p_heading headings[] = {{.name = "name"},  {.name = "test"},  {.name = "ranks"},
                                           {.name = "bytes"}, {.name = "op_ns"}, {.name = "value"}};
    p2p_table *table =
        p2p_document_add(doc, "curves", NULL, headings, P2P_COUNT(headings), P2P_IN_JSON);
    for (size_t i = 0; i < contrast->run_count; i++)
        for (const p2p_test *test = p2p_tests; test < p2p_tests + p2p_test_count; test++)
            if (test->op->collective)
                put_curve(table, contrast->names[i].text, &contrast->runs[i], test);
}

p2p_status p2p_write_contrast(FILE *out, const p2p_contrast *contrast, p2p_format format)
{
    p2p_document doc = {.name = "contrast"};
    for (size_t i = 0; i < contrast->run_count; i++) {
        p2p_source source = contrast->runs[i].source;
        doc.notice = doc.notice ? doc.notice : p2p_source_notice(source);
        if (doc.notice && source != contrast->runs[0].source)
            doc.notice = "MIXED SOURCES: only the runs whose source is hardware or imported "
                         "measured real links.";
    }
    doc.note = describe_workload(&doc, contrast->workload);
    add_runs(&doc, contrast);
    add_side_by_side(&doc, contrast);
    add_lines(&doc, contrast);
    add_curves(&doc, contrast);
    p2p_status status = p2p_document_write(out, &doc, format);
    p2p_document_free(&doc);
    return status;
}
