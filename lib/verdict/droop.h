/* The intervals of a soak in which a rate fell. */
#ifndef P2P_VERDICT_DROOP_H
#define P2P_VERDICT_DROOP_H

#include "verdict/analysis.h"

typedef struct p2p_droop {
    int intervals;
    double usual, first_seconds, lowest, lowest_seconds;
} p2p_droop;

p2p_droop p2p_droop_of(const p2p_graded_row *graded);
bool p2p_is_bad_droop(const p2p_graded_row *graded);

#endif
