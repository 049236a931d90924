/* The descriptor of an operation: what one transfer does, what it needs and how it is judged. Each
 * is defined in a file of lib/ops. Other code reads these fields, and never asks which operation it
 * has. */
#ifndef P2P_MODEL_OP_H
#define P2P_MODEL_OP_H

#include "model/util.h"

typedef enum p2p_unit {
    P2P_UNIT_GBS,
    P2P_UNIT_GOPS,
    P2P_UNIT_NS
} p2p_unit;
extern const char *const p2p_unit_names[];

typedef enum p2p_side {
    P2P_SIDE_SRC,
    P2P_SIDE_DST,
    P2P_SIDE_GPU /* the source, unless that is the host */
} p2p_side;

/* The class of thresholds that the verdict holds a result to. Wrong data and hangs always fail. */
typedef enum p2p_judged {
    P2P_JUDGED_AGAINST_SIMILAR, /* only against the same test on similar links; the default */
    P2P_JUDGED_NOT_ON_SPEED,
    P2P_JUDGED_AS_COPY,         /* against the published rate of a copy engine on its link */
    P2P_JUDGED_AS_KERNEL,       /* the same for a kernel's plain loads or stores */
    P2P_JUDGED_AS_OTHER_KERNEL, /* it should fill the link, but no rates are published */
    P2P_JUDGED_AS_LATENCY,
    P2P_JUDGED_AS_COLLECTIVE, /* against the measured links, and only for gross shortfalls */
    P2P_JUDGED_AS_NETWORK     /* against the port's line rate and similar ports */
} p2p_judged;

struct p2p_op_args; /* ops/args.h */

/* What an operation that all GPUs run together has besides. Its size is that of nccl-tests: the
 * larger of one rank's input and output. */
typedef struct p2p_collective {
    int trips;   /* of each byte over the links: 2 for an all-reduce, else 1 */
    bool sliced; /* it is cut into equal slices, one for each rank */
    bool output_is_slice;
    int64_t reserved_bytes; /* before the input, and zeroed before each sample */
    int max_ranks;          /* 0 for any number */
    /* Each rank fills its own input and checks its own output. These return a cudaError_t. */
    int (*fill)(const struct p2p_op_args *args), (*verify)(const struct p2p_op_args *args);
    /* If there are several ways to do it, the runner times those that fit and keeps the fastest. */
    const struct p2p_algorithm *algorithms;
    int algorithm_count;
} p2p_collective;

typedef struct p2p_algorithm {
    const char *name;
    bool multicast; /* its input and output are in the buffers of a multicast object */
    bool (*fits)(int ranks, size_t bytes); /* NULL if any size does */
} p2p_algorithm;

typedef struct p2p_op {
    p2p_unit unit;
    p2p_side executor;
    const p2p_collective *collective; /* or NULL */

    /* What it needs. */
    bool kernel;       /* SMs move the data, so peer access is needed; else a copy engine does */
    bool atomics;      /* native atomics; each operation adds 1 to the destination's words */
    bool staged;       /* peer access off */
    bool multicast;    /* a multicast object, and no peer mapping */
    bool needs_answer; /* the same kernel at the other end; the two compare every message */
    bool nccl;         /* an NCCL communicator of its job's GPUs, and no peer access of ours */
    bool network;      /* two ranks on different hosts: the sender, then the receiver */
    int min_compute_capability;

    /* Its buffers. The source holds the pattern; the destination must hold it afterwards. */
    bool in_registers;   /* the executor's end of the data is in registers, and has no buffer */
    bool pageable;       /* host memory is not pinned */
    bool updates;        /* the destination starts as the pattern, not as poison */
    bool in_place;       /* the pattern follows the address, nothing is filled, and it runs once */
    int64_t fixed_bytes; /* their length, if neither the path nor --size is to choose it */
    int64_t local_bytes; /* the same in the GPU's own memory, if it must exceed L2 there */
    unsigned
        host_passes;  /* on a PCIe host link, it goes this often over so much smaller a buffer */
    int width, pitch; /* it moves the first `width` of every `pitch` bytes, and no others */

    /* How it is queued and counted. */
    int (*enqueue)(const struct p2p_op_args *args); /* returns a cudaError_t */
    bool one_launch;                                /* one kernel makes any number of operations */
    bool traced;                                    /* that kernel times each of them */
    bool round_trip;   /* an operation goes there and back, and the result is half of it */
    int operand_bytes; /* of one operation, if that is not the whole buffer */

    /* How it is judged. */
    p2p_judged judged;
    bool required;     /* a pair that has peer access and skips it makes the run incomplete */
    bool beats_staged; /* with peer access it must not be much slower than a staged copy */
} p2p_op;

/* The planner's own: the default of --transfers, and the load beside a latency test. */
extern const p2p_op p2p_op_copy, p2p_op_copy_pull;

/* Its result is what the link itself can do, so a limit that names no test applies to it. */
static inline bool p2p_op_measures_link(const p2p_op *op)
{
    return op->judged != P2P_JUDGED_AGAINST_SIMILAR && op->judged != P2P_JUDGED_NOT_ON_SPEED &&
           op->judged != P2P_JUDGED_AS_COLLECTIVE;
}

/* How many of a buffer's first `bytes` it moves. */
static inline int64_t p2p_op_moves(const p2p_op *op, int64_t bytes)
{
    return op->pitch ? bytes / op->pitch * op->width + P2P_MIN(bytes % op->pitch, op->width)
                     : bytes;
}

/* Its job is one flow for each of several ranks, which wait for each other. */
static inline bool p2p_op_has_ranks(const p2p_op *op)
{
    return op->collective || op->network;
}

/* Every rank needs peer access to every other's buffer. */
static inline bool p2p_op_maps_all_ranks(const p2p_op *op)
{
    return op->collective && !op->nccl;
}

/* The nearest size that a collective can have: whole vectors of 16 bytes, in each slice. */
static inline int64_t p2p_collective_size(const p2p_collective *collective, int64_t bytes,
                                          int ranks)
{
    int64_t step = INT64_C(16) * (collective->sliced ? ranks : 1);
    return P2P_MAX(bytes / step, 1) * step;
}

/* What bus bandwidth counts of one operation, as nccl-tests defines it. */
static inline double p2p_bus_bytes(const p2p_collective *collective, int64_t bytes, int ranks)
{
    return (double)bytes * collective->trips * (ranks - 1) / ranks;
}

#endif
