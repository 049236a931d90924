#include "verdict/droop.h"

#include <math.h>

p2p_droop p2p_droop_of(const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    p2p_droop found = {.lowest = INFINITY};
    if (row->series != P2P_SERIES_SOAK || !p2p_row_shows_rate(graded->row))
        return found;
    /* Transfers that share a link trade bandwidth, so a high sample is no target. A droop that
     * lasts most of the soak would drag the median along, so the first sample also counts. */
    found.usual =
        fmax(row->median, row->samples_kept > 0 ? fmin(row->samples[0].value, row->p90) : 0);
    double lowest_fine =
        found.usual * (graded->route_class == P2P_ROUTE_NVLINK ? p2p_thresholds.droop_nvlink
                                                               : p2p_thresholds.droop_other);
    for (size_t i = 0; i < row->samples_kept; i++) {
        const p2p_sample *sample = &row->samples[i];
        if (!(sample->value < lowest_fine))
            continue;
        if (found.intervals++ == 0)
            found.first_seconds = sample->seconds;
        if (sample->value < found.lowest) {
            found.lowest = sample->value;
            found.lowest_seconds = sample->seconds;
        }
    }
    return found;
}

/* One low interval may be a hiccup, and the host's memory has other users. */
bool p2p_is_bad_droop(const p2p_graded_row *graded)
{
    return !p2p_row_crosses_host(graded->row) && p2p_droop_of(graded).intervals > 1;
}
