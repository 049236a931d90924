/* A judged fleet in each output format, and as files. */
#ifndef P2P_REPORT_FLEET_H
#define P2P_REPORT_FLEET_H

#include "fleet/fleet.h"
#include "report/output.h"

/* Unless `verbose`, people see only the nodes that did not pass, and a count of the rest. */
p2p_status p2p_fleet_write(FILE *out, const p2p_fleet *fleet, p2p_format format, bool verbose);
/* Writes the files of docs/fleet.md, replacing those of an earlier fleet. P2P_ERR_USAGE if `dir`
 * holds a run. */
p2p_status p2p_fleet_save(const p2p_fleet *fleet, const char *dir);
/* Whether `dir` is where a fleet was saved. */
bool p2p_fleet_is_saved_in(const char *dir);

#endif
