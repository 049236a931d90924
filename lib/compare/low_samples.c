#include "compare/low_samples.h"

#include "compare/positions.h"
#include "model/stats.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>

#define PARTS 200.0 /* of the median, in a summary */

p2p_variability p2p_row_variability(const p2p_row *row)
{
    if (p2p_test_unit(row->test) != P2P_UNIT_GBS || p2p_row_involves_all(row) ||
        row->test->op->judged == P2P_JUDGED_NOT_ON_SPEED)
        return P2P_SAMPLES_NOT_JUDGED;
    bool steady = row->test->pattern->alone && !p2p_row_crosses_host(row) &&
                  !p2p_row_is_small(row) && !row->test->op->network;
    return steady ? P2P_SAMPLES_STEADY : P2P_SAMPLES_VARIABLE;
}

/* How many of `count` samples reach up to the given tenth, from 0. */
static int rank_of(int tenth, int count)
{
    return ((tenth + 1) * count + 9) / 10;
}

p2p_sample_summary p2p_row_sample_summary(const p2p_row *row)
{
    enum {
        MOST_SORTED = 256
    }; /* of more, evenly spaced ones stand for the rest */
    p2p_sample_summary summary = {(float)row->median, (float)row->p10,
                                  .count =
                                      (uint16_t)P2P_MIN(P2P_MAX(row->sample_count, 0), UINT16_MAX)};
    double values[MOST_SORTED];
    size_t count = 0;
    for (size_t i = 0; i < row->samples_kept; i += row->samples_kept / MOST_SORTED + 1)
        if (!row->samples[i].superseded)
            values[count++] = row->samples[i].value;
    p2p_sort(values, count);
    for (int tenth = 0; tenth < P2P_LOW_TENTHS && count > 0 && row->median > 0; tenth++)
        summary.tenths[tenth] = (uint8_t)fmin(
            fmax(ceil(PARTS * values[rank_of(tenth, (int)count) - 1] / row->median), 1), PARTS);
    return summary;
}

p2p_low_samples p2p_count_low_samples(int src, int dst, p2p_variability variability,
                                      p2p_sample_summary samples, double usual_p10, double allowed)
{
    double drop = variability == P2P_SAMPLES_STEADY ? p2p_thresholds.low_sample_steady
                                                    : p2p_thresholds.low_sample_variable;
    double limit = usual_p10 * (1 - fmax(drop, allowed));
    if (variability == P2P_SAMPLES_NOT_JUDGED || samples.count < 2 || isnan(limit))
        return (p2p_low_samples){0};
    p2p_low_samples found = {src, dst, variability, samples.count,
                             .low_median = samples.median < limit};
    found.rate = found.low_median ? samples.median : samples.p10;
    if (found.rate < limit)
        found.low = 1 + (samples.count - 1) / (found.low_median ? 2 : 10);
    for (int tenth = 0; tenth < P2P_LOW_TENTHS; tenth++)
        if (samples.tenths[tenth] > 0 && samples.tenths[tenth] * samples.median / PARTS < limit) {
            found.low = P2P_MAX(found.low, rank_of(tenth, samples.count));
            found.rate = found.low_median ? found.rate : samples.tenths[0] * samples.median / PARTS;
        }
    return found;
}

typedef struct direction_counts {
    int samples, low;
    bool significant;
} direction_counts;

/* That at least `low` of the samples are low, if each is with the chance `p`. */
static double chance_of(direction_counts counts, double p)
{
    double n = counts.samples, sum = 0;
    for (int k = counts.low; k <= counts.samples; k++)
        sum += exp(lgamma(n + 1) - lgamma(k + 1.0) - lgamma(n - k + 1) + k * log(p) +
                   (n - k) * log1p(-p));
    return sum;
}

static void test_variability(p2p_low_samples *all, size_t count, p2p_variability variability,
                             direction_counts *directions, size_t side)
{
    double p = variability == P2P_SAMPLES_STEADY ? p2p_thresholds.low_sample_steady_rate
                                                 : p2p_thresholds.low_sample_variable_rate;
    int tested = 0;
    for (const p2p_low_samples *one = all; one < all + count; one++) {
        if (one->variability != variability)
            continue;
        direction_counts *counts =
            &directions[(size_t)(one->src + 1) * side + (size_t)(one->dst + 1)];
        tested += counts->samples == 0;
        counts->samples += one->samples;
        counts->low += one->low;
    }
    for (direction_counts *counts = directions; counts < directions + side * side; counts++)
        counts->significant =
            counts->low > 0 && chance_of(*counts, p) * tested < p2p_thresholds.low_sample_chance;
    for (p2p_low_samples *one = all; one < all + count; one++)
        if (one->variability == variability && one->low > 0)
            one->significant =
                directions[(size_t)(one->src + 1) * side + (size_t)(one->dst + 1)].significant;
}

p2p_status p2p_test_low_samples(p2p_low_samples *all, size_t count, int gpu_count)
{
    static const p2p_variability judged[] = {P2P_SAMPLES_STEADY, P2P_SAMPLES_VARIABLE};
    size_t side = (size_t)gpu_count + 1; /* the host comes before the GPUs */
    for (size_t i = 0; i < P2P_COUNT(judged); i++) {
        direction_counts *directions = calloc(side * side, sizeof *directions);
        if (!directions)
            return p2p_out_of_memory();
        test_variability(all, count, judged[i], directions, side);
        free(directions);
    }
    return P2P_OK;
}

const char *p2p_low_samples_lead(const p2p_low_samples *found)
{
    return found->low_median ? "at least half of the time, " : "part of the time, ";
}
