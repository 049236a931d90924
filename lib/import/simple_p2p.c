/* simpleP2P, from the CUDA samples. It copies to and fro between the first two GPUs that have peer
 * access, then has a kernel on each read from the other, and checks the data. */
#include "import/parsed.h"

#include <string.h>

/* Its rate is the mean of 100 copies in a row, with no warm-up. */
static const p2p_quirks quirks = {.rate_noise = 0.015};

typedef struct simple_p2p {
    bool running; /* it has begun, and has not printed its last line */
    bool has_pair;
    int64_t pair[2];
} simple_p2p;

/* GPU0 and GPU1 */
static bool take_pair(const char **text, simple_p2p *state)
{
    int64_t a, b;
    if (!*text || !p2p_take_phrase(text, "GPU") || !p2p_take_gpu(text, &a) ||
        !p2p_take_phrase(text, "and GPU") || !p2p_take_gpu(text, &b) || a == b)
        return false;
    *state = (simple_p2p){.running = true, .has_pair = true, .pair = {a, b}};
    return true;
}

/* NVIDIA H100 PCIe (GPU0) */
static bool take_named_gpu(const char **text, p2p_listed_gpu *gpu)
{
    const char *name = *text, *end = strcasestr(name, " (GPU");
    int64_t number;
    *text = end ? end + strlen(" (GPU") : name;
    if (!end || !p2p_take_gpu(text, &number) || !p2p_take_phrase(text, ")"))
        return false;
    *gpu = (p2p_listed_gpu){.index = (int)number};
    P2P_TEXT(gpu->name, "%.*s", (int)(end - name), name);
    return true;
}

/* NVIDIA H100 PCIe (GPU0) -> NVIDIA H100 PCIe (GPU1) : Yes. deviceQuery prints the same. */
static p2p_status read_access(p2p_parsed *parsed, const char *at)
{
    p2p_listed_gpu accessor, peer;
    if (!take_named_gpu(&at, &accessor) || !p2p_take_phrase(&at, "->") ||
        !take_named_gpu(&at, &peer) || !p2p_take_phrase(&at, ":"))
        return P2P_OK;
    bool yes = p2p_take_phrase(&at, "Yes");
    if (yes || p2p_take_phrase(&at, "No"))
        parsed->access[accessor.index][peer.index] = yes ? 1 : 0;
    parsed->gpus_selected = true;
    P2P_TRY(p2p_parsed_add_gpu(parsed, accessor.index, &accessor));
    return p2p_parsed_add_gpu(parsed, peer.index, &peer);
}

static p2p_status add_both_ways(p2p_reader *reader, p2p_result result)
{
    const simple_p2p *state = reader->state;
    for (int way = 0; way < 2; way++) {
        result.src = state->has_pair ? (int)state->pair[way] : P2P_IMPORT_ALL;
        result.dst = state->has_pair ? (int)state->pair[1 - way] : P2P_IMPORT_ALL;
        P2P_TRY(p2p_reader_add_result(reader, result));
    }
    return P2P_OK;
}

/* 236.01GB/s, by which it means GiB/s. */
static p2p_status read_rate(p2p_reader *reader, const char *at)
{
    const char *unit = strcasestr(at, "GB/s");
    double gibs;
    int decimals;
    if (!unit || !p2p_read_number(at, strcspn(at, " Gg"), &gibs, &decimals))
        return p2p_parsed_gap(reader->parsed, "the rate of simpleP2P cannot be read");
    return add_both_ways(reader, (p2p_result){.test = p2p_test_find("copy_push"),
                                              .value = gibs * P2P_GIB / 1e9,
                                              .bytes = 64 * P2P_MIB,
                                              .preference = P2P_PREFER_LAST,
                                              .reason = "the mean of both directions"});
}

static p2p_status read_line(p2p_reader *reader, p2p_lines *lines, bool *taken)
{
    simple_p2p *state = reader->state;
    const char *line = lines->line, *at;
    *taken = true;
    if ((at = p2p_text_after(line, "Peer access from ")))
        return read_access(reader->parsed, at);
    if ((at = p2p_text_after(line, "cudaMemcpyPeer / cudaMemcpy between")) &&
        take_pair(&at, state) && p2p_take_phrase(&at, ":"))
        return read_rate(reader, at);
    if (strcasestr(line, "Verification error @ element") ||
        (state->running && strcasestr(line, "Test failed"))) {
        state->running = false;
        return add_both_ways(reader,
                             (p2p_result){.test = p2p_test_find("read"),
                                          .corrupt = true,
                                          .reason = "simpleP2P found it after one read each way"});
    }
    if (strcasestr(line, "simpleP2P") && strcasestr(line, "] - Starting")) {
        P2P_TRY(state->running ? p2p_parsed_gap(reader->parsed, "a run of simpleP2P has no end")
                               : P2P_OK);
        *state = (simple_p2p){.running = true};
        reader->seen = true;
    } else if (state->running &&
               (strcasestr(line, "Test passed") || strcasestr(line, "waiving test"))) {
        state->running = false;
    } else {
        at = p2p_text_after(line, "Enabling peer access between");
        *taken = take_pair(&at, state);
        reader->seen |= *taken;
    }
    return P2P_OK;
}

static p2p_status finish(p2p_reader *reader)
{
    const simple_p2p *state = reader->state;
    if (!state->running)
        return P2P_OK;
    return p2p_parsed_gap(reader->parsed, "the output of simpleP2P ends before \"Test passed\"");
}

const p2p_tool p2p_tool_simple_p2p = {.name = "simpleP2P",
                                      .quirks = &quirks,
                                      .state_size = sizeof(simple_p2p),
                                      .read_line = read_line,
                                      .finish = finish};
