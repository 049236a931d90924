/* Links that are slow part of the time, which the headline, a high percentile, hides. Any machine
 * has a low sample now and then, so a direction is blamed only for more of them than chance
 * explains, going by the node's other directions. */
#include "verdict/grading.h"

#include <math.h>
#include <stdlib.h>

typedef struct sample_counts {
    double samples, low;
    double fresh_samples, fresh_low; /* without those that a recheck superseded */
} sample_counts;

static bool is_counted(const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    return p2p_is_between_gpus(graded) && graded->similar_bad > 0 && !isnan(row->expected) &&
           row->series == P2P_SERIES_NONE;
}

static double low_mark(const p2p_graded_row *graded)
{
    return graded->row->value * (graded->route_class == P2P_ROUTE_STAGED
                                     ? p2p_thresholds.low_sample_staged
                                     : p2p_thresholds.low_sample);
}

static double lowest_sample(const p2p_row *row)
{
    double lowest = INFINITY;
    for (size_t i = 0; i < row->samples_kept; i++)
        lowest = fmin(lowest, row->samples[i].value);
    return lowest;
}

static void count_samples(const p2p_graded_row *graded, sample_counts *counts)
{
    for (size_t i = 0; i < graded->row->samples_kept; i++) {
        const p2p_sample *sample = &graded->row->samples[i];
        bool low = sample->value < low_mark(graded);
        counts->samples++;
        counts->low += low;
        counts->fresh_samples += !sample->superseded;
        counts->fresh_low += low && !sample->superseded;
    }
}

/* That a Poisson count with this mean is at least `count`. */
static double chance_of(double count, double mean)
{
    double term = exp(-mean), below = 0;
    for (int k = 0; k < count; k++) {
        below += term;
        term *= mean / (k + 1);
    }
    return 1 - below;
}

/* Of some kind of row: each direction's samples, and those of all directions on each all. */
typedef struct node_counts {
    sample_counts *directions;
    sample_counts classes[P2P_ROUTE_COUNT];
    int direction_count;
} node_counts;

static sample_counts *counts_of(const p2p_analysis *analysis, const node_counts *all,
                                const p2p_graded_row *graded)
{
    return &all->directions[graded->src * analysis->gpu_count + graded->dst];
}

/* How often a sample of the node's other directions is low. */
static double usual_rate(sample_counts own, sample_counts all)
{
    double others = all.samples - own.samples;
    return fmax(p2p_thresholds.least_low_rate, others > 0 ? (all.low - own.low) / others : 0);
}

static bool stands_out(sample_counts own, sample_counts all)
{
    return chance_of(own.fresh_low, usual_rate(own, all) * own.fresh_samples) <
           p2p_thresholds.chance_to_recheck;
}

static void grade_row(p2p_graded_row *graded, sample_counts own, sample_counts all, int directions)
{
    /* Earlier samples add weight, but a pair that is steady when measured alone is cleared. */
    if (!stands_out(own, all))
        return;
    graded->row->suspect = true;
    double chance = chance_of(own.low, usual_rate(own, all) * own.samples);
    double lowest = lowest_sample(graded->row);
    if (own.low > 2 && lowest < low_mark(graded) &&
        chance * directions < p2p_thresholds.chance_to_warn)
        p2p_set_grade(graded,
                      chance * directions < p2p_thresholds.chance_to_fail ? P2P_GRADE_BAD
                                                                          : P2P_GRADE_DOUBTFUL,
                      P2P_BASIS_UNSTEADY, lowest, graded->row->value);
}

/* Two-way rates of healthy pairs can switch between two levels, so their low samples prove
 * nothing. They do get a direction measured again, which more often meets a rare slow spell. */
static void grade_rows(p2p_analysis *analysis, node_counts *one_way, node_counts *two_way)
{
    const p2p_graded_row *end = analysis->rows + analysis->row_count;
    for (const p2p_graded_row *graded = analysis->rows; graded < end; graded++) {
        if (!is_counted(graded) || graded->row->samples_kept == 0)
            continue;
        node_counts *all = graded->row->test->pattern->two_way ? two_way : one_way;
        all->direction_count += counts_of(analysis, all, graded)->samples == 0;
        count_samples(graded, counts_of(analysis, all, graded));
        count_samples(graded, &all->classes[graded->route_class]);
    }
    for (p2p_graded_row *graded = analysis->rows; graded < end && one_way->direction_count > 0;
         graded++) {
        if (!is_counted(graded) || graded->row->test->pattern->two_way)
            continue;
        grade_row(graded, *counts_of(analysis, one_way, graded),
                  one_way->classes[graded->route_class], one_way->direction_count);
        graded->row->suspect |=
            !graded->row->rechecked && stands_out(*counts_of(analysis, two_way, graded),
                                                  two_way->classes[graded->route_class]);
    }
}

void p2p_grade_steadiness(p2p_analysis *analysis)
{
    size_t pairs = (size_t)analysis->gpu_count * (size_t)analysis->gpu_count;
    sample_counts *counts = p2p_analysis_alloc(analysis, 2 * pairs, sizeof *counts);
    if (counts)
        grade_rows(analysis, &(node_counts){.directions = counts},
                   &(node_counts){.directions = counts + pairs});
    free(counts);
}
