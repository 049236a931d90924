/* Runs summarised by test and kind of path, which works however unlike their machines are. */
#include "compare/steps.h"

#include "model/stats.h"

#include <math.h>
#include <stdlib.h>

/* A class of figures. After merge(), `value` is their median. */
typedef struct point {
    const p2p_test *test;
    p2p_leg leg;
    p2p_path path;
    int64_t bytes; /* of a point of a size sweep; else 0 */
    double value;
    size_t count;
} point;

typedef struct points {
    point *list;
    size_t count;
} points;

/* One side of a comparison. */
typedef struct profile {
    points all;
    points staged; /* staged copies, filed under the direct copy between the same two GPUs */
} profile;

static p2p_status add_point(points *to, point added)
{
    point *kept = P2P_APPEND(to->list, to->count);
    if (!kept)
        return P2P_ERR_MEMORY;
    *kept = added;
    return P2P_OK;
}

static p2p_status add_run(profile *side, const p2p_run *run)
{
    const p2p_machine *machine = &run->machine;
    const p2p_test *direct_copy = p2p_test_find("copy_push");
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        bool sweep = row->series == P2P_SERIES_SIZE;
        if (!p2p_row_has_figure(row) || (!sweep && row->series != P2P_SERIES_NONE))
            continue;
        point at = {row->test,  p2p_leg_of(row->src, row->dst),
                    row->path,  sweep ? row->bytes : 0,
                    row->value, 1};
        P2P_TRY(add_point(&side->all, at));
        if (!p2p_ops[row->test->op].staged || !machine->links)
            continue;
        int src = p2p_endpoint_slot(machine, row->src), dst = p2p_endpoint_slot(machine, row->dst);
        if (src == P2P_UNKNOWN || dst == P2P_UNKNOWN)
            continue;
        at.test = direct_copy;
        at.path = p2p_machine_link(machine, src, dst)->path;
        if (at.path != P2P_PATH_STAGED)
            P2P_TRY(add_point(&side->staged, at));
    }
    return P2P_OK;
}

static bool same_kind(const point *a, const point *b)
{
    return a->test == b->test && a->leg == b->leg;
}

static int by_class(const void *left, const void *right)
{
    const point *a = left, *b = right;
    if (a->leg != b->leg)
        return (int)a->leg - (int)b->leg;
    if (a->test != b->test)
        return a->test < b->test ? -1 : 1;
    if (a->path != b->path)
        return (int)a->path - (int)b->path;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* Leaves one point for each class, in order. */
static p2p_status merge(points *all)
{
    if (all->count == 0)
        return P2P_OK;
    double *values = calloc(all->count, sizeof *values);
    if (!values)
        return p2p_out_of_memory();
    qsort(all->list, all->count, sizeof *all->list, by_class);
    size_t classes = 0;
    for (size_t next = 0; next < all->count;) {
        point merged = all->list[next];
        for (merged.count = 0; next < all->count && by_class(&all->list[next], &merged) == 0;
             next++)
            values[merged.count++] = all->list[next].value;
        merged.value = p2p_median(values, merged.count);
        all->list[classes++] = merged;
    }
    all->count = classes;
    free(values);
    return P2P_OK;
}

static double median_of(const points *side, point wanted, p2p_path path, int64_t bytes)
{
    wanted.path = path;
    wanted.bytes = bytes;
    const point *found = bsearch(&wanted, side->list, side->count, sizeof wanted, by_class);
    return found ? found->value : NAN;
}

/* The side's path to set against this class: the same if it has it, else its commonest. */
static int opposite_path(const points *side, const point *class)
{
    const point *best = NULL;
    for (size_t i = 0; i < side->count; i++) {
        const point *other = &side->list[i];
        if (!same_kind(other, class))
            continue;
        if (other->path == class->path)
            return (int)other->path;
        if (!best || other->count > best->count)
            best = other;
    }
    return best ? (int)best->path : P2P_UNKNOWN;
}

/* Walks up the sizes that both sweeps have. A lead within the tolerance is none. */
static void find_leader(const points *const sides[2], double tolerance, p2p_contrast *contrast)
{
    const point class = {.test = contrast->test, .leg = contrast->leg};
    contrast->leader = P2P_UNKNOWN;
    contrast->overtakes = P2P_UNKNOWN;
    for (size_t i = 0; i < sides[0]->count; i++) {
        const point *at = &sides[0]->list[i];
        if (!same_kind(at, &class) || at->path != contrast->paths[0] || at->bytes == 0)
            continue;
        double ratio = median_of(sides[1], class, contrast->paths[1], at->bytes) / at->value;
        if (!(fabs(ratio - 1) > tolerance))
            continue;
        int leader = (ratio > 1) != p2p_test_is_latency(at->test);
        if (contrast->leader != P2P_UNKNOWN && leader != contrast->leader)
            contrast->overtakes = at->bytes;
        contrast->leader = leader;
    }
}

static p2p_status add_contrast(p2p_contrasts *to, const points *const sides[2], const point *class,
                               const p2p_path paths[2], double tolerance)
{
    p2p_contrast *contrast = P2P_APPEND(to->list, to->count);
    if (!contrast)
        return P2P_ERR_MEMORY;
    *contrast = (p2p_contrast){.test = class->test, .leg = class->leg};
    for (int side = 0; side < 2; side++) {
        contrast->paths[side] = paths[side];
        contrast->medians[side] = median_of(sides[side], *class, paths[side], 0);
    }
    find_leader(sides, tolerance, contrast);
    return P2P_OK;
}

static bool starts_class(const points *side, size_t i)
{
    const point *at = &side->list[i];
    return i == 0 || !same_kind(at - 1, at) || at[-1].path != at->path;
}

/* The first side's class meets its opposite, and each path that only the second side has. */
static p2p_status contrast_class(p2p_contrasts *to, const points *const sides[2],
                                 const point *class, double tolerance)
{
    for (size_t i = 0; i < sides[1]->count; i++) {
        const point *other = &sides[1]->list[i];
        if (!starts_class(sides[1], i) || !same_kind(class, other))
            continue;
        if (opposite_path(sides[1], class) == (int)other->path ||
            opposite_path(sides[0], other) == (int)class->path)
            P2P_TRY(
                add_contrast(to, sides, class, (p2p_path[]){class->path, other->path}, tolerance));
    }
    return P2P_OK;
}

static p2p_status contrast_runs(p2p_contrasts *to, const profile *old, const profile *new,
                                double tolerance)
{
    const points *const sides[] = {&old->all, &new->all};
    for (size_t i = 0; i < old->all.count; i++)
        if (starts_class(&old->all, i))
            P2P_TRY(contrast_class(to, sides, &old->all.list[i], tolerance));
    return P2P_OK;
}

static p2p_status contrast_staging(p2p_contrasts *to, const profile *side, double tolerance)
{
    const points *const sides[] = {&side->staged, &side->all};
    for (size_t i = 0; i < side->staged.count; i++) {
        const point *class = &side->staged.list[i];
        if (!starts_class(&side->staged, i) || opposite_path(&side->all, class) != (int)class->path)
            continue;
        P2P_TRY(add_contrast(to, sides, class, (p2p_path[]){class->path, class->path}, tolerance));
        to->list[to->count - 1].paths[0] = P2P_PATH_STAGED;
    }
    return P2P_OK;
}

static p2p_status contrast_all(p2p_comparison *comparison, const p2p_old_runs *olds, profile *old,
                               profile *new)
{
    for (size_t i = 0; i < olds->count; i++)
        P2P_TRY(add_run(old, olds->list[i].run));
    P2P_TRY(add_run(new, comparison->new_run));
    points *lists[] = {&old->all, &old->staged, &new->all, &new->staged};
    for (size_t i = 0; i < P2P_COUNT(lists); i++)
        P2P_TRY(merge(lists[i]));
    double tolerance = comparison->gate.tolerance;
    P2P_TRY(contrast_runs(&comparison->by_path, old, new, tolerance));
    P2P_TRY(contrast_staging(&comparison->old_staged, old, tolerance));
    return contrast_staging(&comparison->new_staged, new, tolerance);
}

p2p_status p2p_contrast_paths(p2p_comparison *comparison, const p2p_old_runs *olds)
{
    profile old = {0}, new = {0};
    p2p_status status = contrast_all(comparison, olds, &old, &new);
    free(old.all.list);
    free(old.staged.list);
    free(new.all.list);
    free(new.staged.list);
    return status;
}
