/* A plan: the rows of a run, and the transfers that fill them, sorted into rounds.
 *
 * A flow is one transfer in one stream. A job is the flows that must run together to give some
 * rows: one flow, both directions of a pair, or a wave of a concurrent pattern. A round is jobs
 * that may run at the same time because they share nothing. A stage is the rounds that need the
 * same peer mappings. */
#ifndef P2P_PLAN_PLAN_H
#define P2P_PLAN_PLAN_H

#include "model/record.h"
#include "plan/settings.h"

/* Streams that one GPU runs at once: CUDA's default number of hardware queues. */
#define P2P_MAX_STREAMS 8
/* Flows of one job that may touch one GPU. */
#define P2P_MAX_FAN 128
#define P2P_NONE (-1)
/* The reason of a pending row. */
#define P2P_NOT_REACHED "not reached"

typedef enum p2p_buffer_kind {
    P2P_BUFFER_DEVICE,
    P2P_BUFFER_SHARED,      /* device memory that other processes map */
    P2P_BUFFER_MULTICAST,   /* device memory that is bound to a multicast object */
    P2P_BUFFER_HOST_SOURCE, /* only ever read by GPUs, so it is filled once */
    P2P_BUFFER_HOST_SINK
} p2p_buffer_kind;

typedef struct p2p_buffer {
    p2p_buffer_kind kind;
    int gpu;       /* the slot of its owner, or of the GPU whose thread looks after it */
    int numa_node; /* host memory only */
    bool pageable;
    int64_t bytes;
    int first_member; /* of a multicast buffer: the buffer of the group's first member */
} p2p_buffer;

typedef struct p2p_region {
    int buffer; /* or P2P_NONE, if the data starts or ends in a kernel's registers */
    int64_t offset;
} p2p_region;

typedef enum p2p_role {
    P2P_ROLE_MAIN,
    P2P_ROLE_FUSED,   /* moved by the kernel of the job's first flow, and timed with it */
    P2P_ROLE_ECHO,    /* the answering side of a ping-pong */
    P2P_ROLE_MEMBER,  /* a further rank of a collective or a network transfer */
    P2P_ROLE_LOAD,    /* keeps the link busy */
    P2P_ROLE_RECEIVER /* one more GPU whose buffer the multicast of the job's first flow reaches */
} p2p_role;

typedef struct p2p_flow {
    const p2p_op *op;
    p2p_role role;
    p2p_path path;
    int row;         /* the row that it measures, or that is marked corrupt if its data is wrong */
    int total_row;   /* or P2P_NONE */
    int executor;    /* a slot */
    int peer;        /* the slot of the GPU at the other end, or P2P_NONE for local and host */
    int stream_slot; /* which of the executor's streams */
    int sms;         /* 0 for all */
    int64_t bytes;   /* the length of its regions */
    unsigned passes; /* how often one operation goes over them */
    int64_t moved_bytes; /* by one operation */
    bool cached;         /* its regions are so small that its row must say so */
    bool divisible; /* its size is only a default, so a piece will do if the link is very slow */
    bool compared_later; /* its destination is compared in a later sample */
    int64_t
        wake_bytes; /* of a small collective: each region has so many more, from the next 4 KiB */
    p2p_region src, dst;
} p2p_flow;

typedef struct p2p_job {
    int first_flow, flow_count;
    int stage;
    bool overlap; /* its results are valid only if all its flows were running */
    bool ungated; /* queueing these copies may block the host, so no gate kernel holds them */
    bool soak;
    int batch;     /* only jobs of one batch, the same test at the same size, share a round */
    int order;     /* within the batch, an order that packs well */
    int multicast; /* of a collective: the first buffer of its multicast object, or P2P_NONE */
} p2p_job;

typedef struct p2p_round {
    int first_job, job_count;
} p2p_round;

typedef struct p2p_plan {
    p2p_buffer *buffers;
    size_t buffer_count;
    p2p_flow *flows;
    size_t flow_count;
    p2p_job *jobs; /* in the order of their rounds */
    size_t job_count;
    p2p_round *rounds; /* in the order of their stages */
    size_t round_count;
} p2p_plan;

/* P2P_ERR_USAGE for settings that no machine could meet. */
p2p_status p2p_plan_check(const p2p_settings *settings);
/* Plans for run->machine and adds the rows to the run, pending or skipped. Default sizes shrink
 * to fit each GPU's free memory and `host_bytes` (unless unknown), which the run then records.
 * Sizes that the user chose and that do not fit are P2P_ERR_USAGE. */
p2p_status p2p_plan_build(const p2p_settings *settings, int64_t host_bytes, p2p_run *run,
                          p2p_plan *plan);
/* The plan of the rows that await it, which p2p_plan_build() left without jobs: one job of one flow
 * for each, with a buffer of bytes[slot]. `plan` must be empty; free it even on failure. */
p2p_status p2p_plan_all_memory(const p2p_settings *settings, const p2p_run *run,
                               const int64_t *bytes, p2p_plan *plan);
/* The plan that measures each suspect port against ports that passed, whose rows it adds. */
p2p_status p2p_plan_port_retests(const p2p_settings *settings, p2p_run *run, p2p_plan *plan);
/* Whether a row is a network transfer that was slow, wrong or stuck. */
bool p2p_is_network_suspect(const p2p_row *row);
void p2p_plan_free(p2p_plan *plan);

static inline bool p2p_awaits_all_memory(const p2p_row *row)
{
    return row->pending && row->test->pattern->whole_memory;
}

static inline bool p2p_buffer_is_host(const p2p_buffer *buffer)
{
    return buffer->kind == P2P_BUFFER_HOST_SOURCE || buffer->kind == P2P_BUFFER_HOST_SINK;
}

static inline bool p2p_flow_has_figure(const p2p_flow *flow)
{
    return flow->role == P2P_ROLE_MAIN || flow->role == P2P_ROLE_FUSED;
}

#endif
