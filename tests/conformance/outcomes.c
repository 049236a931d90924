/* Tries each rule that one GPU can show, and prints what happened. It is built against the real
 * runtime, the simulator and the split GPU, and test_conformance.py compares what they print.
 * It makes mistakes on purpose, so the last two need P2PSIM_STRICT=0.
 *
 * Only with --illegal-address does it let a kernel fault, which logs Xid 31 on a real GPU. */
#include "kernels/kernels.h"
#include "model/util.h"
#include "probe/cuda.h"
#include "probe/os.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTES (32 * P2P_MIB)
#define MS INT64_C(1000000)
#define STREAMS 16

/* Prints a call and its result, and clears the last error. */
#define SHOW(call) (printf("%s: %d\n", #call, (int)(call)), cudaGetLastError())
#define MUST(call) must(call, #call)

typedef struct results {
    p2p_verify_counts counts;
    p2p_trace trace;
} results;

static cudaStream_t streams[STREAMS];
static cudaEvent_t first, second;
static char *memory;
static results *on_device, *on_host;
static p2p_gate *gates;
static uint32_t ticket;

static void must(cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return;
    fprintf(stderr, "%s: %s\n", call, cudaGetErrorString(error));
    exit(3);
}

static int has_context(void)
{
    bool exists;
    return p2p_context_exists(0, &exists) == P2P_OK ? exists : -1;
}

static void devices(void)
{
    struct cudaDeviceProp properties;
    int value;
    void *function;
    MUST(cudaGetDeviceProperties(&properties, 0));
    SHOW(has_context());
    SHOW(cudaSetDevice(99));
    SHOW(cudaSetDevice(0));
    SHOW(has_context());
    SHOW(cudaDeviceCanAccessPeer(&value, 0, 0));
    SHOW(value);
    SHOW(cudaDeviceGetP2PAttribute(&value, cudaDevP2PAttrAccessSupported, 0, 0));
    SHOW(cudaDeviceEnablePeerAccess(0, 0));
    SHOW(cudaDeviceEnablePeerAccess(99, 0));
    SHOW((cudaDeviceEnablePeerAccess(0, 0), cudaSetDevice(0), cudaGetLastError()));
    SHOW((cudaDeviceEnablePeerAccess(0, 0), cudaGetLastError(), cudaGetLastError()));
    SHOW(p2p_driver_function("cuNoSuchFunction", 2000, (void *)&function));
}

static void set_up(void)
{
    MUST(p2p_kernels_preload());
    for (int i = 0; i < STREAMS; i++)
        MUST(cudaStreamCreateWithFlags(&streams[i], cudaStreamNonBlocking));
    MUST(cudaEventCreate(&first));
    MUST(cudaEventCreate(&second));
    MUST(cudaMalloc((void **)&memory, 2 * BYTES));
    MUST(cudaMalloc((void **)&on_device, 2 * sizeof *on_device));
    MUST(cudaHostAlloc((void **)&on_host, sizeof *on_host, cudaHostAllocMapped));
    MUST(cudaHostAlloc((void **)&gates, STREAMS * sizeof *gates, cudaHostAllocMapped));
    memset(gates, 0, STREAMS * sizeof *gates);
    MUST(cudaMemsetAsync(on_device, 0, 2 * sizeof *on_device, streams[0]));
    MUST(cudaDeviceSynchronize());
}

static p2p_span half(int which, size_t bytes, uint64_t key)
{
    return (p2p_span){.at = memory + which * BYTES, .bytes = bytes, .key = key};
}

static void allocations(void)
{
    static _Alignas(4096) char plain[8192];
    void *at;
    SHOW(cudaMalloc(&at, (size_t)1 << 50));
    SHOW(cudaFree(memory + 256));
    SHOW(cudaMemsetAsync(memory, 0, 2 * BYTES + 1, streams[0]));
    SHOW(cudaMemcpyAsync(memory + BYTES + 1, memory, BYTES, cudaMemcpyDefault, streams[0]));
    SHOW(cudaHostUnregister(plain));
    SHOW(cudaHostRegister(plain, sizeof plain, cudaHostRegisterMapped));
    SHOW(cudaHostRegister(plain, sizeof plain, cudaHostRegisterMapped));
    SHOW(cudaHostGetDevicePointer(&at, plain, 0));
    SHOW(cudaHostUnregister(plain));
    SHOW((cudaSetDevice(99), p2p_launch_write(streams[0], half(0, 8, 1), 0)));
}

static void close_gate(int index, int64_t timeout_ns)
{
    MUST(p2p_launch_gate(streams[index], &gates[index], ticket, timeout_ns));
}

static void open_gates(void)
{
    for (int i = 0; i < STREAMS; i++)
        gates[i].open = ticket;
    MUST(cudaDeviceSynchronize());
}

static bool gate_expired(void)
{
    return gates[0].expired == ticket;
}

static void events(void)
{
    cudaEvent_t untimed;
    float ms;
    MUST(cudaEventCreateWithFlags(&untimed, cudaEventDisableTiming));
    SHOW(cudaEventQuery(first));
    SHOW(cudaStreamWaitEvent(streams[1], first, 0));
    SHOW(cudaEventElapsedTime(&ms, first, second));

    ticket++;
    close_gate(0, 5000 * MS);
    MUST(cudaEventRecord(first, streams[0]));
    MUST(cudaStreamWaitEvent(streams[1], first, 0));
    MUST(cudaEventRecord(second, streams[1]));
    MUST(cudaEventRecord(untimed, streams[1]));
    SHOW(cudaEventElapsedTime(&ms, first, second));
    SHOW((cudaEventQuery(second), cudaGetLastError()));
    /* The wait above keeps to the record that it saw. */
    MUST(cudaEventRecord(first, streams[2]));
    p2p_os_sleep_ns(50 * MS);
    SHOW(gates[0].arrived == ticket);
    SHOW(cudaEventQuery(first));
    SHOW(cudaEventQuery(second));
    open_gates();
    SHOW(gate_expired());
    SHOW(cudaEventElapsedTime(&ms, first, second));
    SHOW(ms > 40);
    SHOW(cudaEventElapsedTime(&ms, first, untimed));
    MUST(cudaEventDestroy(untimed));
}

static void blocking_calls(void)
{
    char pageable[8];
    void *spare;
    MUST(cudaMalloc(&spare, BYTES));
    ticket++;
    close_gate(0, 100 * MS);
    SHOW((cudaFree(spare), gate_expired()));
    open_gates();

    ticket++;
    close_gate(0, 100 * MS);
    SHOW((cudaMemcpyAsync(pageable, memory, 8, cudaMemcpyDefault, streams[0]), gate_expired()));
    open_gates();

    int queued = 0;
    ticket++;
    close_gate(0, 500 * MS);
    for (; queued < 5000 && !gate_expired(); queued++)
        MUST(p2p_launch_write(streams[0], half(0, 8, 1), 0));
    SHOW(queued > 900 && queued < 1100);
    open_gates();
}

static void connections(void)
{
    int arrived = 0;
    ticket++;
    for (int i = 0; i < STREAMS; i++) {
        close_gate(i, 5000 * MS);
        MUST(p2p_launch_write(streams[i], half(0, 8, 1), 0));
    }
    p2p_os_sleep_ns(50 * MS);
    for (int i = 0; i < STREAMS; i++)
        arrived += gates[i].arrived == ticket;
    SHOW(arrived > 1 && arrived < STREAMS);
    open_gates();
}

static void show_results(const char *kernel, cudaError_t launch)
{
    const p2p_verify_counts *counts = &on_host->counts;
    MUST(launch);
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemcpyAsync(on_host, on_device, sizeof *on_host, cudaMemcpyDefault, streams[0]));
    MUST(cudaMemsetAsync(on_device, 0, 2 * sizeof *on_device, streams[0]));
    MUST(cudaDeviceSynchronize());
    printf("%s: checked %llu, wrong %llu, from %lld to %llu, stalled %llu, traced %u\n", kernel,
           counts->checked, counts->wrong, (long long)~counts->first_wrong, counts->last_wrong,
           counts->stalled, on_host->trace.count);
}

/* The models of the kernels against the kernels. */
static void kernels(void)
{
    cudaStream_t stream = streams[0];
    p2p_verify_counts *counts = &on_device->counts;
    p2p_trace *trace = &on_device->trace;
    p2p_span a = half(0, BYTES - 5, 11), b = half(1, BYTES - 5, 11), words = half(1, 4096, 11);
    MUST(p2p_launch_write(stream, a, 0));
    MUST(cudaMemcpyPeerAsync(b.at, 0, a.at, 0, a.bytes, stream));
    show_results("read", p2p_launch_read(stream, b, 0, 0, counts));
    show_results("read of other data", p2p_launch_read(stream, half(1, 4096, 12), 0, 3, counts));
    show_results("duplex", p2p_launch_duplex(stream, b, a, 2, P2P_MIB, counts));
    show_results("chase", p2p_launch_chase(stream, b, 16, counts, trace));
    MUST(p2p_launch_atomic_add(stream, words, 3));
    show_results("read after atomics", p2p_launch_read(stream, words, 3, 0, counts));
    show_results("atomic chain", p2p_launch_atomic_chain(stream, a, 16, counts, trace));
    MUST(cudaMemsetAsync(memory + 1001, 0, 1, stream));
    show_results("read of two changed words", p2p_launch_read(stream, a, 0, 0, counts));

    MUST(p2p_launch_write(stream, a, 0));
    MUST(p2p_launch_write(stream, b, 0));
    MUST(cudaDeviceSynchronize());
    MUST(p2p_launch_pingpong(streams[1], b, a, 16, 1000 * MS, &on_device[1].counts, NULL));
    show_results("pingpong", p2p_launch_pingpong(stream, a, b, 16, 1000 * MS, counts, trace));
    MUST(p2p_launch_write(stream, a, 0));
    show_results("lone pingpong", p2p_launch_pingpong(stream, a, b, 16, 10 * MS, counts, trace));
}

static void pitched_copies(void)
{
    cudaStream_t stream = streams[0];
    p2p_span rows = half(1, BYTES, 11);
    rows.width = 1024;
    rows.pitch = 4096;
    size_t height = BYTES / rows.pitch;
    struct cudaMemcpy3DPeerParms one_row_short = {
        .dstPtr = {rows.at, rows.pitch, rows.width, height},
        .srcPtr = {memory, rows.pitch, rows.width, height},
        .extent = {rows.width, height - 1, 1}};
    MUST(p2p_launch_write(stream, half(0, BYTES, rows.key), 0));
    MUST(p2p_launch_write(stream, half(1, BYTES, ~rows.key), 0));
    MUST(cudaMemcpy3DPeerAsync(&one_row_short, stream));
    show_results("one row short", p2p_launch_read(stream, rows, 0, 0, &on_device->counts));
    for (size_t width = rows.width; width <= rows.width + 16; width += 16) {
        MUST(p2p_launch_write(stream, half(1, BYTES, ~rows.key), 0));
        MUST(cudaMemcpy2DAsync(rows.at, rows.pitch, memory, rows.pitch, width, height,
                               cudaMemcpyDefault, stream));
        show_results("rows, then wider ones",
                     p2p_launch_read(stream, rows, 0, 0, &on_device->counts));
    }
    SHOW(cudaMemcpy2DAsync(rows.at, 16, memory, 16, 32, 2, cudaMemcpyDefault, stream));
}

static void tear_down(void)
{
    for (int i = 0; i < STREAMS; i++)
        MUST(cudaStreamDestroy(streams[i]));
    MUST(cudaEventDestroy(first));
    MUST(cudaEventDestroy(second));
    MUST(cudaFree(memory));
    MUST(cudaFree(on_device));
    MUST(cudaFreeHost(on_host));
    SHOW(cudaFreeHost(gates));
}

static void poisoning(void)
{
    p2p_span unmapped = {.at = (void *)4096, .bytes = 8, .key = 1};
    void *at;
    SHOW(p2p_launch_write(streams[0], unmapped, 0));
    p2p_os_sleep_ns(50 * MS);
    SHOW(cudaStreamSynchronize(streams[0]));
    SHOW(cudaStreamSynchronize(streams[1]));
    SHOW(cudaMalloc(&at, 8));
}

int main(int argc, char **argv)
{
    devices();
    set_up();
    allocations();
    events();
    blocking_calls();
    connections();
    kernels();
    pitched_copies();
    if (argc > 1 && strcmp(argv[1], "--illegal-address") == 0)
        poisoning();
    else
        tear_down();
    return 0;
}
