#include "verdict/limit_match.h"

#include <math.h>
#include <stdlib.h>

static bool end_matches(p2p_endpoint wanted, p2p_endpoint end)
{
    return wanted.kind == P2P_END_NONE || (wanted.kind == end.kind && wanted.index == end.index);
}

/* A limit that names no test is for what each pair reaches by itself: rates for a floor,
 * latencies for a ceiling. One for a collective is for its totals, unless it names both ends. */
static bool test_matches(const p2p_limit *limit, const p2p_row *row)
{
    const p2p_op *op = row->test->op;
    if (!limit->test)
        return row->test->pattern->alone && p2p_op_measures_link(op) &&
               (!op->staged || limit->path == P2P_PATH_STAGED) && op->unit != P2P_UNIT_GOPS &&
               !isnan(op->unit == P2P_UNIT_NS ? limit->max : limit->min);
    bool names_both = limit->src.kind != P2P_END_NONE && limit->dst.kind != P2P_END_NONE;
    return limit->test == row->test &&
           (!row->test->pattern->concurrent || p2p_row_is_total(row) || names_both);
}

bool p2p_limit_applies(const p2p_analysis *analysis, const p2p_limit *limit,
                       const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    if (!end_matches(limit->src, row->src) || !end_matches(limit->dst, row->dst))
        return false;
    p2p_path path = row->path;
    if (path == P2P_PATH_UNKNOWN && p2p_is_between_gpus(graded))
        path = p2p_route_of(analysis, graded->src, graded->dst)->path;
    return p2p_row_is_measured(graded->row) && row->series == P2P_SERIES_NONE &&
           test_matches(limit, row) && (limit->path < 0 || limit->path == (int)path) &&
           (limit->scope < 0 || graded->scope == 1U << limit->scope);
}

/* A test's rows lie together, so a limit that names one need not look at a rack's others. */
p2p_row_range *p2p_limit_ranges(const p2p_run *run)
{
    p2p_row_range *ranges = calloc(run->limit_count + p2p_test_count, sizeof *ranges);
    if (!ranges)
        return NULL;
    p2p_row_range *by_test = ranges + run->limit_count;
    for (size_t i = 0; i < run->row_count && run->limit_count > 0; i++) {
        p2p_row_range *rows = &by_test[run->rows[i].test - p2p_tests];
        if (run->rows[i].series == P2P_SERIES_NONE)
            *rows = (p2p_row_range){rows->end > 0 ? rows->first : i, i + 1};
    }
    for (size_t i = 0; i < run->limit_count; i++) {
        const p2p_test *test = run->limits[i].test;
        ranges[i] = test ? by_test[test - p2p_tests] : (p2p_row_range){0, run->row_count};
    }
    return ranges;
}
