/* The monitor of a build without nvml.h: it knows nothing. */
#include "probe/monitor.h"

#ifndef P2P_HAVE_NVML

p2p_status p2p_monitor_open(p2p_monitor *monitor)
{
    *monitor = (p2p_monitor){0};
    return P2P_OK;
}

void p2p_monitor_reread_fabric(p2p_monitor *monitor)
{
    (void)monitor;
}

void p2p_monitor_close(p2p_monitor *monitor)
{
    (void)monitor;
}

int p2p_monitor_utilization(const p2p_monitored *gpu)
{
    (void)gpu;
    return P2P_UNKNOWN;
}

int p2p_monitor_temperature(const p2p_monitored *gpu)
{
    (void)gpu;
    return P2P_UNKNOWN;
}

int64_t p2p_monitor_throttle(const p2p_monitored *gpu)
{
    (void)gpu;
    return P2P_UNKNOWN;
}

p2p_counters p2p_monitor_counters(const p2p_monitored *gpu)
{
    (void)gpu;
    return (p2p_counters){P2P_UNKNOWN, P2P_UNKNOWN, P2P_UNKNOWN};
}

p2p_pcie_link p2p_monitor_pcie_link(const p2p_monitored *gpu)
{
    (void)gpu;
    return (p2p_pcie_link){P2P_UNKNOWN, P2P_UNKNOWN};
}

int p2p_monitor_processes(const p2p_monitored *gpu)
{
    (void)gpu;
    return P2P_UNKNOWN;
}

const char *p2p_monitor_why_lost(const p2p_monitored *gpu)
{
    (void)gpu;
    return NULL;
}

int p2p_monitor_joined_by_nvlink(const p2p_monitored *gpu, const p2p_monitored *peer)
{
    (void)gpu;
    (void)peer;
    return P2P_UNKNOWN;
}

const char *p2p_monitor_why_no_access(const p2p_monitored *gpu, const p2p_monitored *peer)
{
    (void)gpu;
    (void)peer;
    return NULL;
}

#endif
