/* The working state of one judgement, and its steps in the order in which judge.c takes them.
 * Nothing outside lib/verdict includes this. docs/findings.md explains the rules. */
#ifndef P2P_VERDICT_INQUIRY_H
#define P2P_VERDICT_INQUIRY_H

#include "verdict/kinds.h"
#include "verdict/product.h"

typedef enum p2p_grade {
    P2P_GRADE_FINE,
    P2P_GRADE_DOUBTFUL,
    P2P_GRADE_BAD
} p2p_grade;

/* What the judge makes of one GPU. */
typedef struct p2p_gpu_view {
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
} p2p_gpu_view;

/* How direct traffic goes between two GPUs: as the run says, or else as its figures show. */
typedef struct p2p_route {
    p2p_path path;
    int nvlinks;
    bool inferred;    /* `nvlinks` follows from the figures */
    float best_gbs;   /* of any direct transfer, either way */
    float staged_gbs; /* of a copy with peer access off, this way */
} p2p_route;

/* The classes of route that have their own expectations. */
typedef enum p2p_route_class {
    P2P_ROUTE_NONE, /* the row's speed is not judged */
    P2P_ROUTE_LOCAL,
    P2P_ROUTE_HOST_PCIE,
    P2P_ROUTE_HOST_C2C,
    P2P_ROUTE_STAGED, /* from here on, between two GPUs */
    P2P_ROUTE_DETOUR, /* staged, although the pair may have peer access */
    P2P_ROUTE_UNKNOWN,
    P2P_ROUTE_NVLINK,
    P2P_ROUTE_PCIE, /* at an unknown distance */
    P2P_ROUTE_PCIE_SOCKETS,
    P2P_ROUTE_PCIE_ROOT,
    P2P_ROUTE_PCIE_SWITCH,
    P2P_ROUTE_COUNT
} p2p_route_class;

/* What a figure fell short of. */
typedef enum p2p_basis {
    P2P_BASIS_LINK,
    P2P_BASIS_FULL_LINK,
    P2P_BASIS_LIKE,
    P2P_BASIS_REVERSE,
    P2P_BASIS_FARTHER,
    P2P_BASIS_STAGED,
    P2P_BASIS_UNSTEADY, /* from here on, not a plain lack of speed */
    P2P_BASIS_LATENCY,
    P2P_BASIS_LOAD
} p2p_basis;

/* A smaller transfer shows its start-up cost more than its link. */
#define P2P_SMALLEST_JUDGED_BYTES P2P_MIB

/* What the judge makes of one row. */
typedef struct p2p_row_view {
    p2p_row *row;
    int src, dst; /* slots; P2P_UNKNOWN for an end that is not a GPU */
    unsigned scope;
    p2p_route_class lane;
    bool far;           /* its host memory is not, or may not be, the nearest */
    double nominal_gbs; /* NAN if unknown */
    double alone_gbs;   /* what it should reach with the link to itself; NAN if unknown */
    double like_bad, like_doubtful; /* shares of what like rows reach; 0 to not compare */
    double gpu_bad, gpu_doubtful;   /* the same, if all such rows of a GPU fall short */
    double reverse_bad;             /* the same, of the other direction */

    p2p_grade grade;
    p2p_basis basis;
    double measured, reference; /* the two figures behind the grade */
    bool explained;             /* a cause that was found accounts for its grade */
} p2p_row_view;

typedef struct p2p_inquiry {
    p2p_run *run;
    const p2p_machine *machine;
    int gpu_count;
    p2p_gpu_view *gpus;
    int islands[P2P_MAX_GPUS]; /* by host; see p2p_machine_islands() */
    p2p_route *routes;
    p2p_row_view *rows;
    size_t row_count;
    p2p_status status; /* the first failure; later steps go on harmlessly */
    p2p_finding spare; /* takes a finding for which there was no memory */
} p2p_inquiry;

/* Whether a row runs to or from that GPU, or either way between that pair. */
bool p2p_view_covered(p2p_component part, const p2p_row_view *view);

p2p_status p2p_inquiry_open(p2p_inquiry *inquiry, p2p_run *run);
void p2p_inquiry_close(p2p_inquiry *inquiry);
/* Zeroed memory for the caller to free, or NULL with the inquiry's status set. */
void *p2p_inquiry_alloc(p2p_inquiry *inquiry, size_t count, size_t element_bytes);
p2p_route *p2p_route_of(const p2p_inquiry *inquiry, int from, int to);
/* An all-unknown link if the run has no link matrix. */
const p2p_link *p2p_link_of(const p2p_inquiry *inquiry, int accessor, int peer);
/* Two GPUs of one model in one host; a GPU is its own sibling. */
bool p2p_are_siblings(const p2p_inquiry *inquiry, int a, int b);

bool p2p_view_is_measured(const p2p_row_view *view);
/* Whether it moves enough data, with all SMs, for its rate to say something of its link. */
bool p2p_view_shows_rate(const p2p_row_view *view);
bool p2p_view_is_pair(const p2p_row_view *view);
bool p2p_view_maybe_busy(const p2p_inquiry *inquiry, const p2p_row_view *view);
/* Records a shortfall, unless the row has a graver one, or one as grave that tells as much. */
void p2p_view_mark(p2p_row_view *view, p2p_grade grade, p2p_basis basis, double measured,
                   double reference);

/* A figure below these is bad, or doubtful. */
typedef struct p2p_marks {
    double bad, doubtful;
} p2p_marks;

/* Records that the row falls short of `reference`, if `figure` is below one of the marks. */
void p2p_view_grade(p2p_row_view *view, p2p_basis basis, double figure, double reference,
                    p2p_marks marks);

/* Adds a finding with this evidence. The result is never NULL, and lasts until the next call. */
p2p_finding *p2p_add_finding(p2p_inquiry *inquiry, p2p_finding_type kind, p2p_severity severity,
                             p2p_component part, const char *evidence, ...) P2P_PRINTF(5, 6);
/* Adds "; " and a clause to the evidence. */
void p2p_add_evidence(p2p_finding *finding, const char *clause, ...) P2P_PRINTF(2, 3);

/* These fill in the GPU views and the routes. */
void p2p_survey_routes(p2p_inquiry *inquiry);  /* routes.c */
void p2p_survey_nvlinks(p2p_inquiry *inquiry); /* nvlink.c */
void p2p_survey_pcie(p2p_inquiry *inquiry);    /* pcie.c */
/* routes.c: whether two GPUs are under one PCIe switch, as far as that can be trusted. */
bool p2p_share_a_switch(const p2p_inquiry *inquiry, int a, int b);
/* nvlink.c: the nominal rate of the links that this pair should have; NAN if unknown. */
double p2p_nvlink_nominal_gbs(const p2p_inquiry *inquiry, int from, int to);

/* These grade rows. */
void p2p_grade_against_links(p2p_inquiry *inquiry); /* expect.c */
void p2p_grade_against_like(p2p_inquiry *inquiry);  /* like.c */
void p2p_grade_steadiness(p2p_inquiry *inquiry);    /* flaky.c */
void p2p_grade_loads(p2p_inquiry *inquiry);         /* load.c */

/* slow.c: grades a GPU's NVLink rows as bad if most of them are doubtful. */
void p2p_confirm_doubts(p2p_inquiry *inquiry);

/* These report findings. */
void p2p_check_integrity(p2p_inquiry *inquiry);    /* integrity.c */
void p2p_check_completeness(p2p_inquiry *inquiry); /* integrity.c */
void p2p_check_busy(p2p_inquiry *inquiry);         /* slow.c */
void p2p_check_nvlinks(p2p_inquiry *inquiry);      /* nvlink.c */
void p2p_check_pcie(p2p_inquiry *inquiry);         /* pcie.c */
void p2p_check_health(p2p_inquiry *inquiry);       /* health.c */
void p2p_check_access(p2p_inquiry *inquiry);       /* access.c */
void p2p_check_throttling(p2p_inquiry *inquiry);   /* health.c */
void p2p_check_speed(p2p_inquiry *inquiry);        /* slow.c */
void p2p_check_droops(p2p_inquiry *inquiry);       /* health.c */
void p2p_check_limits(p2p_inquiry *inquiry);       /* limits.c */
void p2p_check_blind_spots(p2p_inquiry *inquiry);  /* unchecked.c */

typedef enum p2p_medium {
    P2P_OVER_NVLINK,
    P2P_OVER_PCIE,
    P2P_OVER_ANY
} p2p_medium;

/* slow.c: credits a finding with the graded rows of a part, adds the worst of them to its
 * evidence unless `finding` is NULL, and returns that row's grade. */
p2p_grade p2p_explain_rows(p2p_inquiry *inquiry, p2p_finding *finding, p2p_component part,
                           p2p_medium medium);

/* curves.c */
void p2p_find_curves(p2p_inquiry *inquiry);

#endif
