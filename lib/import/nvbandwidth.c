/* nvbandwidth's text, v0.2 to v0.10. The layouts of its test cases follow its code, because the
 * arrows in its titles do not: in a test between GPUs the row is the GPU that does the work, so a
 * read moves data from column to row although its title says "GPU(row) -> GPU(column)". */
#include "import/nvbandwidth.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef struct testcase {
    const char *name;
    const char *test;
    p2p_layout layout; /* of a two-way test, that of the one matrix which it printed up to v0.5 */
} testcase;

static const testcase testcases[] = {
#include "import/nvbandwidth_cases.def"
};

#define MULTINODE "multinode_"

static bool is_multinode(const char *name)
{
    return p2p_take_phrase(&name, MULTINODE);
}

static const testcase *find_testcase(const char *name)
{
    (void)p2p_take_phrase(&name, MULTINODE);
    for (size_t i = 0; i < P2P_COUNT(testcases); i++)
        if (strcasecmp(testcases[i].name, name) == 0)
            return &testcases[i];
    return NULL;
}

static p2p_layout reversed(p2p_layout layout)
{
    return layout == P2P_ROW_TO_COLUMN ? P2P_COLUMN_TO_ROW : P2P_ROW_TO_COLUMN;
}

static bool is_mirrored(const p2p_matrix *matrix)
{
    for (int row = 0; row < matrix->rows; row++)
        for (int column = 0; column < row; column++) {
            double below = p2p_matrix_cell(matrix, row, column);
            if (below > 0 && below != p2p_matrix_cell(matrix, column, row))
                return false;
        }
    return true;
}

static void interpret_two_way(p2p_matrix *matrix, const p2p_test *test)
{
    enum {
        PULLED_PREFERENCE = 4
    };
    static const int preferences[] = {
        [P2P_NVB_WHOLE] = 0, [P2P_NVB_FIRST] = 1, [P2P_NVB_SECOND] = 2, [P2P_NVB_TOTAL] = 3};
    p2p_meaning *meaning = &matrix->meaning;
    bool kernel = test->op->kernel;
    meaning->preference = preferences[matrix->kind];
    if (!kernel && meaning->layout == P2P_COLUMN_TO_ROW) {
        meaning->preference += PULLED_PREFERENCE; /* copy_bidir pushes */
        meaning->remark = "both copies were pulled";
    }
    /* Up to v0.5 the one matrix held one direction for copies, but the sum for kernels. */
    if (matrix->kind == P2P_NVB_TOTAL || (matrix->kind == P2P_NVB_WHOLE && kernel)) {
        meaning->scale = 0.5;
        meaning->remark = P2P_REMARK_HALVED;
    } else if (matrix->kind != P2P_NVB_WHOLE) {
        /* On one node even the first of two writes goes from column to row. */
        p2p_layout first = is_multinode(matrix->name) ? meaning->layout : P2P_COLUMN_TO_ROW;
        meaning->layout = matrix->kind == P2P_NVB_FIRST ? first : reversed(first);
        /* v0.10 times each pair once, and repeats the figure in the cell that faces it. */
        meaning->upper_only = is_mirrored(matrix);
    }
}

/* N/A means no peer access, unless the run sampled pairs or was given just one with --pair. */
static void read_access(p2p_reader *reader, p2p_matrix *matrix)
{
    p2p_nvbandwidth *state = reader->state;
    int numbers = 0, count = matrix->rows * matrix->columns;
    for (int i = 0; i < count; i++) {
        if (matrix->cells[i] == 0) /* v0.10's two-way tests print this for N/A */
            matrix->cells[i] = NAN;
        numbers += matrix->cells[i] > 0;
    }
    int64_t version = state->version;
    bool chosen = is_multinode(matrix->name) || ((version == 0 || version >= 10) && numbers <= 2);
    for (int i = 0; i < count; i++) {
        signed char *access = &reader->parsed->access[i / matrix->columns][i % matrix->columns];
        if (matrix->cells[i] > 0)
            *access = 1;
        else if (isnan(matrix->cells[i]) && !chosen && *access == P2P_UNKNOWN)
            *access = 0;
    }
}

/* In the MPI build, other tests than the multinode ones number the first rank's own GPUs. */
static bool numbers_listed_gpus(const p2p_parsed *parsed, const p2p_matrix *matrix)
{
    const p2p_listed_gpu *gpus = parsed->gpus;
    for (int i = 0; i < matrix->columns && !is_multinode(matrix->name); i++)
        if (gpus[i].index != i || strcmp(gpus[i].host, gpus[0].host) != 0)
            return false;
    return true;
}

static const char *why_unusable(const p2p_reader *reader, const p2p_matrix *matrix,
                                const testcase *known)
{
    p2p_nvbandwidth *state = reader->state;
    int64_t version = state->version;
    if (matrix->name[0] == '\0')
        return "it needs its \"Running\" or \"SUM\" line to tell which test case it is";
    if (!known)
        return NULL;
    if (known->layout == P2P_COLUMN_TO_ROW && strcmp(known->test, "read_latency") == 0 &&
        version > 0 && version < 8)
        return "before v0.8 this test case timed the host's memory by mistake";
    if (!numbers_listed_gpus(reader->parsed, matrix))
        return "its columns are not the listed processes";
    return NULL;
}

static p2p_status interpret(p2p_reader *reader, p2p_matrix *matrix)
{
    const testcase *known = find_testcase(matrix->name);
    const char *why = why_unusable(reader, matrix, known);
    if (why) {
        matrix->used = true;
        if (!known)
            return p2p_parsed_gap(reader->parsed, "line %d: a matrix is left out: %s", matrix->line,
                                  why);
        return p2p_parsed_note(reader->parsed, "line %d: %s is left out: %s", matrix->line,
                               matrix->name, why);
    }
    const p2p_test *test = known ? p2p_test_find(known->test) : NULL;
    if (!test)
        return P2P_OK;
    bool latency = p2p_test_is_latency(test);
    matrix->meaning = (p2p_meaning){.test = known->test,
                                    .layout = known->layout,
                                    .scale = 1,
                                    .bytes = latency ? (int64_t)sizeof(uint64_t) : reader->bytes};
    if (!p2p_layout_is_square(known->layout))
        return P2P_OK;
    read_access(reader, matrix);
    if (test->pattern->two_way)
        interpret_two_way(matrix, test);
    return P2P_OK;
}

void p2p_nvbandwidth_waive(p2p_reader *reader, const char *name)
{
    p2p_nvbandwidth *state = reader->state;
    /* Up to v0.9 a test on one node had no other reason to be waived. */
    int64_t version = state->version;
    bool one_node = reader->parsed->gpus[0].host[0] == '\0';
    if (*name == '\0' ? version > 0 && version < 10 && one_node
                      : p2p_take_phrase(&name, "device_to_device_") && !strcasestr(name, "_tma"))
        state->peers_waived = true;
    state->testcase_printed = true;
}

p2p_nvbandwidth_kind p2p_nvbandwidth_kind_named(const char *text)
{
    if (strcasestr(text, "read1") || strcasestr(text, "write1"))
        return P2P_NVB_FIRST;
    if (strcasestr(text, "read2") || strcasestr(text, "write2"))
        return P2P_NVB_SECOND;
    if (strcasestr(text, "<-> GPU(column) Total") || strcasestr(text, "_total"))
        return P2P_NVB_TOTAL;
    return P2P_NVB_WHOLE;
}

p2p_status p2p_nvbandwidth_set_version(p2p_reader *reader, const char *text)
{
    p2p_nvbandwidth *state = reader->state;
    reader->seen = true;
    const char *at = text;
    int64_t major, minor;
    (void)p2p_take_phrase(&at, "v");
    if (p2p_take_integer(&at, 10, &major) && p2p_take_phrase(&at, ".") &&
        p2p_take_integer(&at, 10, &minor))
        state->version = major * 100 + minor;
    return p2p_run_set_fact(reader->parsed->run, "nvbandwidth_version", "%.32s", text);
}

static p2p_status add_corruption(p2p_reader *reader)
{
    p2p_nvbandwidth *state = reader->state;
    const testcase *known = find_testcase(state->testcase);
    const p2p_test *test = known ? p2p_test_find(known->test) : NULL;
    P2P_TEXT(state->corrupt, "nvbandwidth found it in %s, and does not name the GPUs",
             state->testcase[0] ? state->testcase : "a test");
    return p2p_reader_add_result(reader, (p2p_result){.test = test ? test : p2p_test_find("custom"),
                                                      .src = P2P_IMPORT_ALL,
                                                      .dst = P2P_IMPORT_ALL,
                                                      .corrupt = true,
                                                      .reason = state->corrupt});
}

p2p_status p2p_nvbandwidth_read_message(p2p_reader *reader, const char *text, bool *taken)
{
    p2p_parsed *parsed = reader->parsed;
    p2p_nvbandwidth *state = reader->state;
    static const char *const failures[] = {"[CUDA_ERROR_",
                                           "[cudaError",
                                           "NVML_ERROR: [",
                                           "ASSERT in expression",
                                           "CUDA runtime sanity check failed",
                                           "cross-GPU handshake stalled"};
    *taken = true;
    if (strcasestr(text, "Invalid value when checking the pattern") ||
        strcasestr(text, "in expression h_errorFlag == 0")) {
        return state->corrupt[0] ? P2P_OK : add_corruption(reader);
    }
    if (strcasestr(text, "smaller than the default buffer size")) {
        P2P_TRY(p2p_run_set_fact(parsed->run, P2P_FACT_TOOL_BUFFER_SMALL, "yes"));
        return p2p_parsed_note(parsed, "nvbandwidth ran with a buffer smaller than its default, "
                                       "which can lower every figure");
    }
    for (size_t i = 0; i < P2P_COUNT(failures); i++) {
        const char *failure = strstr(text, failures[i]);
        if (failure) {
            reader->seen = true;
            p2p_parsed_failure(parsed, failure);
            return P2P_OK;
        }
    }
    *taken = false;
    return P2P_OK;
}

/* A script's own "Running some_step" is no test case that should have printed something. */
static p2p_status check_testcase_printed(p2p_reader *reader)
{
    const p2p_nvbandwidth *state = reader->state;
    if (state->testcase_printed ||
        !(find_testcase(state->testcase) || strstr(state->testcase, "memcpy")))
        return P2P_OK;
    reader->seen = true;
    return p2p_parsed_gap(reader->parsed, "%s began, and has no figures", state->testcase);
}

/* Running host_to_device_memcpy_ce. */
static p2p_status read_running(p2p_reader *reader, const char *line, bool *taken)
{
    p2p_nvbandwidth *state = reader->state;
    const char *name = p2p_text_after(line, "Running ");
    size_t length = name ? strspn(name, NAME_CHARACTERS) : 0;
    *taken = length > 0 && memchr(name, '_', length) && (!name[length] || name[length] == '.');
    if (!*taken)
        return P2P_OK;
    P2P_TRY(check_testcase_printed(reader));
    P2P_TEXT(state->testcase, "%.*s", (int)length, name);
    state->testcase_printed = false;
    state->ran_peer_test |= strstr(state->testcase, "device_to_device") != NULL;
    return p2p_matrix_close(reader->parsed);
}

static bool is_title(const char *line)
{
    return strcasestr(line, "GPU(column)") || strcasestr(line, "GPU(row->col)") ||
           strcasestr(line, "Gpus total bandwidth") || strcasestr(line, "Bisect benchmarking");
}

/* For a paste that starts at a title. Most titles serve several test cases; these do not. */
static const char *testcase_of_title(const char *title)
{
    static const char *const names[][2] = {
        {"memory latency SM CPU(row)", "host_device_latency_sm"},
        {"Device to Device Latency SM", "device_to_device_latency_sm"},
    };
    for (size_t i = 0; i < P2P_COUNT(names); i++)
        if (strcasestr(title, names[i][0]))
            return names[i][1];
    return "";
}

static p2p_status read_title(p2p_reader *reader, const p2p_lines *lines)
{
    p2p_nvbandwidth *state = reader->state;
    p2p_nvbandwidth_kind kind = p2p_nvbandwidth_kind_named(lines->line);
    bool named = state->testcase[0] != '\0' &&
                 (!state->testcase_printed || kind == P2P_NVB_SECOND || kind == P2P_NVB_TOTAL);
    if (!named)
        P2P_TEXT(state->testcase, "%s", testcase_of_title(lines->line));
    state->testcase_printed = true;
    P2P_TRY(p2p_matrix_open(reader, state->testcase, (int)kind, lines->number));
    state->unsummed = reader->parsed->open;
    return P2P_OK;
}

static p2p_status check_sum(p2p_parsed *parsed, const p2p_matrix *matrix, double said, int line)
{
    const double rounding = 0.0051; /* of each printed figure */
    int count = matrix->rows * matrix->columns;
    double sum = 0;
    for (int i = 0; i < count; i++) {
        if (matrix->cells[i] == P2P_ABSENT)
            return P2P_OK;
        sum += isnan(matrix->cells[i]) ? 0 : matrix->cells[i];
    }
    if (fabs(sum - said) <= rounding * (count + 1))
        return P2P_OK;
    return p2p_parsed_note(parsed, "line %d: the figures above do not add up to this SUM", line);
}

/* SUM host_to_device_memcpy_ce 442.51: it also names a matrix whose "Running" line is missing. */
static p2p_status read_sum(p2p_reader *reader, const char *name, int line)
{
    p2p_parsed *parsed = reader->parsed;
    p2p_nvbandwidth *state = reader->state;
    P2P_TRY(p2p_matrix_close(parsed));
    p2p_matrix *matrix = state->unsummed;
    state->unsummed = NULL;
    int length = (int)strspn(name, NAME_CHARACTERS), decimals;
    if (!matrix || matrix->rows == 0) {
        state->sums_alone++;
        return P2P_OK;
    }
    if (matrix->name[0] == '\0') {
        const char *suffix = matrix->kind == P2P_NVB_WHOLE ? NULL : memrchr(name, '_', length);
        P2P_TEXT(matrix->name, "%.*s", suffix ? (int)(suffix - name) : length, name);
    }
    const char *number = p2p_skip_words(name, 1);
    double said;
    if (!p2p_read_number(number, strlen(number), &said, &decimals))
        return P2P_OK;
    return check_sum(parsed, matrix, said, line);
}

/* Process 03 (node07): device 3: NVIDIA GB200 (00000019:01:00) */
static bool parse_process(const char *line, int64_t *rank, p2p_listed_gpu *gpu)
{
    const char *host = p2p_text_after(line, "Process ");
    if (!host || !p2p_take_integer(&host, 10, rank) || !p2p_take_phrase(&host, "("))
        return false;
    const char *at = host + strcspn(host, ")");
    P2P_TEXT(gpu->host, "%.*s", (int)(at - host), host);
    int64_t index;
    if (!p2p_take_phrase(&at, "): device") || !p2p_take_integer(&at, 10, &index) ||
        !p2p_take_phrase(&at, ":") || index >= P2P_IMPORT_MAX_GPUS)
        return false;
    gpu->index = (int)index;
    p2p_parse_gpu_name(at, gpu);
    return true;
}

/* Since v0.7 the host's name stands alone on the line above the first GPU. */
static void read_host(p2p_reader *reader, const p2p_lines *lines)
{
    p2p_nvbandwidth *state = reader->state;
    int prefix_words = p2p_count_words(lines->line, strcasestr(lines->line, "Device "));
    const char *name = p2p_skip_words(lines->previous, prefix_words);
    if (state->version >= 7 && name[strspn(name, NAME_CHARACTERS ".-")] == '\0')
        P2P_TEXT(reader->parsed->host, "%s", name);
}

/* The output does not give the buffer's size; a pasted command line may. */
static void read_command(p2p_reader *reader, const char *line)
{
    const char *options = strstr(line, "nvbandwidth ");
    const char *size = options ? p2p_text_after(options, " --bufferSize") : NULL;
    if (options && !size)
        size = p2p_text_after(options, " -b");
    int64_t mebibytes;
    if (size && (p2p_take_phrase(&size, "="), p2p_take_integer(&size, 10, &mebibytes)))
        reader->bytes = P2P_MIN(mebibytes * P2P_MIB, P2P_MAX_SIZE);
}

/* "13000", or since v0.10 "13.0 (13000)". */
static p2p_status read_cuda_version(p2p_parsed *parsed, const char *fact, const char *text)
{
    const char *code = strrchr(text, '(');
    code = code ? code + 1 : text;
    int64_t number;
    if (!p2p_take_integer(&code, 10, &number) || *code == '.')
        return P2P_OK;
    return p2p_run_set_cuda_version(parsed->run, fact, number);
}

/* A text with the version but not the rest of the preamble is an excerpt that somebody chose. It
 * counts as cut only if it stops before the tests between GPUs. */
static p2p_status check_end(p2p_reader *reader)
{
    const p2p_nvbandwidth *state = reader->state;
    const p2p_parsed *parsed = reader->parsed;
    bool before_peers = parsed->gpu_count > 1 && !state->ran_peer_test && !state->peers_waived;
    bool no_note = state->version >= 6 && (state->has_preamble || before_peers);
    bool no_sum = state->version > 0 && (state->unsummed || !state->testcase[0]);
    if (state->ended ||
        !(no_note || (no_sum && (state->has_preamble || parsed->matrix_count == 0))))
        return P2P_OK;
    return p2p_parsed_gap(reader->parsed, "the output of nvbandwidth ends before its %s",
                          no_note ? "closing note" : "SUM line");
}

static p2p_status read_versions(p2p_reader *reader, const char *line)
{
    p2p_parsed *parsed = reader->parsed;
    const char *at;
    if ((at = p2p_text_after(line, "nvbandwidth Version:"))) {
        P2P_TRY(check_end(reader)); /* of an earlier run in the same text */
        ((p2p_nvbandwidth *)reader->state)->ended = false;
        return p2p_nvbandwidth_set_version(reader, at);
    }
    if ((at = p2p_text_after(line, "CUDA Runtime Version:")))
        return read_cuda_version(parsed, P2P_FACT_CUDA_RUNTIME, at);
    if (strcasestr(line, "CUDA Driver Version"))
        return read_cuda_version(parsed, P2P_FACT_CUDA_DRIVER, strrchr(line, ' ') + 1);
    if ((at = p2p_text_after(line, "Driver Version:")))
        P2P_TEXT(parsed->driver, "%.*s", (int)strcspn(at, " "), at);
    return P2P_OK;
}

static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    p2p_parsed *parsed = reader->parsed;
    p2p_nvbandwidth *state = reader->state;
    const char *line = lines->line, *at;
    P2P_TRY(read_running(reader, line, taken));
    if (*taken)
        return P2P_OK;
    *taken = true;
    if (strcasestr(line, "reported results may not reflect")) {
        state->ended = true;
        return P2P_OK;
    }
    if (is_title(line))
        return read_title(reader, lines);
    if (((at = p2p_text_after(line, "SUM ")) || (at = p2p_text_after(line, "&&&& PERF "))) &&
        strchr(at, '_'))
        return read_sum(reader, at, lines->number);
    state->has_preamble |= strcasestr(line, "Built from Git version") != NULL;
    if (strcasestr(line, " Version"))
        return read_versions(reader, line);
    int64_t number;
    p2p_listed_gpu gpu = {0};
    if (parse_process(line, &number, &gpu))
        return p2p_parsed_add_gpu(parsed, number, &gpu);
    if (p2p_parse_device_line(line, &number, &gpu)) {
        if (number == 0)
            read_host(reader, lines);
        return p2p_parsed_add_gpu(parsed, number, &gpu);
    }
    if ((at = p2p_text_after(line, "Waived:")) || (at = p2p_text_after(line, "Waiving ")))
        p2p_nvbandwidth_waive(reader, at);
    read_command(reader, line);
    return p2p_nvbandwidth_read_message(reader, line, taken);
}

static p2p_status describe(p2p_reader *reader, p2p_machine *machine)
{
    p2p_parsed *parsed = reader->parsed;
    p2p_nvbandwidth *state = reader->state;
    int count = (int)machine->gpu_count;
    if (!state->peers_waived || count < 2 || memchr(parsed->access, 1, sizeof parsed->access))
        return P2P_OK;
    for (int i = 0; i < count * count; i++)
        if (i / count != i % count)
            p2p_link_set_no_access(p2p_machine_link(machine, i / count, i % count));
    return p2p_parsed_note(parsed, "nvbandwidth waived its tests between GPUs, as it does when no "
                                   "pair has peer access");
}

static p2p_status finish(p2p_reader *reader)
{
    p2p_parsed *parsed = reader->parsed;
    const p2p_nvbandwidth *state = reader->state;
    P2P_TRY(check_testcase_printed(reader));
    P2P_TRY(check_end(reader));
    if (state->sums_alone == 0)
        return P2P_OK;
    return p2p_parsed_note(parsed, "left out: %d SUM or PERF lines without a matrix",
                           state->sums_alone);
}

const p2p_tool p2p_tool_nvbandwidth = {.name = "nvbandwidth",
                                       .state_size = sizeof(p2p_nvbandwidth),
                                       .read_line = read_line,
                                       .interpret = interpret,
                                       .finish = finish,
                                       .describe = describe};
