/* bandwidthTest, from the CUDA samples and the toolkit's demo suite: copies between the host and
 * one GPU, as a table or with --csv. */
#include "import/parsed.h"

#include <string.h>

/* Its source sets no CPU or memory affinity. */
static const p2p_quirks quirks = {.two_way_or_host_noise = 0.05, .unbound_host_memory = true};

typedef enum direction {
    NO_TABLE,
    TO_DEVICE,
    TO_HOST,
    LEFT_OUT
} direction;

typedef struct bandwidth_test {
    bool running; /* it has begun, and has not printed its result */
    int64_t gpu;
    bool swept; /* over sizes: the range and shmoo modes */
    bool said_local, said_sum;

    direction table; /* the one whose lines are being read */
    bool pageable;
    bool mebibytes; /* before CUDA 10.1, and in the demo suite, it prints MB/s and means MiB/s */
    int rows;
} bandwidth_test;

static const struct {
    const char *heading, *csv;
    direction direction;
} directions[] = {
    {"Host to Device Bandwidth,", "bandwidthTest-H2D", TO_DEVICE},
    {"Device to Host Bandwidth,", "bandwidthTest-D2H", TO_HOST},
    {"Device to Device Bandwidth,", "bandwidthTest-D2D", LEFT_OUT},
};

static p2p_status end_table(p2p_reader *reader)
{
    bandwidth_test *state = reader->state;
    bool empty = state->table != NO_TABLE && state->rows == 0;
    state->table = NO_TABLE;
    return empty ? p2p_parsed_gap(reader->parsed, "a table of bandwidthTest has no figure")
                 : P2P_OK;
}

/* `count` starts with the number of GPUs that the figures are of. */
static p2p_status start_table(p2p_reader *reader, direction table, const char *count)
{
    bandwidth_test *state = reader->state;
    P2P_TRY(end_table(reader));
    int64_t gpus = 1;
    bool sum = count && p2p_take_integer(&count, 10, &gpus) && gpus > 1;
    reader->seen = true;
    state->table = sum ? LEFT_OUT : table;
    state->rows = 0;
    state->pageable = false;
    bool *said = sum ? &state->said_sum : &state->said_local;
    if (state->table != LEFT_OUT || *said)
        return P2P_OK;
    *said = true;
    return p2p_parsed_note(
        reader->parsed, "left out: %s",
        sum ? "bandwidthTest's sums over several GPUs; run it with --device=N for each"
            : "bandwidthTest's copies within a GPU, which may come from its cache");
}

static p2p_status add_rate(p2p_reader *reader, int64_t bytes, double rate)
{
    bandwidth_test *state = reader->state;
    state->rows++;
    if (state->table == LEFT_OUT ||
        (rate == 0 && bytes < P2P_MIB)) /* the smallest sizes round to 0.0 */
        return P2P_OK;
    bool to_host = state->table == TO_HOST;
    const char *test = state->pageable ? "copy_pageable" : to_host ? "copy_push" : "copy_pull";
    return p2p_reader_add_result(
        reader, (p2p_result){.test = p2p_test_find(test),
                             .src = to_host ? (int)state->gpu : P2P_IMPORT_HOST,
                             .dst = to_host ? P2P_IMPORT_HOST : (int)state->gpu,
                             .value = state->mebibytes ? rate * P2P_MIB / 1e9 : rate,
                             .bytes = bytes,
                             .swept = state->swept,
                             .preference = P2P_PREFER_LAST});
}

/* -Pinned, Bandwidth = 12.4 GB/s, Time = 0.00484 s, Size = 60000000 bytes, NumDevsUsed = 1 */
static p2p_status read_csv_line(p2p_reader *reader, direction table, const char *line)
{
    bandwidth_test *state = reader->state;
    const char *rate = p2p_text_after(line, "Bandwidth ="), *size = p2p_text_after(line, "Size =");
    P2P_TRY(start_table(reader, table, p2p_text_after(line, "NumDevsUsed =")));
    state->pageable = strcasestr(line, "-Paged") != NULL;
    state->mebibytes = strcasestr(line, "MB/s") != NULL;
    double value;
    int64_t bytes;
    int decimals;
    if (rate && size && p2p_read_number(rate, strcspn(rate, " "), &value, &decimals) &&
        p2p_take_integer(&size, 10, &bytes) && p2p_take_phrase(&size, "bytes"))
        P2P_TRY(add_rate(reader, bytes, value));
    return end_table(reader);
}

/* Whether the line ends in a size and a rate, as "32000000 26.1". */
static bool parse_row(const char *line, int64_t *bytes, double *rate)
{
    int words = p2p_count_words(line, line + strlen(line)), decimals;
    const char *at = p2p_skip_words(line, words - 2), *last = p2p_skip_words(at, 1);
    at += strspn(at, ">#\"");
    return words >= 2 && p2p_take_integer(&at, 10, bytes) && at == last &&
           p2p_read_number(at, strspn(at, "0123456789."), rate, &decimals) && decimals == 1;
}

static p2p_status read_table_line(p2p_reader *reader, const char *line, bool *taken)
{
    bandwidth_test *state = reader->state;
    int64_t bytes;
    double rate;
    if (strcasestr(line, "Memory Transfers"))
        state->pageable = strcasestr(line, "PAGEABLE") != NULL;
    else if (strcasestr(line, "Transfer Size"))
        state->mebibytes = strcasestr(line, "MB/s") != NULL;
    else if (parse_row(line, &bytes, &rate))
        return add_rate(reader, bytes, rate);
    else
        *taken = false;
    return *taken || state->rows == 0 ? P2P_OK : end_table(reader);
}

static p2p_status finish(p2p_reader *reader)
{
    const bandwidth_test *state = reader->state;
    P2P_TRY(end_table(reader));
    if (!state->running)
        return P2P_OK;
    return p2p_parsed_gap(reader->parsed, "the output of bandwidthTest ends before its result");
}

static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    bandwidth_test *state = reader->state;
    const char *line = lines->line, *at;
    *taken = true;
    for (size_t i = 0; i < P2P_COUNT(directions); i++) {
        if ((at = p2p_text_after(line, directions[i].heading)))
            return start_table(reader, directions[i].direction, at);
        if ((at = p2p_text_after(line, directions[i].csv)))
            return read_csv_line(reader, directions[i].direction, at);
    }
    if (strcasestr(line, "[CUDA Bandwidth Test]")) {
        P2P_TRY(finish(reader));
        reader->seen = state->running = true;
        return P2P_OK;
    }
    if (state->running && (at = p2p_text_after(line, "Result ="))) {
        state->running = false;
        if (p2p_take_phrase(&at, "FAIL"))
            p2p_parsed_failure(reader->parsed, "bandwidthTest says Result = FAIL");
        return end_table(reader);
    }
    if (strcasestr(line, "Quick Mode") || strcasestr(line, "Range Mode") ||
        strcasestr(line, "Shmoo Mode")) {
        state->swept = !strcasestr(line, "Quick Mode");
        return P2P_OK;
    }
    p2p_listed_gpu gpu;
    if (p2p_parse_device_line(line, &state->gpu, &gpu)) {
        *taken =
            false; /* nvbandwidth prints the same line, and reads its host from the one above */
        return p2p_parsed_add_gpu(reader->parsed, state->gpu, &gpu);
    }
    *taken = state->table != NO_TABLE;
    return *taken ? read_table_line(reader, line, taken) : P2P_OK;
}

const p2p_tool p2p_tool_bandwidth_test = {.name = "bandwidthTest",
                                          .quirks = &quirks,
                                          .state_size = sizeof(bandwidth_test),
                                          .read_line = read_line,
                                          .finish = finish};
