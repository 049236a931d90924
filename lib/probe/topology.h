/* Where GPUs sit among the CPUs, NUMA nodes and PCIe bridges. Lookups are by PCI address, so they
 * work on any topology, this machine's or not. */
#ifndef P2P_PROBE_TOPOLOGY_H
#define P2P_PROBE_TOPOLOGY_H

#include "model/machine.h"
#include "probe/pci.h"

#include <hwloc.h>

#define P2P_MAX_BRIDGES 16

/* An unloaded topology that will hold what the calls below need, and little else. */
p2p_status p2p_topology_init(hwloc_topology_t *topology);

/* Fills in the CPU's name and the NUMA nodes. */
void p2p_topology_describe_host(hwloc_topology_t topology, p2p_host *host);
/* Fills in numa_node, package, cpus and pci_root, and sets `cpus` to where the GPU's thread
 * belongs: its own cores among the `allowed` ones or, if there are none, all of those. */
p2p_status p2p_topology_place(hwloc_topology_t topology, hwloc_const_cpuset_t allowed, p2p_gpu *gpu,
                              hwloc_cpuset_t cpus);
/* The CPUs whose memory comes from a node unless they ask for another; NULL if there are none. */
hwloc_const_cpuset_t p2p_topology_home_cpus(hwloc_topology_t topology, int numa_node);
/* Of two GPUs that have been placed. */
p2p_distance p2p_topology_distance(hwloc_topology_t topology, const p2p_gpu *a, const p2p_gpu *b);

/* Gives the ports of a one-host machine their NUMA nodes, and its placed GPUs their ports. */
p2p_status p2p_topology_place_ports(hwloc_topology_t topology, p2p_machine *machine);

/* The bridges above a GPU: its slot, then each switch's upstream port and the port that it is
 * plugged into. The last is the root port. */
typedef struct p2p_bridges {
    char pci[P2P_MAX_BRIDGES][P2P_PCI_TEXT];
    int count;
} p2p_bridges;
p2p_bridges p2p_topology_bridges(hwloc_topology_t topology, const p2p_gpu *gpu);

/* NVML gives no address for a lost GPU. If the PCI tree has just one NVIDIA GPU that the machine
 * does not account for, and the machine just one GPU without an address, they are the same. */
void p2p_topology_identify_lost(hwloc_topology_t topology, p2p_machine *machine);

#endif
