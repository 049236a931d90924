/* Slurm's topology.conf, which says under which leaf switch each node is. */
#ifndef P2P_FLEET_SWITCHES_H
#define P2P_FLEET_SWITCHES_H

#include "model/machine.h"

/* Sets the `leaf` of each of the machine's hosts that the file names. It is P2P_ERR_INPUT if the
 * file cannot be understood or has no leaf, so a machine without hosts serves to check it. */
p2p_status p2p_switches_apply(const char *path, p2p_machine *machine);

#endif
