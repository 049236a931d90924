/* Error counters that rose during the run. */
#ifndef P2P_VERDICT_COUNTERS_H
#define P2P_VERDICT_COUNTERS_H

#include "verdict/rule.h"

typedef struct p2p_counter {
    size_t offset; /* in p2p_health */
    const char *name;
    p2p_routes routes; /* that its errors slow */
    double allowed;    /* in each period of the run */
    double period_seconds;
} p2p_counter;

/* Adds a finding if it rose on this GPU, and returns whether it rose by more than is allowed. */
bool p2p_report_counter(const p2p_analysis *analysis, p2p_findings *findings, int slot,
                        const p2p_counter *which);

#endif
