/* The site's own floors and ceilings. */
#include "store/cell.h"
#include "verdict/reduce.h"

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
    const p2p_op_traits *op = &p2p_ops[row->test->op];
    if (!limit->test)
        return row->test->pattern == P2P_PATTERN_PAIRS && !op->pageable &&
               (!op->staged || limit->path == P2P_PATH_STAGED) && op->unit != P2P_UNIT_GOPS &&
               !isnan(op->unit == P2P_UNIT_NS ? limit->max : limit->min);
    bool names_both = limit->src.kind != P2P_END_NONE && limit->dst.kind != P2P_END_NONE;
    return limit->test == row->test &&
           (!p2p_test_is_collective(row->test) || p2p_row_is_total(row) || names_both);
}

static bool matches(const p2p_inquiry *inquiry, const p2p_limit *limit, const p2p_row_view *view)
{
    const p2p_row *row = view->row;
    if (!end_matches(limit->src, row->src) || !end_matches(limit->dst, row->dst))
        return false;
    p2p_path path = row->path;
    if (path == P2P_PATH_UNKNOWN && p2p_view_is_pair(view))
        path = p2p_route_of(inquiry, view->src, view->dst)->path;
    return p2p_view_is_measured(view) && row->series == P2P_SERIES_NONE &&
           test_matches(limit, row) && (limit->path < 0 || limit->path == (int)path) &&
           (limit->scope < 0 || view->scope == 1U << limit->scope);
}

/* How far the row is on the wrong side, as a share; 0 or less if it is not. */
static double miss_of(const p2p_limit *limit, const p2p_row *row)
{
    bool latency = p2p_test_is_latency(row->test);
    if (row->value < limit->min && (limit->test || !latency))
        return 1 - row->value / limit->min;
    return row->value > limit->max && (limit->test || latency) ? 1 - limit->max / row->value : 0;
}

static p2p_finding *report_miss(p2p_inquiry *inquiry, const p2p_limit *limit, p2p_component part,
                                const p2p_row_view *view)
{
    const p2p_row *row = view->row;
    bool low = limit->test ? row->value < limit->min : !p2p_test_is_latency(row->test);
    bool busy = p2p_view_maybe_busy(inquiry, view);
    double bound = low ? limit->min : limit->max;
    return p2p_add_finding(
        inquiry, busy ? P2P_FINDING_BUSY : P2P_FINDING_LIMIT, busy ? P2P_WARN : P2P_FAIL, part,
        "%s is %s %s, %.1f%% of the site's %s of %g", p2p_row_name(inquiry->machine, row).text,
        p2p_figure_label(row->value).text, p2p_unit_names[p2p_test_unit(row->test)],
        100 * row->value / bound, low ? "floor" : "ceiling", bound);
}

static void report_cause(p2p_inquiry *inquiry, const p2p_old_cause *cause, const void *limit)
{
    p2p_add_extent(report_miss(inquiry, limit, cause->part, cause->example), cause);
}

/* The rows from `first` to just before `end`. */
typedef struct range {
    size_t first, end;
} range;

static void check_limit(p2p_inquiry *inquiry, size_t number, range rows)
{
    const p2p_limit *limit = &inquiry->run->limits[number];
    p2p_grid grid;
    if (!p2p_grid_open(&grid, inquiry))
        return;
    bool used = false;
    for (size_t i = rows.first; i < rows.end; i++) {
        const p2p_row_view *view = &inquiry->rows[i];
        if (!matches(inquiry, limit, view))
            continue;
        double miss = miss_of(limit, view->row);
        used = true;
        view->row->suspect |= miss > 0;
        if (miss > 0 && view->src < 0 && view->dst < 0)
            report_miss(inquiry, limit, P2P_NODE, view);
        /* A miss of an idle GPU outweighs any that another process may have caused. */
        p2p_grid_note_row(&grid, view, miss > 0 ? miss + !p2p_view_maybe_busy(inquiry, view) : 0);
    }
    p2p_grid_reduce(&grid, report_cause, limit);
    if (!used)
        p2p_add_finding(inquiry, P2P_FINDING_LIMIT_UNUSED, P2P_WARN, P2P_NODE,
                        "limit %zu (%s) applies to no figure of this run", number + 1,
                        limit->test ? limit->test->name : "any test");
}

void p2p_check_limits(p2p_inquiry *inquiry)
{
    /* A test's rows lie together, so a limit that names one need not look at a rack's others. */
    range *by_test = p2p_inquiry_alloc(inquiry, p2p_test_count, sizeof *by_test);
    if (!by_test)
        return;
    for (size_t i = 0; i < inquiry->row_count; i++) {
        const p2p_row *row = inquiry->rows[i].row;
        range *rows = &by_test[row->test - p2p_tests];
        if (row->series == P2P_SERIES_NONE)
            *rows = (range){rows->end > 0 ? rows->first : i, i + 1};
    }
    for (size_t i = 0; i < inquiry->run->limit_count; i++) {
        const p2p_test *test = inquiry->run->limits[i].test;
        check_limit(inquiry, i, test ? by_test[test - p2p_tests] : (range){0, inquiry->row_count});
    }
    free(by_test);
}
