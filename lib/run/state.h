/* The runner from the inside. */
#ifndef P2P_RUN_STATE_H
#define P2P_RUN_STATE_H

#include "dist/exchange.h"
#include "kernels/kernels.h"
#include "plan/plan.h"
#include "probe/cuda.h"
#include "run/runner.h"

#define P2P_US INT64_C(1000)
#define P2P_MS INT64_C(1000000)
#define P2P_SECOND INT64_C(1000000000)

/* What a flow queues for one sample, with an event after each part. Only TIMED is timed. PROBE
 * and TAIL exist where flows must overlap: their events show when the flow began and ended. */
typedef enum p2p_phase {
    P2P_PROBE,
    P2P_LEAD,
    P2P_TIMED,
    P2P_TAIL,
    P2P_PHASE_COUNT
} p2p_phase;

typedef struct p2p_stream_slot {
    cudaStream_t stream;
    cudaEvent_t after[P2P_PHASE_COUNT];
    cudaEvent_t waiting; /* it has reached the end of a part, and waits for the other lanes */
} p2p_stream_slot;

/* What kernels report in a GPU's memory, and its copy on the host. */
typedef struct p2p_reports {
    p2p_verify_counts tallies[2 * P2P_MAX_FAN];
    p2p_trace trace;
} p2p_reports;

typedef struct p2p_pinned {
    p2p_gate gate;
    p2p_reports reports;
} p2p_pinned;

/* One of this process's GPUs. Filling, the gate and verifying use lane 0. */
typedef struct p2p_gpu_context {
    int device; /* the CUDA ordinal; P2P_NONE if the GPU is not ours */
    int lane_count;
    p2p_stream_slot lanes[P2P_MAX_STREAMS];
    cudaEvent_t origin, fence;
    p2p_reports *reports;
    p2p_pinned *pinned;
    p2p_gate *gate;  /* as kernels see pinned->gate */
    int64_t read_ns; /* when its link was last read under load */

    /* Of the current sample. */
    bool involved, executes, traces;
    int tallies_used;
    int64_t origin_ns; /* when the origin event was queued, if there is no gate to align them */
} p2p_gpu_context;

/* What keeps a host buffer from being used. */
typedef struct p2p_host_flaws {
    cudaError_t pinning;
    bool misplaced; /* some of its pages are not on the node that the plan names */
} p2p_host_flaws;

typedef struct p2p_memory {
    char *host;   /* as the CPU sees it; NULL for device memory */
    char *device; /* as GPUs see it; NULL for pageable memory and for what is not mapped here */
    bool pinned;
    p2p_host_flaws flaws;
    p2p_vmm vmm;       /* of a shared buffer or a team's */
    p2p_vmm multicast; /* the team's object, with its first buffer */
} p2p_memory;

/* What one flow did in one sample. A process leaves at 0 what it does not know. */
typedef struct p2p_flow_result {
    int64_t after_ns[P2P_PHASE_COUNT]; /* on a clock that the flows of a job share */
    p2p_verify_counts seen;            /* by the flow's own kernels */
    p2p_verify_counts kept;            /* by the destination's owner afterwards */
    uint64_t to_see, to_keep;          /* how many bytes those two should have compared */
    uint64_t added;                    /* atomic adds to each word */
    uint64_t expired, blocked, hung;
    uint64_t executor_hung, peer_hung; /* while filling or checking its own memory */
    uint64_t poisoned; /* how many flows of its process met a lasting error, if this one did */
    double traced_ns;  /* the mean of single operations */
    double percentile_ns[P2P_PERCENTILE_COUNT];
} p2p_flow_result;

typedef struct p2p_amount {
    size_t bytes;
    unsigned count;
} p2p_amount;

/* One flow in the current sample. */
typedef struct p2p_work {
    const p2p_flow *flow;
    const p2p_job *job;
    struct p2p_work *partner; /* the other flow of a duplex or a ping-pong; a receiver's source */
    p2p_flow_result *outcome;
    p2p_amount amounts[P2P_PHASE_COUNT];
    p2p_span src, dst;
    bool verifies; /* its destination is poisoned before, and compared after */
    bool under_way;
    int seen_tally, kept_tally;
} p2p_work;

typedef struct p2p_job_state {
    int visits;    /* whatever came of them */
    int samples;   /* in the current step */
    int misses;    /* samples thrown away in a row */
    bool in_step;  /* its copies take turns on an engine, so they share one window */
    bool ended;    /* nothing more can come of it */
    double margin; /* how much longer than the timed parts its tails are */
    int64_t last_ns, cost_ns;
} p2p_job_state;

typedef struct p2p_row_state {
    double total;        /* of the current sample's flows */
    double interval_sum; /* of a soak's current interval */
    int interval_count;
    int traces;
    p2p_remark remark; /* on its latest sample */
} p2p_row_state;

struct p2p_runner {
    p2p_set *set;
    p2p_group *group;
    const p2p_settings *settings;
    p2p_observer observer;
    p2p_run *run;
    p2p_plan plan;
    uint64_t key;

    p2p_gpu_context *gpus; /* by slot */
    p2p_memory *memory;    /* by buffer */
    double *op_ns;         /* by flow: how long one operation took last time */
    p2p_job_state *jobs;   /* by job */
    p2p_row_state *rows;   /* by row */
    unsigned char *access; /* by accessor and peer; see peers.c */
    p2p_work *work;        /* the current sample */
    p2p_flow_result *outcomes;
    size_t work_count;

    uint32_t ticket;
    int expiries; /* gates that expired in a row */
    bool has_resources, ungated, wedged, rechecking, out_of_time;
    int64_t started_ns;
    int64_t now_ns;    /* since started_ns, as of the last p2p_agree() */
    int64_t agreed_ns; /* when that call ended, by this process's clock */
    int64_t deadline_ns;
    int64_t alive_ns; /* when a wait last gave the observer a sign of life */
};

/* runner.c */

/* Every process learns whether any has failed or was interrupted, and all take one time. */
p2p_status p2p_agree(p2p_runner *runner, p2p_status status);
/* The same, and each learns what the others know of the current sample's flows. */
p2p_status p2p_agree_on_outcomes(p2p_runner *runner, p2p_status status);
/* One of this process's GPUs, or P2P_NONE if it has none. */
int p2p_any_device(const p2p_runner *runner);
p2p_status p2p_report_progress(p2p_runner *runner, const char *doing, double share);
/* Takes a step, and then gives the calling thread its context back. */
p2p_status p2p_in_own_context(p2p_runner *runner, p2p_status (*step)(p2p_runner *));
/* "write gpu2->gpu5" */
p2p_phrase p2p_flow_label(const p2p_runner *runner, const p2p_flow *flow);

static inline bool p2p_is_ours(const p2p_runner *runner, int slot)
{
    return runner->gpus[slot].device != P2P_NONE;
}

static inline p2p_job_state *p2p_state_of(const p2p_runner *runner, const p2p_job *job)
{
    return &runner->jobs[job - runner->plan.jobs];
}

/* resources.c: streams, events and buffers, made once. */
p2p_status p2p_resources_open(p2p_runner *runner);
/* Collective: ends the jobs whose host buffers have flaws. */
p2p_status p2p_resources_vet(p2p_runner *runner);
void p2p_resources_close(p2p_runner *runner);
/* The pattern that a host source holds throughout the run. */
uint64_t p2p_buffer_key(const p2p_runner *runner, int buffer);

/* shared.c: the buffers that other processes map. */

/* Collective: makes them and the teams, and passes their handles. */
p2p_status p2p_shared_open(p2p_runner *runner);
/* Unmaps all that belong to other processes. */
p2p_status p2p_shared_unmap(p2p_runner *runner);
/* Maps them again, for each of our GPUs that wants the owner's memory. */
p2p_status p2p_shared_map(p2p_runner *runner,
                          bool (*is_wanted)(const p2p_runner *runner, int accessor, int peer));
/* A p2p_member_work, for any one member. */
p2p_status p2p_shared_close(int device, void *argument);

/* teams.c: multicast objects. A team that cannot be formed ends only its own jobs. */
p2p_status p2p_teams_open(p2p_runner *runner, p2p_exchange *exchange);
void p2p_teams_close(p2p_runner *runner);

/* peers.c */

/* Gives the jobs of one stage the peer access that they need, and takes away what they must not
 * have. Jobs for which the driver refuses that end as invalid. */
p2p_status p2p_peers_enter(p2p_runner *runner, const p2p_job *stage_of);
void p2p_peers_restore(p2p_runner *runner);

/* operations.c */

typedef struct p2p_operation {
    /* With the executor current, queues one operation, or all of `amount` if `one_launch`. */
    cudaError_t (*enqueue)(const p2p_runner *runner, p2p_work *work, p2p_amount amount);
    bool traced;     /* one kernel makes all operations, and times each */
    bool one_launch; /* the count costs no room in the queue */
    bool updates;    /* its destination starts as the pattern, not as poison */
} p2p_operation;
const p2p_operation *p2p_operation_of(const p2p_flow *flow);

/* sizing.c: how much work a sample gets, and whether its flows overlapped. */
size_t p2p_sample_bytes(const p2p_runner *runner, const p2p_work *work);
/* Notes how long one whole operation took, for the samples to come. */
void p2p_learn_pace(p2p_runner *runner, const p2p_flow *flow, double op_ns);
void p2p_size_job(const p2p_runner *runner, p2p_work *work);
bool p2p_job_overlapped(const p2p_work *work);

/* sample.c: the timing loop. */

/* Runs each flow once, alone and tiny, so that one which hangs or poisons the process is known. */
p2p_status p2p_smoke_test(p2p_runner *runner, const int *jobs, int count);
/* Takes one sample of these jobs at once, and leaves it in runner->work. */
p2p_status p2p_take_sample(p2p_runner *runner, const int *jobs, int count);

/* data.c: what a sample does before and after the timed span. */
void p2p_lay_out(p2p_runner *runner, const int *jobs, int count, bool contact);
p2p_status p2p_prepare_data(p2p_runner *runner);
p2p_status p2p_verify_data(p2p_runner *runner);
/* Once the verification has ended on the GPUs, fills in the tallies and traces of the outcomes. */
void p2p_collect_reports(p2p_runner *runner);

/* figures.c: from outcomes to rows. */
p2p_status p2p_record_sample(p2p_runner *runner);
/* Marks the flows that hung or poisoned the process. */
void p2p_record_breakdown(p2p_runner *runner);
void p2p_end_job(p2p_runner *runner, const p2p_job *job, p2p_row_status status, const char *reason);
p2p_status p2p_add_sample(p2p_runner *runner, int index, double value);
p2p_status p2p_summarise_row(p2p_row *row);

/* schedule.c: contact and calibration on a job's first visit, then one sample. */
p2p_status p2p_visit(p2p_runner *runner, const int *jobs, int count);
size_t p2p_rounds_before_soak(const p2p_plan *plan);
/* The end of the rounds that share a stage with rounds[first]. */
size_t p2p_stage_end(const p2p_plan *plan, const p2p_round *rounds, size_t count, size_t first);

#endif
