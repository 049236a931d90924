#include "import/matrix.h"
#include "import/to_run.h"
#include "import/tools.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* With `only`, every other tool's lines are passed over. */
static p2p_status read_line(p2p_parsed *parsed, p2p_lines *lines, p2p_reader *only)
{
    bool taken = false;
    if (only)
        return only->tool->read_line(only, lines, &taken);
    for (size_t i = 0; i < p2p_tool_count && !taken; i++)
        P2P_TRY(p2p_tools[i]->read_line(&parsed->readers[i], lines, &taken));
    return taken ? P2P_OK : p2p_matrix_read_line(parsed, lines);
}

static p2p_status read_text(p2p_parsed *parsed, const p2p_import_text *text, p2p_reader *only)
{
    p2p_lines lines;
    p2p_status status = p2p_lines_open(text, &lines);
    if (status != P2P_OK)
        return p2p_fail(status, "%s: %s", text->name, p2p_last_error());
    while (status == P2P_OK && p2p_lines_next(&lines))
        if (*lines.line) {
            parsed->last_line = only ? parsed->last_line : lines.number;
            status = read_line(parsed, &lines, only);
        }
    p2p_lines_close(&lines);
    if (status != P2P_OK)
        return p2p_fail(status, "%s, line %d: %s", text->name, lines.number, p2p_last_error());
    return p2p_matrix_close(parsed);
}

static bool same_heading(const p2p_matrix *a, const p2p_matrix *b)
{
    return a->reader == b->reader && a->kind == b->kind && strcasecmp(a->name, b->name) == 0;
}

/* Of two runs in one text, either might be the one that matters; so neither is chosen. */
static p2p_status check_repeats(p2p_parsed *parsed, p2p_matrix *matrix)
{
    for (const p2p_matrix *earlier = parsed->matrices; earlier < matrix; earlier++) {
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

static p2p_status check_shape(p2p_parsed *parsed, p2p_matrix *matrix)
{
    int rows = p2p_layout_is_square(matrix->meaning.layout) ? matrix->columns : 1, present = 0;
    for (int i = 0; i < matrix->rows * matrix->columns; i++)
        present += matrix->cells[i] != P2P_ABSENT;
    if (present == 0 || matrix->rows > rows) {
        matrix->meaning.test = NULL;
        matrix->used = true;
        return p2p_parsed_gap(parsed, "line %d: %s is left out: %s", matrix->line, matrix->name,
                              present ? "it should have one row" : "no whole row of it was found");
    }
    parsed->gpus_selected = true;
    parsed->gpu_count = P2P_MAX(parsed->gpu_count, matrix->columns);
    for (int column = 0; column < matrix->columns; column++)
        parsed->gpus[column].listed = true;
    if (present == rows * matrix->columns)
        return P2P_OK;
    return p2p_parsed_gap(parsed, "line %d: %s is incomplete: %d of its %d cells were read",
                          matrix->line, matrix->name, present, rows * matrix->columns);
}

static p2p_status interpret(p2p_parsed *parsed, p2p_matrix *matrix)
{
    P2P_TRY(matrix->reader->tool->interpret(matrix->reader, matrix));
    if (matrix->meaning.test)
        P2P_TRY(check_shape(parsed, matrix));
    else if (matrix->rows == 0)
        return p2p_parsed_gap(parsed, "line %d: no figures follow this heading", matrix->line);
    return matrix->meaning.test ? check_repeats(parsed, matrix) : P2P_OK;
}

/* Names, once each, the matrices that gave no result. One that has a test lost to a better one. */
static p2p_status note_unused(p2p_parsed *parsed, bool with_test, const char *why)
{
    char names[900] = "";
    for (int i = 0; i < parsed->matrix_count; i++) {
        const p2p_matrix *matrix = &parsed->matrices[i];
        bool said = (matrix->meaning.test != NULL) != with_test;
        for (int j = 0; j < parsed->matrix_count && !said; j++)
            said = (j < i || parsed->matrices[j].used) &&
                   strcasecmp(parsed->matrices[j].name, matrix->name) == 0;
        if (!said)
            P2P_TEXT_ADD(names, ", ", "%s", matrix->name);
    }
    return *names ? p2p_parsed_note(parsed, "left out, as %s: %s", why, names) : P2P_OK;
}

/* The run is named after the tools whose results it holds, or failing that after any in the text.
 */
static p2p_status name_tools(const p2p_parsed *parsed)
{
    p2p_run *run = parsed->run;
    char names[200] = "";
    int64_t bytes = 0;
    for (const p2p_reader *reader = parsed->readers; reader < parsed->readers + p2p_tool_count;
         reader++)
        if (run->row_count > 0 ? reader->gave_rows : reader->seen) {
            bytes = *names ? bytes : reader->bytes;
            P2P_TEXT_ADD(names, ", ", "%s", reader->tool->name);
        }
    if (*names == '\0') {
        const char *note = p2p_run_fact(run, P2P_FACT_IMPORT_NOTE "1");
        return p2p_fail(
            P2P_ERR_INPUT,
            "no figures to import: this is no output of nvbandwidth, p2pBandwidthLatencyTest, "
            "nccl-tests, bandwidthTest, simpleP2P, or nvidia-smi topo or nvlink -s%s%s",
            note ? "; " : "", note ? note : "");
    }
    P2P_TRY(p2p_run_set_fact(run, P2P_FACT_IMPORT_TOOL, "%s", names));
    return bytes > 0 ? p2p_run_set_fact(run, P2P_FACT_SIZE, "%lld", (long long)bytes) : P2P_OK;
}

static p2p_status set_facts(const p2p_parsed *parsed)
{
    p2p_run *run = parsed->run;
    bool whole = parsed->failure[0] == '\0' && parsed->gap[0] == '\0';
    P2P_TRY(name_tools(parsed));
    P2P_TRY(p2p_run_set_fact(run, "host", "%s", run->machine.hosts[0].name));
    P2P_TRY(p2p_run_set_fact(run, P2P_FACT_COMPLETE, "%s", whole ? "yes" : "no"));
    if (parsed->failure[0])
        return p2p_run_set_fact(run, P2P_FACT_STOPPED, "the imported tool failed: %s",
                                parsed->failure);
    return whole ? P2P_OK
                 : p2p_run_set_fact(run, P2P_FACT_STOPPED,
                                    "the tool hung or the text was cut off: %s", parsed->gap);
}

static p2p_status make_run(p2p_parsed *parsed, const char *host)
{
    for (int i = 0; i < parsed->matrix_count; i++)
        P2P_TRY(interpret(parsed, &parsed->matrices[i]));
    for (size_t i = 0; i < p2p_tool_count; i++)
        if (p2p_tools[i]->finish)
            P2P_TRY(p2p_tools[i]->finish(&parsed->readers[i]));
    if (parsed->host[0] == '\0')
        P2P_TEXT(parsed->host, "%s", host);
    P2P_TRY(p2p_parsed_build_machine(parsed));
    for (size_t i = 0; i < p2p_tool_count; i++)
        if (p2p_tools[i]->describe && parsed->readers[i].seen)
            P2P_TRY(p2p_tools[i]->describe(&parsed->readers[i], &parsed->run->machine));
    P2P_TRY(p2p_parsed_add_rows(parsed));
    P2P_TRY(note_unused(parsed, false, "p2pbench has no such test"));
    P2P_TRY(note_unused(parsed, true, "other matrices cover the same links"));
    P2P_TRY(p2p_parsed_finish_notes(parsed));
    return set_facts(parsed);
}

/* A listing in a file of its own replaces any in the text. */
static p2p_status read_topo(p2p_parsed *parsed, const p2p_import_text *topo)
{
    p2p_reader *reader = p2p_parsed_reader(parsed, &p2p_tool_topo);
    memset(reader->state, 0, reader->tool->state_size);
    reader->seen = false;
    P2P_TRY(read_text(parsed, topo, reader));
    if (reader->seen)
        return P2P_OK;
    return p2p_fail(P2P_ERR_INPUT, "%s: no listing of `nvidia-smi topo -m` with its header",
                    topo->name);
}

static p2p_status start_readers(p2p_parsed *parsed)
{
    memset(parsed->access, P2P_UNKNOWN, sizeof parsed->access);
    for (int i = 0; i < P2P_IMPORT_MAX_GPUS; i++)
        parsed->gpus[i].index = i;
    parsed->readers = calloc(p2p_tool_count, sizeof *parsed->readers);
    if (!parsed->readers)
        return p2p_out_of_memory();
    for (size_t i = 0; i < p2p_tool_count; i++) {
        parsed->readers[i] = (p2p_reader){.tool = p2p_tools[i],
                                          .parsed = parsed,
                                          .state = calloc(1, p2p_tools[i]->state_size + 1)};
        if (!parsed->readers[i].state)
            return p2p_out_of_memory();
    }
    return P2P_OK;
}

static p2p_status import(p2p_parsed *parsed, const p2p_import_text *text,
                         const p2p_import_text *topo, const char *host)
{
    P2P_TRY(start_readers(parsed));
    P2P_TRY(read_text(parsed, text, NULL));
    if (topo)
        P2P_TRY(read_topo(parsed, topo));
    p2p_status status = make_run(parsed, host);
    return status == P2P_OK ? P2P_OK : p2p_fail(status, "%s: %s", text->name, p2p_last_error());
}

p2p_status p2p_import(const p2p_import_text *text, const p2p_import_text *topo, const char *host,
                      p2p_run *run)
{
    p2p_run_init(run, P2P_SOURCE_IMPORTED);
    p2p_parsed *parsed = calloc(1, sizeof *parsed);
    if (!parsed)
        return p2p_out_of_memory();
    parsed->run = run;
    p2p_status status = import(parsed, text, topo, host);
    for (int i = 0; i < parsed->matrix_count; i++)
        free(parsed->matrices[i].cells);
    for (size_t i = 0; parsed->readers && i < p2p_tool_count; i++)
        free(parsed->readers[i].state);
    free(parsed->results);
    free(parsed->readers);
    free(parsed);
    if (status != P2P_OK)
        p2p_run_free(run);
    return status;
}
