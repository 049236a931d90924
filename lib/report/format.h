/* A run in each output format. */
#ifndef P2P_REPORT_FORMAT_H
#define P2P_REPORT_FORMAT_H

#include "model/record.h"

#include <stdio.h>

typedef enum p2p_format {
    P2P_FORMAT_TABLE,
    P2P_FORMAT_CSV,
    P2P_FORMAT_JSON,
    P2P_FORMAT_MARKDOWN,
    P2P_FORMAT_JUNIT,
    P2P_FORMAT_PROMETHEUS
} p2p_format;
extern const char *const p2p_format_names[];

/* The figures, the findings and the verdict. A table ends with the run's summary sentence. */
p2p_status p2p_write_run(FILE *out, const p2p_run *run, p2p_format format);

#endif
