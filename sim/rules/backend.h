/* What lies beneath the rule checks: a modelled machine (model/) or one real GPU (split/).
 *
 * Devices are the ordinals that the program sees. Each call is made under sim_lock(), with
 * arguments that have passed the checks. */
#ifndef SIM_RULES_BACKEND_H
#define SIM_RULES_BACKEND_H

#include "kernels/all_reduce.h"

#define SIM_MAX_DEVICES 32          /* in one host */
#define SIM_HOST (-1)               /* the owner of host memory */
#define SIM_FOREIGN SIM_MAX_DEVICES /* plus a GPU's number: the owner of imported memory */
#define SIM_PEER_LIMIT 8
#define SIM_GRANULARITY (2 * P2P_MIB)

/* What a piece of work does to memory. Several kernels share one; see kernels.c. */
typedef enum sim_work_kind {
    SIM_COPY,
    SIM_PEER_COPY,
    SIM_MEMSET,
    SIM_GATE,         /* waits for the p2p_gate at `from` */
    SIM_LOAD_STORE,   /* compares `from` with its pattern, stores that of `to`, or both */
    SIM_ATOMIC_ADD,   /* adds `count` to each word of `to` */
    SIM_CHASE,        /* loads `count` words of `from`, one at a time */
    SIM_ATOMIC_CHAIN, /* adds 1 to the first word of `to`, `count` times in a row */
    SIM_PINGPONG,     /* stores to `to` and polls `from`, `count` times */
    SIM_COLLECTIVE,   /* makes `to` of the `from` of all ranks */
    SIM_SEND_RECEIVE  /* NCCL sends `from`, receives `to`, or does both at once */
} sim_work_kind;

typedef enum sim_exchange {
    SIM_SUM,
    SIM_SUM_AND_SCATTER,
    SIM_GATHER,
    SIM_ALL_TO_ALL
} sim_exchange;

#define SIM_NCCL P2P_ALL_REDUCE_ALGORITHMS

/* One rank's share of a collective. Those of one group and sequence number belong together. */
typedef struct sim_collective {
    sim_exchange exchange;
    int algorithm; /* a p2p_all_reduce_algorithm, or SIM_NCCL */
    int rank, ranks;
    uint64_t group, sequence;
    uint64_t shape; /* a hash of what all ranks must agree on */
    bool aborted;
    int send_to, receive_from; /* ranks; each pair has sequence numbers of its own */
    uint64_t receive_sequence;
    const p2p_all_reduce *operation; /* of our all-reduce, until it is queued */
    char *reserved;                  /* and then its reserved bytes */
} sim_collective;

typedef struct sim_operand {
    p2p_span span;  /* empty if the work has no such operand */
    bool multicast; /* the kernel uses multimem instructions on it */
    int owner;
    bool pageable;
    int allocation; /* the backend's own, for memory of the virtual memory API */
} sim_operand;

/* A copy, a memset or a launch of kernels.h. */
typedef struct sim_work {
    sim_work_kind kind;
    int device; /* the stream's */
    sim_operand to, from;
    bool by_network;  /* a transfer of NCCL's between two nodes */
    bool staged;      /* a copy between two devices that has to go through the host */
    int sms;          /* 0 for all */
    size_t in_flight; /* the most bytes that a kernel keeps under way; 0 for no limit */
    unsigned count;   /* see sim_work_kind; of SIM_LOAD_STORE, its passes if there are several */
    uint64_t value;   /* a read's `added`, a memset's byte or a gate's ticket */
    unsigned members; /* whose copies a multicast load is expected to sum */
    int64_t timeout_ns;
    p2p_verify_counts *counts;
    p2p_trace *trace;
    sim_collective collective;

    /* What a kernel needs. */
    int architecture; /* as 90 for sm_90 */
    size_t alignment; /* of its spans, if that is less than kernels.h asks */
    bool takes_rows;  /* its spans may have a pitch */
    bool misused;     /* the arguments break a condition that only this launcher has */
} sim_work;

/* The keys of the patterns that stand for a rank's terms and for their sum. */
static inline uint64_t sim_sum_key(uint64_t key, int ranks)
{
    return key + ((uint64_t)ranks << 44);
}

static inline uint64_t sim_term_key(uint64_t key, int rank, int ranks)
{
    return sim_sum_key(key, ranks) +
           (ranks > 1) * (uint64_t)(rank + 1) * UINT64_C(0x9e3779b97f4a7c15);
}

/* Whether it makes one access at a time, and traces them. */
static inline bool sim_is_latency(const sim_work *work)
{
    return work->kind == SIM_CHASE || work->kind == SIM_ATOMIC_CHAIN || work->kind == SIM_PINGPONG;
}

typedef struct sim_link {
    bool access, native_atomics;
    bool switched; /* through NVSwitch, so free of the eight-peer limit */
    bool refuses;  /* access is offered, but enabling it fails */
    int performance_rank;
} sim_link;

typedef struct sim_driver_function {
    const char *name; /* NULL ends a list */
    unsigned since;   /* the CUDA version that brought this ABI */
    void *address;
} sim_driver_function;

/* A driver function that only this backend has, or NULL. */
const sim_driver_function *sim_backend_driver_function(const char *name);

/* Called once, when CUDA starts. */
cudaError_t sim_backend_start(int *device_count);
/* Called on entry to every call. Returns the error that has poisoned the process, if it knows. */
cudaError_t sim_backend_enter(void);
/* Clears and returns an error that the backend recorded by itself. */
cudaError_t sim_backend_take_error(void);
/* True if work is still queued, so that the program could not have cleaned up. */
bool sim_backend_busy(void);

cudaError_t sim_backend_properties(int device, struct cudaDeviceProp *properties);
cudaError_t sim_backend_attribute(int device, enum cudaDeviceAttr attribute, int *value);
sim_link sim_backend_link(int accessor, int peer);
cudaError_t sim_backend_create_context(int device);
cudaError_t sim_backend_load_kernels(int device);
/* As p2p_kernels_architecture(). */
cudaError_t sim_backend_architecture(int device, int *architecture);
/* Access to the peer's memory is being switched on or off. */
void sim_backend_remap_peer(int peer);

cudaError_t sim_backend_memory_info(int device, size_t *free_bytes, size_t *total_bytes);
/* The owner is a device, or SIM_HOST for pinned memory. */
cudaError_t sim_backend_allocate(int owner, size_t bytes, unsigned flags, void **at);
cudaError_t sim_backend_free(int owner, void *at, size_t bytes);
cudaError_t sim_backend_register(void *at, size_t bytes, unsigned flags);
cudaError_t sim_backend_unregister(void *at);
cudaError_t sim_backend_device_pointer(void *host, void **device);

/* With `block`, the two checks wait. Without it they may return cudaErrorNotReady. */
cudaError_t sim_backend_create_stream(int device, cudaStream_t *stream);
cudaError_t sim_backend_destroy_stream(cudaStream_t stream);
cudaError_t sim_backend_check_stream(cudaStream_t stream, bool block);
/* The split backend gets copies and memsets alone, since kernels.c calls the real launchers. */
cudaError_t sim_backend_submit(cudaStream_t stream, const sim_work *work);

cudaError_t sim_backend_create_event(unsigned flags, cudaEvent_t *event);
cudaError_t sim_backend_destroy_event(cudaEvent_t event);
cudaError_t sim_backend_check_event(cudaEvent_t event, bool block);
cudaError_t sim_backend_record(cudaEvent_t event, cudaStream_t stream);
cudaError_t sim_backend_wait_event(cudaStream_t stream, cudaEvent_t event);
cudaError_t sim_backend_elapsed(cudaEvent_t start, cudaEvent_t end, float *ms);

#endif
