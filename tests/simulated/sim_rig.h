/* A simulated machine with a stream, a buffer, results and a gate on every GPU, for the tests of
 * the simulator itself. */
#ifndef TESTS_SIM_RIG_H
#define TESTS_SIM_RIG_H

#include "kernels/kernels.h"
#include "model/util.h"
#include "probe/os.h"
#include "sim/sim.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define OK(call) assert_int_equal(call, cudaSuccess)
#define BREAKS(rule) assert_string_equal(sim_take_broken_rule(), rule)
#define NEAR(value, expected, share) assert_float_equal(value, expected, (expected) * (share))
#define SPAN_BYTES (256 * P2P_MIB)
#define SECOND_NS INT64_C(1000000000)

typedef struct results {
    p2p_verify_counts counts;
    p2p_trace trace;
} results;

static struct {
    int count;
    cudaStream_t stream[16];
    cudaEvent_t start[16], end[16];
    char *memory[16];
    results *results[16], *copy;
    p2p_gate *gates;
} rig;

/* Restarts with these "NAME=value" settings alone, no noise, and broken rules as errors. */
#define CONFIGURE(...) configure((const char *[]){__VA_ARGS__, NULL})
static inline void configure(const char *const *settings)
{
    sim_restart();
    assert_int_equal(clearenv(), 0);
    setenv("P2PSIM_STRICT", "0", 1);
    setenv("P2PSIM_NOISE", "0", 1);
    for (; *settings; settings++)
        putenv((char *)*settings);
}

#define BUILD(...) (CONFIGURE(__VA_ARGS__), build_rig())
static inline void build_rig(void)
{
    OK(cudaGetDeviceCount(&rig.count));
    for (int gpu = rig.count; gpu-- > 0;) {
        OK(cudaSetDevice(gpu));
        OK(p2p_kernels_preload());
        OK(cudaStreamCreateWithFlags(&rig.stream[gpu], cudaStreamNonBlocking));
        OK(cudaEventCreate(&rig.start[gpu]));
        OK(cudaEventCreate(&rig.end[gpu]));
        OK(cudaMalloc((void **)&rig.memory[gpu], 8 * SPAN_BYTES));
        OK(cudaMalloc((void **)&rig.results[gpu], sizeof(results)));
        OK(cudaMemsetAsync(rig.results[gpu], 0, sizeof(results), rig.stream[gpu]));
    }
    OK(cudaHostAlloc((void **)&rig.copy, sizeof(results), cudaHostAllocPortable));
    OK(cudaHostAlloc((void **)&rig.gates, 16 * sizeof(p2p_gate), cudaHostAllocPortable));
    memset(rig.gates, 0, 16 * sizeof(p2p_gate));
}

static inline int forget_machine(void **state)
{
    (void)state;
    sim_restart();
    return 0;
}

/* Makes a GPU current and returns its stream. */
static inline cudaStream_t on(int gpu)
{
    OK(cudaSetDevice(gpu));
    return rig.stream[gpu];
}

static inline void enable(int accessor, int peer)
{
    on(accessor);
    OK(cudaDeviceEnablePeerAccess(peer, 0));
}

static inline void enable_both(int a, int b)
{
    enable(a, b);
    enable(b, a);
}

static inline p2p_span span(int gpu, int index, uint64_t key)
{
    return (p2p_span){.at = rig.memory[gpu] + index * SPAN_BYTES, .bytes = SPAN_BYTES, .key = key};
}

static inline p2p_span pinned_span(int numa_node, uint64_t key)
{
    void *at = p2p_os_alloc(NULL, SPAN_BYTES, numa_node);
    OK(cudaHostRegister(at, SPAN_BYTES, cudaHostRegisterPortable));
    return (p2p_span){.at = at, .bytes = SPAN_BYTES, .key = key};
}

static inline void finish(int gpu)
{
    OK(cudaStreamSynchronize(rig.stream[gpu]));
}

static inline void fill(int gpu, p2p_span to)
{
    OK(p2p_launch_write(on(gpu), to, 0));
    finish(gpu);
}

static inline cudaError_t peer_copy(int executor, int from, int to)
{
    return cudaMemcpyPeerAsync(span(to, 1, 0).at, to, span(from, 0, 0).at, from, SPAN_BYTES,
                               rig.stream[executor]);
}

/* Waits for a GPU, fetches its results and zeroes them. */
static inline const results *collect(int gpu)
{
    OK(cudaMemcpyAsync(rig.copy, rig.results[gpu], sizeof(results), cudaMemcpyDefault, on(gpu)));
    OK(cudaMemsetAsync(rig.results[gpu], 0, sizeof(results), on(gpu)));
    finish(gpu);
    return rig.copy;
}

static inline p2p_verify_counts verify(int gpu, p2p_span from, uint64_t added)
{
    OK(p2p_launch_read(on(gpu), from, added, 0, &rig.results[gpu]->counts));
    return collect(gpu)->counts;
}

static inline void start_timing(int gpu)
{
    OK(cudaEventRecord(rig.start[gpu], on(gpu)));
}

static inline void stop_timing(int gpu)
{
    OK(cudaEventRecord(rig.end[gpu], on(gpu)));
}

static inline double elapsed_ns(int gpu)
{
    float ms = NAN;
    OK(cudaEventSynchronize(rig.end[gpu]));
    OK(cudaEventElapsedTime(&ms, rig.start[gpu], rig.end[gpu]));
    return ms * 1e6;
}

/* The GB/s of a statement that queues SPAN_BYTES on a GPU. */
#define RATE(gpu, statement) \
    (start_timing(gpu), OK(statement), stop_timing(gpu), SPAN_BYTES / elapsed_ns(gpu))

static inline void wake_links(int executor, int from, int to)
{
    OK(cudaMemcpyPeerAsync(span(to, 7, 0).at, to, span(from, 7, 0).at, from, P2P_MIB,
                           rig.stream[executor]));
    finish(executor);
}

static inline double push_rate(int from, int to)
{
    wake_links(from, from, to);
    return RATE(from, peer_copy(from, from, to));
}

#endif
