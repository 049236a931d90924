/* The output of nccl-tests, from 2019 on. Several programs' output may follow one another. */
#include "import/parsed.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

/* A figure is the mean of 20 operations in a row, timed on the CPU. */
static const p2p_quirks quirks = {.rate_noise = 0.02};

enum {
    MAX_SIZES = 1024,
    MAX_CELLS = 17 /* the root, then two halves of four, or of eight with -I */
};

typedef struct collective {
    const char *program, *test;
} collective;

static const collective all_reduce = {"all_reduce_perf", "nccl_all_reduce"},
                        all_gather = {"all_gather_perf", "nccl_all_gather"},
                        reduce_scatter = {"reduce_scatter_perf", "nccl_reduce_scatter"},
                        all_to_all = {"alltoall_perf", "nccl_all_to_all"},
                        other = {"a collective", NULL};

/* The out-of-place half of a line, unless the in-place half took over twice as long. */
typedef struct sized_row {
    int64_t bytes;
    double us, algbw, busbw;
    bool in_place;
} sized_row;

/* The output of one program. */
typedef struct table {
    bool running;            /* it has begun, and has not printed its summary */
    const collective *named; /* NULL if the text does not say */
    int ranks;
    bool grouped;      /* NCCL_TESTS_SPLIT made several communicators */
    bool counts_wrong; /* it has the column #wrong; older ones print a rounding error there */
    bool reduces, rooted, in_place_unchecked, checked, corrupt;
    int64_t pending_bytes; /* of a line that a message of NCCL has broken in two */
    sized_row rows[MAX_SIZES];
    int row_count;
} table;

typedef struct nccl_tests {
    table table;
    const collective *announced; /* by a command line, for the next table */
    p2p_listed_gpu ranks[P2P_IMPORT_MAX_GPUS];
    int rank_count;
} nccl_tests;

/* Older versions do not name the program. Bus bandwidth is the algorithm's rate times 2(n-1)/n for
 * an all-reduce and (n-1)/n for our other three, which their columns tell apart. */
static const collective *identify(const table *from, double factor)
{
    if (from->named)
        return from->named;
    bool sendrecv = from->reduces && from->in_place_unchecked;
    bool below_one = factor < 0.9995;
    if (from->rooted || sendrecv)
        return &other;
    if (from->reduces && below_one)
        return &reduce_scatter;
    if (from->reduces)
        return factor > 1.1 || from->ranks == 2 || (from->ranks == 0 && from->checked) ? &all_reduce
                                                                                       : &other;
    if (!below_one || !from->checked) /* unchecked, all-gather and all-to-all print the same */
        return &other;
    return from->in_place_unchecked ? &all_to_all : &all_gather;
}

static p2p_status add_rows(p2p_reader *reader, const table *from)
{
    const sized_row *fastest = from->rows;
    for (const sized_row *row = from->rows; row < from->rows + from->row_count; row++)
        fastest = row->algbw > fastest->algbw ? row : fastest;
    double factor = fastest->busbw / fastest->algbw;
    const char *name = identify(from, factor)->test;
    const p2p_test *test = name ? p2p_test_find(name) : NULL;
    p2p_result result = {
        .test = test, .src = P2P_IMPORT_ALL, .dst = P2P_IMPORT_ALL, .ranks = from->ranks};
    if (from->corrupt) {
        p2p_result wrong = result;
        wrong.test = test ? test : p2p_test_find("custom");
        wrong.corrupt = true;
        wrong.reason = "nccl-tests found it, and does not name the GPUs";
        return p2p_reader_add_result(reader, wrong);
    }
    if (from->row_count == 0)
        return P2P_OK;
    if (!test || from->grouped || !(factor > 0))
        return p2p_parsed_note(reader->parsed, "a table of nccl-tests is left out: %s",
                               from->grouped   ? "its ranks are in several groups"
                               : !(factor > 0) ? "its bus bandwidth is 0 throughout"
                                               : "it is of no collective that p2pbench has, or "
                                                 "needs its command line to tell which");
    for (const sized_row *row = from->rows; row < from->rows + from->row_count; row++) {
        result.bytes = row->bytes;
        result.swept = true;
        result.reason = row->in_place ? "in place, which was far slower than out of place" : NULL;
        result.op_ns = row->us * 1000;
        /* With two decimals, a small size's printed rate is too coarse. */
        result.value = row->busbw >= 1 ? row->busbw : (double)row->bytes / result.op_ns * factor;
        P2P_TRY(p2p_reader_add_result(reader, result));
    }
    return P2P_OK;
}

static p2p_status end_table(p2p_reader *reader)
{
    nccl_tests *state = reader->state;
    if (state->table.running)
        P2P_TRY(p2p_parsed_gap(reader->parsed,
                               "the output of nccl-tests ends before \"Out of bounds values\""));
    p2p_status status = add_rows(reader, &state->table);
    memset(&state->table, 0, sizeof state->table);
    return status;
}

/* Any of a program's first lines may be the first that was pasted. */
static p2p_status start_table(p2p_reader *reader)
{
    nccl_tests *state = reader->state;
    if (state->table.row_count > 0)
        P2P_TRY(end_table(reader));
    if (state->announced)
        state->table.named = state->announced;
    state->announced = NULL;
    reader->seen = state->table.running = true;
    return P2P_OK;
}

/* Rank 0 Group 0 Pid 1000 on node-a device 0 [0000:b4:00] NVIDIA H100; older: [0xb4], no group. */
static p2p_status read_rank(p2p_reader *reader, const char *at, bool *taken)
{
    nccl_tests *state = reader->state;
    int64_t rank, group = 0, device;
    const char *host = p2p_text_after(at, " on "),
               *end = host ? strcasestr(host, " device ") : NULL;
    const char *rest = end ? end + strlen(" device ") : "";
    *taken = end && p2p_take_integer(&at, 10, &rank) && p2p_take_gpu(&rest, &device) &&
             p2p_take_phrase(&rest, "[");
    if (!*taken)
        return P2P_OK;
    P2P_TRY(start_table(reader));
    state->table.grouped |=
        p2p_take_phrase(&at, "Group") && p2p_take_integer(&at, 10, &group) && group > 0;
    state->table.ranks = P2P_MAX(state->table.ranks, (int)rank + 1);
    if (rank == P2P_IMPORT_MAX_GPUS)
        return p2p_parsed_note(reader->parsed, "only the first %d ranks are listed", (int)rank);
    if (rank > P2P_IMPORT_MAX_GPUS)
        return P2P_OK;
    p2p_listed_gpu gpu = {.index = (int)device}, *kept = &state->ranks[rank];
    P2P_TEXT(gpu.host, "%.*s", (int)(end - host), host);
    (void)p2p_take_pci(&rest, gpu.pci);
    rest = p2p_text_after(rest, "]");
    P2P_TEXT(gpu.name, "%.*s", rest ? (int)strcspn(rest, "\",^") : 0, rest ? rest : "");
    if (kept->host[0] && (kept->index != gpu.index || strcmp(kept->host, gpu.host) != 0))
        return p2p_fail(P2P_ERR_INPUT,
                        "rank %d is listed again on another GPU; import one job at a time",
                        (int)rank);
    *kept = gpu;
    state->rank_count = P2P_MAX(state->rank_count, (int)rank + 1);
    return P2P_OK;
}

/* Reads the numbers from `at` on, and returns how many there are. N/A is NAN. */
static int read_cells(const char *at, double cells[MAX_CELLS])
{
    int count = 0, decimals;
    for (; count < MAX_CELLS; count++, at = p2p_skip_words(at, 1)) {
        size_t length = strspn(at, "0123456789.e+-");
        if (strncasecmp(at, "N/A", 3) == 0)
            cells[count] = NAN;
        else if (length == 2 && strncmp(at, "-1", 2) == 0 && count == 0)
            cells[count] = -1;
        else if (isalnum((unsigned char)at[length]) || at[length] == ':' ||
                 !p2p_read_number(at, length, &cells[count], &decimals))
            break;
    }
    return count;
}

/* 1048576 262144 float sum: returns what follows, or NULL if the line has no such words. */
static const char *after_row_start(const char *line, table *into, int64_t *bytes)
{
    static const char *const types[] = {"float", "half",   "bfloat16", "double",
                                        "int8",  "uint8",  "int32",    "uint32",
                                        "int64", "uint64", "f8e4m3",   "f8e5m2"};
    static const char *const ops[] = {"none", "sum", "prod", "max", "min", "avg", "mulsum"};
    for (const char *word = line; *word; word = p2p_skip_words(word, 1)) {
        const char *size = word + strspn(word, ">\""), *at = p2p_skip_words(word, 2);
        size_t type = 0, op = 0;
        double value;
        int decimals;
        while (type < P2P_COUNT(types) && !p2p_take_phrase(&at, types[type]))
            type++;
        if (type == P2P_COUNT(types) || !isdigit((unsigned char)*p2p_skip_words(word, 1)) ||
            !p2p_read_number(size, strcspn(size, " "), &value, &decimals) || decimals > 0 ||
            value > 1e15)
            continue;
        while (op < P2P_COUNT(ops) && !p2p_take_phrase(&at, ops[op]))
            op++;
        (void)p2p_take_phrase(&at, "N/A"); /* what an old all-to-all has for its operation */
        into->reduces = op > 0 && op < P2P_COUNT(ops);
        *bytes = (int64_t)value;
        return at;
    }
    return NULL;
}

static p2p_status read_row(p2p_reader *reader, const p2p_lines *lines, bool *taken)
{
    table *into = &((nccl_tests *)reader->state)->table;
    const char *at = after_row_start(lines->line, into, &into->pending_bytes);
    double cells[MAX_CELLS];
    int count = at || into->pending_bytes > 0 ? read_cells(at ? at : lines->line, cells) : 0;
    *taken = count >= 8;
    if (!*taken)
        return P2P_OK;
    const double *out = cells + count % 2, *in = out + count / 2;
    int64_t bytes = into->pending_bytes;
    into->pending_bytes = 0;
    into->rooted |= count % 2 == 1 && cells[0] >= 0;
    into->counts_wrong |= cells[0] < 0;
    into->checked |= !isnan(out[3]);
    into->in_place_unchecked |= !isnan(out[3]) && isnan(in[3]);
    into->corrupt |= into->counts_wrong && (out[3] > 0 || in[3] > 0);
    reader->seen = into->running = true;
    bool in_place = in[0] > 2 * out[0];
    out = in_place ? in : out;
    if (bytes == 0 || !(out[0] > 0 && out[1] >= 0 && out[2] >= 0))
        return P2P_OK;
    if (into->row_count == MAX_SIZES)
        return p2p_fail(P2P_ERR_INPUT, "more than the limit of %d lines in one table", MAX_SIZES);
    into->rows[into->row_count++] = (sized_row){bytes, out[0], out[1], out[2], in_place};
    return P2P_OK;
}

static void read_program_name(nccl_tests *state, const char *line)
{
    static const collective *const known[] = {&all_reduce, &all_gather, &reduce_scatter,
                                              &all_to_all};
    static const char *const others[] = {"broadcast_perf", "reduce_perf",  "sendrecv_perf",
                                         "gather_perf",    "scatter_perf", "hypercube_perf",
                                         "alltoallv_perf"};
    if (strcasestr(line, "concluded"))
        return;
    for (size_t i = 0; i < P2P_COUNT(others); i++)
        if (strstr(line, others[i]))
            state->announced = &other;
    for (size_t i = 0; i < P2P_COUNT(known); i++)
        if (strstr(line, known[i]->program))
            state->announced = known[i];
}

static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    nccl_tests *state = reader->state;
    const char *line = lines->line, *at;
    *taken = true;
    if (strstr(line, "_perf"))
        read_program_name(state, line);
    if (strcasestr(line, "nThread ") && strcasestr(line, " nGpus ")) {
        P2P_TRY(state->table.ranks > 0 ? end_table(reader) : P2P_OK);
        return start_table(reader);
    }
    if (strcasestr(line, "algbw") && strcasestr(line, "busbw") && strcasestr(line, "count")) {
        state->table.counts_wrong = strcasestr(line, "#wrong") != NULL;
        return start_table(reader);
    }
    if ((at = p2p_text_after(line, "Out of bounds values"))) {
        reader->seen = true;
        state->table.running = false;
        state->table.corrupt |= strcasestr(at, "FAILED") != NULL;
        return end_table(reader);
    }
    if (strcasestr(line, "Test NCCL failure") || strcasestr(line, "Test CUDA failure") ||
        strcasestr(line, ": Test timeout (")) {
        reader->seen = true;
        p2p_parsed_failure(reader->parsed, line);
        return P2P_OK;
    }
    if ((at = p2p_text_after(line, "Rank "))) {
        P2P_TRY(read_rank(reader, at, taken));
        if (*taken)
            return P2P_OK;
    }
    return read_row(reader, lines, taken);
}

/* On one host a GPU keeps its CUDA number, as other tools in the text have it. Across hosts, or
 * where each process was shown a single GPU, the ranks are numbered. */
static p2p_status finish(p2p_reader *reader)
{
    nccl_tests *state = reader->state;
    p2p_parsed *parsed = reader->parsed;
    P2P_TRY(end_table(reader));
    bool by_device = true;
    for (int rank = 0; rank < state->rank_count; rank++)
        for (int earlier = 0; earlier < rank; earlier++)
            by_device &= strcmp(state->ranks[earlier].host, state->ranks[rank].host) == 0 &&
                         state->ranks[earlier].index != state->ranks[rank].index;
    for (int rank = 0; rank < state->rank_count; rank++) {
        p2p_listed_gpu gpu = state->ranks[rank];
        if (by_device) {
            P2P_TEXT(parsed->host, "%s", gpu.host);
            gpu.host[0] = '\0';
        } else {
            gpu.index = 0;
            for (int earlier = 0; earlier < rank; earlier++)
                gpu.index += strcmp(state->ranks[earlier].host, gpu.host) == 0;
        }
        P2P_TRY(p2p_parsed_add_gpu(parsed, by_device ? gpu.index : rank, &gpu));
    }
    return P2P_OK;
}

const p2p_tool p2p_tool_nccl_tests = {.name = "nccl-tests",
                                      .quirks = &quirks,
                                      .state_size = sizeof(nccl_tests),
                                      .read_line = read_line,
                                      .finish = finish};
