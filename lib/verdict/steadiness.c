/* Links that are slow part of the time, which `value`, a high percentile, hides. Any machine has a
 * low sample now and then, so a direction is blamed only for more of them than chance explains. */
#include "model/row_groups.h"
#include "verdict/droop.h"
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
    return row->samples_kept > 0 && row->series == P2P_SERIES_NONE && graded->slack > 0 &&
           graded->sharers <= 1 && row->remark != P2P_REMARK_ONE_WINDOW &&
           graded->route_class != P2P_ROUTE_DETOUR && !row->test->pattern->multicast &&
           !p2p_row_is_total(row) &&
           (row->bytes <= 0 || (double)row->bytes / row->value >= p2p_thresholds.brief_ns);
}

static bool is_one_way(const p2p_graded_row *graded)
{
    return !graded->row->test->pattern->two_way && graded->sharers == 0;
}

static double low_mark(const p2p_graded_row *graded)
{
    return graded->row->value * p2p_low_share(graded);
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

/* Two-way rates of healthy pairs can switch between two levels, so their low samples prove
 * nothing. They do get a direction measured again, which more often meets a rare slow spell. */
static void grade_rows(p2p_analysis *analysis, node_counts *one_way, node_counts *two_way)
{
    const p2p_graded_row *end = analysis->rows + analysis->row_count;
    for (const p2p_graded_row *graded = analysis->rows; graded < end; graded++) {
        if (!is_counted(graded))
            continue;
        node_counts *all = is_one_way(graded) ? one_way : two_way;
        all->direction_count += counts_of(analysis, all, graded)->samples == 0;
        count_samples(graded, counts_of(analysis, all, graded));
        count_samples(graded, &all->classes[graded->route_class]);
    }
    for (p2p_graded_row *graded = analysis->rows; graded < end && one_way->direction_count > 0;
         graded++) {
        if (!is_counted(graded) || !is_one_way(graded))
            continue;
        grade_row(graded, *counts_of(analysis, one_way, graded),
                  one_way->classes[graded->route_class], one_way->direction_count);
        graded->row->suspect |=
            !graded->row->rechecked && stands_out(*counts_of(analysis, two_way, graded),
                                                  two_way->classes[graded->route_class]);
    }
}

static void grade_soak(p2p_graded_row *graded)
{
    p2p_droop droop = p2p_droop_of(graded);
    if (droop.intervals > 0)
        p2p_set_grade(graded,
                      droop.intervals >= p2p_thresholds.fewest_low_intervals ? P2P_GRADE_BAD
                                                                             : P2P_GRADE_DOUBTFUL,
                      P2P_BASIS_DROOP, droop.lowest, droop.usual);
}

static bool has_soak(const p2p_analysis *analysis)
{
    for (size_t i = 0; i < analysis->row_count; i++)
        if (analysis->rows[i].row->series == P2P_SERIES_SOAK)
            return true;
    return false;
}

/* A soak starts with the same transfer's ordinary row, if the run has one. */
static void grade_soaks(p2p_analysis *analysis)
{
    enum {
        SAME_TRANSFER = 5 /* fields of the key */
    };
    p2p_row_index index;
    if (p2p_row_index_init(&index, analysis->row_count) != P2P_OK) {
        analysis->status = P2P_ERR_MEMORY;
        return;
    }
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_row *row = analysis->rows[i].row;
        if (analysis->rows[i].slack > 0 && !p2p_row_is_swept(row))
            p2p_row_index_add(
                &index, row, (int)i,
                (p2p_row_key){{p2p_test_key(row->test), p2p_endpoint_key(row->src),
                               p2p_endpoint_key(row->dst), p2p_endpoint_key(row->executor),
                               row->bytes, row->series == P2P_SERIES_SOAK}});
    }
    p2p_row_group all = p2p_row_index_sort(&index);
    for (p2p_row_group same = {0}; p2p_next_group(all, SAME_TRANSFER, &same);) {
        p2p_graded_row *last = &analysis->rows[same.rows[same.count - 1].tag];
        if (same.count > 1 && last->sharers <= 1)
            last->before_soak_gbs = same.rows[0].row->median;
        grade_soak(last);
    }
    p2p_row_index_free(&index);
}

void p2p_grade_steadiness(p2p_analysis *analysis)
{
    size_t directions = p2p_direction_count(analysis);
    sample_counts *counts = p2p_analysis_alloc(analysis, 2 * directions, sizeof *counts);
    if (counts)
        grade_rows(analysis, &(node_counts){.directions = counts},
                   &(node_counts){.directions = counts + directions});
    free(counts);
    if (has_soak(analysis))
        grade_soaks(analysis);
}
