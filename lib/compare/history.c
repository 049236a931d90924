/* What the runs of a baseline say of one measurement. */
#include "compare/steps.h"

#include "model/stats.h"
#include "verdict/thresholds.h"

#include <math.h>

static double value_at(const p2p_row_index *rows, size_t run)
{
    return rows->rows[run].row->value;
}

/* The best rate that the runs began with, or held for two of three runs in a row. */
static double best_level(const p2p_row_index *rows)
{
    double best = value_at(rows, 0);
    for (size_t i = 2; i < rows->count; i++) {
        double three[] = {value_at(rows, i - 2), value_at(rows, i - 1), value_at(rows, i)};
        best = fmax(best, p2p_median(three, P2P_COUNT(three)));
    }
    return best;
}

/* The lower median of the changes from one run to the next, as a share. With fewer than three
 * changes, a step cannot be told from noise. */
static double typical_change(const p2p_row_index *rows, double level)
{
    size_t changes = rows->count - 1;
    for (size_t i = 0; i < changes; i++)
        rows->scratch[i] = fabs(value_at(rows, i + 1) - value_at(rows, i)) / level;
    p2p_sort(rows->scratch, changes);
    return changes < 3 ? 0 : rows->scratch[(changes - 1) / 2];
}

void p2p_drop_regressed_runs(const p2p_comparison *comparison, p2p_row_index *rows)
{
    const p2p_row *first = rows->count > 1 ? rows->rows[0].row : NULL;
    if (!first || p2p_test_is_latency(first->test) || p2p_row_crosses_host(first) ||
        p2p_row_scope(first) == P2P_SCOPE_NETWORK)
        return;
    double level = best_level(rows);
    double deviation =
        fmax(p2p_usual_deviation(comparison->new_run, first), typical_change(rows, level));
    double least = level * (1 - fmax(comparison->check.tolerance,
                                     p2p_thresholds.regression_sigmas * deviation));
    size_t kept = 0;
    for (size_t i = 0; i < rows->count; i++)
        if (value_at(rows, i) >= least)
            rows->rows[kept++] = rows->rows[i];
    rows->count = kept;
}

void p2p_typical_spreads(const p2p_run *run, p2p_row_index *index, double spreads[P2P_PATH_SLOTS])
{
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        if (p2p_row_has_figure(row) && row->p10 > 0 &&
            p2p_row_variability(row) == P2P_SAMPLES_STEADY)
            p2p_row_index_add(index, row, 0, (p2p_row_key){{row->path}});
    }
    p2p_row_group all = p2p_row_index_sort(index);
    for (p2p_row_group path = {0}; p2p_next_group(all, 1, &path);) {
        for (size_t i = 0; i < path.count; i++)
            index->scratch[i] = 1 - path.rows[i].row->p10 / path.rows[i].row->value;
        spreads[path.rows->row->path] = p2p_median(index->scratch, path.count);
    }
    index->count = 0;
}

p2p_history p2p_history_of(const p2p_row_index *rows)
{
    p2p_row_group all = {rows->rows, rows->count};
    p2p_history history = {.median = p2p_group_median(rows, all, offsetof(p2p_row, value)),
                           .sample_median = p2p_group_median(rows, all, offsetof(p2p_row, median)),
                           .p10 = p2p_group_median(rows, all, offsetof(p2p_row, p10)),
                           .slowest = NAN,
                           .runs = (int)all.count};
    double squares = 0, steps = 0;
    for (size_t i = 0; i < all.count; i++) {
        const p2p_row *row = all.rows[i].row;
        history.slowest = fmin(history.slowest, row->p10);
        rows->scratch[i] = p2p_sampling_error(row);
        if (history.median <= 0)
            continue;
        squares += pow(row->value / history.median - 1, 2);
        steps += i > 0 ? pow((row->value - all.rows[i - 1].row->value) / history.median, 2) / 2 : 0;
    }
    history.sampling = p2p_median(rows->scratch, all.count);
    /* The steps from each run to the next give the same deviation, but without that of a drift. A
     * host's states last for several runs, so there they would give too little. */
    if (all.count > 0 && !p2p_row_crosses_host(all.rows->row))
        squares = fmin(squares, steps);
    history.deviation = all.count > 1 ? sqrt(squares / (double)(all.count - 1)) : 0;
    return history;
}
