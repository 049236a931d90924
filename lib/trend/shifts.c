/* Binary segmentation: the series is split where that explains the most, until each segment is
 * level, or level and then a straight slope, to within its noise. All fits are by least squares,
 * and a fit's "gain" is the sum of squares that it explains. */
#include "trend/shifts.h"

#include "model/stats.h"
#include "model/util.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <string.h>

#define MAX_SEGMENTS (P2P_MAX_SHIFTS / 2) /* each may give a step and a drift */
#define MAD_TO_SIGMA 1.4826

typedef struct series_sums {
    const double *sums, *moments; /* of y and of i * y, over the numbers before each index */
    double sigma, least;
} series_sums;

typedef struct segment {
    size_t start, end;
    size_t onset;    /* the last number before its slope; end - 1 if it has none */
    double from, to; /* the fitted levels of its first and last numbers */
    size_t split;    /* where to split it; 0 if it fits */
    double split_gain;
} segment;

/* From the differences between neighbours, of which a step spoils one and a drift none. */
static double deviation_of(const double *series, size_t count, double usual, double *scratch)
{
    size_t steps = count - 1;
    for (size_t i = 0; i < steps; i++)
        scratch[i] = series[i + 1] - series[i];
    double typical = p2p_median(scratch, steps);
    for (size_t i = 0; i < steps; i++)
        scratch[i] = fabs(scratch[i] - typical);
    double seen = MAD_TO_SIGMA * p2p_median(scratch, steps) / M_SQRT2;
    double prior = p2p_thresholds.regression_prior_runs, freedom = (double)steps - 1;
    return sqrt((prior * usual * usual + freedom * seen * seen) / (prior + freedom));
}

static double mean_of(const series_sums *all, size_t start, size_t end)
{
    return (all->sums[end] - all->sums[start]) / (double)(end - start);
}

static double step_gain(const series_sums *all, size_t start, size_t at, size_t end)
{
    double difference = mean_of(all, at, end) - mean_of(all, start, at);
    return difference * difference * (double)(at - start) * (double)(end - at) /
           (double)(end - start);
}

typedef struct slope_fit {
    double gain, from, to;
} slope_fit;

/* Level up to `onset`, and straight from there. */
static slope_fit fit_slope(const series_sums *all, size_t start, size_t onset, size_t end)
{
    double count = (double)(end - start), rising = (double)(end - 1 - onset),
           mean = mean_of(all, start, end);
    if (onset + 1 == end)
        return (slope_fit){0, mean, mean};
    double sum_x = rising * (rising + 1) / 2, sum_xx = sum_x * (2 * rising + 1) / 3;
    double sum_xy = all->moments[end] - all->moments[onset] -
                    (double)onset * (all->sums[end] - all->sums[onset]);
    double covariance = sum_xy - sum_x * mean,
           slope = covariance / (sum_xx - sum_x * sum_x / count);
    double from = mean - slope * sum_x / count;
    return (slope_fit){slope * covariance, from, from + slope * rising};
}

static bool is_significant(const series_sums *all, double gain)
{
    return gain > pow(p2p_thresholds.trend_sigmas * all->sigma, 2);
}

/* A slope may hide a step, or end before the segment does. Two separate lines then fit better. */
static void try_two_lines(const series_sums *all, segment *part, double slope_gain)
{
    for (size_t at = part->start + 1; at < part->end; at++) {
        double gain = step_gain(all, part->start, at, part->end) +
                      fit_slope(all, part->start, part->start, at).gain +
                      fit_slope(all, at, at, part->end).gain - slope_gain;
        if (is_significant(all, gain) && gain > part->split_gain) {
            part->split = at;
            part->split_gain = gain;
        }
    }
}

static segment fit_segment(const series_sums *all, size_t start, size_t end)
{
    double mean = mean_of(all, start, end), best_step = 0;
    segment part = {start, end, .onset = end - 1, .from = mean, .to = mean};
    size_t step_at = 0, onset = 0;
    slope_fit best_slope = {0};
    for (size_t at = start + 1; at < end; at++) {
        double gain = step_gain(all, start, at, end);
        step_at = gain > best_step ? at : step_at;
        best_step = fmax(best_step, gain);
        if ((double)(end - at) < p2p_thresholds.trend_drift_runs)
            continue;
        slope_fit slope = fit_slope(all, start, at - 1, end);
        onset = slope.gain > best_slope.gain ? at - 1 : onset;
        best_slope = slope.gain > best_slope.gain ? slope : best_slope;
    }
    if (best_slope.gain > best_step && is_significant(all, best_slope.gain)) {
        part = (segment){start, end, onset, best_slope.from, best_slope.to, .split = 0};
        try_two_lines(all, &part, best_slope.gain);
    } else if (is_significant(all, best_step)) {
        part.split = step_at;
        part.split_gain = best_step;
    }
    return part;
}

/* The newest numbers are tried first, so that a long and eventful past cannot use up the segments.
 */
static size_t split_series(const series_sums *all, size_t count, segment *parts)
{
    size_t used = 1;
    parts[0] = fit_segment(all, 0, count);
    for (size_t i = used; i-- > 0 && used < MAX_SEGMENTS;) {
        segment whole = parts[i];
        if (whole.split == 0)
            continue;
        memmove(&parts[i + 1], &parts[i], (used++ - i) * sizeof *parts);
        parts[i] = fit_segment(all, whole.start, whole.split);
        parts[i + 1] = fit_segment(all, whole.split, whole.end);
        i += 2;
    }
    return used;
}

/* The best level that the series began with or has held. */
typedef struct reference {
    double level;
    size_t left_at; /* the first number after it */
} reference;

static reference find_reference(const segment *parts, size_t count)
{
    reference best = {-INFINITY, 0};
    for (const segment *part = parts; part < parts + count; part++) {
        bool held =
            part == parts || (double)(part->end - part->start) >= p2p_thresholds.trend_level_runs;
        if (held && fmax(part->from, part->to) > best.level)
            best = (reference){fmax(part->from, part->to),
                               part->to < part->from ? part->onset + 1 : part->end};
    }
    return best;
}

static size_t list_shifts(const series_sums *all, const segment *parts, size_t count,
                          p2p_shift *shifts)
{
    size_t found = 0;
    for (const segment *part = parts; part < parts + count; part++) {
        double step = part > parts ? part->from - part[-1].to : 0, drift = part->to - part->from;
        if (fabs(step) > all->least / 2)
            shifts[found++] = (p2p_shift){false, part->start, part->start, step,
                                          .sigmas = fabs(step) / all->sigma};
        if (fabs(drift) > all->least / 2)
            shifts[found++] = (p2p_shift){true, part->onset + 1, part->end - 1, drift,
                                          .sigmas = fabs(drift) / all->sigma};
    }
    return found;
}

/* Marks the losses since the series was last near its reference. If none is large enough by itself,
 * they are replaced by one drift. */
static size_t mark_lasting(const series_sums *all, const segment *parts, size_t count,
                           p2p_shift *shifts, size_t found)
{
    reference best = find_reference(parts, count);
    const segment *last = &parts[count - 1], *near = last;
    double loss = best.level - last->to;
    if (loss <= all->least)
        return found;
    while (near > parts && fmax(near->from, near->to) < best.level - all->least)
        near--;
    bool any = false;
    for (p2p_shift *shift = shifts; shift < shifts + found; shift++) {
        shift->lasting = shift->first > near->start && shift->change < -all->least;
        any |= shift->lasting;
    }
    if (any)
        return found;
    while (found > 0 && (shifts[found - 1].first >= best.left_at || found == P2P_MAX_SHIFTS))
        found--;
    shifts[found] = (p2p_shift){true,
                                P2P_MIN(best.left_at, last->end - 1),
                                last->end - 1,
                                -loss,
                                loss / all->sigma,
                                .lasting = true};
    return found + 1;
}

size_t p2p_find_shifts(const double *series, size_t count, double usual, double least,
                       double *scratch, p2p_shift shifts[P2P_MAX_SHIFTS])
{
    double lowest = INFINITY, highest = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        lowest = series[i] < lowest ? series[i] : lowest;
        highest = series[i] > highest ? series[i] : highest;
    }
    if (count < 2 || highest - lowest <= least / 2)
        return 0;
    double *sums = scratch, *moments = scratch + count + 1;
    series_sums all = {sums, moments, deviation_of(series, count, usual, scratch), least};
    sums[0] = moments[0] = 0;
    for (size_t i = 0; i < count; i++) {
        sums[i + 1] = sums[i] + series[i] - series[0];
        moments[i + 1] = moments[i] + (double)i * (series[i] - series[0]);
    }
    segment parts[MAX_SEGMENTS];
    size_t used = split_series(&all, count, parts);
    return mark_lasting(&all, parts, used, shifts, list_shifts(&all, parts, used, shifts));
}
