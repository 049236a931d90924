/* How another tool's way of measuring affects its results. The values, and where they come from,
 * are in that tool's descriptor. The verdict and the comparison read them here and name no tool. */
#ifndef P2P_IMPORT_QUIRKS_H
#define P2P_IMPORT_QUIRKS_H

#include "model/record.h"

typedef struct p2p_quirks {
    /* Factors on the verdict's thresholds; 1 changes nothing, and a descriptor may leave them out.
     */
    double first_pair_slack;  /* on all thresholds of NVLink from the first GPU to the second */
    double local_slack;       /* on the share of similar GPUs that a local copy must reach */
    double nvlink_slack;      /* on the share of similar links that an NVLink must reach */
    double fast_nvlink_slack; /* the same, for a result above fast_nvlink_gbs */
    double fast_nvlink_gbs;

    /* The least standard deviation of a result from run to run, as a share of it; 0 if unknown. */
    double latency_noise;
    double two_way_or_host_noise; /* of two-way rates, and of rates through host memory */
    double rate_noise;            /* of other rates */

    /* It does not warm up, so its first results may be far too low on a healthy machine. */
    bool starts_cold;
    /* It takes host memory from any NUMA node, which may be the far one. */
    bool unbound_host_memory;
    /* The tool said that its buffer was smaller than its default, but not how small. */
    bool small_buffer;
} p2p_quirks;

/* Neutral for a run that p2pbench measured. It works on saved runs too. */
p2p_quirks p2p_run_quirks(const p2p_run *run);
/* Whether the row is among the first that such a tool timed. */
bool p2p_row_may_be_cold(const p2p_quirks *quirks, const p2p_row *row);

#endif
