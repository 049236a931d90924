/* Finds steps and drifts in one series of numbers, of which higher is better. */
#ifndef P2P_TREND_SHIFTS_H
#define P2P_TREND_SHIFTS_H

#include <stdbool.h>
#include <stddef.h>

#define P2P_MAX_SHIFTS 64

typedef struct p2p_shift {
    bool drift;         /* or else a step */
    size_t first, last; /* the first number that shows it, and the last of a drift */
    double change;
    double sigmas; /* the change over the deviation of one number */
    bool lasting;  /* it is part of a loss that the end of the series still has */
} p2p_shift;

/* `usual` is the deviation to assume of few numbers, and `least` the smallest loss that counts.
 * Shifts of half that size are listed too. `scratch` has room for 2 * (count + 1) numbers. Returns
 * how many shifts there are. */
size_t p2p_find_shifts(const double *series, size_t count, double usual, double least,
                       double *scratch, p2p_shift shifts[P2P_MAX_SHIFTS]);

#endif
