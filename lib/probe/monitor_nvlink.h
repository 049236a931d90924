/* A GPU's NVLinks as NVML reports them: which are up, where they lead, and their errors. */
#ifndef P2P_PROBE_MONITOR_NVLINK_H
#define P2P_PROBE_MONITOR_NVLINK_H

#include "model/machine.h"
#include "probe/nvml_api.h"

/* Lists the links with their `before` readings, and fills in the GPU's counts and `before` sums. */
void p2p_monitor_list_nvlinks(p2p_monitored *monitored, p2p_gpu *gpu);
/* Takes the `after` readings and sums. A link that one call finds down stays down in later ones. */
void p2p_monitor_reread_nvlinks(const p2p_monitored *monitored, p2p_gpu *gpu);

#endif
