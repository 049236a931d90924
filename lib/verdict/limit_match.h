/* Which rows a line of the site's --limits applies to. */
#ifndef P2P_VERDICT_LIMIT_MATCH_H
#define P2P_VERDICT_LIMIT_MATCH_H

#include "verdict/analysis.h"

/* The rows from `first` to just before `end`. */
typedef struct p2p_row_range {
    size_t first, end;
} p2p_row_range;

/* For each limit, the rows that it may apply to. The caller frees it; NULL without memory. */
p2p_row_range *p2p_limit_ranges(const p2p_run *run);
/* Whether the limit names no model, or one that the machine has. */
bool p2p_limit_suits_machine(const p2p_analysis *analysis, const p2p_limit *limit);
bool p2p_limit_applies(const p2p_analysis *analysis, const p2p_limit *limit,
                       const p2p_graded_row *graded);

/* What the run holds for a limit. */
typedef enum p2p_limit_use {
    P2P_LIMIT_USED,
    P2P_LIMIT_OTHER_MODEL,
    P2P_LIMIT_OTHER_PATH, /* its test ran, but on no link of its path */
    P2P_LIMIT_NOT_RUN
} p2p_limit_use;
p2p_limit_use p2p_limit_use_of(const p2p_analysis *analysis, const p2p_limit *limit,
                               p2p_row_range rows);

#endif
