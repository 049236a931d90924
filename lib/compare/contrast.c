#include "compare/contrast.h"

#include "compare/positions.h"
#include "compare/times.h"
#include "model/stats.h"
#include "store/folder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define ALL_REDUCES_PER_LAYER 2 /* one after attention, and one after the feed-forward block */
#define NEAR_SIZES 4 /* a time between two sizes farther apart than this is an estimate */

const p2p_workload p2p_default_workload = {.hidden = 8192, .layers = 80, .batch = 32, .bytes = 2};

double p2p_workload_bytes(p2p_workload workload)
{
    return (double)workload.batch * workload.hidden * workload.bytes;
}

/* A line that is a quantile over the links of one test. */
typedef struct link_measure {
    const char *section, *measure, *test;
    p2p_direction direction;
    double quantile;
} link_measure;

static const link_measure link_measures[] = {
    {"GPU to GPU", "copy, typical pair", "copy_push", P2P_DIRECTION_PEER, 0.5},
    {"GPU to GPU", "copy, fastest pair", "copy_push", P2P_DIRECTION_PEER, 1},
    {"GPU to GPU", "copy, slowest pair", "copy_push", P2P_DIRECTION_PEER, 0},
    {"GPU to GPU", "copies both ways, each", "copy_bidir", P2P_DIRECTION_PEER, 0.5},
    {"GPU to GPU", "latency of a load", "read_latency", P2P_DIRECTION_PEER, 0.5},
    {"GPU to GPU", "latency of a copy", "copy_latency", P2P_DIRECTION_PEER, 0.5},
    {"Host", "host to GPU (H2D)", "copy_pull", P2P_DIRECTION_FROM_HOST, 0.5},
    {"Host", "GPU to host (D2H)", "copy_push", P2P_DIRECTION_TO_HOST, 0.5},
    {"Host", "H2D, all GPUs at once, each", "all_host", P2P_DIRECTION_FROM_HOST, 0.5},
    {"Network", "GPU to GPU, typical", "net_send", P2P_DIRECTION_PEER, 0.5},
    {"Network", "latency", "net_latency", P2P_DIRECTION_PEER, 0.5}};

/* Each all-to-all test, and the test of the same operation on one pair at a time. Only copies work
 * without peer access. */
static const char *const all_to_all_tests[][3] = {{"all_to_all_kernel", "write", "stores"},
                                                  {"all_to_all", "copy_push", "copies"}};

static const char *const all_reduce_tests[][3] = {
    {"all_reduce", "All-reduce, our kernels", "with our kernels"},
    {"nccl_all_reduce", "All-reduce, NCCL", "with NCCL"}};
static const int64_t shown_sizes[] = {16 * P2P_KIB, 256 * P2P_KIB, 4 * P2P_MIB, 256 * P2P_MIB};

/* Of the largest size that the run has of this test; NAN if it has none. */
static double quantile_of(const p2p_run *run, const char *name, p2p_direction direction,
                          double quantile, double *scratch)
{
    const p2p_test *test = p2p_test_find(name);
    size_t count = 0;
    int64_t largest = 0;
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        if (row->test != test || !p2p_row_has_figure(row) || row->series == P2P_SERIES_SOAK ||
            p2p_direction_of(row->src, row->dst) != direction)
            continue;
        int64_t size = row->series == P2P_SERIES_NONE ? INT64_MAX : row->bytes;
        count = size > largest ? 0 : count;
        largest = P2P_MAX(largest, size);
        if (size == largest)
            scratch[count++] = row->value;
    }
    p2p_sort(scratch, count);
    return p2p_quantile(scratch, count, quantile);
}

/* Whether a test has results only between GPUs with peer access, although some of a host lack that.
 */
static bool skipped_pairs(const p2p_run *run, const char *name)
{
    const p2p_test *test = p2p_test_find(name);
    const p2p_machine *machine = &run->machine;
    for (size_t i = 0; i < run->row_count; i++)
        if (run->rows[i].test == test && run->rows[i].status == P2P_ROW_OK &&
            (run->rows[i].path == P2P_PATH_STAGED || test->op->network))
            return false;
    for (int a = 0; a < (int)machine->gpu_count && machine->links; a++)
        for (int b = 0; b < a; b++) {
            const p2p_gpu *first = &machine->gpus[a], *second = &machine->gpus[b];
            if (first->state == P2P_GPU_USED && second->state == P2P_GPU_USED &&
                first->host == second->host && p2p_machine_link(machine, a, b)->access == 0)
                return true;
        }
    return false;
}

static size_t count_used(const p2p_machine *machine)
{
    size_t used = 0;
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        used += machine->gpus[slot].state == P2P_GPU_USED;
    return used;
}

static bool has_value(const p2p_contrast *contrast, const p2p_contrast_line *line)
{
    for (size_t i = 0; i < contrast->run_count; i++)
        if (!isnan(line->values[i]))
            return true;
    return false;
}

static p2p_status add_line(p2p_contrast *contrast, const p2p_contrast_line *line)
{
    if (!has_value(contrast, line))
        return P2P_OK;
    p2p_contrast_line *kept = P2P_APPEND(contrast->lines, contrast->line_count);
    if (!kept)
        return P2P_ERR_MEMORY;
    *kept = *line;
    return P2P_OK;
}

static p2p_status add_link_line(p2p_contrast *contrast, const link_measure *measure,
                                double *scratch)
{
    const p2p_test *test = p2p_test_find(measure->test);
    if (!test)
        return P2P_OK;
    p2p_contrast_line line = {measure->section, p2p_unit_names[p2p_test_unit(test)],
                              .lower_is_better = p2p_test_is_latency(test)};
    P2P_TEXT(line.measure.text, "%s", measure->measure);
    for (size_t i = 0; i < contrast->run_count; i++) {
        line.values[i] = quantile_of(&contrast->runs[i], measure->test, measure->direction,
                                     measure->quantile, scratch);
        line.partial[i] = !isnan(line.values[i]) && measure->direction == P2P_DIRECTION_PEER &&
                          skipped_pairs(&contrast->runs[i], measure->test);
    }
    return add_line(contrast, &line);
}

/* What each GPU sends while all send to all, and that over what the fastest pair carries alone. */
static p2p_status add_all_to_all(p2p_contrast *contrast, const char *const tests[3],
                                 double *scratch)
{
    p2p_contrast_line rate = {"All-to-all", .unit = "GB/s"}, share = {"All-to-all", .unit = "%"};
    P2P_TEXT(rate.measure.text, "%s, sent by each GPU", tests[2]);
    P2P_TEXT(share.measure.text, "%s, share of single-pair bandwidth", tests[2]);
    for (size_t i = 0; i < contrast->run_count; i++) {
        const p2p_run *run = &contrast->runs[i];
        rate.values[i] = quantile_of(run, tests[0], P2P_DIRECTION_TOTAL, 0.5, scratch) /
                         (double)count_used(&run->machine);
        rate.partial[i] = share.partial[i] = !isnan(rate.values[i]) && skipped_pairs(run, tests[0]);
        share.values[i] =
            100 * rate.values[i] / quantile_of(run, tests[1], P2P_DIRECTION_PEER, 1, scratch);
    }
    P2P_TRY(add_line(contrast, &rate));
    return add_line(contrast, &share);
}

bool p2p_is_collective_point(const p2p_row *row, const p2p_test *test, int ranks)
{
    return row->test == test && row->ranks == ranks && p2p_row_has_figure(row) && row->op_ns > 0 &&
           p2p_row_scope(row) != P2P_SCOPE_NETWORK;
}

int p2p_collective_ranks(const p2p_run *run, const p2p_test *test)
{
    int most = 0;
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++)
        if (p2p_is_collective_point(row, test, row->ranks))
            most = P2P_MAX(most, row->ranks);
    return most;
}

/* The measured sizes next to a wanted one; either may be NULL. Of several nodes, the slowest. */
typedef struct neighbours {
    const p2p_row *below, *above;
} neighbours;

static neighbours find_neighbours(const p2p_run *run, const p2p_test *test, double bytes)
{
    neighbours found = {0};
    int ranks = p2p_collective_ranks(run, test);
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        if (!p2p_is_collective_point(row, test, ranks))
            continue;
        const p2p_row *below = found.below, *above = found.above;
        if ((double)row->bytes <= bytes &&
            (!below ||
             (row->bytes == below->bytes ? row->op_ns > below->op_ns : row->bytes > below->bytes)))
            found.below = row;
        if ((double)row->bytes >= bytes &&
            (!above ||
             (row->bytes == above->bytes ? row->op_ns > above->op_ns : row->bytes < above->bytes)))
            found.above = row;
    }
    return found;
}

/* The time of an operation grows in a straight line with its size, so that is interpolated. Beyond
 * the sizes that were measured there is no answer. */
static double op_ns_at(const p2p_run *run, const p2p_test *test, double bytes, bool *estimated)
{
    neighbours near = find_neighbours(run, test, bytes);
    if (!near.below || !near.above)
        return NAN;
    *estimated = near.above->bytes > NEAR_SIZES * near.below->bytes;
    double span = (double)(near.above->bytes - near.below->bytes);
    return near.below->op_ns + (span > 0 ? (near.above->op_ns - near.below->op_ns) *
                                               (bytes - (double)near.below->bytes) / span
                                         : 0);
}

static p2p_status add_all_reduce(p2p_contrast *contrast, const p2p_test *test, const char *section)
{
    p2p_contrast_line busbw = {section, "GB/s", .measure = {"busbw at the largest size"}};
    for (size_t k = 0; k < P2P_COUNT(shown_sizes); k++) {
        p2p_contrast_line line = {section, "us", p2p_size_label(shown_sizes[k]),
                                  .lower_is_better = true};
        bool measured = false;
        for (size_t i = 0; i < contrast->run_count; i++) {
            line.values[i] =
                op_ns_at(&contrast->runs[i], test, (double)shown_sizes[k], &line.estimated[i]) /
                1e3;
            measured |= !isnan(line.values[i]) && !line.estimated[i];
        }
        if (measured)
            P2P_TRY(add_line(contrast, &line));
    }
    for (size_t i = 0; i < contrast->run_count; i++) {
        const p2p_row *largest = find_neighbours(&contrast->runs[i], test, INFINITY).below;
        busbw.values[i] = largest ? largest->value : NAN;
    }
    return add_line(contrast, &busbw);
}

static p2p_status add_tensor_parallel(p2p_contrast *contrast, const p2p_test *test,
                                      const char *measure)
{
    p2p_contrast_line line = {"Tensor parallel, each token", "ms", .lower_is_better = true,
                              .per_token = true};
    P2P_TEXT(line.measure.text, "%s", measure);
    for (size_t i = 0; i < contrast->run_count; i++)
        line.values[i] = ALL_REDUCES_PER_LAYER * contrast->workload.layers *
                         op_ns_at(&contrast->runs[i], test, p2p_workload_bytes(contrast->workload),
                                  &line.estimated[i]) /
                         1e6;
    return add_line(contrast, &line);
}

static p2p_status add_lines(p2p_contrast *contrast, double *scratch)
{
    for (size_t i = 0; i < P2P_COUNT(link_measures); i++)
        P2P_TRY(add_link_line(contrast, &link_measures[i], scratch));
    for (size_t i = 0; i < P2P_COUNT(all_to_all_tests); i++)
        P2P_TRY(add_all_to_all(contrast, all_to_all_tests[i], scratch));
    for (size_t i = 0; i < P2P_COUNT(all_reduce_tests); i++)
        P2P_TRY(add_all_reduce(contrast, p2p_test_find(all_reduce_tests[i][0]),
                               all_reduce_tests[i][1]));
    for (size_t i = 0; i < P2P_COUNT(all_reduce_tests); i++)
        P2P_TRY(add_tensor_parallel(contrast, p2p_test_find(all_reduce_tests[i][0]),
                                    all_reduce_tests[i][2]));
    return P2P_OK;
}

static bool is_unique(const p2p_phrase *names, size_t count, size_t own)
{
    for (size_t i = 0; i < count; i++)
        if (i != own && strcmp(names[i].text, names[own].text) == 0)
            return false;
    return names[own].text[0] != '\0';
}

/* Each run gets the first that no other has of its label, its folder's name without the time, that
 * whole name, and its path. */
static void name_runs(p2p_contrast *contrast, const p2p_strings *dirs)
{
    enum {
        CHOICES = 4
    };
    p2p_phrase choices[CHOICES][P2P_MAX_CONTRAST_RUNS];
    for (size_t i = 0; i < dirs->count; i++) {
        const char *label = p2p_run_fact(&contrast->runs[i], P2P_FACT_LABEL);
        P2P_TEXT(choices[0][i].text, "%s", label ? label : "");
        choices[1][i] = p2p_folder_host(dirs->items[i]);
        choices[2][i] = p2p_folder_name(dirs->items[i]);
        P2P_TEXT(choices[3][i].text, "%s", dirs->items[i]);
    }
    for (size_t i = 0; i < dirs->count; i++) {
        size_t choice = 0;
        while (choice + 1 < CHOICES && !is_unique(choices[choice], dirs->count, i))
            choice++;
        contrast->names[i] = choices[choice][i];
        if (!is_unique(contrast->names, i + 1, i))
            P2P_TEXT_ADD(contrast->names[i].text, " ", "(%zu)", i + 1);
    }
}

p2p_status p2p_contrast_load(const p2p_strings *dirs, p2p_workload workload, p2p_contrast *contrast)
{
    *contrast = (p2p_contrast){.workload = workload};
    if (dirs->count < 2 || dirs->count > P2P_MAX_CONTRAST_RUNS)
        return p2p_fail(P2P_ERR_USAGE, "a contrast takes 2 to %d runs, not %zu",
                        P2P_MAX_CONTRAST_RUNS, dirs->count);
    size_t most_rows = 0;
    for (; contrast->run_count < dirs->count; contrast->run_count++) {
        p2p_run *run = &contrast->runs[contrast->run_count];
        P2P_TRY(p2p_folder_load_without_samples(dirs->items[contrast->run_count], run));
        most_rows = P2P_MAX(most_rows, run->row_count);
    }
    name_runs(contrast, dirs);
    double *scratch = calloc(most_rows + 1, sizeof *scratch);
    p2p_status status = scratch ? add_lines(contrast, scratch) : p2p_out_of_memory();
    free(scratch);
    return status;
}

void p2p_contrast_free(p2p_contrast *contrast)
{
    for (size_t i = 0; i < contrast->run_count; i++)
        p2p_run_free(&contrast->runs[i]);
    free(contrast->lines);
    *contrast = (p2p_contrast){0};
}
