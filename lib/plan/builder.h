/* What the planner's files share while a plan is being built. */
#ifndef P2P_PLAN_BUILDER_H
#define P2P_PLAN_BUILDER_H

#include "plan/plan.h"

/* Stages are numbered from 0, which also holds the host and local tests. Staged copies need peer
 * access off. Multicast comes last, so that a fault in it costs no other result. */
#define P2P_STAGE_STAGED 1000000
#define P2P_STAGE_MULTICAST (P2P_STAGE_STAGED + 1)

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
    bool peer_limit; /* not all pairs can have access at once */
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

/* flows.c */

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
p2p_status p2p_add_buffer(p2p_builder *builder, p2p_buffer buffer);
/* Adds a job of these flows, and a row for each that gives a result. Flows that the hardware does
 * not offer get a skipped row; so do their partners, except in a concurrent pattern. */
p2p_status p2p_add_job(p2p_builder *builder, const p2p_request *requests, int count, int stage,
                       int order);

/* pairs.c, concurrent.c and multicast.c add the jobs of builder->batch. */
p2p_status p2p_plan_pairs(p2p_builder *builder);
p2p_status p2p_plan_concurrent(p2p_builder *builder);
p2p_status p2p_plan_multicast(p2p_builder *builder);
/* all_memory.c adds only its rows. */
p2p_status p2p_add_all_memory_rows(p2p_builder *builder);

/* rounds.c sorts the jobs into rounds. */
p2p_status p2p_plan_rounds(p2p_plan *plan, const p2p_machine *machine, bool serial);

#endif
