/* What the rules on network ports share. */
#ifndef P2P_VERDICT_PORT_SURVEY_H
#define P2P_VERDICT_PORT_SURVEY_H

#include "verdict/rule.h"

/* The port of the GPU in this slot, or NULL if it has none or an earlier slot has the same one. */
const p2p_port *p2p_own_port(const p2p_machine *machine, int slot);
/* The same, but also NULL if every GPU that uses the port was left out of the run on purpose. */
const p2p_port *p2p_judged_port(const p2p_machine *machine, int slot);
/* Adds a finding whose subject is the port of the GPU in this slot, as "node05:mlx5_3". */
p2p_finding *p2p_add_port_finding(p2p_findings *findings, p2p_severity severity, int slot,
                                  const char *evidence, ...) P2P_PRINTF(4, 5);

#endif
