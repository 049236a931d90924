/* NVML, the driver's monitoring library. It may be missing from the machine, and
 * may refuse any query: whatever it does not answer is left as it was. */
#ifndef P2P_PROBE_MONITOR_H
#define P2P_PROBE_MONITOR_H

#include "model/machine.h"
#include "probe/nvml_api.h"
#include "probe/pci.h"

typedef struct p2p_monitor {
    p2p_nvml *nvml;
    char driver[32];
    p2p_machine seen;       /* its GPUs, in NVML's order, each hidden or lost */
    p2p_monitored *details; /* one for each of them */
} p2p_monitor;

/* Lists and describes the GPUs: none without NVML. It fails only for lack of memory. */
p2p_status p2p_monitor_open(p2p_monitor *monitor);
/* Without persistence mode, opening NVML is what makes the GPUs join the fabric, which takes a
 * while. Once CUDA has started, this looks again at those that had not. */
void p2p_monitor_reread_fabric(p2p_monitor *monitor);
void p2p_monitor_close(p2p_monitor *monitor);

/* Below, `gpu` and `peer` may be NULL, for a GPU that NVML does not list. */

int p2p_monitor_temperature(const p2p_monitored *gpu);
int p2p_monitor_utilization(const p2p_monitored *gpu);
int64_t p2p_monitor_throttle(const p2p_monitored *gpu);
int p2p_monitor_sm_mhz(const p2p_monitored *gpu);
p2p_pcie_link p2p_monitor_pcie_link(const p2p_monitored *gpu);
/* Compute processes, this one included if it has a context there. */
int p2p_monitor_processes(const p2p_monitored *gpu);
/* Why the GPU is lost, or NULL. */
const char *p2p_monitor_why_lost(const p2p_monitored *gpu);
/* Whether NVLink joins the two: 1, 0 or P2P_UNKNOWN. */
int p2p_monitor_joined_by_nvlink(const p2p_monitored *gpu, const p2p_monitored *peer);
/* Why the driver refuses peer access, or NULL. */
const char *p2p_monitor_why_no_access(const p2p_monitored *gpu, const p2p_monitored *peer);

#endif
