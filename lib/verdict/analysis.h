/* What the verdict works out from a run before any rule sees it: how each GPU should be wired,
 * and a grade for each row. judge.c fills it in, and rules only read it. */
#ifndef P2P_VERDICT_ANALYSIS_H
#define P2P_VERDICT_ANALYSIS_H

#include "import/quirks.h"
#include "model/record.h"
#include "verdict/locate.h"
#include "verdict/product.h"
#include "verdict/rate_table.h"
#include "verdict/thresholds.h"

typedef enum p2p_grade {
    P2P_GRADE_FINE,
    P2P_GRADE_DOUBTFUL,
    P2P_GRADE_BAD
} p2p_grade;

/* What one GPU has, and what it should have. */
typedef struct p2p_gpu_facts {
    const p2p_product *product; /* NULL if the table lacks it */
    int model;                  /* the first slot with the same name */
    int siblings;               /* GPUs of that model on its host, itself and unused ones too */
    bool repeated;              /* it is an earlier slot's GPU, as another rank uses it */
    bool maybe_busy;

    int nvlinks; /* active: as read, or else as its pairs show */
    int nvlinks_wanted;
    bool on_switch;
    p2p_grade nvlink_grade;

    bool c2c;
    double slot_gbs;    /* nominal, of the PCIe link that it should have */
    double host_gbs;    /* the same, of the narrowest link on the way to the CPU */
    bool pcie_inferred; /* those two follow from the figures */
    p2p_grade slot_grade, hop_grade;
} p2p_gpu_facts;

/* How direct traffic goes between two GPUs: as the run says, or else as its figures show. */
typedef struct p2p_route {
    p2p_path path;
    int nvlinks;
    int nvlinks_down; /* direct links between the two that should be active and are not */
    bool inferred;    /* `nvlinks` follows from the figures */
    float best_gbs;   /* of any direct transfer, either way */
    float staged_gbs; /* of a copy with peer access off, this way */
} p2p_route;

/* What a figure fell short of. */
typedef enum p2p_basis {
    P2P_BASIS_LINK,
    P2P_BASIS_FULL_LINK,
    P2P_BASIS_SIMILAR,
    P2P_BASIS_REVERSE,
    P2P_BASIS_FARTHER,
    P2P_BASIS_STAGED,
    P2P_BASIS_OWN_KERNEL, /* p2pbench's own collective, for one of NCCL */
    P2P_BASIS_UNSTEADY,   /* its own best samples */
    P2P_BASIS_DROOP,      /* the start of its soak */
    P2P_BASIS_LATENCY,
    P2P_BASIS_LOAD /* its share of the links that simultaneous transfers use */
} p2p_basis;

/* Why a healthy machine may be slow in a row. A shortfall of such a row warns, and does not fail
 * until it is deeper than that reason can explain. */
typedef enum p2p_known_limit {
    P2P_LIMITED_BY_NOTHING,
    P2P_LIMITED_BY_HIDDEN_LINK,  /* a hypervisor may hide a narrow link above the GPU */
    P2P_LIMITED_BY_ROOT_COMPLEX, /* a CPU may forward simultaneous peer traffic badly */
    P2P_LIMITED_BY_PCIE_READS,   /* a driver may default to slow peer loads */
    P2P_LIMITED_BY_SHARING,      /* a switch need not share a link evenly */
    P2P_LIMITED_BY_COLD_START    /* an imported tool did not warm up */
} p2p_known_limit;

typedef struct p2p_graded_row {
    p2p_row *row;
    int src, dst; /* slots; P2P_UNKNOWN for an end that is not a GPU */
    unsigned scope;

    /* What it is held to. Rates are NAN if unknown. */
    p2p_route_class route_class;
    bool far; /* its host memory is not, or may not be, the nearest */
    double nominal_gbs;
    double peak_gbs;        /* what it should reach with the link to itself, once it has started */
    double alone_gbs;       /* the same, with the time to start */
    double slack;           /* a factor on all its thresholds */
    double start_ns;        /* the longest that it may take to start */
    double before_soak_gbs; /* in a soak: the same transfer's median before it began, or 0 */
    double lasting_share; /* in a soak with a lasting loss: the share of its start that it missed */
    bool stands_for_test; /* no point of a sweep; or the largest, and the test has no other rows */
    bool shrunk;          /* lack of memory may have made its transfers smaller */
    p2p_known_limit known_limit;
    double known_limit_share; /* of a threshold, down to which that can explain a shortfall */
    double similar_bad, similar_doubtful; /* shares of what similar links reach; 0 to not compare */
    double similar_leeway;                /* see p2p_marks */
    double gpu_bad, gpu_doubtful; /* the same shares, if all such rows of a GPU fall short */
    double reverse_bad;           /* the same, of the other direction */

    /* Only for one of several simultaneous transfers. */
    double sharers;      /* transfers on the busiest link that it crosses; 0 for any other row */
    bool measured_alone; /* another row has the rate of its direction with nothing else running */
    bool loaded;         /* if it is slow, the other transfers may be why */

    /* Only between nodes. */
    bool held_back; /* slower than the best ports, in a way that is no evidence about its own */

    p2p_grade grade;
    p2p_basis basis;
    double measured, reference; /* the two figures behind the grade */
    bool by_known_limit;        /* it is doubtful, and `known_limit` may be why */
    bool undecided;             /* it would fall short if its transfers had their usual size */
    double most_gbs;            /* what its link can carry, if the row claims more; else 0 */
} p2p_graded_row;

typedef struct p2p_analysis {
    p2p_run *run;
    const p2p_machine *machine;
    p2p_quirks tool; /* of the tool that measured an import */
    int gpu_count;
    p2p_gpu_facts *gpus;
    int islands[P2P_MAX_GPUS]; /* by host; see p2p_machine_islands() */
    p2p_route *routes;
    p2p_wiring wiring;
    p2p_graded_row *rows;
    size_t row_count;
    p2p_status status; /* the first failure; later steps go on harmlessly */
} p2p_analysis;

/* Everything is unknown, and every row is fine. */
p2p_status p2p_analysis_open(p2p_analysis *analysis, p2p_run *run);
void p2p_analysis_close(p2p_analysis *analysis);
/* Zeroed memory for the caller to free, or NULL with the status set. */
void *p2p_analysis_alloc(p2p_analysis *analysis, size_t count, size_t element_bytes);

p2p_route *p2p_route_of(const p2p_analysis *analysis, int from, int to);
/* An all-unknown link if the run has no link matrix. */
const p2p_link *p2p_link_of(const p2p_analysis *analysis, int accessor, int peer);
/* Two GPUs of one model in one host; a GPU is its own sibling. */
bool p2p_are_siblings(const p2p_analysis *analysis, int a, int b);
/* Whether two GPUs are under one PCIe switch, as far as that can be trusted. */
bool p2p_share_a_switch(const p2p_analysis *analysis, int a, int b);

bool p2p_row_is_measured(const p2p_row *row);
/* Whether it moves enough data, with all SMs, for its rate to say something of its link. */
bool p2p_row_shows_rate(const p2p_row *row);
/* Whether enough samples stand behind its median for that to be judged. */
bool p2p_row_shows_median(const p2p_row *row);
bool p2p_is_between_gpus(const p2p_graded_row *graded);
/* Whether other work loads the GPU. A process that NVML shows to be idle does not count. */
bool p2p_gpu_is_busy(const p2p_analysis *analysis, int slot);
bool p2p_touches_busy_gpu(const p2p_analysis *analysis, const p2p_graded_row *graded);

/* Numbers the directions between GPUs, to and from the host, and within a GPU. */
size_t p2p_direction_count(const p2p_analysis *analysis);
size_t p2p_direction_index(const p2p_analysis *analysis, const p2p_graded_row *graded);

/* The source, or the destination if the source is no GPU; P2P_UNKNOWN if neither is. */
static inline int p2p_first_gpu(const p2p_graded_row *graded)
{
    return graded->src >= 0 ? graded->src : graded->dst;
}

static inline bool p2p_row_is_on(p2p_component component, const p2p_graded_row *graded)
{
    return p2p_component_covers(component, graded->src, graded->dst);
}

static inline bool p2p_takes_route(const p2p_graded_row *graded, p2p_routes routes)
{
    return routes & 1 << graded->route_class;
}

/* The row as evidence for p2p_locate(); its origin is its number. */
p2p_observation p2p_observe_row(const p2p_analysis *analysis, const p2p_graded_row *graded,
                                double weight);

/* How a row is slow. */
typedef enum p2p_symptom {
    P2P_SYMPTOM_NONE,
    P2P_SYMPTOM_SLOW,     /* all the time */
    P2P_SYMPTOM_AT_TIMES, /* in some of its samples */
    P2P_SYMPTOM_DROOP,    /* later in a soak than at its start */
    P2P_SYMPTOM_LATENCY,
    P2P_SYMPTOM_UNDER_LOAD /* beside other transfers */
} p2p_symptom;
p2p_symptom p2p_symptom_of(const p2p_graded_row *graded);

#endif
