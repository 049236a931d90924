/* A busy host shows in two ways. The samples of a row scatter below their best. Or reads of host
 * memory stay at a lower level for 100 ms or more, where samples agree and are all too low. Writes
 * keep their rate, so two directions that reach one rate have met the link's own limit. */
#include "run/host_noise.h"

#include <math.h>

/* On a quiet host the median is within 1.6% of the best, nine times in ten, and the two directions
 * are within 0.7%. On busy ones the gaps are 3% to 25%. */
#define MOST_SCATTER 0.025
#define MOST_ASYMMETRY 0.02
/* A row that scatters more has still found its ceiling if its best samples agree this well. */
#define SETTLED_PRECISION 0.0025
#define MOST_SETTLED_SCATTER 0.1
/* The lower level is about 12% down. */
#define SLOW_STATE_ASYMMETRY 0.08

bool p2p_is_host_rate(const p2p_row *row)
{
    return p2p_row_scope(row) == P2P_SCOPE_HOST && p2p_test_unit(row->test) == P2P_UNIT_GBS &&
           row->series == P2P_SERIES_NONE;
}

/* The share by which the slowest plain copy falls short of the fastest; NAN without both ways. */
static double asymmetry_of(const p2p_run *run)
{
    double slowest = INFINITY, fastest = 0;
    bool to_host = false, from_host = false;
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++) {
        if (row->status != P2P_ROW_OK || !p2p_is_host_rate(row) || !row->test->pattern->alone ||
            row->test->op->judged != P2P_JUDGED_AS_COPY)
            continue;
        slowest = fmin(slowest, row->value);
        fastest = fmax(fastest, row->value);
        to_host |= row->dst.kind == P2P_END_NUMA;
        from_host |= row->src.kind == P2P_END_NUMA;
    }
    return to_host && from_host ? 1 - slowest / fastest : NAN;
}

bool p2p_host_is_quiet(const p2p_run *run)
{
    for (const p2p_row *row = run->rows; row < run->rows + run->row_count; row++) {
        double scatter = row->precision <= SETTLED_PRECISION ? MOST_SETTLED_SCATTER : MOST_SCATTER;
        if (row->status == P2P_ROW_OK && p2p_is_host_rate(row) &&
            row->median < (1 - scatter) * row->value)
            return false;
    }
    return asymmetry_of(run) <= MOST_ASYMMETRY;
}

bool p2p_host_may_be_slow_throughout(const p2p_run *run)
{
    return asymmetry_of(run) > SLOW_STATE_ASYMMETRY;
}
