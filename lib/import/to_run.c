#include "import/to_run.h"

#include "import/matrix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static p2p_status find_host(p2p_machine *machine, const char *name, int *host)
{
    for (*host = 0; (size_t)*host < machine->host_count; ++*host)
        if (strcmp(machine->hosts[*host].name, name) == 0)
            return P2P_OK;
    return p2p_machine_add_host(machine, name) ? P2P_OK : P2P_ERR_MEMORY;
}

static p2p_status add_gpu(const p2p_parsed *parsed, const p2p_listed_gpu *listed)
{
    p2p_machine *machine = &parsed->run->machine;
    int host;
    P2P_TRY(find_host(machine, listed->host[0] ? listed->host : parsed->host, &host));
    if (p2p_machine_slot(machine, host, listed->index) != P2P_UNKNOWN)
        return p2p_fail(P2P_ERR_INPUT, "two processes shared GPU %d of %s", listed->index,
                        machine->hosts[host].name);
    p2p_gpu *gpu = p2p_machine_add_gpu(machine, host, listed->index);
    if (!gpu)
        return P2P_ERR_MEMORY;
    P2P_TEXT(gpu->info.name, "%s", listed->name);
    P2P_TEXT(gpu->info.pci, "%s", listed->pci);
    if (!listed->listed && listed - parsed->gpus >= parsed->listing_size) {
        gpu->state = P2P_GPU_EXCLUDED;
        P2P_TEXT(gpu->reason, "the imported text says nothing of it");
    }
    return P2P_OK;
}

p2p_status p2p_parsed_build_machine(p2p_parsed *parsed)
{
    p2p_machine *machine = &parsed->run->machine;
    /* A tool that measures some of the GPUs numbers them as nvidia-smi does, unless told not to. */
    if (!parsed->gpus_selected)
        parsed->gpu_count = P2P_MAX(parsed->gpu_count, parsed->listing_size);
    for (int i = 0; i < parsed->gpu_count; i++)
        P2P_TRY(add_gpu(parsed, &parsed->gpus[i]));
    if (machine->host_count == 0 && !p2p_machine_add_host(machine, parsed->host))
        return P2P_ERR_MEMORY;
    P2P_TEXT(machine->hosts[0].driver, "%s", parsed->driver);
    P2P_TRY(p2p_machine_add_links(machine));
    for (int accessor = 0; accessor < parsed->gpu_count; accessor++)
        for (int peer = 0; peer < parsed->gpu_count; peer++) {
            p2p_link *link = p2p_machine_link(machine, accessor, peer);
            if (accessor == peer)
                link->path = P2P_PATH_LOCAL;
            else if (parsed->access[accessor][peer] == 0)
                p2p_link_set_no_access(link);
            else
                link->access = (int)parsed->access[accessor][peer];
        }
    return P2P_OK;
}

static p2p_result place_cell(const p2p_parsed *parsed, p2p_matrix *matrix, int row, int column)
{
    const p2p_meaning *meaning = &matrix->meaning;
    const int ends[][2] = {[P2P_ROW_TO_COLUMN] = {row, column},
                           [P2P_COLUMN_TO_ROW] = {column, row},
                           [P2P_HOST_TO_COLUMN] = {P2P_IMPORT_HOST, column},
                           [P2P_COLUMN_TO_HOST] = {column, P2P_IMPORT_HOST},
                           [P2P_ALL_TO_COLUMN] = {P2P_IMPORT_ALL, column},
                           [P2P_COLUMN_TO_ALL] = {column, P2P_IMPORT_ALL},
                           [P2P_WITHIN_COLUMN] = {column, column}};
    const char *test = meaning->test;
    double scale = meaning->scale, cell = p2p_matrix_cell(matrix, row, column);
    bool pair = p2p_layout_is_square(meaning->layout) && row != column;
    if (p2p_layout_is_square(meaning->layout) && row == column) {
        test = meaning->diagonal;
        scale = meaning->diagonal_scale;
    }
    bool no_access = pair && p2p_machine_link(&parsed->run->machine, row, column)->access == 0;
    if (no_access && meaning->fallback)
        test = meaning->fallback;
    if (cell == P2P_ABSENT || (isnan(cell) && !no_access) || (meaning->upper_only && row > column))
        test = NULL;
    return (p2p_result){.test = test ? p2p_test_find(test) : NULL,
                        .src = ends[meaning->layout][0],
                        .dst = ends[meaning->layout][1],
                        .value = cell * scale,
                        .bytes = meaning->bytes,
                        .reason = meaning->remark,
                        .preference = meaning->preference,
                        .matrix = matrix};
}

static p2p_status add_cells(const p2p_parsed *parsed, p2p_matrix *matrix)
{
    for (int row = 0; row < matrix->rows; row++)
        for (int column = 0; column < matrix->columns; column++) {
            p2p_result result = place_cell(parsed, matrix, row, column);
            if (result.test)
                P2P_TRY(p2p_reader_add_result(matrix->reader, result));
        }
    return P2P_OK;
}

static int by_row(const p2p_result *a, const p2p_result *b)
{
    if (a->test != b->test)
        return a->test < b->test ? -1 : 1;
    if (a->src != b->src || a->dst != b->dst)
        return a->src != b->src ? a->src - b->src : a->dst - b->dst;
    if (a->ranks != b->ranks)
        return a->ranks - b->ranks;
    int64_t a_bytes = a->swept ? a->bytes : -1, b_bytes = b->swept ? b->bytes : -1;
    return (a_bytes > b_bytes) - (a_bytes < b_bytes);
}

static int by_row_then_preference(const void *left, const void *right)
{
    const p2p_result *a = left, *b = right;
    int order = by_row(a, b);
    if (order == 0)
        order = b->corrupt - a->corrupt;
    if (order == 0)
        order = !!isnan(a->value) - !!isnan(b->value);
    if (order == 0)
        order = a->preference - b->preference;
    if (order == 0 && a->matrix && b->matrix)
        order = (int)(a->matrix - b->matrix);
    return order != 0 ? order : (a->value > b->value) - (a->value < b->value);
}

/* No tool says which host memory it used; it is taken as that nearest to the GPU at the other end.
 */
static p2p_endpoint endpoint_of(const p2p_machine *machine, int end, int other_end)
{
    if (end == P2P_IMPORT_ALL)
        return (p2p_endpoint){.kind = P2P_END_ALL};
    if (end != P2P_IMPORT_HOST)
        return p2p_gpu_endpoint(&machine->gpus[end]);
    const p2p_gpu *gpu = &machine->gpus[other_end];
    return (p2p_endpoint){P2P_END_NUMA, gpu->host, P2P_MAX(gpu->numa_node, 0)};
}

static p2p_status add_row(p2p_run *run, const p2p_result *from)
{
    const p2p_machine *machine = &run->machine;
    p2p_row *row = p2p_run_add_row(run, from->test, endpoint_of(machine, from->src, from->dst),
                                   endpoint_of(machine, from->dst, from->src));
    if (!row)
        return P2P_ERR_MEMORY;
    const p2p_op *op = from->test->op;
    bool by_dst = op->executor == P2P_SIDE_DST || from->src == P2P_IMPORT_HOST;
    if (!p2p_row_is_total(row))
        row->executor = by_dst ? row->dst : row->src;
    if (op->staged)
        row->path = P2P_PATH_STAGED;
    else if (from->src < P2P_IMPORT_HOST && from->dst < P2P_IMPORT_HOST)
        row->path = by_dst ? p2p_machine_link(machine, from->dst, from->src)->path
                           : p2p_machine_link(machine, from->src, from->dst)->path;
    if (from->bytes > 0)
        row->bytes = from->bytes;
    if (from->ranks > 0)
        row->ranks = from->ranks;
    row->series = from->swept ? P2P_SERIES_SIZE : P2P_SERIES_NONE;
    P2P_TEXT(row->reason, "%s", from->reason ? from->reason : "");
    if (from->corrupt) {
        row->status = P2P_ROW_CORRUPT;
    } else if (isnan(from->value)) {
        row->status = P2P_ROW_SKIPPED;
        P2P_TEXT(row->reason, "no peer access");
    } else {
        row->value = row->median = from->value;
        row->sample_count = 1;
        row->op_ns = from->op_ns > 0 ? from->op_ns : NAN;
    }
    return P2P_OK;
}

p2p_status p2p_parsed_add_rows(p2p_parsed *parsed)
{
    for (int i = 0; i < parsed->matrix_count; i++)
        if (parsed->matrices[i].meaning.test)
            P2P_TRY(add_cells(parsed, &parsed->matrices[i]));
    if (parsed->result_count > 0)
        qsort(parsed->results, parsed->result_count, sizeof *parsed->results,
              by_row_then_preference);
    for (size_t i = 0; i < parsed->result_count; i++) {
        const p2p_result *best = &parsed->results[i];
        if (i > 0 && by_row(best - 1, best) == 0)
            continue;
        best->reader->gave_rows = true;
        if (best->matrix)
            best->matrix->used = true;
        P2P_TRY(add_row(parsed->run, best));
    }
    return P2P_OK;
}
