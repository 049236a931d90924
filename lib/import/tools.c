#include "import/quirks.h"

#include <string.h>

p2p_quirks p2p_run_quirks(const p2p_run *run)
{
    const char *tool = p2p_run_fact(run, P2P_FACT_IMPORT_TOOL);
    p2p_quirks quirks = {1, 1, 1, 1, 0, 0, 0, 0, false};
    if (tool && strcasestr(tool, "p2pBandwidthLatencyTest"))
        quirks = (p2p_quirks){0.8, 0.6, 0.98, 0.955, 300, 0.10, 0.05, 0.015, false};
    quirks.small_buffer = p2p_run_fact(run, "small_buffer") != NULL;
    return quirks;
}
