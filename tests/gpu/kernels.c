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
    FLIP = 0x10,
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

/* What a read should find: so many words with the one bit FLIP wrong, from `first` to `last`. */
typedef struct planted {
    size_t wrong, first, last;
} planted;

static void require_found(p2p_verify_counts got, size_t checked, unsigned passes, planted errors)
{
    uint64_t bits = (uint64_t)FLIP << errors.first % 8 * 8 | (uint64_t)FLIP << errors.last % 8 * 8;
    require_counts(got, passes * checked, passes * errors.wrong, errors.first);
    REQUIRE(got.last_wrong == errors.last / 8 * 8);
    REQUIRE(got.wrong_bits == (errors.wrong ? bits : 0));
}

static planted plant(p2p_span span, size_t first, size_t last)
{
    for (int i = 0; i < 2; i++) {
        unsigned char flipped = expected[i ? last : first] ^ FLIP;
        copy((char *)span.at + (i ? last : first), &flipped, 1);
    }
    return (planted){first / 8 == last / 8 ? 1 : 2, first, last};
}

static void check_plain_reads(p2p_span from, int sms, planted errors)
{
    CUDA(p2p_launch_read(stream, from, 0, sms, counts));
    require_found(take_counts(), from.bytes, 1, errors);
    p2p_verify_counts on_host = {0};
    copy(found, from.at, from.bytes);
    from.at = found;
    p2p_host_read(from, 0, &on_host);
    require_found(on_host, from.bytes, 1, errors);
}

static void check_reads(p2p_span from, p2p_span to, int sms, bool bulk, planted errors)
{
    check_plain_reads(from, sms, errors);
    CUDA(p2p_launch_duplex(stream, to, from, 2, sms ? 4096 : 1 << 20, counts));
    require_found(take_counts(), from.bytes, 2, errors);
    require_written(to);
    if (bulk) {
        CUDA(p2p_launch_tma_read(stream, from, sms, counts));
        require_found(take_counts(), from.bytes, 1, errors);
    }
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
    check_reads(from, to, sms, bulk, (planted){0});
    check_reads(from, to, sms, bulk, plant(from, bytes / 3, bytes - 1));
}

static void check_rows(char *memory, size_t bytes, size_t width, size_t pitch)
{
    p2p_span rows = {.at = memory, .bytes = bytes, .key = KEY, .width = width, .pitch = pitch};
    size_under_test = bytes;
    expect_pattern(bytes);
    for (size_t i = 0; i < bytes; i++)
        if (i % pitch >= width)
            expected[i] = (unsigned char)(p2p_pattern_word(~(uint64_t)KEY, i / 8) >> (i % 8 * 8));
    erase(rows);
    CUDA(p2p_launch_write(stream, (p2p_span){.at = memory, .bytes = bytes, .key = ~rows.key}, 0));
    CUDA(p2p_launch_write(stream, rows, 0));
    require_written(rows);
    p2p_span on_host = rows;
    on_host.at = found;
    p2p_host_write((p2p_span){.at = found, .bytes = bytes, .key = ~rows.key});
    p2p_host_write(on_host);
    REQUIRE(memcmp(found, expected, bytes + GUARD) == 0);

    copy(memory, expected, bytes);
    check_plain_reads(rows, 0, (planted){0});
    check_plain_reads(rows, 3, plant(rows, bytes / 3, bytes - 1));
}

/* Most of the GPU's memory, so indices pass 32 bits. All of it wrong must not look like a hang. */
static void check_large_span(void)
{
    size_t free_bytes, total_bytes;
    CUDA(cudaMemGetInfo(&free_bytes, &total_bytes));
    p2p_span span = {.bytes = size_under_test = free_bytes / 1024 * 768, .key = KEY};
    CUDA(cudaMalloc(&span.at, span.bytes));
    CUDA(p2p_launch_write(stream, span, 0));
    size_t at = span.bytes - 4099;
    unsigned char flipped = (unsigned char)(p2p_pattern_word(KEY, at / 8) >> at % 8 * 8) ^ FLIP;
    copy((char *)span.at + at, &flipped, 1);
    CUDA(p2p_launch_read(stream, span, 0, 0, counts));
    require_found(take_counts(), span.bytes, 1, (planted){1, at, at});
    span.key++;
    CUDA(p2p_launch_read(stream, span, 0, 0, counts));
    p2p_verify_counts all = take_counts();
    REQUIRE(all.wrong == span.bytes / 8 && all.last_wrong == span.bytes - 8);
    CUDA(cudaFree(span.at));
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

static void check_chase_and_atomics(char *memory, unsigned count, bool bulk)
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

    if (bulk) {
        CUDA(p2p_launch_tma_chase(stream, span, count, counts, trace));
        p2p_verify_counts seen = take_counts();
        REQUIRE(seen.checked == 8 * (size_t)count && seen.wrong == 1 && seen.last_wrong == 0);
        require_trace(count);
    } else {
        REQUIRE(p2p_launch_tma_chase(stream, span, count, counts, trace) == cudaErrorNotSupported);
        REQUIRE(p2p_launch_tma_write(stream, span, 0) == cudaErrorNotSupported);
    }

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

/* With any argument it leaves out the large span, which takes too long under a sanitizer. */
int main(int argc, char **argv)
{
    static const size_t sizes[] = {1,  4,    7,     8,     9,     15,    16,      17,
                                   31, 4097, 16383, 16384, 32784, 65535, 1000003, LARGEST};
    char *memories[2];
    int architecture;
    (void)argv;
    CUDA(p2p_kernels_preload());
    CUDA(p2p_kernels_architecture(&architecture));
    bool bulk = architecture >= 90;
    CUDA(cudaStreamCreate(&stream));
    CUDA(cudaMalloc((void **)&memories[0], 2 * (size_t)ROOM));
    CUDA(cudaHostAlloc((void **)&memories[1], 2 * (size_t)ROOM, cudaHostAllocMapped));
    CUDA(cudaMalloc((void **)&counts, sizeof *counts));
    CUDA(cudaMalloc((void **)&trace, sizeof *trace));
    CUDA(cudaMemset(counts, 0, sizeof *counts));
    CUDA(cudaMemset(trace, 0, sizeof *trace));

    for (int host = 0; host < 2; host++)
        for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++) {
            check_size(memories[host], sizes[i], 0, bulk);
            check_size(memories[host], sizes[i], 3, bulk);
            check_rows(memories[host], sizes[i], 48, 80);
            check_rows(memories[host], sizes[i], 4096, 8192);
        }
    check_chase_and_atomics(memories[0], 2, bulk);
    check_chase_and_atomics(memories[0], 531, bulk);
    check_chase_and_atomics(memories[0], P2P_TRACE_MAX, bulk);
    check_timeouts(memories[0], (p2p_gate *)memories[1]);
    if (argc == 1)
        check_large_span();

    CUDA(cudaFree(memories[0]));
    CUDA(cudaFreeHost(memories[1]));
    CUDA(cudaFree(counts));
    CUDA(cudaFree(trace));
    CUDA(cudaStreamDestroy(stream));
    printf("%d checks hold, of kernels compiled for sm_%d\n", checks, architecture);
    return EXIT_SUCCESS;
}
