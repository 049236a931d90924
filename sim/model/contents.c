#include "sim/model/contents.h"

#include "kernels/pattern.h"
#include "sim/rules/rules.h"

#include <string.h>

#define WORD sizeof(uint64_t)
/* Up to this size an extent is compared by value, as unlike contents can still agree there. */
#define SHORT_EXTENT 64

static const sim_content junk = {.key = UINT64_C(0x6a756e6b6a756e6b), .patterned = true};

uint64_t sim_hash(uint64_t a, uint64_t b)
{
    uint64_t x = (a ^ a >> 29) * UINT64_C(0xbf58476d1ce4e5b9) + b + 1;
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

sim_place sim_slice(sim_place whole, size_t offset, size_t bytes)
{
    return (sim_place){whole.address + offset, bytes, whole.real ? whole.real + offset : NULL,
                       whole.extents};
}

/* Moves the base into the first word of memory, so that equal contents have equal fields. */
static sim_content canonical(sim_content content)
{
    uint64_t phase = content.base % WORD;
    content.key =
        content.patterned ? content.key - (uint64_t)((int64_t)(content.base - phase) / 8) : 0;
    content.base = phase;
    return content;
}

static bool same(const sim_content *a, const sim_content *b)
{
    return a->key == b->key && a->added == b->added && a->base == b->base &&
           a->patterned == b->patterned;
}

static uint8_t byte_at(const sim_content *content, uint64_t address)
{
    uint64_t offset = address - content->base, word = content->added;
    if (content->patterned)
        word += p2p_pattern_word(content->key, offset / WORD);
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

static void put(sim_place to, sim_content content)
{
    content = canonical(content);
    if (!to.real)
        put_extent(to.extents, (sim_extent){to.address, to.address + to.bytes, content});
    for (size_t i = 0; to.real && i < to.bytes; i++)
        to.real[i] = byte_at(&content, to.address + i);
}

void sim_fill_pattern(sim_place to, uint64_t key)
{
    put(to, (sim_content){.base = to.address, .key = key, .patterned = true});
}

void sim_fill_bytes(sim_place to, uint8_t byte)
{
    if (to.real)
        memset(to.real, byte, to.bytes);
    else
        put(to, (sim_content){.added = byte * UINT64_C(0x0101010101010101)});
}

void sim_fill_junk(sim_place to)
{
    put(to, junk);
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
        sim_place part = sim_slice(to, offset, P2P_MIN(WORD, to.bytes - offset));
        uint64_t word = 0;
        memcpy(&word, from + offset, part.bytes);
        if (memcmp(from + offset, from + offset + 1, part.bytes - 1) == 0)
            sim_fill_bytes(part, from[offset]);
        else
            sim_fill_pattern(part, key_of(word));
    }
}

void sim_copy(sim_place to, sim_place from)
{
    if (from.real && to.real)
        memmove(to.real, from.real, to.bytes);
    else if (from.real)
        describe_real_bytes(to, from.real);
    for (size_t offset = 0; !from.real && offset < from.bytes;) {
        sim_extent piece = piece_at(from, offset);
        piece.content.base += to.address - from.address;
        put(sim_slice(to, offset, piece.end - piece.start), piece.content);
        offset += piece.end - piece.start;
    }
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
        piece.content.added += amount;
        put_extent(to.extents, piece);
        offset += piece.end - piece.start;
    }
}

void sim_count_wrong(p2p_verify_counts *counts, uint64_t words, uint64_t first_offset)
{
    counts->wrong += words;
    counts->first_wrong = P2P_MAX(counts->first_wrong, ~first_offset);
}

/* Wrong bytes are met in order; `next_word` keeps a word from being counted twice. */
static void count_bytes(p2p_verify_counts *counts, uint64_t *next_word, size_t offset, size_t bytes)
{
    uint64_t first = P2P_MAX(offset / WORD, *next_word);
    *next_word = (offset + bytes - 1) / WORD + 1;
    sim_count_wrong(counts, *next_word - first, offset);
}

void sim_compare(sim_place from, uint64_t key, uint64_t added, p2p_verify_counts *counts)
{
    sim_content expected = canonical((sim_content){from.address, key, added, true});
    uint64_t next_word = 0;
    for (size_t i = 0; from.real && i < from.bytes; i++)
        if (from.real[i] != byte_at(&expected, from.address + i))
            count_bytes(counts, &next_word, i, 1);
    for (size_t offset = 0, bytes; !from.real && offset < from.bytes; offset += bytes) {
        sim_extent piece = piece_at(from, offset);
        bytes = piece.end - piece.start;
        if (same(&piece.content, &expected))
            continue;
        if (bytes > SHORT_EXTENT)
            count_bytes(counts, &next_word, offset, bytes);
        for (size_t i = 0; bytes <= SHORT_EXTENT && i < bytes; i++)
            if (byte_at(&piece.content, piece.start + i) != byte_at(&expected, piece.start + i))
                count_bytes(counts, &next_word, offset + i, 1);
    }
}

uint64_t sim_digest(sim_place from)
{
    uint64_t digest = 0;
    for (size_t offset = 0; !from.real && offset < from.bytes;) {
        sim_extent piece = piece_at(from, offset);
        digest +=
            (piece.end - piece.start) * (sim_hash(piece.content.key, piece.content.added) | 1);
        offset += piece.end - piece.start;
    }
    return digest;
}
