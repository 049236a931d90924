/* Links that are slow part of the time, which `value`, a high percentile, hides. Any machine has a
 * low sample now and then, so a direction is blamed only for more of them than chance explains. */
#include "verdict/droop.h"
#include "verdict/grading.h"

#include <math.h>
#include <stdlib.h>

typedef struct sample_counts {
    double samples, low;
    double fresh_samples, fresh_low; /* without those that a recheck superseded */
} sample_counts;

/* Transfers that share a link trade bandwidth, but on NVLink not down to a low sample. */
static bool is_counted(const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    if (row->samples_kept == 0 || row->series != P2P_SERIES_NONE || graded->slack == 0 ||
        graded->most_gbs > 0 || row->remark == P2P_REMARK_ONE_WINDOW ||
        row->test->pattern->multicast || p2p_row_is_total(row))
        return false;
    return p2p_takes_route(graded, graded->sharers > 1 ? P2P_ROUTES_NVLINK
                                                       : P2P_ROUTES_ALL & ~P2P_ROUTES_DETOUR);
}

static bool is_one_way(const p2p_graded_row *graded)
{
    return !graded->row->test->pattern->two_way && graded->sharers == 0;
}

static double low_mark(const p2p_graded_row *graded)
{
    return graded->row->value *
           fmin(p2p_low_share(graded),
                is_one_way(graded) ? 1 : p2p_thresholds.low_beside_others * graded->slack);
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

/* The samples of each direction, and of all directions on each class of route. */
typedef struct node_counts {
    sample_counts *directions;
    sample_counts classes[P2P_ROUTE_COUNT];
    int direction_count;
} node_counts;

static sample_counts *counts_of(const p2p_analysis *analysis, const node_counts *all,
                                const p2p_graded_row *graded)
{
    return &all->directions[p2p_direction_index(analysis, graded)];
}

/* How often a sample of a healthy direction is low, going by the node's others. Those may be flaky
 * too, so there is a cap. */
static double usual_rate(sample_counts own, sample_counts all)
{
    double others = all.samples - own.samples;
    double rate = others > 0 ? (all.low - own.low) / others : INFINITY;
    return fmin(fmax(rate, p2p_thresholds.least_low_rate), p2p_thresholds.most_low_rate);
}

static bool stands_out(sample_counts own, sample_counts all)
{
    return chance_of(own.fresh_low, usual_rate(own, all) * own.fresh_samples) <
           p2p_thresholds.chance_to_recheck;
}

static void grade_row(p2p_graded_row *graded, sample_counts own, sample_counts all, int directions)
{
    graded->row->suspect |= own.fresh_low > 0 && !graded->row->rechecked;
    /* Earlier samples add weight, but a pair that is steady when measured alone is cleared. */
    if (!stands_out(own, all))
        return;
    graded->row->suspect = true;
    double chance = chance_of(own.low, usual_rate(own, all) * own.samples);
    double lowest = lowest_sample(graded->row);
    if (own.low >= p2p_thresholds.fewest_low_samples && lowest < low_mark(graded) &&
        chance * directions < p2p_thresholds.chance_to_warn)
        p2p_set_grade(graded,
                      chance * directions < p2p_thresholds.chance_to_fail ? P2P_GRADE_BAD
                                                                          : P2P_GRADE_DOUBTFUL,
                      P2P_BASIS_UNSTEADY, lowest, graded->row->value);
}

/* Rates beside other transfers can switch between two levels on healthy links. So they decide only
 * for a direction without one-way samples, and otherwise have it measured again. */
static void grade_rows(p2p_analysis *analysis, node_counts *one_way, node_counts *beside)
{
    const p2p_graded_row *end = analysis->rows + analysis->row_count;
    for (const p2p_graded_row *graded = analysis->rows; graded < end; graded++) {
        if (!is_counted(graded))
            continue;
        node_counts *all = is_one_way(graded) ? one_way : beside;
        all->direction_count += counts_of(analysis, all, graded)->samples == 0;
        count_samples(graded, counts_of(analysis, all, graded));
        count_samples(graded, &all->classes[graded->route_class]);
    }
    for (p2p_graded_row *graded = analysis->rows; graded < end; graded++) {
        if (!is_counted(graded))
            continue;
        const node_counts *all = is_one_way(graded) ? one_way : beside;
        if (all == one_way || counts_of(analysis, one_way, graded)->samples == 0)
            grade_row(graded, *counts_of(analysis, all, graded), all->classes[graded->route_class],
                      all->direction_count);
        graded->row->suspect |= all == one_way && !graded->row->rechecked &&
                                counts_of(analysis, beside, graded)->fresh_low > 0;
    }
}

void p2p_grade_steadiness(p2p_analysis *analysis)
{
    size_t directions = p2p_direction_count(analysis);
    sample_counts *counts = p2p_analysis_alloc(analysis, 2 * directions, sizeof *counts);
    if (counts)
        grade_rows(analysis, &(node_counts){.directions = counts},
                   &(node_counts){.directions = counts + directions});
    free(counts);
    p2p_grade_soaks(analysis);
}
