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

static bool model_matches(const p2p_analysis *analysis, const p2p_limit *limit, int slot)
{
    return p2p_name_has_words(analysis->machine->gpus[slot].info.name, limit->model);
}

bool p2p_limit_suits_machine(const p2p_analysis *analysis, const p2p_limit *limit)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++)
        if (model_matches(analysis, limit, slot))
            return true;
    return !limit->model[0];
}

/* Whether the row matches all but the limit's path, at any size. It need not have been measured. */
static bool selects(const p2p_analysis *analysis, const p2p_limit *limit,
                    const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    if (!end_matches(limit->src, row->src) || !end_matches(limit->dst, row->dst) ||
        !test_matches(limit, row) || (limit->scope >= 0 && graded->scope != 1U << limit->scope))
        return false;
    if (p2p_first_gpu(graded) < 0)
        return p2p_limit_suits_machine(analysis, limit);
    return model_matches(analysis, limit, p2p_first_gpu(graded)) &&
           (graded->dst < 0 || model_matches(analysis, limit, graded->dst));
}

/* A pair whose NVLinks are down is still held to the limits for NVLink. */
static bool path_matches(const p2p_analysis *analysis, const p2p_limit *limit,
                         const p2p_graded_row *graded)
{
    p2p_path path = graded->row->path;
    if (p2p_is_between_gpus(graded) && !graded->row->test->op->staged) {
        const p2p_route *route = p2p_route_of(analysis, graded->src, graded->dst);
        if (route->nvlinks_down > 0 && limit->path == P2P_PATH_NVLINK)
            return true;
        path = path == P2P_PATH_UNKNOWN ? route->path : path;
    }
    return limit->path < 0 || limit->path == (int)path;
}

bool p2p_limit_applies(const p2p_analysis *analysis, const p2p_limit *limit,
                       const p2p_graded_row *graded)
{
    return p2p_row_is_measured(graded->row) && graded->stands_for_test &&
           selects(analysis, limit, graded) && path_matches(analysis, limit, graded);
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
        *rows = (p2p_row_range){rows->end > 0 ? rows->first : i, i + 1};
    }
    for (size_t i = 0; i < run->limit_count; i++) {
        const p2p_test *test = run->limits[i].test;
        ranges[i] = test ? by_test[test - p2p_tests] : (p2p_row_range){0, run->row_count};
    }
    return ranges;
}

p2p_limit_use p2p_limit_use_of(const p2p_analysis *analysis, const p2p_limit *limit,
                               p2p_row_range rows)
{
    if (!p2p_limit_suits_machine(analysis, limit))
        return P2P_LIMIT_OTHER_MODEL;
    bool ran = false, used = false, used_by_peers = false, staged = false;
    for (size_t i = rows.first; i < rows.end; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (!selects(analysis, limit, graded))
            continue;
        bool applies = p2p_limit_applies(analysis, limit, graded);
        ran = true;
        used |= applies;
        used_by_peers |= applies && graded->scope == P2P_SCOPE_PEER;
        staged |= graded->row->path == P2P_PATH_STAGED && !graded->row->test->op->staged;
    }
    /* Host links have that path too, and must not stand in for peers that have lost access. */
    if (limit->path == P2P_PATH_PCIE && staged && !used_by_peers)
        return P2P_LIMIT_OTHER_PATH;
    return used ? P2P_LIMIT_USED : ran ? P2P_LIMIT_OTHER_PATH : P2P_LIMIT_NOT_RUN;
}
