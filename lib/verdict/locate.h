/* Which components of a machine account for a set of bad results. The verdict, `compare` and the
 * fleet all ask here, so they name the same component for the same evidence. */
#ifndef P2P_VERDICT_LOCATE_H
#define P2P_VERDICT_LOCATE_H

#include "model/machine.h"

/* What a finding is about: a direction between two slots, one slot, or the node. In a run over
 * several hosts it may be one host, which like the node has both fields negative. */
typedef struct p2p_component {
    int from, to;
} p2p_component;
#define P2P_NODE ((p2p_component){P2P_UNKNOWN, P2P_UNKNOWN})
#define P2P_GPU(slot) ((p2p_component){(slot), P2P_UNKNOWN})

#define P2P_HOST(first_slot, last_slot) ((p2p_component){-2 - (first_slot), -2 - (last_slot)})

/* The host of this slot; the node if the machine has only one. */
p2p_component p2p_host_component(const p2p_machine *machine, int slot);
/* The first slot of a host; P2P_UNKNOWN for any other component. */
int p2p_component_host_slot(p2p_component component);
bool p2p_component_equal(p2p_component a, p2p_component b);
/* Whether a transfer runs to or from that GPU or host, or either way between that pair. */
bool p2p_component_covers(p2p_component component, int src, int dst);

/* One result, good or bad. An end that is not a GPU is P2P_UNKNOWN. */
typedef struct p2p_observation {
    int src, dst;
    double weight; /* 0 if it is good; the heaviest bad one serves as the example */
    bool one_way;  /* it tells one direction from the other */
    size_t origin; /* for the caller to find what it stands for */
} p2p_observation;

/* Pairs of GPUs that have the same link type may share a cause, such as a switch. */
typedef struct p2p_wiring {
    int gpu_count;
    unsigned char *link_types;  /* at from * gpu_count + to; 0 is unknown */
    const p2p_machine *machine; /* for its hosts; may be NULL */
} p2p_wiring;
unsigned char p2p_link_type(p2p_path path, p2p_distance distance);

typedef struct p2p_cause {
    p2p_component component;
    int bad_paths, tested_paths; /* those that it accounts for, and all that it could have */
    int bad_observations;
    p2p_observation example;
} p2p_cause;

typedef struct p2p_causes {
    p2p_cause *items; /* wider ones first; the caller frees them */
    size_t count;
} p2p_causes;

/* Finds the fewest components that account for every bad observation that names a GPU. */
p2p_status p2p_locate(const p2p_observation *observations, size_t count, p2p_wiring wiring,
                      p2p_causes *causes);

#endif
