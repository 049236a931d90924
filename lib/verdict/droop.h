/* The intervals of a soak in which a rate fell. */
#ifndef P2P_VERDICT_DROOP_H
#define P2P_VERDICT_DROOP_H

#include "verdict/analysis.h"

typedef struct p2p_droop {
    int intervals;
    double usual, first_seconds, lowest;
} p2p_droop;

p2p_droop p2p_droop_of(const p2p_graded_row *graded);
/* A sample of the row is low below this share of its usual rate; 0 if its speed is not judged. */
double p2p_low_share(const p2p_graded_row *graded);

#endif
