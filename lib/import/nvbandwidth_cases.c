/* What each of nvbandwidth's test cases measures. The layouts follow its code, because the arrows
 * in its titles do not: in a test between GPUs the row is the GPU that does the work, so a read
 * moves data from column to row although its title says "GPU(row) -> GPU(column)". */
#include "import/nvbandwidth.h"

#include <math.h>
#include <string.h>
#include <strings.h>

typedef struct testcase {
    const char *name;
    const char *test;
    p2p_layout layout; /* of a two-way test, that of the one matrix which it printed up to v0.5 */
} testcase;

static const testcase testcases[] = {
    {"host_to_device_memcpy_ce", "copy_pull", P2P_HOST_TO_COLUMN},
    {"device_to_host_memcpy_ce", "copy_push", P2P_COLUMN_TO_HOST},
    {"host_to_device_memcpy_sm", "read", P2P_HOST_TO_COLUMN},
    {"device_to_host_memcpy_sm", "write", P2P_COLUMN_TO_HOST},
    {"host_to_device_bidirectional_memcpy_ce", "copy_bidir", P2P_HOST_TO_COLUMN},
    {"device_to_host_bidirectional_memcpy_ce", "copy_bidir", P2P_COLUMN_TO_HOST},
    {"host_to_device_bidirectional_memcpy_sm", "duplex", P2P_HOST_TO_COLUMN},
    {"device_to_host_bidirectional_memcpy_sm", "duplex", P2P_COLUMN_TO_HOST},
    {"host_to_all_memcpy_ce", "all_host", P2P_HOST_TO_COLUMN},
    {"all_to_host_memcpy_ce", "all_host", P2P_COLUMN_TO_HOST},
    {"host_to_all_memcpy_sm", "all_host_kernel", P2P_HOST_TO_COLUMN},
    {"all_to_host_memcpy_sm", "all_host_kernel", P2P_COLUMN_TO_HOST},
    {"host_device_latency_sm", "read_latency", P2P_HOST_TO_COLUMN},

    {"device_to_device_memcpy_read_ce", "copy_pull", P2P_COLUMN_TO_ROW},
    {"device_to_device_memcpy_write_ce", "copy_push", P2P_ROW_TO_COLUMN},
    {"device_to_device_memcpy_read_sm", "read", P2P_COLUMN_TO_ROW},
    {"device_to_device_memcpy_write_sm", "write", P2P_ROW_TO_COLUMN},
    {"device_to_device_memcpy_read_tma", "tma_read", P2P_COLUMN_TO_ROW},
    {"device_to_device_memcpy_write_tma", "tma_write", P2P_ROW_TO_COLUMN},
    {"device_to_device_bidirectional_memcpy_read_ce", "copy_bidir", P2P_COLUMN_TO_ROW},
    {"device_to_device_bidirectional_memcpy_write_ce", "copy_bidir", P2P_ROW_TO_COLUMN},
    {"device_to_device_bidirectional_memcpy_read_sm", "read_bidir", P2P_COLUMN_TO_ROW},
    {"device_to_device_bidirectional_memcpy_write_sm", "write_bidir", P2P_ROW_TO_COLUMN},
    {"device_to_device_latency_sm", "read_latency", P2P_COLUMN_TO_ROW},

    {"all_to_one_write_ce", "fan_in", P2P_ALL_TO_COLUMN},
    {"all_to_one_write_sm", "fan_in_kernel", P2P_ALL_TO_COLUMN},
    {"one_to_all_write_ce", "fan_out", P2P_COLUMN_TO_ALL},
    {"one_to_all_write_sm", "fan_out_kernel", P2P_COLUMN_TO_ALL},

    {"device_local_copy", "copy_push", P2P_WITHIN_COLUMN},
    {"device_local_read_sm", "read", P2P_WITHIN_COLUMN},
    {"device_local_write_sm", "write", P2P_WITHIN_COLUMN},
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
        PULLED_RANK = P2P_PART_TOTAL + 1
    };
    p2p_meaning *meaning = &matrix->meaning;
    bool kernel = p2p_ops[test->op].kernel;
    meaning->rank = matrix->kind;
    if (!kernel && meaning->layout == P2P_COLUMN_TO_ROW) {
        meaning->rank += PULLED_RANK; /* copy_bidir pushes */
        meaning->remark = "both copies were pulled";
    }
    /* Up to v0.5 the one matrix held one direction for copies, but the sum for kernels. */
    if (matrix->kind == P2P_PART_TOTAL || (matrix->kind == P2P_PART_WHOLE && kernel)) {
        meaning->scale = 0.5;
        meaning->remark = P2P_REMARK_HALVED;
    } else if (matrix->kind != P2P_PART_WHOLE) {
        /* On one node even the first of two writes goes from column to row. */
        p2p_layout first = is_multinode(matrix->name) ? meaning->layout : P2P_COLUMN_TO_ROW;
        meaning->layout = matrix->kind == P2P_PART_FIRST ? first : reversed(first);
        /* v0.10 times each pair once, and repeats the figure in the cell that faces it. */
        meaning->upper_only = is_mirrored(matrix);
    }
}

/* N/A means no peer access, unless the run sampled pairs or was given just one with --pair. */
static void read_access(p2p_parsed *report, p2p_matrix *matrix)
{
    int figures = 0, count = matrix->rows * matrix->columns;
    for (int i = 0; i < count; i++) {
        if (matrix->cells[i] == 0) /* v0.10's two-way tests print this for N/A */
            matrix->cells[i] = NAN;
        figures += matrix->cells[i] > 0;
    }
    int64_t version = report->nvbandwidth.version;
    bool chosen = is_multinode(matrix->name) || ((version == 0 || version >= 10) && figures <= 2);
    for (int i = 0; i < count; i++) {
        signed char *access = &report->access[i / matrix->columns][i % matrix->columns];
        if (matrix->cells[i] > 0)
            *access = 1;
        else if (isnan(matrix->cells[i]) && !chosen && *access == P2P_UNKNOWN)
            *access = 0;
    }
}

/* In the MPI build, other tests than the multinode ones number the first rank's own GPUs. */
static bool numbers_listed_gpus(const p2p_parsed *report, const p2p_matrix *matrix)
{
    const p2p_listed_gpu *gpus = report->gpus;
    for (int i = 0; i < matrix->columns && !is_multinode(matrix->name); i++)
        if (gpus[i].index != i || strcmp(gpus[i].host, gpus[0].host) != 0)
            return false;
    return true;
}

static const char *why_unusable(const p2p_parsed *report, const p2p_matrix *matrix,
                                const testcase *known)
{
    int64_t version = report->nvbandwidth.version;
    if (matrix->name[0] == '\0')
        return "it needs its \"Running\" or \"SUM\" line to tell which test case it is";
    if (!known)
        return NULL;
    if (known->layout == P2P_COLUMN_TO_ROW && strcmp(known->test, "read_latency") == 0 &&
        version > 0 && version < 8)
        return "before v0.8 this test case timed the host's memory by mistake";
    if (!numbers_listed_gpus(report, matrix))
        return "its columns are not the listed processes";
    return NULL;
}

p2p_status p2p_nvbandwidth_interpret(p2p_parsed *report, p2p_matrix *matrix)
{
    const testcase *known = find_testcase(matrix->name);
    const char *why = why_unusable(report, matrix, known);
    if (why) {
        matrix->used = true;
        return p2p_parsed_note(report, "line %d: %s is left out: %s", matrix->line,
                               known ? matrix->name : "a matrix", why);
    }
    if (!known)
        return P2P_OK;
    const p2p_test *test = p2p_test_find(known->test);
    bool latency = p2p_test_is_latency(test);
    matrix->meaning = (p2p_meaning){.test = known->test,
                                    .layout = known->layout,
                                    .scale = 1,
                                    .bytes = latency ? (int64_t)sizeof(uint64_t)
                                                     : report->bytes[P2P_TOOL_NVBANDWIDTH]};
    if (!p2p_layout_is_square(known->layout))
        return P2P_OK;
    read_access(report, matrix);
    if (p2p_test_is_two_way(test))
        interpret_two_way(matrix, test);
    return P2P_OK;
}

void p2p_nvbandwidth_waive(p2p_parsed *report, const char *name)
{
    /* Up to v0.9 a test on one node had no other reason to be waived. */
    int64_t version = report->nvbandwidth.version;
    bool one_node = report->gpus[0].host[0] == '\0';
    if (*name == '\0' ? version > 0 && version < 10 && one_node
                      : p2p_take_phrase(&name, "device_to_device_") && !strcasestr(name, "_tma"))
        report->nvbandwidth.peers_waived = true;
}

p2p_status p2p_nvbandwidth_interpret_waivers(p2p_parsed *report)
{
    if (!report->nvbandwidth.peers_waived || report->gpu_count < 2 ||
        memchr(report->access, 1, sizeof report->access))
        return P2P_OK;
    memset(report->access, 0, sizeof report->access);
    return p2p_parsed_note(report, "nvbandwidth waived its tests between GPUs, as it does when no "
                                   "pair has peer access");
}

p2p_status p2p_nvbandwidth_add_corruption(p2p_parsed *report)
{
    const char *name = report->nvbandwidth.corrupt;
    if (*name == '\0')
        return P2P_OK;
    const testcase *known = find_testcase(name);
    const p2p_endpoint all = {.kind = P2P_END_ALL};
    p2p_row *row =
        p2p_run_add_row(report->run, p2p_test_find(known ? known->test : "custom"), all, all);
    if (!row)
        return P2P_ERR_MEMORY;
    row->status = P2P_ROW_CORRUPT;
    P2P_TEXT(row->reason, "nvbandwidth found wrong data in %s, and does not name the GPUs", name);
    return P2P_OK;
}
