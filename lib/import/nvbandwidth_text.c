/* nvbandwidth's plain output, v0.2 to v0.10. */
#include "import/nvbandwidth.h"

#include <math.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

p2p_nvbandwidth_part p2p_nvbandwidth_part_named(const char *text)
{
    if (strcasestr(text, "read1") || strcasestr(text, "write1"))
        return P2P_PART_FIRST;
    if (strcasestr(text, "read2") || strcasestr(text, "write2"))
        return P2P_PART_SECOND;
    if (strcasestr(text, "<-> GPU(column) Total") || strcasestr(text, "_total"))
        return P2P_PART_TOTAL;
    return P2P_PART_WHOLE;
}

p2p_status p2p_nvbandwidth_set_version(p2p_parsed *report, const char *text)
{
    report->tools[P2P_TOOL_NVBANDWIDTH] = true;
    const char *at = text;
    int64_t major, minor;
    (void)p2p_take_phrase(&at, "v");
    if (p2p_take_integer(&at, 10, &major) && p2p_take_phrase(&at, ".") &&
        p2p_take_integer(&at, 10, &minor))
        report->nvbandwidth.version = major * 100 + minor;
    return p2p_run_set_fact(report->run, "nvbandwidth_version", "%.32s", text);
}

void p2p_nvbandwidth_name_gpu(const char *text, p2p_listed_gpu *gpu)
{
    const char *open = strstr(text, " (");
    P2P_TEXT(gpu->name, "%.*s", (int)(open ? (size_t)(open - text) : strlen(text)), text);
    const char *at = open ? open + 2 : "";
    int64_t domain, bus, device;
    if (p2p_take_integer(&at, 16, &domain) && p2p_take_phrase(&at, ":") &&
        p2p_take_integer(&at, 16, &bus) && p2p_take_phrase(&at, ":") &&
        p2p_take_integer(&at, 16, &device) && *at == ')')
        p2p_listed_gpu_set_pci(gpu, domain, bus, device);
}

p2p_status p2p_nvbandwidth_read_message(p2p_parsed *report, const char *text, bool *taken)
{
    static const char *const failures[] = {"[CUDA_ERROR_", "[cudaError", "NVML_ERROR: [",
                                           "ASSERT in expression"};
    *taken = true;
    if (strcasestr(text, "Invalid value when checking the pattern") ||
        strcasestr(text, "in expression h_errorFlag == 0")) {
        report->tools[P2P_TOOL_NVBANDWIDTH] = true;
        if (report->nvbandwidth.corrupt[0] == '\0')
            P2P_TEXT(report->nvbandwidth.corrupt, "%s",
                     report->nvbandwidth.testcase[0] ? report->nvbandwidth.testcase : "a test");
        return P2P_OK;
    }
    if (strcasestr(text, "smaller than the default buffer size")) {
        P2P_TRY(p2p_run_set_fact(report->run, "small_buffer", "yes"));
        return p2p_parsed_note(report, "nvbandwidth ran with a buffer smaller than its default, "
                                       "which can lower every figure");
    }
    for (size_t i = 0; i < P2P_COUNT(failures); i++) {
        const char *failure = strstr(text, failures[i]);
        if (failure) {
            report->tools[P2P_TOOL_NVBANDWIDTH] = true;
            return p2p_parsed_failure(report, failure);
        }
    }
    *taken = false;
    return P2P_OK;
}

/* Running host_to_device_memcpy_ce. */
static bool read_running(p2p_parsed *report, const char *line)
{
    const char *name = p2p_text_after(line, "Running ");
    size_t length = name ? strspn(name, NAME_CHARACTERS) : 0;
    if (length == 0 || !memchr(name, '_', length) || (name[length] && name[length] != '.'))
        return false;
    P2P_TEXT(report->nvbandwidth.testcase, "%.*s", (int)length, name);
    report->nvbandwidth.testcase_printed = false;
    return true;
}

static bool is_title(const char *line)
{
    return strcasestr(line, "GPU(column)") || strcasestr(line, "Gpus total bandwidth") ||
           strcasestr(line, "Bisect benchmarking");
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

static p2p_status read_title(p2p_parsed *report, const p2p_lines *lines)
{
    p2p_nvbandwidth_part part = p2p_nvbandwidth_part_named(lines->line);
    bool named = report->nvbandwidth.testcase[0] != '\0' &&
                 (!report->nvbandwidth.testcase_printed || part > P2P_PART_FIRST);
    if (!named)
        P2P_TEXT(report->nvbandwidth.testcase, "%s", testcase_of_title(lines->line));
    report->nvbandwidth.testcase_printed = true;
    P2P_TRY(p2p_matrix_open(report, P2P_TOOL_NVBANDWIDTH, report->nvbandwidth.testcase, (int)part,
                            lines->number));
    report->nvbandwidth.unsummed = report->open;
    return P2P_OK;
}

static p2p_status check_sum(p2p_parsed *report, const p2p_matrix *matrix, double said, int line)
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
    return p2p_parsed_note(report, "line %d: the figures above do not add up to this SUM", line);
}

/* SUM host_to_device_memcpy_ce 442.51: it also names a matrix whose "Running" line is missing. */
static p2p_status read_sum(p2p_parsed *report, const char *name, int line)
{
    P2P_TRY(p2p_matrix_close(report));
    p2p_matrix *matrix = report->nvbandwidth.unsummed;
    report->nvbandwidth.unsummed = NULL;
    int length = (int)strspn(name, NAME_CHARACTERS), decimals;
    if (!matrix || matrix->rows == 0) {
        report->sums_alone++;
        return P2P_OK;
    }
    if (matrix->name[0] == '\0') {
        const char *suffix = matrix->kind == P2P_PART_WHOLE ? NULL : memrchr(name, '_', length);
        P2P_TEXT(matrix->name, "%.*s", suffix ? (int)(suffix - name) : length, name);
    }
    const char *figure = p2p_skip_words(name, 1);
    double said;
    if (!p2p_read_figure(figure, strlen(figure), &said, &decimals))
        return P2P_OK;
    return check_sum(report, matrix, said, line);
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
    p2p_nvbandwidth_name_gpu(at, gpu);
    return true;
}

/* Since v0.7 the host's name stands alone on the line above the first GPU. */
static void read_host(p2p_parsed *report, const p2p_lines *lines)
{
    int prefix_words = p2p_count_words(lines->line, strcasestr(lines->line, "Device "));
    const char *name = p2p_skip_words(lines->previous, prefix_words);
    if (report->nvbandwidth.version >= 7 && name[strspn(name, NAME_CHARACTERS ".-")] == '\0')
        P2P_TEXT(report->host, "%s", name);
}

/* Device 0: NVIDIA H800 (00000000:10:00). deviceQuery prints the like, with the name in quotes. */
static bool parse_device(const char *line, int64_t *number, p2p_listed_gpu *gpu)
{
    const char *at = p2p_text_after(line, "Device ");
    if (!at || !p2p_take_integer(&at, 10, number) || !p2p_take_phrase(&at, ":") || *at == '"')
        return false;
    *gpu = (p2p_listed_gpu){.index = (int)*number};
    p2p_nvbandwidth_name_gpu(at, gpu);
    return true;
}

/* The output does not give the buffer's size; a pasted command line may. */
static void read_command(p2p_parsed *report, const char *line)
{
    const char *options = strstr(line, "nvbandwidth ");
    const char *size = options ? p2p_text_after(options, " --bufferSize") : NULL;
    if (options && !size)
        size = p2p_text_after(options, " -b");
    int64_t mebibytes;
    if (size && (p2p_take_phrase(&size, "="), p2p_take_integer(&size, 10, &mebibytes)))
        report->bytes[P2P_TOOL_NVBANDWIDTH] = P2P_MIN(mebibytes * P2P_MIB, P2P_MAX_SIZE);
}

/* "13000", or since v0.10 "13.0 (13000)". */
static p2p_status read_cuda_version(p2p_parsed *report, const char *fact, const char *text)
{
    const char *code = strrchr(text, '(');
    code = code ? code + 1 : text;
    int64_t number;
    if (!p2p_take_integer(&code, 10, &number) || *code == '.')
        return P2P_OK;
    return p2p_run_set_cuda_version(report->run, fact, number);
}

static p2p_status read_versions(p2p_parsed *report, const char *line)
{
    const char *at;
    if ((at = p2p_text_after(line, "nvbandwidth Version:")))
        return p2p_nvbandwidth_set_version(report, at);
    if ((at = p2p_text_after(line, "CUDA Runtime Version:")))
        return read_cuda_version(report, P2P_FACT_CUDA_RUNTIME, at);
    if (strcasestr(line, "CUDA Driver Version"))
        return read_cuda_version(report, P2P_FACT_CUDA_DRIVER, strrchr(line, ' ') + 1);
    if ((at = p2p_text_after(line, "Driver Version:")))
        P2P_TEXT(report->driver, "%.*s", (int)strcspn(at, " "), at);
    return P2P_OK;
}

p2p_status p2p_nvbandwidth_read_line(p2p_parsed *report, p2p_lines *lines, bool *taken)
{
    const char *line = lines->line, *at;
    *taken = true;
    if (read_running(report, line))
        return p2p_matrix_close(report);
    if (is_title(line))
        return read_title(report, lines);
    if (((at = p2p_text_after(line, "SUM ")) || (at = p2p_text_after(line, "&&&& PERF "))) &&
        strchr(at, '_'))
        return read_sum(report, at, lines->number);
    if (strcasestr(line, " Version"))
        return read_versions(report, line);
    int64_t number;
    p2p_listed_gpu gpu = {0};
    if (parse_process(line, &number, &gpu))
        return p2p_parsed_add_gpu(report, number, &gpu);
    if (parse_device(line, &number, &gpu)) {
        if (number == 0)
            read_host(report, lines);
        return p2p_parsed_add_gpu(report, number, &gpu);
    }
    if ((at = p2p_text_after(line, "Waived:")) || (at = p2p_text_after(line, "Waiving ")))
        p2p_nvbandwidth_waive(report, at);
    read_command(report, line);
    return p2p_nvbandwidth_read_message(report, line, taken);
}
