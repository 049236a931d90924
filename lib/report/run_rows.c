#include "report/run_rows.h"

#include <math.h>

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

const char *p2p_row_path_name(const p2p_row *row)
{
    return p2p_path_is_link(row->path) ? p2p_path_names[row->path] : "";
}

p2p_run_rows p2p_run_rows_sort(p2p_document *doc, const p2p_run *run)
{
    p2p_run_rows rows = {.doc = doc, .run = run};
    doc->failed |=
        p2p_row_index_init(&rows.index, P2P_MAX(run->row_count, run->curve_count)) != P2P_OK;
    for (size_t i = 0; i < run->row_count && !doc->failed; i++) {
        const p2p_row *row = &run->rows[i];
        p2p_row_key key = {{p2p_test_key(row->test), row->series,
                            p2p_direction_of(row->src, row->dst), row->path,
                            p2p_row_sweep_step(row)}};
        p2p_row_index_add(&rows.index, row, 0, key);
    }
    rows.all = p2p_row_index_sort(&rows.index);
    return rows;
}

p2p_case_result p2p_row_case_result(const p2p_run *run, const p2p_row *row)
{
    if (row->status == P2P_ROW_OK)
        return row->suspect && p2p_verdict_is_failure(run->verdict) ? P2P_CASE_FAILED
                                                                    : P2P_CASE_PASSED;
    if (run->verdict == P2P_VERDICT_PASS || (row->status == P2P_ROW_SKIPPED && !row->pending))
        return P2P_CASE_SKIPPED;
    bool broken = p2p_row_status_is_broken(row->status) && p2p_verdict_is_failure(run->verdict);
    return broken ? P2P_CASE_FAILED : P2P_CASE_ERROR;
}

static bool is_more_severe(const p2p_run *run, const p2p_row *row, const p2p_row *other)
{
    p2p_case_result result = p2p_row_case_result(run, row),
                    others = p2p_row_case_result(run, other);
    return result != others ? result > others
                            : p2p_row_status_rank(row->status) > p2p_row_status_rank(other->status);
}

p2p_group_extremes p2p_find_extremes(const p2p_run *run, p2p_row_group group)
{
    p2p_group_extremes s = {.worst_median = NAN, .most_severe = group.rows->row};
    double sign = p2p_test_is_latency(group.rows->row->test) ? -1 : 1;
    for (size_t i = 0; i < group.count; i++) {
        const p2p_row *row = group.rows[i].row;
        s.of_status[row->status]++;
        s.pending += is_pending(row);
        if (is_more_severe(run, row, s.most_severe))
            s.most_severe = row;
        if (row->status != P2P_ROW_OK)
            continue;
        s.ok++;
        s.worst_median = sign * fmin(sign * s.worst_median, sign * row->median);
        s.best = !s.best || sign * row->value > sign * s.best->value ? row : s.best;
        s.worst = !s.worst || sign * row->value < sign * s.worst->value ? row : s.worst;
    }
    return s;
}
