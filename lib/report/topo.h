/* The output of `p2pbench topo`. */
#ifndef P2P_REPORT_TOPO_H
#define P2P_REPORT_TOPO_H

#include "report/document.h"

/* Writes all that is known of a machine of one host, as it was probed at rest. */
p2p_status p2p_write_topo(FILE *out, const p2p_machine *machine, p2p_source source,
                          p2p_format format);

#endif
