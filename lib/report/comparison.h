/* A comparison in each output format. */
#ifndef P2P_REPORT_COMPARISON_H
#define P2P_REPORT_COMPARISON_H

#include "compare/compare.h"
#include "report/format.h"

/* A table ends with the summary sentence, and has the medians by path only if `verbose`. CSV has a
 * line for each match, or the summary by path if the runs are incomparable. */
p2p_status p2p_write_comparison(FILE *out, const p2p_comparison *comparison, p2p_format format,
                                bool verbose);
/* Writes that CSV as `dir`/compare.csv, replacing an earlier one atomically. It creates `dir`. */
p2p_status p2p_comparison_save(const p2p_comparison *comparison, const char *dir);

#endif
