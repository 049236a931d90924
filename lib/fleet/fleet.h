/* Many runs, judged against each other. Each run is added once, after its own judgement, and only
 * a summary of it is kept: four bytes for each figure. Start from a zeroed fleet. */
#ifndef P2P_FLEET_FLEET_H
#define P2P_FLEET_FLEET_H

#include "fleet/hosts.h"
#include "verdict/ranking.h"

/* One test over one kind of path: what nodes are compared by. */
typedef struct p2p_fleet_figure {
    const p2p_test *test;
    const char *path; /* a path's name, or "host" */
    bool via_host;
    double median; /* of the nodes' values */
} p2p_fleet_figure;

/* One row that the nodes of a group have in common. */
typedef struct p2p_fleet_column {
    size_t figure;
    int src, dst; /* among a node's `gpus`; P2P_UNKNOWN for an end that is not a GPU */
    p2p_path path;
    p2p_distance distance;
    float reference; /* what a healthy node reaches; NAN if none that has it passed */
    float spread;    /* the nodes' robust standard deviation, as a share; 0 if it does not count */
} p2p_fleet_column;

/* Nodes with the same GPUs and CPU, measured by the same tool. */
typedef struct p2p_fleet_group {
    char name[400];
    char model[96], cpu[96];
    bool one_model; /* its GPUs are known to be of that one model */
    p2p_source source;
    int gpus_installed; /* the most that any of its nodes has */
    size_t node_count;
    p2p_fleet_figure *figures;
    size_t figure_count;
    p2p_fleet_column *columns;
    size_t column_count;
    void *column_tree; /* finds a row's column */
} p2p_fleet_group;

typedef struct p2p_fleet_links {
    int pcie_gen, pcie_width, nvlinks;
    int peers; /* the GPUs in use that it can access */
} p2p_fleet_links;

typedef struct p2p_fleet_gpu {
    char *name, *pci; /* as its own run has them */
    p2p_fleet_links link;
} p2p_fleet_gpu;

typedef struct p2p_node_figure {
    float value, share; /* a node's median of a figure, and that against the group's; or NAN */
} p2p_node_figure;

typedef struct p2p_fleet_node {
    char *host;       /* a host list, if the run spans several */
    char *dir;        /* NULL for a host that never reported */
    p2p_hosts hosts;  /* all that the run covers */
    p2p_hosts blamed; /* those that the findings behind its verdict concern */
    int group;        /* P2P_UNKNOWN without a readable run */
    char driver[32];
    int gpus_installed;
    p2p_fleet_gpu *gpus; /* those that it used, in PCI order */
    size_t gpu_count;
    float *values; /* by column; NAN, or past the end, where it has none */
    size_t value_count;

    p2p_verdict verdict;
    char summary[400];
    p2p_finding *findings; /* the first few of its run, and those of the fleet */
    size_t finding_count;
    p2p_node_figure *figures; /* by figure */
    double score;             /* its lowest share of what similar nodes reach; NAN if it has none */
    int rank;                 /* within its group; 1 is the best */
} p2p_fleet_node;

typedef struct p2p_fleet {
    p2p_fleet_group *groups;
    size_t group_count;
    p2p_fleet_node *nodes; /* once judged, the worst first */
    size_t node_count;
    p2p_verdict verdict;
    char summary[400];
    char *bad_hosts; /* those that did not pass, as Slurm takes them */
} p2p_fleet;

p2p_status p2p_fleet_add_run(p2p_fleet *fleet, const p2p_run *judged, const char *dir);
p2p_status p2p_fleet_add_unreadable(p2p_fleet *fleet, const char *dir, const char *why);
/* Adds a node for each expected host that no run covers. Call it after the last run. */
p2p_status p2p_fleet_add_absent(p2p_fleet *fleet, const p2p_hosts *expected);
/* Call it once, after all of those. */
p2p_status p2p_fleet_judge(p2p_fleet *fleet);
void p2p_fleet_free(p2p_fleet *fleet);

/* For the files of this folder. */

/* What its figures are; if any is simulated, that. */
p2p_source p2p_fleet_source(const p2p_fleet *fleet);
/* Appends a finding about the node as a whole; NULL with the error set. */
p2p_finding *p2p_fleet_add_finding(p2p_fleet_node *node, const p2p_rule *kind,
                                   p2p_severity severity);
/* Narrows a finding's subject to one of the node's `gpus`; a second call makes it a direction. */
void p2p_fleet_name_gpu(p2p_finding *finding, const p2p_fleet_gpu *gpu);
/* Adds the hosts that a finding concerns to the node's `blamed`. */
p2p_status p2p_fleet_blame_hosts(p2p_fleet_node *node, const p2p_finding *finding);
/* Fills in a node's `gpus` and `values`, and gives its group the columns that it lacks. */
p2p_status p2p_fleet_keep_figures(p2p_fleet_group *group, p2p_fleet_node *node, const p2p_run *run);
/* NAN if the node has none in that column. */
double p2p_fleet_value(const p2p_fleet_node *node, size_t column);
/* Fills in each column's reference and spread. It reorders the nodes. */
p2p_status p2p_fleet_set_references(p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count);
/* After that: fills in each node's figures and score, and reports the nodes that are slower than
 * similar nodes. */
p2p_status p2p_fleet_compare_speed(p2p_fleet_group *group, p2p_fleet_node **nodes, size_t count);

#endif
