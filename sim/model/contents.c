#include "sim/model/contents.h"

#include "kernels/pattern.h"
#include "sim/rules/rules.h"

#include <string.h>

#define WORD sizeof(uint64_t)
/* Up to this size an extent is compared by value, as unlike contents can still agree there. */
#define SHORT_EXTENT 64

static const sim_content junk = {
    .in_rows = {.key = UINT64_C(0x6a756e6b6a756e6b), .patterned = true}};

uint64_t sim_hash(uint64_t a, uint64_t b)
{
    uint64_t x = (a ^ a >> 29) * UINT64_C(0xbf58476d1ce4e5b9) + b + 1;
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

sim_rows sim_rows_of(p2p_span span)
{
    if (span.width >= span.pitch)
        return (sim_rows){0};
    return (sim_rows){(uintptr_t)span.at % span.pitch, span.width, span.pitch};
}

size_t sim_row_bytes(p2p_span span)
{
    if (!span.pitch)
        return span.bytes;
    return span.bytes / span.pitch * span.width + P2P_MIN(span.bytes % span.pitch, span.width);
}

sim_place sim_slice(sim_place whole, size_t offset, size_t bytes)
{
    return (sim_place){whole.address + offset, bytes, whole.real ? whole.real + offset : NULL,
                       whole.extents, whole.rows};
}

static sim_place contiguous_slice(sim_place whole, size_t offset, size_t bytes)
{
    whole.rows = (sim_rows){0};
    return sim_slice(whole, offset, bytes);
}

static bool is_gap(sim_rows rows, uint64_t address)
{
    return rows.pitch && (address - rows.phase) % rows.pitch >= rows.width;
}

/* Where the row or the gap that holds an address ends, or `limit` if that comes first. */
static uint64_t next_edge(sim_rows rows, uint64_t address, uint64_t limit)
{
    if (!rows.pitch)
        return limit;
    uint64_t row = address - (address - rows.phase) % rows.pitch;
    return P2P_MIN(limit, row + (is_gap(rows, address) ? rows.pitch : rows.width));
}

/* Moves the base into the first word of memory, so that equal contents have equal fields. */
static sim_words canonical(sim_words words)
{
    uint64_t phase = words.base % WORD;
    words.key = words.patterned ? words.key - (uint64_t)((int64_t)(words.base - phase) / 8) : 0;
    words.base = phase;
    return words;
}

static bool same_words(const sim_words *a, const sim_words *b)
{
    return a->key == b->key && a->added == b->added && a->base == b->base &&
           a->patterned == b->patterned;
}

static bool same_rows(sim_rows a, sim_rows b)
{
    return a.phase == b.phase && a.width == b.width && a.pitch == b.pitch;
}

static bool same(const sim_content *a, const sim_content *b)
{
    return same_words(&a->in_rows, &b->in_rows) && same_rows(a->rows, b->rows) &&
           (!a->rows.pitch || same_words(&a->in_gaps, &b->in_gaps));
}

static const sim_words *words_at(const sim_content *content, uint64_t address)
{
    return is_gap(content->rows, address) ? &content->in_gaps : &content->in_rows;
}

static uint8_t byte_at(const sim_words *words, uint64_t address)
{
    uint64_t offset = address - words->base, word = words->added;
    if (words->patterned)
        word += p2p_pattern_word(words->key, offset / WORD);
    return (uint8_t)(word >> offset % WORD * 8);
}

/* The index of the first extent that ends after an address. */
static size_t first_after(const sim_extents *extents, uint64_t address)
{
    size_t low = 0, high = extents->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (extents->list[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The longest piece of a place, from an offset on, that has one content. */
static sim_extent piece_at(sim_place place, size_t offset)
{
    uint64_t start = place.address + offset, end = place.address + place.bytes;
    size_t index = first_after(place.extents, start);
    if (index == place.extents->count)
        return (sim_extent){start, end, junk};
    const sim_extent *next = &place.extents->list[index];
    if (next->start > start)
        return (sim_extent){start, P2P_MIN(end, next->start), junk};
    return (sim_extent){start, P2P_MIN(end, next->end), next->content};
}

static void put_extent(sim_extents *extents, sim_extent new)
{
    sim_extent *list = extents->list, replacement[3];
    size_t first = first_after(extents, new.start - 1), end = first, count = 0;
    while (end < extents->count && list[end].start <= new.end)
        end++;
    /* list[first..end) overlap or touch the new extent. What sticks out is merged or kept. */
    sim_extent before = {0}, after = {0};
    if (first < end && list[first].start < new.start)
        before = (sim_extent){list[first].start, new.start, list[first].content};
    if (first < end && list[end - 1].end > new.end)
        after = (sim_extent){new.end, list[end - 1].end, list[end - 1].content};
    bool keep_before = before.end && !same(&before.content, &new.content);
    bool keep_after = after.end && !same(&after.content, &new.content);
    if (before.end && !keep_before)
        new.start = before.start;
    if (after.end && !keep_after)
        new.end = after.end;
    if (keep_before)
        replacement[count++] = before;
    replacement[count++] = new;
    if (keep_after)
        replacement[count++] = after;

    size_t later = extents->count - end;
    if (first + count + later > SIM_MAX_EXTENTS)
        sim_abort("capacity", "a large buffer holds over %d different ranges", SIM_MAX_EXTENTS);
    if (first + count != end)
        memmove(&list[first + count], &list[end], later * sizeof *list);
    memcpy(&list[first], replacement, count * sizeof *list);
    extents->count = first + count + later;
}

/* Stores words in the rows of a piece of `to`. That takes one extent, unless the piece already
 * has rows of another shape. */
static void put_rows(sim_place to, sim_extent piece, sim_words words)
{
    const sim_content *old = &piece.content;
    if (!old->rows.pitch || same_rows(old->rows, to.rows)) {
        piece.content =
            (sim_content){words, old->rows.pitch ? old->in_gaps : old->in_rows, to.rows};
        put_extent(to.extents, piece);
        return;
    }
    for (uint64_t at = piece.start, end; at < piece.end; at = end) {
        end = next_edge(to.rows, at, piece.end);
        if (!is_gap(to.rows, at))
            put_extent(to.extents, (sim_extent){at, end, {.in_rows = words}});
    }
}

static void put(sim_place to, sim_words words)
{
    words = canonical(words);
    if (to.real) {
        for (size_t i = 0; i < to.bytes; i++)
            if (!is_gap(to.rows, to.address + i))
                to.real[i] = byte_at(&words, to.address + i);
    } else if (!to.rows.pitch) {
        put_extent(to.extents, (sim_extent){to.address, to.address + to.bytes, {.in_rows = words}});
    } else {
        for (size_t offset = 0; offset < to.bytes;) {
            sim_extent piece = piece_at(to, offset);
            put_rows(to, piece, words);
            offset += piece.end - piece.start;
        }
    }
}

void sim_fill_pattern(sim_place to, uint64_t key)
{
    put(to, (sim_words){.base = to.address, .key = key, .patterned = true});
}

void sim_fill_bytes(sim_place to, uint8_t byte)
{
    if (to.real && !to.rows.pitch)
        memset(to.real, byte, to.bytes);
    else
        put(to, (sim_words){.added = byte * UINT64_C(0x0101010101010101)});
}

void sim_fill_junk(sim_place to)
{
    put(to, junk.in_rows);
}

/* The pattern is a bijection, so any word is the start of exactly one pattern. */
static uint64_t key_of(uint64_t word)
{
    return (word ^ word >> 32) * UINT64_C(0xf1de83e19937733d);
}

/* Words that continue one pattern, or repeat one byte, merge into one extent. */
static void describe_real_bytes(sim_place to, const unsigned char *from)
{
    for (size_t offset = 0; offset < to.bytes; offset += WORD) {
        sim_place slice = sim_slice(to, offset, P2P_MIN(WORD, to.bytes - offset));
        uint64_t word = 0;
        memcpy(&word, from + offset, slice.bytes);
        if (memcmp(from + offset, from + offset + 1, slice.bytes - 1) == 0)
            sim_fill_bytes(slice, from[offset]);
        else
            sim_fill_pattern(slice, key_of(word));
    }
}

/* Copies one piece of a large buffer to the place that it has in `to`. */
static void copy_piece(sim_place to, sim_extent piece)
{
    const sim_content *content = &piece.content;
    uint64_t shift = to.address - piece.start;
    sim_content moved = *content;
    moved.in_rows.base += shift;
    moved.in_gaps.base += shift;
    if (content->rows.pitch) {
        uint64_t pitch = content->rows.pitch;
        moved.rows.phase = (to.address - (piece.start - content->rows.phase) % pitch) % pitch;
    }
    if (!moved.rows.pitch || same_rows(moved.rows, to.rows)) {
        put(to, moved.in_rows);
    } else if (!to.rows.pitch) {
        put(to, moved.in_gaps);
        to.rows = moved.rows;
        put(to, moved.in_rows);
    } else {
        for (uint64_t at = to.address, end; at < to.address + to.bytes; at = end) {
            end = next_edge(moved.rows, at, to.address + to.bytes);
            put(sim_slice(to, at - to.address, end - at), *words_at(&moved, at));
        }
    }
}

/* Each byte keeps its offset. `from` has no real bytes if `to` has rows. */
static void copy_in_step(sim_place to, sim_place from)
{
    if (from.real && to.real)
        memmove(to.real, from.real, to.bytes);
    else if (from.real)
        describe_real_bytes(to, from.real);
    for (size_t offset = 0; !from.real && offset < from.bytes;) {
        sim_extent piece = piece_at(from, offset);
        copy_piece(sim_slice(to, offset, piece.end - piece.start), piece);
        offset += piece.end - piece.start;
    }
}

void sim_copy(sim_place to, sim_place from)
{
    if (to.rows.pitch == from.rows.pitch && !(to.rows.pitch && from.real)) {
        copy_in_step(to, from);
        return;
    }
    size_t width = P2P_MAX(to.rows.width, from.rows.width);
    size_t to_pitch = P2P_MAX(to.rows.pitch, width), from_pitch = P2P_MAX(from.rows.pitch, width);
    for (size_t row = 0; row * to_pitch < to.bytes; row++)
        copy_in_step(contiguous_slice(to, row * to_pitch, width),
                     contiguous_slice(from, row * from_pitch, width));
}

uint64_t sim_key_at(sim_place from)
{
    uint64_t word = 0;
    sim_extent piece = from.real ? (sim_extent){0} : piece_at(from, 0);
    if (from.real)
        memcpy(&word, from.real, P2P_MIN(WORD, from.bytes));
    for (size_t i = 0; !from.real && i < WORD; i++)
        word |= (uint64_t)byte_at(words_at(&piece.content, from.address), from.address + i)
                << 8 * i;
    return key_of(word);
}

bool sim_is_zero(sim_place from)
{
    sim_extent piece = piece_at(from, 0);
    return piece.end - piece.start == from.bytes && same(&piece.content, &(sim_content){0});
}

void sim_add_to_words(sim_place to, uint64_t amount)
{
    for (size_t offset = 0; to.real && offset < to.bytes; offset += WORD) {
        uint64_t word;
        memcpy(&word, to.real + offset, WORD);
        word += amount;
        memcpy(to.real + offset, &word, WORD);
    }
    for (size_t offset = 0; !to.real && offset < to.bytes;) {
        sim_extent piece = piece_at(to, offset);
        piece.content.in_rows.added += amount;
        piece.content.in_gaps.added += amount;
        put_extent(to.extents, piece);
        offset += piece.end - piece.start;
    }
}

void sim_add_wrong(p2p_verify_counts *counts, const p2p_verify_counts *more)
{
    counts->wrong += more->wrong;
    counts->first_wrong = P2P_MAX(counts->first_wrong, more->first_wrong);
    counts->last_wrong = P2P_MAX(counts->last_wrong, more->last_wrong);
    counts->wrong_bits |= more->wrong_bits;
}

void sim_count_wrong(p2p_verify_counts *counts, uint64_t words, uint64_t first_offset)
{
    sim_add_wrong(counts,
                  &(p2p_verify_counts){.wrong = words,
                                       .first_wrong = ~first_offset,
                                       .last_wrong = (first_offset / WORD + words - 1) * WORD,
                                       .wrong_bits = UINT64_MAX});
}

/* A comparison in progress. Wrong bytes are met in order. */
typedef struct comparison {
    uint64_t start;
    sim_content expected;
    p2p_verify_counts *counts;
    uint64_t next_word; /* keeps a word from being counted twice */
} comparison;

static void count_bytes(comparison *check, uint64_t address, size_t bytes, uint64_t bits)
{
    uint64_t offset = address - check->start, first = P2P_MAX(offset / WORD, check->next_word);
    check->next_word = (offset + bytes - 1) / WORD + 1;
    sim_add_wrong(check->counts, &(p2p_verify_counts){.wrong = check->next_word - first,
                                                      .first_wrong = ~offset,
                                                      .last_wrong = (check->next_word - 1) * WORD,
                                                      .wrong_bits = bits});
}

static void compare_byte(comparison *check, uint64_t address, uint8_t seen)
{
    uint64_t difference = seen ^ byte_at(words_at(&check->expected, address), address);
    if (difference)
        count_bytes(check, address, 1, difference << (address - check->start) % WORD * 8);
}

static void compare_piece(comparison *check, const sim_extent *piece)
{
    for (uint64_t at = piece->start, end; at < piece->end; at = end) {
        const sim_words *seen = words_at(&piece->content, at);
        end = next_edge(check->expected.rows, at, next_edge(piece->content.rows, at, piece->end));
        if (same_words(seen, words_at(&check->expected, at)))
            continue;
        if (end - at > SHORT_EXTENT)
            count_bytes(check, at, end - at, UINT64_MAX);
        for (uint64_t byte = at; end - at <= SHORT_EXTENT && byte < end; byte++)
            compare_byte(check, byte, byte_at(seen, byte));
    }
}

void sim_compare(sim_place from, uint64_t key, uint64_t added, p2p_verify_counts *counts)
{
    comparison check = {.start = from.address,
                        .expected = {canonical((sim_words){from.address, key, added, true}),
                                     canonical((sim_words){from.address, ~key, 0, true}),
                                     from.rows},
                        .counts = counts};
    for (size_t i = 0; from.real && i < from.bytes; i++)
        compare_byte(&check, from.address + i, from.real[i]);
    for (size_t offset = 0; !from.real && offset < from.bytes;) {
        sim_extent piece = piece_at(from, offset);
        if (!same(&piece.content, &check.expected))
            compare_piece(&check, &piece);
        offset += piece.end - piece.start;
    }
}

uint64_t sim_digest(sim_place from)
{
    uint64_t digest = 0;
    for (size_t offset = 0; !from.real && offset < from.bytes;) {
        sim_extent piece = piece_at(from, offset);
        const sim_words *words = &piece.content.in_rows;
        digest += (piece.end - piece.start) * (sim_hash(words->key, words->added) | 1);
        offset += piece.end - piece.start;
    }
    return digest;
}
