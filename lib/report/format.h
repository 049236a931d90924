/* A run in each output format. */
#ifndef P2P_REPORT_FORMAT_H
#define P2P_REPORT_FORMAT_H

#include "report/output.h"

/* The figures, the findings and the verdict. A table ends with the run's summary sentence. */
p2p_status p2p_write_run(FILE *out, const p2p_run *run, p2p_format format);
/* For a terminal: the machine, the main results, the findings and the verdict on one screen. */
p2p_status p2p_write_run_briefly(FILE *out, const p2p_run *run);

#endif
