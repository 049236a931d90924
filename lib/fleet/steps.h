/* What the files of this folder share. */
#ifndef P2P_FLEET_STEPS_H
#define P2P_FLEET_STEPS_H

#include "fleet/fleet.h"
#include "verdict/rules/between_runs.h"

/* nodes.c. Gives each node its `host`, and adds those that never reported. */
p2p_status p2p_fleet_name_hosts(p2p_fleet *fleet, p2p_hosts *expected);
/* ports.c */
p2p_status p2p_fleet_keep_ports(p2p_fleet_node *node, const p2p_run *run);

/* retests.c */
/* `places` gives each slot's place in PCI order; if it is NULL, GPUs are left as 0. */
p2p_fleet_measurement p2p_fleet_measurement_of(const p2p_machine *machine, const p2p_row *row,
                                               const int *places);
p2p_status p2p_fleet_keep_measurements(p2p_fleet_node *node, const p2p_run *run);
/* Notes that the node failed in this column of its group. */
p2p_status p2p_fleet_note_faulty(p2p_fleet_node *node, const p2p_fleet_column *column);
/* Whether a later run could have shown a failure again: it was judged, used as many GPUs, and took
 * each bad link through a test that had found it bad. */
bool p2p_fleet_retests(const p2p_fleet_node *failed, const p2p_fleet_node *later);

/* latest.c */
/* Sorts by host and time. Marks each run that is not its host's newest, and takes it out of its
 * group's count. */
void p2p_fleet_supersede(p2p_fleet *fleet);
/* Once the nodes are concluded, and still in that order: sets `progress`. */
p2p_status p2p_fleet_find_progress(p2p_fleet *fleet);

/* findings.c */
/* Appends a finding about the node as a whole; NULL with the error set. */
p2p_finding *p2p_fleet_add_finding(p2p_fleet_node *node, const p2p_rule *rule,
                                   p2p_severity severity);
/* Narrows a finding's subject to one of the node's `gpus`; a second call makes it a direction. */
void p2p_fleet_name_gpu(p2p_finding *finding, const p2p_fleet_gpu *gpu);
/* Keeps the failures and warnings of a node's own run, and marks the GPUs that failed. */
p2p_status p2p_fleet_keep_findings(p2p_fleet_node *node, const p2p_run *run);
/* Sets the node's verdict, summary and `faulty_hosts` from all its findings. */
p2p_status p2p_fleet_conclude_node(const p2p_fleet *fleet, p2p_fleet_node *node);

/* columns.c */
/* Fills in a node's `gpus` and `results`, and gives its group the columns that it lacks. */
p2p_status p2p_fleet_keep_figures(p2p_fleet_group *group, p2p_fleet_node *node, const p2p_run *run);
/* All NAN if the node has none in that column. */
p2p_fleet_result p2p_fleet_result_at(const p2p_fleet_node *node, size_t column);
/* Latencies and pageable copies vary too much between healthy nodes to be judged. */
bool p2p_fleet_figure_is_judged(const p2p_fleet_figure *figure);

/* These take the nodes of one group, and may reorder them. They are called in this order. */
/* differences.c: drivers, link state and GPU counts. */
p2p_status p2p_fleet_compare_state(const p2p_fleet *fleet, p2p_fleet_node **nodes, size_t count);
/* references.c: fills in the references of each column. */
p2p_status p2p_fleet_set_references(p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count);
/* scores.c: fills in each node's `figures` and `score`. */
p2p_status p2p_fleet_score(p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count);
/* speed.c: reports the nodes that are slower than similar nodes. */
p2p_status p2p_fleet_compare_speed(const p2p_fleet_group *group, p2p_fleet_node **nodes,
                                   size_t count);
/* coverage.c: reports the nodes that measured less than similar nodes. */
p2p_status p2p_fleet_compare_coverage(const p2p_fleet *fleet, p2p_fleet_node **nodes, size_t count);

#endif
