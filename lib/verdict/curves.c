/* What each sweep comes to: the size that gives half of the peak, or the SMs that saturate. */
#include "verdict/inquiry.h"

#include <math.h>
#include <stdlib.h>

#define SATURATED 0.9    /* of the peak: wide enough for the swings of a host link */
#define STILL_RISING 1.2 /* a last step that gains this much has not reached the peak */

static double position_of(const p2p_row *row)
{
    return row->series == P2P_SERIES_SIZE ? (double)row->bytes : row->sms;
}

static int compare_ends(p2p_endpoint a, p2p_endpoint b)
{
    if (a.kind != b.kind)
        return (int)a.kind - (int)b.kind;
    return a.host != b.host ? a.host - b.host : a.index - b.index;
}

static int compare_curves(const p2p_row *a, const p2p_row *b)
{
    int order = a->test != b->test ? (int)(a->test - b->test) : (int)a->series - (int)b->series;
    order = order ? order : compare_ends(a->src, b->src);
    order = order ? order : compare_ends(a->dst, b->dst);
    return order ? order : compare_ends(a->executor, b->executor);
}

static int by_curve_and_position(const void *left, const void *right)
{
    const p2p_row *a = *(const p2p_row *const *)left, *b = *(const p2p_row *const *)right;
    int order = compare_curves(a, b);
    return order ? order : (position_of(a) > position_of(b)) - (position_of(a) < position_of(b));
}

static size_t first_reaching(const p2p_row **points, size_t count, double value)
{
    size_t at = 0;
    while (at + 1 < count && points[at]->value < value)
        at++;
    return at;
}

/* The time of a transfer grows in a straight line with its size, so that is what is
 * interpolated: the answer is where size / time equals half of the peak. */
static double half_peak_bytes(const p2p_row **points, size_t count, double peak)
{
    size_t at = first_reaching(points, count, peak / 2);
    if (at == 0 || points[count - 1]->value > STILL_RISING * points[count - 2]->value)
        return NAN;
    double small = position_of(points[at - 1]), large = position_of(points[at]);
    double short_by = small / points[at - 1]->value * peak / 2 - small;
    double over_by = large - large / points[at]->value * peak / 2;
    return round(small + (large - small) * short_by / (short_by + over_by));
}

static void add_curve(p2p_inquiry *inquiry, const p2p_row **points, size_t count)
{
    p2p_curve *curve = P2P_APPEND(inquiry->run->curves, inquiry->run->curve_count);
    if (!curve) {
        inquiry->status = P2P_ERR_MEMORY;
        return;
    }
    const p2p_row *first = points[0];
    double peak = 0;
    for (size_t i = 0; i < count; i++)
        peak = fmax(peak, points[i]->value);
    double knee = first->series == P2P_SERIES_SIZE
                      ? half_peak_bytes(points, count, peak)
                      : position_of(points[first_reaching(points, count, SATURATED * peak)]);
    *curve = (p2p_curve){first->test,   first->src, first->dst, first->executor,
                         first->series, peak,       knee};
}

void p2p_find_curves(p2p_inquiry *inquiry)
{
    const p2p_row **points = p2p_inquiry_alloc(inquiry, inquiry->row_count, sizeof(p2p_row *));
    if (!points)
        return;
    size_t count = 0;
    for (size_t i = 0; i < inquiry->row_count; i++) {
        const p2p_row *row = inquiry->rows[i].row;
        if (p2p_row_is_swept(row) && p2p_view_is_measured(&inquiry->rows[i]) && row->value > 0 &&
            position_of(row) > 0 && !p2p_test_is_latency(row->test))
            points[count++] = row;
    }
    qsort(points, count, sizeof(p2p_row *), by_curve_and_position);
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && compare_curves(points[start], points[end]) == 0;)
            end++;
        if (end - start > 1)
            add_curve(inquiry, points + start, end - start);
    }
    free(points);
}
