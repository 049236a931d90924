/* Where a row's ends are, in terms that hold in every run of a kind of machine. */
#ifndef P2P_COMPARE_PLACES_H
#define P2P_COMPARE_PLACES_H

#include "model/record.h"

/* Sorts by host and PCI address, which outlast the numbering of one job. */
void p2p_sort_by_position(const p2p_gpu **gpus, size_t count);
/* Whether a NUMA node is the nearest to `other_end`; false if that is not a GPU. */
bool p2p_node_is_nearest(const p2p_machine *machine, int node, p2p_endpoint other_end);
/* Whether the path leads through the PCIe tree. */
bool p2p_path_takes_pcie(p2p_path path);
/* Between a row's two GPUs, where that bears on its speed. */
p2p_distance p2p_row_distance(const p2p_machine *machine, const p2p_row *row);

#endif
