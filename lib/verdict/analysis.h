/* What the verdict works out from a run before any rule sees it: how each GPU should be wired,
 * and a grade for each row. judge.c fills it in, and rules only read it. */
#ifndef P2P_VERDICT_ANALYSIS_H
#define P2P_VERDICT_ANALYSIS_H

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
    P2P_BASIS_UNSTEADY,
    P2P_BASIS_LATENCY,
    P2P_BASIS_LOAD
} p2p_basis;

typedef struct p2p_graded_row {
    p2p_row *row;
    int src, dst; /* slots; P2P_UNKNOWN for an end that is not a GPU */
    unsigned scope;
    p2p_route_class route_class;
    bool far;           /* its host memory is not, or may not be, the nearest */
    double nominal_gbs; /* NAN if unknown */
    double alone_gbs;   /* what it should reach with the link to itself; NAN if unknown */
    double similar_bad, similar_doubtful; /* shares of what similar links reach; 0 to not compare */
    double gpu_bad, gpu_doubtful;         /* the same, if all such rows of a GPU fall short */
    double reverse_bad;                   /* the same, of the other direction */

    p2p_grade grade;
    p2p_basis basis;
    double measured, reference; /* the two figures behind the grade */
} p2p_graded_row;

typedef struct p2p_analysis {
    p2p_run *run;
    const p2p_machine *machine;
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
bool p2p_is_between_gpus(const p2p_graded_row *graded);
bool p2p_touches_busy_gpu(const p2p_analysis *analysis, const p2p_graded_row *graded);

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

/* Grading. */

/* Records a shortfall, unless the row has a graver one, or one as grave that tells as much. */
void p2p_set_grade(p2p_graded_row *graded, p2p_grade grade, p2p_basis basis, double measured,
                   double reference);
/* Whether the row's headline rate is too low, rather than unsteady or low only under load. */
bool p2p_is_plainly_slow(const p2p_graded_row *graded);

/* A result below these is bad, or doubtful. */
typedef struct p2p_marks {
    double bad, doubtful;
} p2p_marks;

/* Records that the row falls short of `reference`, if `figure` is below one of the marks. */
void p2p_grade_against(p2p_graded_row *graded, p2p_basis basis, double figure, double reference,
                       p2p_marks marks);

#endif
