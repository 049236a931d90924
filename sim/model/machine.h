/* A machine file as plain data. docs/simulated-machines.md describes the format. */
#ifndef SIM_MODEL_MACHINE_H
#define SIM_MODEL_MACHINE_H

#include "model/util.h"
#include "sim/rules/backend.h"

#define SIM_MAX_MACHINE_BYTES 65536
#define SIM_MAX_GPUS 256 /* over all nodes */
#define SIM_MAX_NVLINKS 18
#define SIM_MAX_SOCKETS 8

/* The kinds of route that a file gives rates for. */
typedef enum sim_tier {
    SIM_TIER_LOCAL,
    SIM_TIER_HOST,
    SIM_TIER_PAGEABLE,
    SIM_TIER_STAGED,
    SIM_TIER_NVLINK, /* over all of a GPU's links; a pair with fewer gets its share */
    SIM_TIER_SAME_SWITCH,
    SIM_TIER_SAME_SOCKET,
    SIM_TIER_CROSS_SOCKET,
    SIM_TIER_COUNT
} sim_tier;

/* What one transfer reaches on an idle machine. */
typedef struct sim_rates {
    double push, pull;             /* GB/s, by copy engine */
    double write, read;            /* GB/s, by kernel */
    double copy_both, kernel_both; /* GB/s, the sum of both directions at once */
    double atomics;                /* Gop/s */
    double latency, copy_latency;  /* ns */
} sim_rates;

typedef struct sim_machine {
    char gpu[64], cpu[64];
    int nodes;   /* all alike; the rest describes one */
    bool clique; /* NVLink joins the nodes */
    int gpus, compute_capability, sms, memory_mib, l2_mib;
    double memory_gbs;
    int sockets, cores; /* cores in each socket */
    int gpus_per_switch, pcie_gen;
    int nvlink_version, nvlinks;
    bool nvswitch, c2c, ecc;
    bool virtualized;    /* NVML says so, and the PCIe bridges are emulated */
    bool shows_topology; /* although it is virtualized, NVML and sysfs show NVLink and NUMA */
    int bar1_mib;
    int pair_links[SIM_MAX_DEVICES][SIM_MAX_DEVICES]; /* direct NVLinks */
    int group[SIM_MAX_DEVICES]; /* PCIe peer access joins GPUs of one group; 0 is none */
    double socket_memory_gbs, socket_link_gbs;
    double root_complex_gbs; /* all peer traffic through one socket's root complex; 0: no limit */
    double nic_gbs;          /* the line rate of each GPU's network port; 0 if there are none */
    int nodes_per_leaf;
    double leaf_uplink_gbs; /* all uplinks of one leaf switch, each way */
    double jitter, swing;
    sim_rates rates[SIM_TIER_COUNT];
} sim_machine;

static inline bool sim_machine_hides_topology(const sim_machine *machine)
{
    return machine->virtualized && !machine->shows_topology;
}

/* GPUs register with the fabric manager from Hopper on. */
static inline bool sim_machine_has_fabric(const sim_machine *machine)
{
    return machine->nvswitch && machine->compute_capability >= 90;
}

/* The text need not end in a NUL. A failure's message names the line. */
p2p_status sim_machine_parse(const char *text, size_t bytes, sim_machine *machine);
/* A built-in machine by its name, or else a file by its path. */
p2p_status sim_machine_load(const char *name, sim_machine *machine);

/* sim/machines/, compiled in by the build; the list ends with a NULL name. */
typedef struct sim_builtin {
    const char *name, *text;
} sim_builtin;
extern const sim_builtin sim_builtins[];

#endif
