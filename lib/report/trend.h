/* A judged trend in each output format. */
#ifndef P2P_REPORT_TREND_H
#define P2P_REPORT_TREND_H

#include "report/output.h"
#include "trend/trend.h"

/* People see the one-way rates, or if `verbose` every test. CSV holds the events. */
p2p_status p2p_write_trend(FILE *out, const p2p_trend *trend, p2p_format format, bool verbose);

#endif
