/* The state of one measurement, and what keeps it equal in all processes of a group. */
#ifndef P2P_RUN_CORE_H
#define P2P_RUN_CORE_H

#include "dist/shared.h"
#include "probe/cuda.h"
#include "run/gpu.h"
#include "run/observer.h"

#define P2P_US INT64_C(1000)
#define P2P_MS INT64_C(1000000)
#define P2P_SECOND INT64_C(1000000000)

typedef enum p2p_sample_mode {
    P2P_MEASURE,
    P2P_WARM_UP, /* gives no figure, but sizes the next */
    P2P_PILOT    /* the same with a small piece, where a whole sample might overrun the budget */
} p2p_sample_mode;

typedef struct p2p_job_state {
    int visits;    /* whole samples, whatever came of them */
    int samples;   /* in the current step */
    int misses;    /* samples thrown away in a row */
    bool lockstep; /* its copies take turns on a copy engine, so they are timed together */
    bool started;  /* it has had its smoke test and its warm-up or pilot */
    p2p_sample_mode mode;
    int algorithm;  /* of a collective that has several */
    bool stalled;   /* in its last sample, a kernel gave up waiting for another */
    bool connected; /* NCCL has run it on its current communicator, so its calls no longer block */
    bool delayed;   /* the untimed work of some sample took far too long */
    bool ended;     /* nothing more can come of it */
    double margin;  /* how much longer than the timed phase its tails are */
    double fastest_ns; /* the shortest time of an operation among its flows; 0 if unknown */
    int64_t last_ns, cost_ns;
} p2p_job_state;

typedef struct p2p_runner {
    p2p_set *set;
    p2p_group *group;
    const p2p_settings *settings;
    p2p_observer observer;
    p2p_run *run;
    p2p_plan plan;
    p2p_shared shared;
    uint64_t key;

    p2p_gpu_context *gpus;                   /* by slot */
    struct p2p_memory *memory;               /* by buffer; see resources.h */
    double *op_ns;                           /* by flow: how long one operation took last time */
    p2p_job_state *jobs;                     /* by job */
    struct p2p_row_state *rows;              /* by row; see rows.h */
    unsigned char *access;                   /* by accessor and peer; see peers.c */
    struct p2p_refusal *refusals;            /* the same; see refusals.h */
    struct p2p_communicators *communicators; /* of the current stage, or NULL */
    p2p_work *work;                          /* the current sample */
    p2p_flow_result *results;
    size_t work_count;
    const p2p_work *queuing; /* the flow whose call into the driver has yet to return, or NULL */

    uint32_t ticket;
    bool has_findings; /* before the recheck: a fault or a warning hangs on it */
    int expiries;      /* gates that expired in a row */
    bool has_resources, ungated, wedged, rechecking, out_of_time, any_refusal;
    int64_t started_ns;
    int64_t now_ns;    /* since started_ns, as of the last p2p_agree() */
    int64_t agreed_ns; /* when that call ended, by this process's clock */
    int64_t deadline_ns;
    int64_t unmapping_ns; /* what giving up peer access may take, at a stage's end or the run's */
    int64_t heartbeat_ns; /* when a wait last called the observer */
} p2p_runner;

/* Collective: every process learns whether any has failed or was interrupted, and the time. */
p2p_status p2p_agree(p2p_runner *runner, p2p_status status);
/* The same, and each learns what the others know of the current sample's flows. */
p2p_status p2p_agree_on_results(p2p_runner *runner, p2p_status status);
p2p_status p2p_notify_progress(p2p_runner *runner, const char *doing, double share);

/* Tells the observer, now and then, that a wait is still going on. */
void p2p_heartbeat(p2p_runner *runner);

static inline bool p2p_is_ours(const p2p_runner *runner, int slot)
{
    return runner->gpus[slot].device != P2P_NONE;
}

static inline p2p_job_state *p2p_state_of(const p2p_runner *runner, const p2p_job *job)
{
    return &runner->jobs[job - runner->plan.jobs];
}

/* How much longer measuring may go on under the budget. */
static inline int64_t p2p_time_left_ns(const p2p_runner *runner)
{
    return runner->deadline_ns - runner->now_ns - runner->unmapping_ns;
}

static inline bool p2p_same_stage(const p2p_job *a, const p2p_job *b)
{
    return a->stage == b->stage && a->soak == b->soak;
}

/* "write gpu2->gpu5" */
static inline p2p_phrase p2p_flow_label(const p2p_runner *runner, const p2p_flow *flow)
{
    return p2p_row_name(&runner->run->machine, &runner->run->rows[flow->row]);
}

#endif
