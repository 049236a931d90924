/* From matrices that have their meanings to the machine and the results of a run. */
#ifndef P2P_IMPORT_TO_RUN_H
#define P2P_IMPORT_TO_RUN_H

#include "import/parsed.h"

p2p_status p2p_parsed_build_machine(p2p_parsed *parsed);
p2p_status p2p_parsed_add_rows(p2p_parsed *parsed);

#endif
