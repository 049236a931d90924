/* The tools whose output can be imported. */
#ifndef P2P_IMPORT_TOOLS_H
#define P2P_IMPORT_TOOLS_H

#include "import/parsed.h"

/* In the order in which a line is offered to them. */
extern const p2p_tool *const p2p_tools[];
extern const size_t p2p_tool_count;

extern const p2p_tool p2p_tool_topo; /* the one that --topo takes */

#endif
