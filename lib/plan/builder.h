/* What the planner's files share while a plan is being built. */
#ifndef P2P_PLAN_BUILDER_H
#define P2P_PLAN_BUILDER_H

#include "plan/plan.h"

/* Stages are numbered from 0, which also holds the host and local tests. Staged copies need peer
 * access off. What has never run on real links, and NCCL, come late, so that a fault in them
 * costs few other results. */
enum {
    P2P_STAGE_COLLECTIVE = 1000000,
    P2P_STAGE_STAGED,
    P2P_STAGE_MULTICAST,
    P2P_STAGE_NCCL,
    P2P_STAGE_NETWORK, /* and one more for each further pairing */
    P2P_STAGE_WHOLE_JOB = P2P_STAGE_NETWORK + P2P_PAIRING_COUNT
};

/* One end of a transfer: a GPU's memory, or host memory that the GPU reaches. */
typedef struct p2p_end {
    int gpu;
    int numa_node; /* P2P_NONE for the GPU's own memory */
} p2p_end;

/* One test at one point of its series. */
typedef struct p2p_batch {
    const p2p_test *test;
    unsigned scopes;
    p2p_series series;
    int64_t size; /* 0 lets each path choose */
    int sms;
    bool one_of_each;    /* only the first link of each class, such as NVLink x2 */
    bool below_switches; /* only pairs whose PCIe traffic need not reach the CPU */
    bool only_staged;    /* only pairs whose copies go through the host */
    bool retests;        /* a network pair that has a row already measures that again */
} p2p_batch;

#define P2P_SMALLEST_DEFAULT_SIZE P2P_MIB

/* Powers of two that limit the default sizes where memory is short. */
typedef struct p2p_size_caps {
    int64_t gpus[P2P_MAX_GPUS]; /* by slot: of all the regions of one job */
    int64_t host;               /* of one region */
} p2p_size_caps;

typedef struct p2p_builder {
    const p2p_settings *settings;
    p2p_run *run;
    const p2p_machine *machine;
    p2p_plan *plan;
    int members[P2P_MAX_GPUS]; /* the slots of the GPUs in use, each GPU once */
    int member_count;
    int originals[P2P_MAX_GPUS]; /* by slot: p2p_machine_original(), which searches */
    bool peer_limit;             /* not all pairs can have access at once */
    int last_stage;
    const p2p_size_caps *caps;
    p2p_batch batch;
    int batch_number;
    int64_t *taken; /* the bytes of each buffer that the job being built uses */
    size_t taken_count;
} p2p_builder;

/* What a flow is to do. */
typedef struct p2p_request {
    const p2p_op *op;
    p2p_role role;
    p2p_end src, dst;
    int64_t bytes; /* 0 takes the batch's size, or the default */
    int sharing;   /* how many flows split the link or run opposite, if any do */
    int total_row;
} p2p_request;

/* GPUs that run one operation together, in the order of their ranks. */
typedef struct p2p_ranks {
    const int *slots;
    int count;
} p2p_ranks;

/* With a reason, a pending row becomes one that the hardware does not offer. */
static inline void p2p_skip_row(p2p_row *row, const char *reason)
{
    row->pending = !reason;
    if (reason)
        P2P_TEXT(row->reason, "%s", reason);
}

/* flows.c */

/* Fills in `members`, `originals`, `peer_limit` and `last_stage`. */
void p2p_find_members(p2p_builder *builder);

static inline p2p_end p2p_end_of_gpu(int slot)
{
    return (p2p_end){slot, P2P_NONE};
}
p2p_endpoint p2p_end_endpoint(const p2p_builder *builder, p2p_end end);
/* The node whose memory is nearest a GPU, among those that the job may use. */
int p2p_near_node(const p2p_machine *machine, int slot);
p2p_path p2p_request_path(const p2p_builder *builder, const p2p_request *request);
/* Says why, if the GPU or the code that was compiled for it is too old for the operation. */
bool p2p_cannot_execute(const p2p_gpu *gpu, const p2p_op *op, char *why, size_t size);
/* The size that a path gets when it has the link to itself. */
int64_t p2p_default_size(const p2p_builder *builder, const p2p_request *request);
/* The largest default size that the free memory allows. */
int64_t p2p_size_cap(const p2p_builder *builder, const p2p_request *request);
/* The lowest cap among these GPUs. */
int64_t p2p_ranks_cap(const p2p_builder *builder, const p2p_ranks *ranks);
p2p_status p2p_add_buffer(p2p_builder *builder, p2p_buffer buffer);
/* Takes bytes, for the job being built, from a buffer like `wanted`, which it adds or enlarges. */
p2p_status p2p_take_region(p2p_builder *builder, p2p_buffer wanted, int64_t bytes,
                           p2p_region *region);
/* A row of the batch; NULL if there is no memory for it. */
p2p_row *p2p_add_pending_row(p2p_builder *builder, p2p_endpoint src, p2p_endpoint dst,
                             p2p_path path);
/* Adds a job of these flows, and a row for each that gives a result. Flows that the hardware does
 * not offer get a skipped row; so do their partners, except in a concurrent pattern. */
p2p_status p2p_add_job(p2p_builder *builder, const p2p_request *requests, int count, int stage,
                       int order);

/* ranks.c adds the job that measures a row, with one flow for each rank. */
p2p_status p2p_add_ranks_job(p2p_builder *builder, const p2p_ranks *ranks, int row, int stage);
/* multicast.c gives these GPUs the buffers of one multicast object; it leaves `first` as it is if
 * they cannot have one. */
p2p_status p2p_add_multicast_buffers(p2p_builder *builder, const p2p_ranks *ranks, int64_t bytes,
                                     int *first);

/* Each kind of pattern has a file that adds the jobs of builder->batch. */
p2p_status p2p_plan_collective(p2p_builder *builder); /* at all its sizes */
p2p_status p2p_plan_network(p2p_builder *builder);
p2p_status p2p_plan_pairs(p2p_builder *builder);
p2p_status p2p_plan_concurrent(p2p_builder *builder);
p2p_status p2p_plan_multicast(p2p_builder *builder);
/* all_memory.c adds only its rows. */
p2p_status p2p_add_all_memory_rows(p2p_builder *builder);

/* rounds.c sorts the jobs into rounds. */
p2p_status p2p_plan_rounds(p2p_plan *plan, const p2p_machine *machine, bool serial);

#endif
