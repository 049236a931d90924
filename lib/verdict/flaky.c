/* Links that are slow part of the time, which the headline, a high percentile, hides. Any machine
 * has a low sample now and then, so a direction is blamed only for more of them than chance
 * explains, going by the node's other directions. */
#include "verdict/inquiry.h"

#include <math.h>
#include <stdlib.h>

/* A sample is low under this share of its row's headline. Host memory alone swings by 20%. */
#define LOW_SHARE 0.75
#define LOW_SHARE_STAGED 0.6
#define LEAST_RATE 0.002 /* of low samples, assumed even of a node that shows none */

/* The chance that noise gives so many: in one direction, or in any of the node's. */
#define CHANCE_TO_RECHECK 0.1
#define CHANCE_TO_WARN 0.01
#define CHANCE_TO_FAIL 0.001

typedef struct tally {
    double samples, low;
    double fresh_samples, fresh_low; /* without those that a recheck superseded */
} tally;

static bool takes_part(const p2p_row_view *view)
{
    const p2p_row *row = view->row;
    return p2p_view_is_pair(view) && view->like_bad > 0 && !isnan(row->expected) &&
           row->series == P2P_SERIES_NONE;
}

static double low_mark(const p2p_row_view *view)
{
    return view->row->value * (view->lane == P2P_ROUTE_STAGED ? LOW_SHARE_STAGED : LOW_SHARE);
}

static double lowest_sample(const p2p_row *row)
{
    double lowest = INFINITY;
    for (size_t i = 0; i < row->samples_kept; i++)
        lowest = fmin(lowest, row->samples[i].value);
    return lowest;
}

static void count_samples(const p2p_row_view *view, tally *counts)
{
    for (size_t i = 0; i < view->row->samples_kept; i++) {
        const p2p_sample *sample = &view->row->samples[i];
        bool low = sample->value < low_mark(view);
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

/* Of some kind of row: each direction's samples, and those of all directions on each lane. */
typedef struct tallies {
    tally *directions;
    tally lanes[P2P_ROUTE_COUNT];
    int direction_count;
} tallies;

static tally *tally_of(const p2p_inquiry *inquiry, const tallies *all, const p2p_row_view *view)
{
    return &all->directions[view->src * inquiry->gpu_count + view->dst];
}

/* How often a sample of the node's other directions is low. */
static double usual_rate(tally own, tally lane)
{
    double others = lane.samples - own.samples;
    return fmax(LEAST_RATE, others > 0 ? (lane.low - own.low) / others : 0);
}

static bool stands_out(tally own, tally lane)
{
    return chance_of(own.fresh_low, usual_rate(own, lane) * own.fresh_samples) < CHANCE_TO_RECHECK;
}

static void grade_row(p2p_row_view *view, tally own, tally lane, int directions)
{
    /* Earlier samples add weight, but a pair that is steady when measured alone is cleared. */
    if (!stands_out(own, lane))
        return;
    view->row->suspect = true;
    double chance = chance_of(own.low, usual_rate(own, lane) * own.samples);
    double lowest = lowest_sample(view->row);
    if (own.low > 2 && lowest < low_mark(view) && chance * directions < CHANCE_TO_WARN)
        p2p_view_mark(view,
                      chance * directions < CHANCE_TO_FAIL ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL,
                      P2P_BASIS_UNSTEADY, lowest, view->row->value);
}

/* Two-way rates of healthy pairs can switch between two levels, so their low samples prove
 * nothing. They do earn a direction a second look, which more often meets a rare slow spell. */
static void grade_rows(p2p_inquiry *inquiry, tallies *one_way, tallies *two_way)
{
    const p2p_row_view *end = inquiry->rows + inquiry->row_count;
    for (const p2p_row_view *view = inquiry->rows; view < end; view++) {
        if (!takes_part(view) || view->row->samples_kept == 0)
            continue;
        tallies *all = p2p_test_is_two_way(view->row->test) ? two_way : one_way;
        all->direction_count += tally_of(inquiry, all, view)->samples == 0;
        count_samples(view, tally_of(inquiry, all, view));
        count_samples(view, &all->lanes[view->lane]);
    }
    for (p2p_row_view *view = inquiry->rows; view < end && one_way->direction_count > 0; view++) {
        if (!takes_part(view) || p2p_test_is_two_way(view->row->test))
            continue;
        grade_row(view, *tally_of(inquiry, one_way, view), one_way->lanes[view->lane],
                  one_way->direction_count);
        view->row->suspect |= !view->row->rechecked && stands_out(*tally_of(inquiry, two_way, view),
                                                                  two_way->lanes[view->lane]);
    }
}

void p2p_grade_steadiness(p2p_inquiry *inquiry)
{
    size_t pairs = (size_t)inquiry->gpu_count * (size_t)inquiry->gpu_count;
    tally *counts = p2p_inquiry_alloc(inquiry, 2 * pairs, sizeof *counts);
    if (counts)
        grade_rows(inquiry, &(tallies){.directions = counts},
                   &(tallies){.directions = counts + pairs});
    free(counts);
}
