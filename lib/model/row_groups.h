/* Grouping rows. The caller gives each row a key of integers; sorting then puts the rows that
 * agree in the first N fields next to each other, for every N, so groups nest:
 *
 *     p2p_row_index index;
 *     P2P_TRY(p2p_row_index_init(&index, run->row_count));
 *     for each row:
 *         p2p_row_index_add(&index, row, 0, (p2p_row_key){{p2p_test_key(row->test), row->path}});
 *     p2p_row_group all = p2p_row_index_sort(&index);
 *     for (p2p_row_group test = {0}; p2p_next_group(all, 1, &test);)
 *         for (p2p_row_group path = {0}; p2p_next_group(test, 2, &path);)
 *             ... path.rows[0] to path.rows[path.count - 1] ...
 *     p2p_row_index_free(&index);
 */
#ifndef P2P_MODEL_ROW_GROUPS_H
#define P2P_MODEL_ROW_GROUPS_H

#include "model/record.h"

#define P2P_ROW_KEY_FIELDS 13

/* Fields that a caller does not need stay zero. */
typedef struct p2p_row_key {
    int64_t fields[P2P_ROW_KEY_FIELDS];
} p2p_row_key;

/* Values for those fields. Tests sort as in the test table; endpoints by kind, host and index. */
int64_t p2p_test_key(const p2p_test *test);
int64_t p2p_endpoint_key(p2p_endpoint endpoint);
/* The bytes or the SMs of one point of a sweep; 0 for any other row. */
int64_t p2p_row_sweep_step(const p2p_row *row);
/* For qsort(), bsearch() and tsearch() over keys, or over structs that begin with one. */
int p2p_row_key_compare(const void *a, const void *b);

typedef struct p2p_keyed_row {
    p2p_row_key key;
    const p2p_row *row;
    int tag;   /* the caller's own, such as the number of the row or of its run */
    int added; /* rows with equal keys stay in the order in which they were added */
} p2p_keyed_row;

typedef struct p2p_row_group {
    const p2p_keyed_row *rows;
    size_t count;
} p2p_row_group;

typedef struct p2p_row_index {
    p2p_keyed_row *rows;
    size_t count;
    double *scratch; /* room for one number for each row; any caller may overwrite it */
} p2p_row_index;

/* Makes room for `capacity` rows. After a failure the index is empty, and may still be freed. */
p2p_status p2p_row_index_init(p2p_row_index *index, size_t capacity);
void p2p_row_index_free(p2p_row_index *index);
void p2p_row_index_add(p2p_row_index *index, const p2p_row *row, int tag, p2p_row_key key);
/* Returns all rows as one group, which is valid until the index is freed. */
p2p_row_group p2p_row_index_sort(p2p_row_index *index);

/* Moves *group, zeroed before the first call, to the next rows of `whole` whose keys agree in the
 * first `fields` fields. False when there are no more. */
bool p2p_next_group(p2p_row_group whole, int fields, p2p_row_group *group);
/* The median of the double at `offset` in each ok row that has one; NAN if none has. */
double p2p_group_median(const p2p_row_index *index, p2p_row_group group, size_t offset);

#endif
