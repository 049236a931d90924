/* Checks every kernel on a real GPU against the CPU: at odd sizes, in device and host memory,
 * with guard bytes behind each span and with planted errors. It needs no test library, since
 * machines with GPUs often lack one. tests/test_gpu.py runs it. */
#include "kernels/kernels.h"
#include "kernels/pattern.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST = 5000011,
    GUARD = 256,
    ROOM = 6 << 20,
    GUARD_BYTE = 0xa5,
    KEY = 4711
};

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define CUDA(call) REQUIRE((call) == cudaSuccess)

static cudaStream_t stream;
static p2p_verify_counts *counts;
static p2p_trace *trace;
static _Alignas(8) unsigned char expected[ROOM], found[ROOM];
static size_t size_under_test;
static int checks;

static void require(bool holds, const char *what, int line)
{
    checks++;
    if (holds)
        return;
    (void)fprintf(stderr, "line %d, %zu bytes: %s\n", line, size_under_test, what);
    exit(EXIT_FAILURE);
}

static void copy(void *to, const void *from, size_t bytes)
{
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    CUDA(cudaDeviceSynchronize());
}

static p2p_verify_counts take_counts(void)
{
    p2p_verify_counts taken, zero = {0};
    copy(&taken, counts, sizeof taken);
    copy(counts, &zero, sizeof zero);
    return taken;
}

static void require_counts(p2p_verify_counts got, size_t checked, size_t wrong, size_t first_wrong)
{
    REQUIRE(got.checked == checked && got.stalled == 0);
    REQUIRE(got.wrong == wrong);
    REQUIRE(got.first_wrong == (wrong ? ~(unsigned long long)first_wrong : 0));
}

/* The pattern byte by byte, which shares no code with the kernels' loops, and the guard. */
static void expect_pattern(size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        expected[i] = (unsigned char)(p2p_pattern_word(KEY, i / 8) >> (i % 8 * 8));
    memset(expected + bytes, GUARD_BYTE, GUARD);
}

static void erase(p2p_span span)
{
    memset(found, GUARD_BYTE, span.bytes + GUARD);
    copy(span.at, found, span.bytes + GUARD);
}

static void require_written(p2p_span span)
{
    copy(found, span.at, span.bytes + GUARD);
    REQUIRE(memcmp(found, expected, span.bytes + GUARD) == 0);
    erase(span);
}

static void check_reads(p2p_span from, p2p_span to, int sms, bool bulk, size_t wrong, size_t first)
{
    CUDA(p2p_launch_read(stream, from, 0, sms, counts));
    require_counts(take_counts(), from.bytes, wrong, first);
    CUDA(p2p_launch_duplex(stream, to, from, 2, sms ? 4096 : 1 << 20, counts));
    require_counts(take_counts(), 2 * from.bytes, 2 * wrong, first);
    require_written(to);
    if (bulk) {
        CUDA(p2p_launch_tma_read(stream, from, sms, counts));
        require_counts(take_counts(), from.bytes, wrong, first);
    }
    p2p_verify_counts on_host = {0};
    copy(found, from.at, from.bytes);
    p2p_host_read((p2p_span){.at = found, .bytes = from.bytes, .key = KEY}, 0, &on_host);
    require_counts(on_host, from.bytes, wrong, first);
}

static void check_size(char *memory, size_t bytes, int sms, bool bulk)
{
    p2p_span to = {.at = memory, .bytes = bytes, .key = KEY},
             from = {.at = memory + ROOM, .bytes = bytes, .key = KEY};
    size_under_test = bytes;
    expect_pattern(bytes);
    erase(to);
    p2p_host_write((p2p_span){.at = found, .bytes = bytes, .key = KEY});
    REQUIRE(memcmp(found, expected, bytes + GUARD) == 0);
    CUDA(p2p_launch_write(stream, to, sms));
    require_written(to);
    if (bulk) {
        CUDA(p2p_launch_tma_write(stream, to, sms));
        require_written(to);
    }

    copy(from.at, expected, bytes + GUARD);
    check_reads(from, to, sms, bulk, 0, 0);
    size_t planted[] = {bytes / 3, bytes - 1};
    for (int i = 0; i < 2; i++) {
        unsigned char flipped = expected[planted[i]] ^ 0x10;
        copy((char *)from.at + planted[i], &flipped, 1);
    }
    check_reads(from, to, sms, bulk, planted[0] / 8 == planted[1] / 8 ? 1 : 2, planted[0]);
}

static void require_trace(unsigned count)
{
    static p2p_trace taken;
    copy(&taken, trace, sizeof taken);
    REQUIRE(taken.count >= count * 3 / 4 - 1 && taken.count < count);
    unsigned long long sum = 0;
    for (unsigned i = 0; i < taken.count; i++) {
        REQUIRE(taken.cycles[i] > 100); /* more than a hit in L1 takes */
        sum += taken.cycles[i];
    }
    REQUIRE(sum < taken.span_cycles);
    CUDA(cudaMemsetAsync(trace, 0, sizeof *trace, stream));
}

static void check_chase_and_atomics(char *memory, unsigned count)
{
    p2p_span span = {.at = memory, .bytes = 1 << 20, .key = KEY},
             word = {.at = memory, .bytes = 8, .key = KEY};
    size_under_test = span.bytes;
    CUDA(p2p_launch_write(stream, span, 0));
    CUDA(p2p_launch_chase(stream, span, count, counts, trace));
    require_counts(take_counts(), 8 * (size_t)count, 0, 0);
    require_trace(count);

    CUDA(p2p_launch_atomic_chain(stream, word, count, counts, trace));
    CUDA(p2p_launch_read(stream, word, count, 0, counts));
    require_counts(take_counts(), 8 * (size_t)count + 8, 0, 0);
    require_trace(count);

    CUDA(p2p_launch_chase(stream, span, count, counts, trace));
    REQUIRE(take_counts().wrong == 1); /* the word that the atomics changed */
    require_trace(count);

    span.bytes = 80008;
    CUDA(p2p_launch_write(stream, span, 0));
    CUDA(p2p_launch_atomic_add(stream, span, count));
    CUDA(p2p_launch_read(stream, span, count, 0, counts));
    require_counts(take_counts(), span.bytes, 0, 0);
    CUDA(p2p_launch_read(stream, span, count + 1, 0, counts));
    REQUIRE(take_counts().wrong == span.bytes / 8);
}

/* A side whose partner never comes must give up, as must a gate that nobody opens. */
static void check_timeouts(char *memory, p2p_gate *gate)
{
    p2p_span mine = {.at = memory, .bytes = 8, .key = KEY},
             theirs = {.at = memory + 256, .bytes = 8, .key = ~KEY};
    CUDA(p2p_launch_write(stream, mine, 0));
    CUDA(p2p_launch_pingpong(stream, mine, theirs, 10, 1000000, counts, trace));
    REQUIRE(take_counts().stalled == 1);

    *gate = (p2p_gate){0};
    CUDA(p2p_launch_gate(stream, gate, 1, 1000000));
    CUDA(cudaDeviceSynchronize());
    REQUIRE(gate->arrived == 1 && gate->expired == 1);
    gate->open = 2;
    CUDA(p2p_launch_gate(stream, gate, 2, 1000000));
    CUDA(cudaDeviceSynchronize());
    REQUIRE(gate->arrived == 2 && gate->expired == 1);
}

int main(void)
{
    static const size_t sizes[] = {1,  4,    7,     8,     9,     15,    16,      17,
                                   31, 4097, 16383, 16384, 32784, 65535, 1000003, LARGEST};
    char *memories[2];
    int major;
    CUDA(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    CUDA(p2p_kernels_preload());
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaMalloc((void **)&memories[0], 2 * (size_t)ROOM));
    CUDA(cudaHostAlloc((void **)&memories[1], 2 * (size_t)ROOM, cudaHostAllocMapped));
    CUDA(cudaMalloc((void **)&counts, sizeof *counts));
    CUDA(cudaMalloc((void **)&trace, sizeof *trace));
    CUDA(cudaMemset(counts, 0, sizeof *counts));
    CUDA(cudaMemset(trace, 0, sizeof *trace));

    for (int host = 0; host < 2; host++)
        for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
            check_size(memories[host], sizes[i], 0, major >= 9);
            check_size(memories[host], sizes[i], 3, major >= 9);
        }
    check_chase_and_atomics(memories[0], 2);
    check_chase_and_atomics(memories[0], 531);
    check_chase_and_atomics(memories[0], P2P_TRACE_MAX);
    check_timeouts(memories[0], (p2p_gate *)memories[1]);

    CUDA(cudaFree(memories[0]));
    CUDA(cudaFreeHost(memories[1]));
    CUDA(cudaFree(counts));
    CUDA(cudaFree(trace));
    CUDA(cudaStreamDestroy(stream));
    printf("%d checks hold\n", checks);
    return EXIT_SUCCESS;
}
