#include "import/parsed.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef p2p_status (*line_reader)(p2p_parsed *report, p2p_lines *lines, bool *taken);

static const char *const tool_names[] = {"nvbandwidth", "p2pBandwidthLatencyTest"};

static p2p_status read_line(p2p_parsed *report, p2p_lines *lines)
{
    static const line_reader readers[] = {p2p_nvbandwidth_read_json, p2p_cuda_sample_read_line,
                                          p2p_nvbandwidth_read_line, p2p_topo_read_line};
    for (size_t i = 0; i < P2P_COUNT(readers); i++) {
        bool taken;
        P2P_TRY(readers[i](report, lines, &taken));
        if (taken)
            return P2P_OK;
    }
    return p2p_matrix_read_line(report, lines);
}

static p2p_status read_topo_line(p2p_parsed *report, p2p_lines *lines)
{
    bool taken;
    return p2p_topo_read_line(report, lines, &taken);
}

static p2p_status read_text(p2p_parsed *report, const p2p_import_text *text,
                            p2p_status (*read)(p2p_parsed *, p2p_lines *))
{
    p2p_lines lines;
    p2p_status status = p2p_lines_open(text, &lines);
    if (status != P2P_OK)
        return p2p_fail(status, "%s: %s", text->name, p2p_last_error());
    while (status == P2P_OK && p2p_lines_next(&lines))
        if (*lines.line)
            status = read(report, &lines);
    p2p_lines_close(&lines);
    if (status != P2P_OK)
        return p2p_fail(status, "%s, line %d: %s", text->name, lines.number, p2p_last_error());
    return p2p_matrix_close(report);
}

static bool same_heading(const p2p_matrix *a, const p2p_matrix *b)
{
    return a->tool == b->tool && a->kind == b->kind && strcasecmp(a->name, b->name) == 0;
}

/* Of two runs in one text, either might be the one that matters; so neither is chosen. */
static p2p_status check_repeats(p2p_parsed *report, p2p_matrix *matrix)
{
    for (const p2p_matrix *earlier = report->matrices; earlier < matrix; earlier++) {
        if (!earlier->meaning.test || !same_heading(earlier, matrix))
            continue;
        size_t bytes = (size_t)(matrix->rows * matrix->columns) * sizeof *matrix->cells;
        if (earlier->rows != matrix->rows || earlier->columns != matrix->columns ||
            (bytes > 0 && memcmp(earlier->cells, matrix->cells, bytes) != 0))
            return p2p_fail(P2P_ERR_INPUT,
                            "%s stands at lines %d and %d with different figures; import one run "
                            "at a time",
                            matrix->name, earlier->line, matrix->line);
        matrix->meaning.test = NULL;
        matrix->used = true;
    }
    return P2P_OK;
}

static p2p_status check_shape(p2p_parsed *report, p2p_matrix *matrix)
{
    int rows = p2p_layout_is_square(matrix->meaning.layout) ? matrix->columns : 1, present = 0;
    for (int i = 0; i < matrix->rows * matrix->columns; i++)
        present += matrix->cells[i] != P2P_ABSENT;
    if (present == 0 || matrix->rows > rows) {
        matrix->meaning.test = NULL;
        matrix->used = true;
        return p2p_parsed_note(report, "line %d: %s is left out: %s", matrix->line, matrix->name,
                               present ? "it should have one row" : "no whole row of it was found");
    }
    report->gpu_count = P2P_MAX(report->gpu_count, matrix->columns);
    if (present == rows * matrix->columns)
        return P2P_OK;
    return p2p_parsed_note(report, "line %d: %s is incomplete: %d of its %d cells were read",
                           matrix->line, matrix->name, present, rows * matrix->columns);
}

static p2p_status interpret(p2p_parsed *report, p2p_matrix *matrix)
{
    P2P_TRY(matrix->tool == P2P_TOOL_NVBANDWIDTH ? p2p_nvbandwidth_interpret(report, matrix)
                                                 : p2p_cuda_sample_interpret(report, matrix));
    if (matrix->meaning.test)
        P2P_TRY(check_shape(report, matrix));
    return matrix->meaning.test ? check_repeats(report, matrix) : P2P_OK;
}

/* Names, once each, what gave no row: with a test, it lost to better figures for the same rows. */
static p2p_status note_unused(p2p_parsed *report, bool with_test, const char *why)
{
    char names[900] = "";
    for (int i = 0; i < report->matrix_count; i++) {
        const p2p_matrix *matrix = &report->matrices[i];
        bool said = (matrix->meaning.test != NULL) != with_test;
        for (int j = 0; j < report->matrix_count && !said; j++)
            said = (j < i || report->matrices[j].used) &&
                   strcasecmp(report->matrices[j].name, matrix->name) == 0;
        if (!said)
            P2P_TEXT_ADD(names, ", ", "%s", matrix->name);
    }
    return *names ? p2p_parsed_note(report, "left out, as %s: %s", why, names) : P2P_OK;
}

static p2p_status note_leftovers(p2p_parsed *report)
{
    P2P_TRY(note_unused(report, false, "p2pbench has no such test"));
    P2P_TRY(note_unused(report, true, "other matrices cover the same links"));
    if (report->sums_alone > 0)
        P2P_TRY(p2p_parsed_note(report, "left out: %d SUM or PERF lines without a matrix",
                                report->sums_alone));
    return p2p_parsed_finish_notes(report);
}

static p2p_status set_facts(const p2p_parsed *report)
{
    p2p_run *run = report->run;
    p2p_tool first =
        report->tools[P2P_TOOL_NVBANDWIDTH] ? P2P_TOOL_NVBANDWIDTH : P2P_TOOL_CUDA_SAMPLE;
    bool both = first == P2P_TOOL_NVBANDWIDTH && report->tools[P2P_TOOL_CUDA_SAMPLE];
    P2P_TRY(p2p_run_set_fact(run, P2P_FACT_IMPORT_TOOL, "%s%s%s", tool_names[first],
                             both ? ", " : "", both ? tool_names[P2P_TOOL_CUDA_SAMPLE] : ""));
    if (report->bytes[first] > 0)
        P2P_TRY(p2p_run_set_fact(run, P2P_FACT_SIZE, "%lld", (long long)report->bytes[first]));
    P2P_TRY(p2p_run_set_fact(run, "host", "%s", run->machine.hosts[0].name));
    return p2p_run_set_fact(run, P2P_FACT_COMPLETE, "%s",
                            p2p_run_fact(run, P2P_FACT_STOPPED) ? "no" : "yes");
}

static bool ends_at_a_peer_heading(const p2p_parsed *report)
{
    if (strstr(report->nvbandwidth.testcase, "device_to_device"))
        return !report->nvbandwidth.testcase_printed;
    if (report->matrix_count == 0)
        return false;
    const p2p_matrix *last = &report->matrices[report->matrix_count - 1];
    return last->rows == 0 && strstr(last->name, "P2P=Enabled Bandwidth");
}

/* Where peer access is broken, the tools may hang in their first direct transfer. What they
 * printed before that looks healthy. */
static p2p_status check_ending(p2p_parsed *report)
{
    const p2p_run *run = report->run;
    for (size_t i = 0; i < run->row_count; i++)
        if (p2p_row_scope(&run->rows[i]) == P2P_SCOPE_PEER &&
            !p2p_ops[run->rows[i].test->op].staged)
            return P2P_OK;
    if (run->row_count == 0 || !ends_at_a_peer_heading(report))
        return P2P_OK;
    return p2p_parsed_failure(report, "the text ends where its first peer figures should be, so "
                                      "it hung or was cut off");
}

static p2p_status make_run(p2p_parsed *report)
{
    for (int i = 0; i < report->matrix_count; i++)
        P2P_TRY(interpret(report, &report->matrices[i]));
    P2P_TRY(p2p_nvbandwidth_interpret_waivers(report));
    P2P_TRY(p2p_parsed_to_run(report));
    P2P_TRY(p2p_nvbandwidth_add_corruption(report));
    P2P_TRY(check_ending(report));
    P2P_TRY(note_leftovers(report));
    if (report->run->row_count > 0 || p2p_run_fact(report->run, P2P_FACT_STOPPED))
        return set_facts(report);
    const char *note = p2p_run_fact(report->run, P2P_FACT_IMPORT_NOTE "1");
    return p2p_fail(P2P_ERR_INPUT, "no figures of %s or %s to import%s%s", tool_names[0],
                    tool_names[1], note ? "; " : "", note ? note : "");
}

static p2p_status import(p2p_parsed *report, const p2p_import_text *text,
                         const p2p_import_text *topo, const char *host)
{
    memset(report->access, P2P_UNKNOWN, sizeof report->access);
    for (int i = 0; i < P2P_IMPORT_MAX_GPUS; i++)
        report->gpus[i].index = i;
    P2P_TRY(read_text(report, text, read_line));
    if (topo) {
        memset(&report->topo, 0, sizeof report->topo);
        P2P_TRY(read_text(report, topo, read_topo_line));
        if (report->topo.size == 0)
            return p2p_fail(P2P_ERR_INPUT, "%s: no listing of `nvidia-smi topo -m` with its header",
                            topo->name);
    }
    if (report->host[0] == '\0')
        P2P_TEXT(report->host, "%s", host);
    p2p_status status = make_run(report);
    return status == P2P_OK ? P2P_OK : p2p_fail(status, "%s: %s", text->name, p2p_last_error());
}

p2p_status p2p_import(const p2p_import_text *text, const p2p_import_text *topo, const char *host,
                      p2p_run *run)
{
    p2p_run_init(run, P2P_SOURCE_IMPORTED);
    p2p_parsed *report = calloc(1, sizeof *report);
    if (!report)
        return p2p_out_of_memory();
    report->run = run;
    p2p_status status = import(report, text, topo, host);
    for (int i = 0; i < report->matrix_count; i++)
        free(report->matrices[i].cells);
    free(report);
    if (status != P2P_OK)
        p2p_run_free(run);
    return status;
}
