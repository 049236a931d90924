/* What simulated memory holds. Small buffers have real bytes. Large ones are lists of extents,
 * each of which says how its bytes would be computed, so a gigabyte costs as little as a word. */
#ifndef SIM_MODEL_CONTENTS_H
#define SIM_MODEL_CONTENTS_H

#include "kernels/kernels.h"

#define SIM_MAX_EXTENTS 8192

/* Word i after `base` holds `added`, plus p2p_pattern_word(key, i) if it is `patterned`. */
typedef struct sim_words {
    uint64_t base, key, added;
    bool patterned;
} sim_words;

/* Rows of `width` bytes begin at each address that is `phase` modulo `pitch`. All zero means that
 * there are no gaps. */
typedef struct sim_rows {
    uint64_t phase, width, pitch;
} sim_rows;

typedef struct sim_content {
    sim_words in_rows, in_gaps;
    sim_rows rows;
} sim_content;

typedef struct sim_extent {
    uint64_t start, end;
    sim_content content;
} sim_extent;

/* One address space, in order. What no extent covers holds junk. */
typedef struct sim_extents {
    size_t count;
    sim_extent list[SIM_MAX_EXTENTS];
} sim_extents;

/* Some bytes of simulated memory. */
typedef struct sim_place {
    uint64_t address;
    size_t bytes;
    unsigned char *real; /* where they are, or NULL if `extents` describes them */
    sim_extents *extents;
    sim_rows rows; /* filling and copying leave the gaps alone */
} sim_place;

sim_rows sim_rows_of(p2p_span span);
/* The bytes of a span that lie in its rows. */
size_t sim_row_bytes(p2p_span span);
sim_place sim_slice(sim_place whole, size_t offset, size_t bytes);

void sim_fill_pattern(sim_place to, uint64_t key);
void sim_fill_bytes(sim_place to, uint8_t byte);
/* Makes every word wrong, as in memory that is new or was raced for. */
void sim_fill_junk(sim_place to);
/* The two have the same size, or as many rows of the same width. */
void sim_copy(sim_place to, sim_place from);
/* The place is whole words. */
void sim_add_to_words(sim_place to, uint64_t amount);

/* Counts the words that differ from the pattern plus `added`, or in gaps from the pattern of ~key.
 * It leaves `checked` alone. */
void sim_compare(sim_place from, uint64_t key, uint64_t added, p2p_verify_counts *counts);
/* Counts so many words in a row as wrong in every bit. */
void sim_count_wrong(p2p_verify_counts *counts, uint64_t words, uint64_t first_offset);
void sim_add_wrong(p2p_verify_counts *counts, const p2p_verify_counts *more);
/* The key of the pattern whose first word the place begins with. */
uint64_t sim_key_at(sim_place from);
/* Of a large buffer. */
bool sim_is_zero(sim_place from);
/* Changes when the contents do, but not when the same data is written again. */
uint64_t sim_digest(sim_place from);

uint64_t sim_hash(uint64_t a, uint64_t b);

#endif
