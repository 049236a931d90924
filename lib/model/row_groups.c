#include "model/row_groups.h"

#include "model/stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int64_t p2p_test_key(const p2p_test *test)
{
    return test - p2p_tests;
}

int64_t p2p_endpoint_key(p2p_endpoint endpoint)
{
    /* The host and the index may each be P2P_UNKNOWN. */
    return (int64_t)endpoint.kind << 56 | ((int64_t)endpoint.host + 1) << 32 |
           ((int64_t)endpoint.index + 1);
}

int64_t p2p_row_sweep_step(const p2p_row *row)
{
    if (row->series == P2P_SERIES_SMS)
        return row->sms;
    return row->series == P2P_SERIES_SIZE ? row->bytes : 0;
}

int p2p_row_key_compare(const void *a, const void *b)
{
    const p2p_row_key *first = a, *second = b;
    for (int i = 0; i < P2P_ROW_KEY_FIELDS; i++)
        if (first->fields[i] != second->fields[i])
            return first->fields[i] < second->fields[i] ? -1 : 1;
    return 0;
}

p2p_status p2p_row_index_init(p2p_row_index *index, size_t capacity)
{
    *index = (p2p_row_index){.rows = calloc(capacity + 1, sizeof *index->rows),
                             .scratch = calloc(capacity + 1, sizeof *index->scratch)};
    if (index->rows && index->scratch)
        return P2P_OK;
    p2p_row_index_free(index);
    return p2p_out_of_memory();
}

void p2p_row_index_free(p2p_row_index *index)
{
    free(index->rows);
    free(index->scratch);
    *index = (p2p_row_index){0};
}

void p2p_row_index_add(p2p_row_index *index, const p2p_row *row, int tag, p2p_row_key key)
{
    index->rows[index->count] = (p2p_keyed_row){key, row, tag, (int)index->count};
    index->count++;
}

static int by_key(const void *left, const void *right)
{
    const p2p_keyed_row *a = left, *b = right;
    int order = p2p_row_key_compare(&a->key, &b->key);
    return order != 0 ? order : a->added - b->added;
}

p2p_row_group p2p_row_index_sort(p2p_row_index *index)
{
    if (index->count > 0)
        qsort(index->rows, index->count, sizeof *index->rows, by_key);
    return (p2p_row_group){index->rows, index->count};
}

bool p2p_next_group(p2p_row_group whole, int fields, p2p_row_group *group)
{
    size_t start = group->rows ? (size_t)(group->rows - whole.rows) + group->count : 0;
    if (start == whole.count)
        return false;
    size_t end = start + 1, bytes = (size_t)fields * sizeof(int64_t);
    while (end < whole.count && memcmp(&whole.rows[end].key, &whole.rows[start].key, bytes) == 0)
        end++;
    *group = (p2p_row_group){whole.rows + start, end - start};
    return true;
}

double p2p_group_median(const p2p_row_index *index, p2p_row_group group, size_t offset)
{
    size_t count = 0;
    for (size_t i = 0; i < group.count; i++) {
        const p2p_row *row = group.rows[i].row;
        double figure = *(const double *)((const char *)row + offset);
        if (row->status == P2P_ROW_OK && !isnan(figure))
            index->scratch[count++] = figure;
    }
    return p2p_median(index->scratch, count);
}
