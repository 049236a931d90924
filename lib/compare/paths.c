/* Runs summarised by test and kind of path, which works for any two machines. */
#include "compare/steps.h"

#include "model/row_groups.h"

#include <math.h>
#include <stdlib.h>

/* The fields of a row's key. KEY_BYTES is 0 except in a size sweep. */
enum {
    KEY_LEG,
    KEY_TEST,
    KEY_PATH,
    KEY_BYTES
};

/* The rows of the baseline, or those of the new run. */
typedef struct side {
    p2p_row_index all;
    p2p_row_index
        staged; /* staged copies, under the key of the direct copy between the same GPUs */
} side;

static void add_run(side *to, const p2p_run *run)
{
    const p2p_machine *machine = &run->machine;
    const p2p_test *direct_copy = p2p_tests;
    while (!direct_copy->op->beats_staged)
        direct_copy++;
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        bool sweep = row->series == P2P_SERIES_SIZE;
        if (!p2p_row_has_figure(row) || (!sweep && row->series != P2P_SERIES_NONE))
            continue;
        p2p_row_key key = {{p2p_direction_of(row->src, row->dst), p2p_test_key(row->test),
                            row->path, p2p_row_sweep_step(row)}};
        p2p_row_index_add(&to->all, row, 0, key);
        int src = p2p_endpoint_slot(machine, row->src), dst = p2p_endpoint_slot(machine, row->dst);
        if (!row->test->op->staged || !machine->links || src < 0 || dst < 0)
            continue;
        key.fields[KEY_TEST] = p2p_test_key(direct_copy);
        key.fields[KEY_PATH] = p2p_machine_link(machine, src, dst)->path;
        if (key.fields[KEY_PATH] != P2P_PATH_STAGED)
            p2p_row_index_add(&to->staged, row, 0, key);
    }
}

static int64_t key_of(p2p_row_group group, int field)
{
    return group.rows->key.fields[field];
}

/* Moves to the next rows that agree in the fields up to and including `field`. */
static bool next_by(p2p_row_group whole, int field, p2p_row_group *group)
{
    return p2p_next_group(whole, field + 1, group);
}

/* The median of one path's rows of this size; NAN if it has none. */
static double median_at(const p2p_row_index *index, p2p_row_group path, int64_t bytes)
{
    for (p2p_row_group size = {0}; next_by(path, KEY_BYTES, &size);)
        if (key_of(size, KEY_BYTES) == bytes)
            return p2p_group_median(index, size, offsetof(p2p_row, value));
    return NAN;
}

/* The path of `test` to compare with `path`: the same if it has that, else its commonest. */
static int64_t opposite_path(p2p_row_group test, int64_t path)
{
    p2p_row_group commonest = {0};
    for (p2p_row_group size = {0}; next_by(test, KEY_BYTES, &size);) {
        if (key_of(size, KEY_PATH) == path)
            return path;
        if (size.count > commonest.count)
            commonest = size;
    }
    return commonest.rows ? key_of(commonest, KEY_PATH) : P2P_UNKNOWN;
}

/* Two sets of rows that are being compared. */
typedef struct pairing {
    p2p_row_index *sides[2];
    bool staged; /* the first holds staged copies, and the second the direct ones */
    double tolerance;
    p2p_path_ratios *ratios;
} pairing;

/* Goes up the sizes that both sweeps have. A lead within the tolerance does not count. */
static void find_leader(const pairing *pair, const p2p_row_group paths[2], p2p_path_ratio *ratio)
{
    ratio->leader = P2P_UNKNOWN;
    ratio->overtakes = P2P_UNKNOWN;
    for (p2p_row_group size = {0}; next_by(paths[0], KEY_BYTES, &size);) {
        int64_t bytes = key_of(size, KEY_BYTES);
        double factor =
            median_at(pair->sides[1], paths[1], bytes) / median_at(pair->sides[0], size, bytes);
        if (bytes == 0 || !(fabs(factor - 1) > pair->tolerance))
            continue;
        int leader = (factor > 1) != p2p_test_is_latency(ratio->test);
        if (ratio->leader != P2P_UNKNOWN && leader != ratio->leader)
            ratio->overtakes = bytes;
        ratio->leader = leader;
    }
}

static p2p_status add_ratio(const pairing *pair, const p2p_row_group paths[2])
{
    p2p_path_ratio *ratio = P2P_APPEND(pair->ratios->list, pair->ratios->count);
    if (!ratio)
        return P2P_ERR_MEMORY;
    *ratio = (p2p_path_ratio){.test = paths[1].rows->row->test,
                              .direction = (p2p_direction)key_of(paths[1], KEY_LEG)};
    for (int i = 0; i < 2; i++) {
        ratio->paths[i] =
            i == 0 && pair->staged ? P2P_PATH_STAGED : (p2p_path)key_of(paths[i], KEY_PATH);
        ratio->medians[i] = median_at(pair->sides[i], paths[i], 0);
    }
    find_leader(pair, paths, ratio);
    return P2P_OK;
}

/* Each path of either side is compared with its opposite on the other. */
static p2p_status compare_test(const pairing *pair, p2p_row_group first, p2p_row_group second)
{
    for (p2p_row_group a = {0}; next_by(first, KEY_PATH, &a);)
        for (p2p_row_group b = {0}; next_by(second, KEY_PATH, &b);) {
            int64_t path_a = key_of(a, KEY_PATH), path_b = key_of(b, KEY_PATH);
            if (pair->staged ? path_a == path_b
                             : opposite_path(second, path_a) == path_b ||
                                   opposite_path(first, path_b) == path_a)
                P2P_TRY(add_ratio(pair, (p2p_row_group[]){a, b}));
        }
    return P2P_OK;
}

static p2p_status compare_sides(pairing pair)
{
    p2p_row_group first = p2p_row_index_sort(pair.sides[0]),
                  second = p2p_row_index_sort(pair.sides[1]);
    for (p2p_row_group a = {0}; next_by(first, KEY_TEST, &a);)
        for (p2p_row_group b = {0}; next_by(second, KEY_TEST, &b);)
            if (key_of(a, KEY_LEG) == key_of(b, KEY_LEG) &&
                key_of(a, KEY_TEST) == key_of(b, KEY_TEST))
                P2P_TRY(compare_test(&pair, a, b));
    return P2P_OK;
}

static p2p_status init_side(side *empty, size_t rows)
{
    P2P_TRY(p2p_row_index_init(&empty->all, rows));
    return p2p_row_index_init(&empty->staged, rows);
}

static p2p_status summarize(p2p_comparison *comparison, const p2p_old_runs *olds, side *old,
                            side *new)
{
    size_t old_rows = 0;
    for (size_t i = 0; i < olds->count; i++)
        old_rows += olds->list[i].run->row_count;
    P2P_TRY(init_side(old, old_rows));
    P2P_TRY(init_side(new, comparison->new_run->row_count));
    for (size_t i = 0; i < olds->count; i++)
        add_run(old, olds->list[i].run);
    add_run(new, comparison->new_run);
    double tolerance = comparison->check.tolerance;
    P2P_TRY(
        compare_sides((pairing){{&old->all, &new->all}, false, tolerance, &comparison->by_path}));
    P2P_TRY(compare_sides(
        (pairing){{&old->staged, &old->all}, true, tolerance, &comparison->old_staged}));
    return compare_sides(
        (pairing){{&new->staged, &new->all}, true, tolerance, &comparison->new_staged});
}

p2p_status p2p_summarize_paths(p2p_comparison *comparison, const p2p_old_runs *olds)
{
    side sides[2] = {0};
    p2p_status status = summarize(comparison, olds, &sides[0], &sides[1]);
    for (size_t i = 0; i < P2P_COUNT(sides); i++) {
        p2p_row_index_free(&sides[i].all);
        p2p_row_index_free(&sides[i].staged);
    }
    return status;
}
