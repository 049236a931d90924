#include "verdict/curves.h"
#include "model/row_groups.h"
#include "verdict/analysis.h"

#include <math.h>

static double position_of(const p2p_row *row)
{
    return (double)p2p_row_sweep_step(row);
}

static size_t first_reaching(const p2p_keyed_row *points, size_t count, double value)
{
    size_t at = 0;
    while (at + 1 < count && points[at].row->value < value)
        at++;
    return at;
}

/* The time of a transfer grows in a straight line with its size, so that is what is
 * interpolated: the answer is where size / time equals half of the peak. */
static double half_peak_bytes(const p2p_keyed_row *points, size_t count, double peak)
{
    size_t at = first_reaching(points, count, peak / 2);
    if (at == 0 ||
        points[count - 1].row->value > p2p_thresholds.still_rising * points[count - 2].row->value)
        return NAN;
    double small = position_of(points[at - 1].row), large = position_of(points[at].row);
    double short_by = small / points[at - 1].row->value * peak / 2 - small;
    double over_by = large - large / points[at].row->value * peak / 2;
    return round(small + (large - small) * short_by / (short_by + over_by));
}

static p2p_status add_curve(p2p_run *run, const p2p_keyed_row *points, size_t count)
{
    p2p_curve *curve = P2P_APPEND(run->curves, run->curve_count);
    if (!curve)
        return P2P_ERR_MEMORY;
    const p2p_row *first = points[0].row;
    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmax(peak, points[i].row->value);
    double knee =
        first->series == P2P_SERIES_SIZE
            ? half_peak_bytes(points, count, peak)
            : position_of(
                  points[first_reaching(points, count, p2p_thresholds.saturated * peak)].row);
    *curve = (p2p_curve){first->test,   first->src, first->dst, first->executor,
                         first->series, peak,       knee};
    return P2P_OK;
}

p2p_status p2p_find_curves(p2p_run *run)
{
    enum {
        SAME_CURVE = 5 /* fields of the key */
    };
    p2p_row_index index;
    run->curve_count = 0;
    P2P_TRY(p2p_row_index_init(&index, run->row_count));
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++)
        if (p2p_row_is_swept(row) && p2p_row_is_measured(row) && row->value > 0 &&
            position_of(row) > 0 && !p2p_test_is_latency(row->test))
            p2p_row_index_add(
                &index, row, 0,
                (p2p_row_key){{p2p_test_key(row->test), row->series, p2p_endpoint_key(row->src),
                               p2p_endpoint_key(row->dst), p2p_endpoint_key(row->executor),
                               p2p_row_sweep_step(row)}});
    p2p_status status = P2P_OK;
    p2p_row_group all = p2p_row_index_sort(&index);
    for (p2p_row_group curve = {0}; status == P2P_OK && p2p_next_group(all, SAME_CURVE, &curve);)
        if (curve.count > 1)
            status = add_curve(run, curve.rows, curve.count);
    p2p_row_index_free(&index);
    return status;
}
