/* What decides whether rows of different runs can be compared. */
#ifndef P2P_COMPARE_POSITIONS_H
#define P2P_COMPARE_POSITIONS_H

#include "model/row_groups.h"

/* Sorts by host and PCI address, which stay the same from job to job. */
void p2p_sort_by_position(const p2p_gpu **gpus, size_t count);
/* Gives the slots of all of a machine's GPUs in that order. */
void p2p_slots_by_position(const p2p_machine *machine, int slots[P2P_MAX_GPUS]);
/* An end of a row as a number that means the same in every run, however each numbers its GPUs and
 * its memory. `position` is the caller's number for it, if it is a GPU. */
int64_t p2p_place_key(const p2p_machine *machine, p2p_endpoint end, int position,
                      p2p_endpoint other_end);
/* Whether a NUMA node is the nearest to `other_end`; false if that is not a GPU. */
bool p2p_numa_is_nearest(const p2p_machine *machine, int node, p2p_endpoint other_end);
/* Whether the path leads through the PCIe tree. */
bool p2p_path_takes_pcie(p2p_path path);
/* Between a row's two GPUs, where that bears on its speed. */
p2p_distance p2p_row_distance(const p2p_machine *machine, const p2p_row *row);
bool p2p_row_has_figure(const p2p_row *row);
/* Whether its rate depends on every GPU of the run, as a total's or a collective's does. */
bool p2p_row_involves_all(const p2p_row *row);
/* Whether p2pbench took too few samples of it to know its noise. Another tool's own are not
 * recorded. */
bool p2p_row_is_barely_sampled(const p2p_run *run, const p2p_row *row);
/* Whether its transfers are too small for a steady rate. */
bool p2p_row_is_small(const p2p_row *row);
/* Whether a finding's subject is this GPU, or a direction to or from it. */
bool p2p_finding_names(const p2p_finding *finding, const char *gpu);
/* The name of its first host; "" if it does not say. A run that was killed early has no hosts.csv.
 */
const char *p2p_run_host(const p2p_run *run);
/* A fact as a number; NAN if the run lacks it. */
double p2p_run_number(const p2p_run *run, const char *key);

#endif
