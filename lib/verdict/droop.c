#include "verdict/droop.h"

#include <math.h>

double p2p_low_share(const p2p_graded_row *graded)
{
    double low = p2p_rate_table[graded->route_class].low;
    /* Outside NVLink, transfers that share a link trade as much as host memory swings. */
    if (graded->sharers > 1 && graded->route_class != P2P_ROUTE_NVLINK)
        low = fmin(low, p2p_rate_table[P2P_ROUTE_HOST_PCIE].low);
    /* What would pass if it lasted must not fail for being brief. */
    bool is_compared = graded->sharers == 0 && graded->similar_bad > 0;
    return fmin(low * graded->slack, is_compared ? graded->similar_bad : 1);
}

p2p_droop p2p_droop_of(const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    p2p_droop found = {.lowest = INFINITY};
    if (row->series != P2P_SERIES_SOAK || row->samples_kept == 0 || p2p_row_is_total(row))
        return found;
    /* A transfer that shares a link speeds up when another slows, so only its start counts. */
    found.usual = fmax(fmax(graded->before_soak_gbs, row->samples[0].value),
                       graded->sharers > 1 ? 0 : row->median);
    double lowest_fine = found.usual * fmax(p2p_low_share(graded), graded->lasting_share);
    for (size_t i = 0; i < row->samples_kept; i++) {
        const p2p_sample *sample = &row->samples[i];
        if (!(sample->value < lowest_fine))
            continue;
        if (found.intervals++ == 0)
            found.first_seconds = sample->seconds;
        found.lowest = fmin(found.lowest, sample->value);
    }
    return found;
}
