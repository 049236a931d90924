/* nvbandwidth's JSON output, since v0.5. */
#include "import/messages.h"
#include "import/nvbandwidth.h"

#include <math.h>
#include <string.h>

/* What follows the document's outer key on this line, or NULL. */
static const char *after_key(const char *line)
{
    const char *at = p2p_text_after(line, "\"nvbandwidth\"");
    return at && p2p_take_phrase(&at, ":") && *at != '"' ? at : NULL;
}

#ifdef P2P_HAVE_JANSSON
#include <jansson.h>

typedef struct feed {
    p2p_lines *lines;
    const char *rest; /* of the current line; NULL once its line break has been given */
    int prefix_words;
} feed;

/* Hands the parser one line at a time, without its prefix, so it takes no more than it needs. */
static size_t feed_line(void *buffer, size_t size, void *data)
{
    feed *source = data;
    if (!source->rest) {
        if (!p2p_lines_next(source->lines))
            return 0;
        source->rest = p2p_skip_words(source->lines->line, source->prefix_words);
    }
    size_t length = strnlen(source->rest, size);
    memcpy(buffer, source->rest, length);
    source->rest += length;
    if (length == size)
        return length;
    ((char *)buffer)[length] = '\n';
    source->rest = NULL;
    return length + 1;
}

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* 0: NVIDIA H200 (00000000:3b:00): (node07) */
static p2p_status read_device(p2p_parsed *parsed, const char *text)
{
    int64_t number;
    if (!text || !p2p_take_integer(&text, 10, &number) || !p2p_take_phrase(&text, ":"))
        return p2p_parsed_note(parsed, "an entry of the JSON's device list is not understood");
    p2p_listed_gpu gpu = {.index = (int)number};
    p2p_parse_gpu_name(text, &gpu);
    const char *host = p2p_text_after(text, "): (");
    if (host && number == 0)
        P2P_TEXT(parsed->host, "%.*s", (int)strcspn(host, ")"), host);
    return p2p_parsed_add_gpu(parsed, number, &gpu);
}

static double read_cell(const json_t *cell)
{
    const char *text = json_string_value(cell);
    double value = json_number_value(cell);
    int decimals;
    if (text && strcmp(text, "N/A") == 0)
        return NAN;
    if (text ? p2p_read_number(text, strlen(text), &value, &decimals) : json_is_number(cell))
        return value >= 0 ? value : P2P_ABSENT;
    return P2P_ABSENT;
}

/* Fills the open matrix from `count` rows of `rows`. Whatever is no figure stays absent. */
static p2p_status read_rows(p2p_matrix *matrix, const json_t *rows, size_t first, size_t count)
{
    size_t columns = json_array_size(json_array_get(rows, 0));
    P2P_TRY(p2p_matrix_set_columns(matrix, columns));
    for (size_t i = 0; i < P2P_MIN(count, columns); i++) {
        const json_t *row = json_array_get(rows, first + i);
        double *cells = p2p_matrix_add_row(matrix, (int)i);
        if (!cells)
            return P2P_ERR_MEMORY;
        for (size_t j = 0; j < columns && json_array_size(row) == columns; j++)
            cells[j] = read_cell(json_array_get(row, j));
    }
    return P2P_OK;
}

static p2p_status read_matrices(p2p_reader *reader, const json_t *testcase, int line)
{
    p2p_parsed *parsed = reader->parsed;
    const char *name = text_of(testcase, "name");
    const json_t *rows = json_object_get(testcase, "bandwidth_matrix");
    size_t count = json_array_size(rows), columns = json_array_size(json_array_get(rows, 0));
    p2p_nvbandwidth_kind named =
        p2p_nvbandwidth_kind_named(text_of(testcase, "bandwidth_description"));
    /* The three matrices of a two-way test come as one array, under the last one's description. */
    size_t matrices = named != P2P_NVB_WHOLE && count == 3 * columns ? 3 : 1;
    if (matrices == 1 && count > columns)
        return p2p_parsed_gap(parsed, "%.96s is left out: it has %zu rows of %zu figures", name,
                              count, columns);
    for (size_t i = 0; i < matrices; i++) {
        static const int three[] = {P2P_NVB_FIRST, P2P_NVB_SECOND, P2P_NVB_TOTAL};
        int kind = matrices == 1 ? (int)named : three[i];
        P2P_TRY(p2p_matrix_open(reader, name, kind, line));
        P2P_TRY(read_rows(parsed->open, rows, i * columns, count / matrices));
    }
    return p2p_matrix_close(parsed);
}

static p2p_status read_error(p2p_reader *reader, const json_t *object)
{
    const char *error = text_of(object, "error");
    bool taken;
    P2P_TRY(p2p_read_message(reader->parsed, error));
    P2P_TRY(p2p_nvbandwidth_read_message(reader, error, &taken));
    if (!taken && *error)
        p2p_parsed_failure(reader->parsed, error);
    return P2P_OK;
}

static p2p_status read_testcase(p2p_reader *reader, const json_t *testcase, int line)
{
    p2p_nvbandwidth *state = reader->state;
    const char *status = text_of(testcase, "status");
    P2P_TEXT(state->testcase, "%s", text_of(testcase, "name"));
    state->testcase_printed = true;
    P2P_TRY(read_error(reader, testcase));
    if (json_object_get(testcase, "bandwidth_matrix"))
        return read_matrices(reader, testcase, line);
    if (p2p_take_phrase(&status, "Waived")) {
        p2p_nvbandwidth_waive(reader, state->testcase);
        return P2P_OK;
    }
    return p2p_parsed_gap(reader->parsed, "%s has no figures; its status is \"%.32s\"",
                          state->testcase, status);
}

static p2p_status read_document(p2p_reader *reader, const json_t *root, int line)
{
    p2p_parsed *parsed = reader->parsed;
    if (*text_of(root, "version"))
        P2P_TRY(p2p_nvbandwidth_set_version(reader, text_of(root, "version")));
    P2P_TEXT(parsed->driver, "%s", text_of(root, "Driver Version"));
    json_int_t cuda = json_integer_value(json_object_get(root, "CUDA Runtime Version"));
    if (cuda > 0)
        P2P_TRY(p2p_run_set_cuda_version(parsed->run, P2P_FACT_CUDA_RUNTIME, cuda));
    bool taken;
    P2P_TRY(p2p_nvbandwidth_read_message(reader, text_of(root, "warning"), &taken));
    const json_t *devices = json_object_get(root, "GPU Device list");
    for (size_t i = 0; i < json_array_size(devices); i++)
        P2P_TRY(read_device(parsed, json_string_value(json_array_get(devices, i))));
    const json_t *testcases = json_object_get(root, "testcases");
    for (size_t i = 0; i < json_array_size(testcases); i++)
        P2P_TRY(read_testcase(reader, json_array_get(testcases, i), line));
    return read_error(reader, root);
}

static p2p_status read_json(p2p_reader *reader, p2p_lines *lines)
{
    const char *key = strcasestr(lines->line, "\"nvbandwidth\"");
    const char *brace = memchr(lines->line, '{', (size_t)(key - lines->line));
    feed source = {lines, after_key(lines->line),
                   p2p_count_words(lines->line, brace ? brace : key)};
    int line = lines->number;
    json_error_t error;
    json_t *root = json_load_callback(feed_line, &source, JSON_DISABLE_EOF_CHECK, &error);
    reader->seen = ((p2p_nvbandwidth *)reader->state)->ended = true;
    if (!root)
        return p2p_parsed_gap(reader->parsed, "the JSON is damaged or cut short: %s", error.text);
    p2p_status status = read_document(reader, root, line);
    json_decref(root);
    return status;
}

#else

static p2p_status read_json(p2p_reader *reader, p2p_lines *lines)
{
    (void)reader;
    (void)lines;
    return p2p_fail(P2P_ERR_INPUT, "this build has no Jansson and cannot read JSON; import "
                                   "nvbandwidth's text, or install Jansson and build again");
}

#endif

/* What the document holds goes to the reader of the text, which knows what it means. */
static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    *taken = after_key(lines->line) != NULL;
    return *taken ? read_json(p2p_parsed_reader(reader->parsed, &p2p_tool_nvbandwidth), lines)
                  : P2P_OK;
}

const p2p_tool p2p_tool_nvbandwidth_json = {.name = "nvbandwidth --json", .read_line = read_line};
