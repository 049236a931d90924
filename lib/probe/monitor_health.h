/* A GPU's own health as NVML reports it; docs/health.md lists the readings. */
#ifndef P2P_PROBE_MONITOR_HEALTH_H
#define P2P_PROBE_MONITOR_HEALTH_H

#include "model/machine.h"
#include "probe/nvml_api.h"

/* Takes the `before` readings and what is read only once, and starts to watch for Xids. */
void p2p_monitor_read_before(p2p_monitored *monitored, p2p_gpu *gpu);
/* Takes again the `before` readings of the fabric and the NVLinks. */
void p2p_monitor_read_fabric(p2p_monitored *monitored, p2p_gpu *gpu);
/* Takes the `after` readings, as often as wanted, and collects the Xids raised so far.
 * `monitored` may be NULL. */
void p2p_monitor_read_after(const p2p_monitored *monitored, p2p_gpu *gpu);
/* Only collects the Xids, which works even for a GPU that has been lost. */
void p2p_monitor_collect_xids(const p2p_monitored *monitored, p2p_gpu *gpu);
void p2p_monitor_stop_watching(p2p_monitored *monitored);

#endif
