#include "report/run_groups.h"

#include "model/stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *p2p_row_ends(p2p_document *doc, const p2p_run *run, const p2p_row *row)
{
    return p2p_document_text(doc, "%s->%s", p2p_endpoint_full_label(&run->machine, row->src).text,
                             p2p_endpoint_full_label(&run->machine, row->dst).text);
}

static bool is_pending(const p2p_row *row)
{
    return row->pending && row->status == P2P_ROW_SKIPPED;
}

const char *p2p_row_state(const p2p_row *row)
{
    return is_pending(row) ? "pending" : p2p_row_status_names[row->status];
}

static int compare_members(const void *a, const void *b)
{
    const p2p_member *first = a, *second = b;
    for (int k = 0; k < P2P_KEY_COUNT; k++)
        if (first->keys[k] != second->keys[k])
            return first->keys[k] < second->keys[k] ? -1 : 1;
    return (first->row > second->row) - (first->row < second->row);
}

static int64_t step_of(const p2p_row *row)
{
    if (row->series == P2P_SERIES_SMS)
        return row->sms;
    return row->series == P2P_SERIES_SIZE ? row->bytes : 0;
}

p2p_digest p2p_digest_open(p2p_document *doc, const p2p_run *run)
{
    p2p_digest d = {.doc = doc,
                    .run = run,
                    .members = calloc(run->row_count + 1, sizeof *d.members),
                    .scratch = calloc(run->row_count + run->curve_count + 1, sizeof *d.scratch)};
    if (!d.members || !d.scratch) {
        doc->failed = true;
        return d;
    }
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        d.members[i] = (p2p_member){{row->test - p2p_tests, row->series,
                                     p2p_leg_of(row->src, row->dst), row->path, step_of(row)},
                                    row};
    }
    qsort(d.members, run->row_count, sizeof *d.members, compare_members);
    d.all = (p2p_stretch){d.members, d.members + run->row_count};
    return d;
}

void p2p_digest_close(p2p_digest *d)
{
    free(d->members);
    free(d->scratch);
}

bool p2p_next_stretch(p2p_stretch whole, int last_key, p2p_stretch *part)
{
    part->first = part->end = part->end ? part->end : whole.first;
    size_t bytes = (size_t)(last_key + 1) * sizeof(int64_t);
    while (part->end != whole.end && memcmp(part->end->keys, part->first->keys, bytes) == 0)
        part->end++;
    return part->first != part->end;
}

double p2p_stretch_median(const p2p_digest *d, p2p_stretch g, size_t offset)
{
    size_t count = 0;
    for (const p2p_member *m = g.first; m != g.end; m++) {
        double figure = *(const double *)((const char *)m->row + offset);
        if (m->row->status == P2P_ROW_OK && !isnan(figure))
            d->scratch[count++] = figure;
    }
    return p2p_median(d->scratch, count);
}

p2p_case_result p2p_row_case_result(const p2p_run *run, const p2p_row *row)
{
    if (row->status == P2P_ROW_OK)
        return row->suspect && run->verdict >= P2P_VERDICT_FAIL ? P2P_CASE_FAILED : P2P_CASE_PASSED;
    if (run->verdict == P2P_VERDICT_PASS || (row->status == P2P_ROW_SKIPPED && !row->pending))
        return P2P_CASE_SKIPPED;
    bool broken = row->status >= P2P_ROW_CORRUPT && run->verdict >= P2P_VERDICT_FAIL;
    return broken ? P2P_CASE_FAILED : P2P_CASE_ERROR;
}

static bool is_graver(const p2p_run *run, const p2p_row *row, const p2p_row *other)
{
    p2p_case_result outcome = p2p_row_case_result(run, row),
                    others = p2p_row_case_result(run, other);
    return outcome != others ? outcome > others : row->status > other->status;
}

p2p_spread p2p_stretch_spread(const p2p_run *run, p2p_stretch g)
{
    p2p_spread s = {.gravest = g.first->row};
    double sign = p2p_test_is_latency(g.first->row->test) ? -1 : 1;
    for (const p2p_member *m = g.first; m != g.end; m++) {
        const p2p_row *row = m->row;
        s.of_status[row->status]++;
        s.pending += is_pending(row);
        if (is_graver(run, row, s.gravest))
            s.gravest = row;
        if (row->status != P2P_ROW_OK)
            continue;
        s.ok++;
        s.best = !s.best || sign * row->value > sign * s.best->value ? row : s.best;
        s.worst = !s.worst || sign * row->value < sign * s.worst->value ? row : s.worst;
    }
    return s;
}
