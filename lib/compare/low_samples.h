/* Links that became slow for part of the time. A rate's headline is its 95th percentile, which
 * hides that, so its median and its low samples are compared too. Any machine has a low sample
 * now and then; a link is reported only for more of them, over all its tests, than chance explains.
 */
#ifndef P2P_COMPARE_LOW_SAMPLES_H
#define P2P_COMPARE_LOW_SAMPLES_H

#include "model/record.h"

/* How much a healthy rate's samples vary. */
typedef enum p2p_variability {
    P2P_SAMPLES_NOT_JUDGED,
    P2P_SAMPLES_STEADY,  /* one way, between GPUs or within one */
    P2P_SAMPLES_VARIABLE /* two-way, small, or through host memory */
} p2p_variability;
p2p_variability p2p_row_variability(const p2p_row *row);

#define P2P_LOW_TENTHS 5

/* Enough of a row's samples to count the low ones. */
typedef struct p2p_sample_summary {
    float median, p10;
    uint16_t count;
    /* The samples at 10% to 50% of the way up, in 200ths of the median, since a fleet keeps
     * millions; 0 without samples.csv. */
    uint8_t tenths[P2P_LOW_TENTHS];
} p2p_sample_summary;
p2p_sample_summary p2p_row_sample_summary(const p2p_row *row);

/* The low samples of one measurement. A zeroed one is passed over. */
typedef struct p2p_low_samples {
    int src, dst; /* GPUs; P2P_UNKNOWN for host memory */
    p2p_variability variability;
    int samples, low;
    double rate; /* the median if that is low, else a low sample */
    bool low_median;
    bool significant; /* set by p2p_test_low_samples() */
} p2p_low_samples;

/* A sample is low if it is under `usual_p10` by more than its variability explains, and by more
 * than the share `allowed`. The count is the least that the summary proves. */
p2p_low_samples p2p_count_low_samples(int src, int dst, p2p_variability variability,
                                      p2p_sample_summary samples, double usual_p10, double allowed);
/* Marks each measurement that has low samples on a direction with too many of them. */
p2p_status p2p_test_low_samples(p2p_low_samples *all, size_t count, int gpu_count);
/* "half of the time, ", to stand before its rate. */
const char *p2p_low_samples_lead(const p2p_low_samples *found);

#endif
