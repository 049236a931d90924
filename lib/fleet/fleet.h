/* Many runs, judged against each other. Each run is added once, after its own judgement, and only
 * a summary of it is kept: 20 bytes for each row. Start from a zeroed fleet. */
#ifndef P2P_FLEET_FLEET_H
#define P2P_FLEET_FLEET_H

#include "compare/low_samples.h"
#include "compare/times.h"
#include "fleet/hosts.h"
#include "verdict/ranking.h"

/* One test over one kind of path: what nodes are compared by. */
typedef struct p2p_fleet_figure {
    const p2p_test *test;
    const char *path; /* a path's name, or "host" */
    bool via_host;    /* or over the network: other traffic may slow it */
    double median;    /* of the nodes' values */
    size_t *columns;
    size_t column_count;
} p2p_fleet_figure;

/* A measurement in terms that hold in every run of a host. */
typedef struct p2p_fleet_measurement {
    int16_t test, src, dst; /* a GPU by its place in PCI order; below 0 for any other end */
    bool soak, small;
} p2p_fleet_measurement;

/* One row that the nodes of a group have in common. */
typedef struct p2p_fleet_column {
    size_t figure;
    int src, dst; /* among a node's `gpus`; P2P_UNKNOWN for an end that is not a GPU */
    p2p_path path;
    p2p_distance distance;
    p2p_variability variability;
    p2p_fleet_measurement measurement; /* its `src` and `dst` only where those are no GPUs */
    bool involves_all;                 /* any GPU may slow it */
    float hosts;                       /* how many have it, of those that lack no links */
    /* Of the nodes that passed their own check; NAN if none of them has it. */
    float reference;     /* what a healthy node reaches */
    float reference_p10; /* of the samples' 10th percentiles: the upper quartile, or the median */
    float best;
    float spread; /* the nodes' robust standard deviation, as a share; 0 if it does not count */
} p2p_fleet_column;

/* Nodes with the same GPUs and CPU, measured by the same tool. */
typedef struct p2p_fleet_group {
    char name[400];
    char model[96], cpu[96];
    bool one_model; /* its GPUs are known to be of that one model */
    p2p_source source;
    int gpus_installed; /* the most that any of its nodes has */
    int gpus_used;
    size_t node_count, host_count; /* a host may have several runs, each of which is a node */
    p2p_fleet_figure *figures;
    size_t figure_count;
    p2p_fleet_column *columns;
    size_t column_count;
    void *column_tree; /* finds a row's column */
} p2p_fleet_group;

typedef struct p2p_fleet_links {
    int pcie_gen, pcie_width, nvlinks;
    int port_gbps;           /* the line rate of its network port */
    int peers, nvlink_peers; /* the GPUs in use that it can access, and those over NVLink */
} p2p_fleet_links;

typedef struct p2p_fleet_gpu {
    char *name, *identity; /* as the findings of its own run have them */
    bool failed;           /* such a finding fails it */
    int place;             /* in PCI order, among all GPUs of the run */
    p2p_fleet_links link;
} p2p_fleet_gpu;

/* Which GPUs of its hosts a run used, and how they are placed. */
typedef struct p2p_fleet_layout {
    uint64_t positions; /* a hash of which are used, in PCI order; 0 if all are */
    uint64_t distances; /* a hash of their PCIe distances; of few GPUs, their addresses too */
    bool nvlinks_leave; /* some lead to GPUs that the run did not use or see */
} p2p_fleet_layout;

/* A node's row in one column. */
typedef struct p2p_fleet_result {
    float value;
    p2p_sample_summary samples;
} p2p_fleet_result;

/* What a node reaches in one figure; NAN if it has none. */
typedef struct p2p_node_figure {
    float value, sample_median; /* each the median over its links */
    float share;                /* the same of the value over the column's reference */
    float worst_share;
    size_t worst_column;
} p2p_node_figure;

/* The network port of one GPU. */
typedef struct p2p_fleet_port {
    p2p_label host, gpu;
    char name[P2P_PORT_NAME];
    p2p_port_state state;
    float gbs; /* its line rate */
    float value,
        share;    /* its best rate to another node, and that over the median of its run's; or NAN */
    int severity; /* of the first finding that names it, or P2P_UNKNOWN */
} p2p_fleet_port;

/* What became of a host since its previous run. */
typedef enum p2p_progress {
    P2P_PROGRESS_NONE,
    P2P_PROGRESS_NEW,
    P2P_PROGRESS_STILL_BAD,
    P2P_PROGRESS_FIXED
} p2p_progress;
extern const char *const p2p_progress_names[];

typedef struct p2p_fleet_node {
    char *host;             /* a host list, if the run spans several */
    char *dir;              /* NULL for a host that never reported */
    p2p_hosts hosts;        /* all that the run covers */
    p2p_hosts faulty_hosts; /* those that the findings behind its verdict concern */
    int group;              /* P2P_UNKNOWN without a readable run */
    p2p_run_time time;
    char driver[32];
    int gpus_installed;
    p2p_fleet_gpu *gpus; /* those that it used, in PCI order */
    size_t gpu_count;
    p2p_fleet_port *ports;
    size_t port_count;
    p2p_fleet_layout layout;
    p2p_fleet_result *results; /* by column; NAN, or past the end, where it has none */
    size_t result_count;
    bool barely_sampled; /* some of them are */
    bool fail_on_warn;
    bool other_driver, lacks_links; /* compared with its group */

    p2p_verdict verdict; /* that of its own run, until the fleet is judged */
    char summary[400];
    p2p_finding *findings; /* the failures and warnings of its run, and those of the fleet */
    size_t finding_count;
    p2p_node_figure *figures; /* by figure */
    double score;             /* its lowest share of what similar nodes reach; NAN if it has none */
    int rank;                 /* within its group; 1 is the best */

    /* With `latest`. */
    bool superseded; /* its host has a newer run */
    size_t gpus_wanted;
    p2p_fleet_measurement *measured, *faulty; /* all that it has a result of; those that were bad */
    size_t measured_count, faulty_count;
    p2p_progress progress;
    const char *previous_dir; /* of the failed run that `progress` refers to, or NULL */
    char previous_summary[400];
} p2p_fleet_node;

typedef struct p2p_fleet {
    p2p_fleet_group *groups;
    size_t group_count;
    p2p_fleet_node *nodes; /* once judged, the worst first */
    size_t node_count;
    size_t superseded_count; /* once judged, these follow the others */
    bool latest;             /* set by the caller: only the newest run of each host counts */
    p2p_verdict verdict;
    char summary[400];
    /* As Slurm takes them: the hosts that failed or have no readable run, and all those that could
     * not be judged. */
    char *bad_hosts, *retest_hosts;
} p2p_fleet;

/* The run must have been judged without --fail-on: a node with a warning is still a reference for
 * the others. The fleet obeys that fact of the run itself, at the end. */
p2p_status p2p_fleet_add_run(p2p_fleet *fleet, const p2p_run *judged, const char *dir);
p2p_status p2p_fleet_add_unreadable(p2p_fleet *fleet, const char *dir, const char *why);
/* Call it once, after the last run. It adds a node for each `expected` host that no run covers, and
 * shortens the names in that list. */
p2p_status p2p_fleet_judge(p2p_fleet *fleet, p2p_hosts *expected);
void p2p_fleet_free(p2p_fleet *fleet);

/* What its figures are; if any is simulated, that. */
p2p_source p2p_fleet_source(const p2p_fleet *fleet);
/* Of a judged fleet: "run" if some host counts several times, and else "node". */
const char *p2p_fleet_noun(const p2p_fleet *fleet);
/* A node's summary without the verdict in front. */
const char *p2p_fleet_reason(const char *summary);
/* Adds those of a node's hosts that a finding concerns to a list. */
p2p_status p2p_fleet_hosts_of(const p2p_fleet_node *node, const p2p_finding *finding,
                              p2p_hosts *hosts);

#endif
