/* p2pBandwidthLatencyTest, from the CUDA samples. A row is the GPU whose stream does the work. */
#include "import/matrix.h"

#include <string.h>

/* It times a few milliseconds once, with no warm-up. The values come from published logs of healthy
 * nodes: ten of 8 A100 (github.com/aistabci/abci2.0benchmark), and one of 8 H100 whose links
 * nvbandwidth finds equal within 0.1%. */
static const p2p_quirks quirks = {
    .first_pair_slack = 0.8,    /* the first cell runs cold and reads lowest */
    .local_slack = 0.6,         /* one local copy may read under half of the others */
    .nvlink_slack = 0.98,       /* cells of A100 differ by 5% */
    .fast_nvlink_slack = 0.955, /* and those of H100 by 8% */
    .fast_nvlink_gbs = 300,
    .latency_noise = 0.10,
    .two_way_or_host_noise = 0.05,
    .rate_noise = 0.015,
    .starts_cold = true, /* 141 GB/s in the first cell, and 813 in the rest of the diagonal */
};

#define CPU_LATENCY "CPU latency"

typedef struct sample_state {
    bool uses_kernels;
    bool started; /* its first lines are in the text */
} sample_state;

typedef enum sample_kind {
    CONNECTIVITY,
    STAGED,
    WRITES,
    READS,
    UNSTATED, /* old versions do not say whether they write or read */
    TWO_WAY,
    LATENCY,
    UNMATCHED
} sample_kind;

static const struct {
    const char *heading;
    sample_kind kind;
} headings[] = {
    {"P2P Connectivity Matrix", CONNECTIVITY},
    {"Unidirectional P2P=Disabled Bandwidth", STAGED},
    {"Unidirectional P2P=Enabled Bandwidth (P2P Writes)", WRITES},
    {"Unidirectional P2P=Enabled Bandwidth (P2P Reads)", READS},
    {"Unidirectional P2P=Enabled Bandwidth Matrix", UNSTATED},
    {"Bidirectional P2P=Disabled Bandwidth", UNMATCHED},
    {"Bidirectional P2P=Enabled Bandwidth", TWO_WAY},
    {"P2P=Disabled Latency", UNMATCHED},
    {"P2P=Enabled Latency (P2P Writes)", LATENCY},
    {"P2P=Enabled Latency (P2P Reads)", UNMATCHED},
    {"P2P=Enabled Latency Matrix", LATENCY},
};

/* Device: 0, NVIDIA H100 80GB HBM3, pciBusID: 19, pciDeviceID: 0, pciDomainID:0 */
static bool parse_device(const char *line, int64_t *number, p2p_listed_gpu *gpu)
{
    const char *name = p2p_text_after(line, "Device:");
    if (!name || !p2p_take_integer(&name, 10, number) || !p2p_take_phrase(&name, ","))
        return false;
    const char *at = strcasestr(name, ", pciBusID:");
    if (!at)
        return false;
    *gpu = (p2p_listed_gpu){.index = (int)*number};
    P2P_TEXT(gpu->name, "%.*s", (int)(at - name), name);
    int64_t bus, device, domain;
    if (p2p_take_phrase(&at, ", pciBusID:") && p2p_take_integer(&at, 16, &bus) &&
        p2p_take_phrase(&at, ", pciDeviceID:") && p2p_take_integer(&at, 16, &device) &&
        p2p_take_phrase(&at, ", pciDomainID:") && p2p_take_integer(&at, 16, &domain))
        P2P_TEXT(gpu->pci, "%04x:%02x:%02x.0", (unsigned)domain, (unsigned)bus, (unsigned)device);
    return true;
}

/* Device=0 CANNOT Access Peer Device=1 */
static bool read_access(p2p_parsed *parsed, const char *line)
{
    const char *at = p2p_text_after(line, "Device=");
    int64_t accessor, peer;
    if (!at || !p2p_take_integer(&at, 10, &accessor) || !p2p_take_phrase(&at, "CAN"))
        return false;
    bool can = !p2p_take_phrase(&at, "NOT");
    if (!p2p_take_phrase(&at, "Access Peer Device=") || !p2p_take_integer(&at, 10, &peer) ||
        P2P_MAX(accessor, peer) >= P2P_IMPORT_MAX_GPUS)
        return false;
    parsed->access[accessor][peer] = can ? 1 : 0;
    return true;
}

/* The output is the same with --sm_copy and --numElems; only a pasted command line shows them. */
static void read_command(p2p_reader *reader, const char *options)
{
    sample_state *state = reader->state;
    state->uses_kernels |= strstr(options, "-sm_copy") != NULL;
    const char *count = p2p_text_after(options, "-numElems=");
    int64_t elements;
    if (count && p2p_take_integer(&count, 10, &elements))
        reader->bytes = elements * (int64_t)sizeof(int32_t);
}

static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    p2p_parsed *parsed = reader->parsed;
    const char *line = lines->line, *at;
    *taken = true;
    for (size_t i = 0; strcasestr(line, "P2P") && i < P2P_COUNT(headings); i++)
        if (strcasestr(line, headings[i].heading)) {
            P2P_TRY(
                p2p_matrix_open(reader, headings[i].heading, (int)headings[i].kind, lines->number));
            parsed->open->whole_numbers = headings[i].kind == CONNECTIVITY;
            return P2P_OK;
        }
    if (reader->seen && (at = p2p_text_after(line, "CPU 0")) &&
        (*at == '\0' || p2p_take_phrase(&at, "1"))) {
        P2P_TRY(p2p_matrix_open(reader, CPU_LATENCY, UNMATCHED, lines->number));
        return p2p_matrix_read_line(parsed, lines);
    }
    int64_t number;
    p2p_listed_gpu gpu;
    if (parse_device(line, &number, &gpu))
        return p2p_parsed_add_gpu(parsed, number, &gpu);
    if ((at = strcasestr(line, "Cuda failure ")) && strcasestr(at, "p2pBandwidthLatencyTest")) {
        reader->seen = true;
        p2p_parsed_failure(parsed, at);
        return P2P_OK;
    }
    if (strcasestr(line, "GPU Bandwidth Latency Test]"))
        reader->seen = ((sample_state *)reader->state)->started = true;
    if ((at = p2p_text_after(line, "p2pBandwidthLatencyTest")))
        read_command(reader, at);
    *taken = read_access(parsed, line);
    return P2P_OK;
}

static void read_connectivity(p2p_parsed *parsed, const p2p_matrix *matrix)
{
    for (int row = 0; row < matrix->rows; row++)
        for (int column = 0; column < matrix->columns; column++) {
            double cell = p2p_matrix_cell(matrix, row, column);
            if (cell == 0 || cell == 1)
                parsed->access[row][column] = cell == 1 ? 1 : 0;
        }
}

static p2p_status interpret(p2p_reader *reader, p2p_matrix *matrix)
{
    enum {
        PREFERENCE = 10, /* after nvbandwidth, which warms up and takes a median */
        LATENCY_BYTES = 16
    };
    bool kernels = ((sample_state *)reader->state)->uses_kernels;
    p2p_meaning *meaning = &matrix->meaning;
    /* The diagonal is a local copy, with its bytes counted once as read and once as written. */
    *meaning = (p2p_meaning){.layout = P2P_ROW_TO_COLUMN,
                             .scale = 1,
                             .diagonal = "copy_push",
                             .diagonal_scale = 0.5,
                             .preference = PREFERENCE + 1,
                             .bytes = reader->bytes};
    switch ((sample_kind)matrix->kind) {
    case CONNECTIVITY:
        read_connectivity(reader->parsed, matrix);
        matrix->used = true;
        break;
    case STAGED:
        meaning->test = "copy_staged";
        break;
    case UNSTATED:
    case WRITES:
        meaning->fallback = "copy_push";
        meaning->test = kernels ? "write" : meaning->fallback;
        meaning->preference = PREFERENCE;
        break;
    case READS:
        meaning->fallback = "copy_pull";
        meaning->test = kernels ? "read" : meaning->fallback;
        meaning->layout = P2P_COLUMN_TO_ROW;
        break;
    case TWO_WAY: /* its diagonal is two local copies at once */
        meaning->fallback = "copy_bidir";
        meaning->test = kernels ? "write_bidir" : meaning->fallback;
        meaning->scale = 0.5;
        meaning->remark = P2P_REMARK_HALVED;
        meaning->diagonal = NULL;
        break;
    case LATENCY:
        meaning->test = meaning->diagonal = kernels ? NULL : "copy_latency";
        meaning->scale = meaning->diagonal_scale = 1000; /* from microseconds */
        meaning->bytes = LATENCY_BYTES;
        break;
    case UNMATCHED:
        break;
    }
    if (matrix->kind != UNSTATED)
        return P2P_OK;
    return p2p_parsed_note(reader->parsed,
                           "line %d: the heading says neither writes nor reads; taken as writes "
                           "from row to column, so directions may be the reverse",
                           matrix->line);
}

/* Its whole output has these headings, in this order. Very old versions lack the CPU's latency. */
static const char *const whole_output[] = {
    "P2P Connectivity",           "Unidirectional P2P=Disabled", "Unidirectional P2P=Enabled",
    "Bidirectional P2P=Disabled", "Bidirectional P2P=Enabled",   "P2P=Disabled Latency",
    "P2P=Enabled Latency"};

/* A text that has every matrix up to some point was cut there. One that skips some is an excerpt
 * that somebody chose, and is judged on what it holds. */
static p2p_status finish(p2p_reader *reader)
{
    p2p_parsed *parsed = reader->parsed;
    size_t next = 0;
    int matrices = 0, cpu_matrices = 0;
    bool skips = false;
    for (const p2p_matrix *matrix = parsed->matrices;
         matrix < parsed->matrices + parsed->matrix_count; matrix++) {
        if (matrix->reader != reader)
            continue;
        matrices++;
        cpu_matrices += strcmp(matrix->name, CPU_LATENCY) == 0;
        for (size_t i = next; i < P2P_COUNT(whole_output); i++)
            if (strstr(matrix->name, whole_output[i])) {
                skips |= i > next;
                next = i + 1;
            }
        if (!matrix->meaning.test && matrix->rows > 0 && matrix->rows < matrix->columns)
            P2P_TRY(p2p_parsed_gap(parsed, "line %d: %s lacks rows", matrix->line, matrix->name));
    }
    bool begun = matrices > 0 || ((sample_state *)reader->state)->started;
    if (!begun || skips || (next == P2P_COUNT(whole_output) && cpu_matrices != 1))
        return P2P_OK;
    return p2p_parsed_gap(parsed,
                          "the output of p2pBandwidthLatencyTest ends before its matrix \"%s\"",
                          next < P2P_COUNT(whole_output) ? whole_output[next] : CPU_LATENCY);
}

const p2p_tool p2p_tool_cuda_sample = {.name = "p2pBandwidthLatencyTest",
                                       .quirks = &quirks,
                                       .state_size = sizeof(sample_state),
                                       .read_line = read_line,
                                       .interpret = interpret,
                                       .finish = finish};
