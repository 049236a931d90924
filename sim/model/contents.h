/* What simulated memory holds. Small buffers have real bytes. Large ones are lists of extents,
 * each of which says how its bytes would be computed, so a gigabyte costs as little as a word. */
#ifndef SIM_MODEL_CONTENTS_H
#define SIM_MODEL_CONTENTS_H

#include "kernels/kernels.h"

#define SIM_MAX_EXTENTS 8192

/* Word i after `base` holds `added`, plus p2p_pattern_word(key, i) if it is `patterned`. */
typedef struct sim_content {
    uint64_t base, key, added;
    bool patterned;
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
} sim_place;

sim_place sim_slice(sim_place whole, size_t offset, size_t bytes);

void sim_fill_pattern(sim_place to, uint64_t key);
void sim_fill_bytes(sim_place to, uint8_t byte);
/* Makes every word wrong, as in memory that is new or was raced for. */
void sim_fill_junk(sim_place to);
/* The two have the same size. */
void sim_copy(sim_place to, sim_place from);
/* The place is whole words. */
void sim_add_to_words(sim_place to, uint64_t amount);

/* Counts the words that differ from the pattern plus `added`. It leaves `checked` alone. */
void sim_compare(sim_place from, uint64_t key, uint64_t added, p2p_verify_counts *counts);
void sim_count_wrong(p2p_verify_counts *counts, uint64_t words, uint64_t first_offset);
/* Changes when the contents do, but not when the same data is written again. */
uint64_t sim_digest(sim_place from);

uint64_t sim_hash(uint64_t a, uint64_t b);

#endif
