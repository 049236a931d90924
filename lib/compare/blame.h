/* Which parts of a machine account for the figures that are worse than they should be. It asks
 * reduce.h, so a baseline, a fleet and the judge name the same subject for the same bad cells. */
#ifndef P2P_COMPARE_BLAME_H
#define P2P_COMPARE_BLAME_H

#include "verdict/kinds.h"

/* One figure that was compared, good or bad. */
typedef struct p2p_witness {
    const p2p_test *test;
    int src, dst; /* GPUs, numbered from 0; at most one is P2P_UNKNOWN, for host memory */
    p2p_path path;
    p2p_distance distance;
    double loss;          /* as a share; 0 if the figure is good */
    size_t origin;        /* for the caller to find what it stands for */
    p2p_component blamed; /* the result, for a bad figure */
} p2p_witness;

p2p_status p2p_share_out_blame(p2p_witness *witnesses, size_t count, int gpu_count);
bool p2p_component_equal(p2p_component a, p2p_component b);

#endif
