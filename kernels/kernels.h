/* Plain C launchers for every kernel. Each queues one kernel in `stream`, which must belong to
 * the current device, and returns the launch's error. Each has one entry in sim/rules/kernels.c. */
#ifndef P2P_KERNELS_H
#define P2P_KERNELS_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Memory, and the pattern that belongs in it: 64-bit word i holds p2p_pattern_word(key, i).
 * `at` is 256-byte aligned; `bytes` is any number above 0, and nothing beyond it is touched. */
typedef struct p2p_span {
    void *at;
    size_t bytes;
    uint64_t key;
    /* A pitch other than 0 makes the span rows: the first `width` of every `pitch` bytes, both
     * multiples of 16. A write stores the rows alone. A read checks the gaps too, which must hold
     * the pattern of ~key. Only p2p_launch_write, p2p_launch_read and the CPU's two take rows. */
    size_t width, pitch;
} p2p_span;

/* What kernels saw, in their own GPU's memory. The host zeroes it, and launches add to it. */
typedef struct p2p_verify_counts {
    unsigned long long checked;     /* bytes compared with the pattern */
    unsigned long long wrong;       /* words that differed; a last partial word counts as one */
    unsigned long long first_wrong; /* the lowest wrong byte offset, complemented; 0 if none */
    unsigned long long last_wrong;  /* the byte offset of the highest wrong word */
    unsigned long long wrong_bits;  /* the bits of a word that were wrong in any */
    unsigned long long stalled;     /* waits for another kernel that timed out */
} p2p_verify_counts;

#define P2P_TRACE_MAX 2048

/* The durations of single operations in one launch, in SM cycles, in that GPU's memory. The
 * host zeroes the fields before `cycles`. Dividing the launch's time by `span_cycles` turns
 * cycles into time. */
typedef struct p2p_trace {
    unsigned long long span_cycles; /* from the kernel's start to its end */
    unsigned count;                 /* entries of `cycles` that are filled */
    unsigned tickets, turn;         /* how the kernel's blocks take turns */
    unsigned cycles[P2P_TRACE_MAX];
} p2p_trace;

/* In mapped host memory, one for each GPU. Fields hold the ticket of the sample they refer to. */
typedef struct p2p_gate {
    volatile uint32_t open;    /* the host's signal */
    volatile uint32_t arrived; /* the kernel has begun to wait */
    volatile uint32_t expired; /* the kernel gave up waiting */
} p2p_gate;

/* Loads every kernel on the current device; lazy loading behind a closed gate would deadlock. */
cudaError_t p2p_kernels_preload(void);
/* The architecture that the current device's kernels were compiled for, as 90 for sm_90. It may be
 * older than the device, and a launcher that needs a later one returns cudaErrorNotSupported. If
 * the build has no code that the device can run, this and the preload fail. */
cudaError_t p2p_kernels_architecture(int *architecture);

/* Holds the stream until gate->open equals `ticket`, or for `timeout_ns`. */
cudaError_t p2p_launch_gate(cudaStream_t stream, p2p_gate *gate, uint32_t ticket,
                            int64_t timeout_ns);

/* Bandwidth. `sms` limits the kernel to that many SMs; 0 lets it fill the GPU. */

/* Stores the pattern, computed in registers. Also fills sources and poisons destinations. */
cudaError_t p2p_launch_write(cudaStream_t stream, p2p_span to, int sms);
/* Loads the span and compares each word with the pattern plus `added`. Also verifies. */
cudaError_t p2p_launch_read(cudaStream_t stream, p2p_span from, uint64_t added, int sms,
                            p2p_verify_counts *counts);
/* A write and a read of equal size, interleaved so that both last for the whole kernel. It keeps
 * about `in_flight` bytes under way in each direction, and goes over both spans `passes` times;
 * every load crosses the link. */
cudaError_t p2p_launch_duplex(cudaStream_t stream, p2p_span to, p2p_span from, unsigned passes,
                              size_t in_flight, p2p_verify_counts *counts);
/* A write and a read by bulk asynchronous copies through shared memory; sm_90 and later. */
cudaError_t p2p_launch_tma_write(cudaStream_t stream, p2p_span to, int sms);
cudaError_t p2p_launch_tma_read(cudaStream_t stream, p2p_span from, int sms,
                                p2p_verify_counts *counts);
/* A write to a multicast address; sm_90 and later. `bytes` is a multiple of 16. */
cudaError_t p2p_launch_multicast(cudaStream_t stream, p2p_span to);
/* A read of a multicast address, each load of which has the switch sum the copies of all `members`.
 * Each copy holds the pattern. sm_90 and later; `bytes` is a multiple of 8. */
cudaError_t p2p_launch_multicast_reduce(cudaStream_t stream, p2p_span from, unsigned members,
                                        p2p_verify_counts *counts);
/* Adds 1 to each word `times` times, with system-scope atomics. `bytes` is a multiple of 8. */
cudaError_t p2p_launch_atomic_add(cudaStream_t stream, p2p_span to, unsigned times);

/* Latency. Each makes `count` operations, 2 to P2P_TRACE_MAX, one after another, compares the 8
 * bytes that each returns, and traces all but the few that warm an SM up. */

/* Loads words 128 bytes apart from the span's start, wrapping at its end; the SMs take turns. */
cudaError_t p2p_launch_chase(cudaStream_t stream, p2p_span from, unsigned count,
                             p2p_verify_counts *counts, p2p_trace *trace);
/* The same by bulk copies of 16 bytes; sm_90 and later. `bytes` is a multiple of 16. */
cudaError_t p2p_launch_tma_chase(cudaStream_t stream, p2p_span from, unsigned count,
                                 p2p_verify_counts *counts, p2p_trace *trace);
/* Adds 1 to the span's first word with system-scope atomics; the SMs take turns. */
cudaError_t p2p_launch_atomic_chain(cudaStream_t stream, p2p_span to, unsigned count,
                                    p2p_verify_counts *counts, p2p_trace *trace);
/* One side of a ping-pong of `count` round trips. It stores words 1, 2, ... of the pattern of
 * `theirs` into that span's first word, and polls the first word of `mine`, which starts as word
 * 0 of its own pattern. The side with a trace stores first, and traces whole round trips; the other
 * passes NULL. A wait longer than `timeout_ns` counts as stalled and ends the kernel. */
cudaError_t p2p_launch_pingpong(cudaStream_t stream, p2p_span mine, p2p_span theirs, unsigned count,
                                int64_t timeout_ns, p2p_verify_counts *counts, p2p_trace *trace);

/* The CPU's own write and read of host memory, so that its owner fills and verifies it. They
 * run at once, in the calling thread; these counts are in host memory. */
void p2p_host_write(p2p_span to);
void p2p_host_read(p2p_span from, uint64_t added, p2p_verify_counts *counts);

#ifdef __cplusplus
}
#endif
#endif
