/* Findings that name a port, a node or a switch. */
#ifndef P2P_VERDICT_NETWORK_CAUSES_H
#define P2P_VERDICT_NETWORK_CAUSES_H

#include "verdict/rule.h"

/* The subject of a finding that names no host. */
#define P2P_SUBJECT_NETWORK "network"

/* Adds a finding of the running rule for each part of the network that accounts for transfers with
 * this status. */
void p2p_report_network_failures(const p2p_analysis *analysis, p2p_findings *findings,
                                 p2p_row_status status);

#endif
