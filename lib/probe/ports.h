/* RDMA network ports, from /sys/class/infiniband as the kernel's
 * Documentation/ABI/stable/sysfs-class-infiniband describes it. RoCE and EFA are there too. */
#ifndef P2P_PROBE_PORTS_H
#define P2P_PROBE_PORTS_H

#include "model/machine.h"

/* Lists the host's ports with their `before` readings. It fails only for lack of memory. */
p2p_status p2p_ports_list(p2p_host *host);
p2p_port_health p2p_port_read_health(const p2p_port *port);
p2p_port_bytes p2p_port_read_bytes(const p2p_port *port);

#endif
