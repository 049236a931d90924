/* Each figure against the others of its class: the same test and size over the same kind of
 * route between the same models of GPU. */
#include "model/stats.h"
#include "verdict/inquiry.h"

#include <math.h>
#include <stdlib.h>

/* Where the wiring is unknown, a class may hide tiers unless most of it agrees. */
#define FLAT_SHARE 0.7
#define FLAT_WITHIN 0.08
#define FARTHER_SHARE 0.7  /* ACS halves traffic within a switch */
#define MAX_ALLOWANCE 0.03 /* for a figure's sampling error */

/* So many partners tell a slow GPU from slow pairs. In less of a cube mesh, it may lack a fast
 * one. */
#define STAGED_PARTNERS 3
#define MESH_PARTNERS 6

enum {
    SERIES_KEYS = 7, /* these say what was run; the rest, over which route */
    CLASS_KEYS = 11,
    KEYS = 13
};

typedef struct member {
    int64_t keys[KEYS];
    p2p_row_view *view;
} member;

static int model_at(const p2p_inquiry *inquiry, int slot)
{
    return slot < 0 ? P2P_UNKNOWN : inquiry->gpus[slot].model;
}

static member member_of(const p2p_inquiry *inquiry, p2p_row_view *view)
{
    const p2p_row *row = view->row;
    bool by_distance =
        p2p_view_is_pair(view) && view->lane != P2P_ROUTE_NVLINK && view->lane != P2P_ROUTE_DETOUR;
    bool between_hosts = row->src.host != row->dst.host;
    int src = model_at(inquiry, view->src), dst = model_at(inquiry, view->dst);
    if (view->lane == P2P_ROUTE_STAGED && src > dst) {
        /* Either way it crosses the same two slots, so unlike GPUs' directions are one class. */
        src = dst;
        dst = model_at(inquiry, view->src);
    }
    return (member){{row->test - p2p_tests, row->series, row->bytes, view->scope,
                     p2p_endpoint_equal(row->executor, row->src), src, dst,
                     /* Farther PCIe lanes come first, so that nearer ones can be held to them. */
                     view->lane, isnan(view->nominal_gbs) ? 0 : llround(view->nominal_gbs),
                     by_distance ? p2p_link_of(inquiry, view->src, view->dst)->distance : 0,
                     view->far || between_hosts,
                     /* The two directions of a pair end up side by side. */
                     P2P_MIN(view->src, view->dst), P2P_MAX(view->src, view->dst)},
                    view};
}

static int compare_keys(const member *a, const member *b, int count)
{
    for (int i = 0; i < count; i++)
        if (a->keys[i] != b->keys[i])
            return a->keys[i] < b->keys[i] ? -1 : 1;
    return 0;
}

static int by_keys(const void *a, const void *b)
{
    return compare_keys(a, b, KEYS);
}

static void compare(p2p_row_view *view, p2p_basis basis, double reference, double bad_share,
                    double doubtful_share)
{
    const p2p_row *row = view->row;
    double at_best = row->value * (1 + fmin(fmax(row->precision, 0), MAX_ALLOWANCE));
    p2p_view_grade(view, basis, at_best, reference,
                   (p2p_marks){reference * bad_share, reference * doubtful_share});
}

/* One-way figures of NVLink and of one PCIe switch have no fast outliers, so the upper quartile
 * stands for them even when most pairs are slow. Elsewhere the outlier is often the fast one. */
static double typical_of(const p2p_row_view *view, const double *sorted, size_t count)
{
    bool tight = (view->lane == P2P_ROUTE_NVLINK && !isnan(view->nominal_gbs)) ||
                 view->lane == P2P_ROUTE_PCIE_SWITCH;
    return sorted[tight && !p2p_test_is_two_way(view->row->test) ? count * 3 / 4 : count / 2];
}

static bool may_hide_tiers(const p2p_row_view *view, const double *sorted, size_t count)
{
    bool unknown = view->lane == P2P_ROUTE_UNKNOWN ||
                   (view->lane == P2P_ROUTE_NVLINK && isnan(view->nominal_gbs));
    size_t agreeing = 0;
    for (size_t i = 0; unknown && i < count; i++)
        agreeing += fabs(sorted[i] / sorted[count / 2] - 1) <= FLAT_WITHIN;
    return unknown && (double)agreeing < FLAT_SHARE * (double)count;
}

static void compare_directions(const member *class, size_t count)
{
    for (size_t i = 0; i + 1 < count; i++) {
        p2p_row_view *a = class[i].view, *b = class[i + 1].view;
        if (compare_keys(&class[i], &class[i + 1], KEYS) != 0)
            continue;
        compare(a, P2P_BASIS_REVERSE, b->row->value, a->reverse_bad, 0);
        compare(b, P2P_BASIS_REVERSE, a->row->value, b->reverse_bad, 0);
    }
}

/* One GPU's rows in a class. */
typedef struct showing {
    double best, worst;
    int rows;
} showing;

static void note_row(showing *gpu, double value)
{
    gpu->best = fmax(gpu->best, value);
    gpu->worst = gpu->rows++ > 0 ? fmin(gpu->worst, value) : value;
}

/* Wiring makes some pairs slow, but leaves every GPU a fast one if it has enough partners. A card
 * without a bridge lacks that, but then its slowest pair is as good as the others'. */
static void compare_gpus(const member *class, size_t count, double typical, int partners,
                         double *scratch)
{
    if (count < 2 * (size_t)partners)
        return;
    showing gpus[P2P_MAX_GPUS] = {{0}};
    for (const member *at = class; at < class + count; at++) {
        note_row(&gpus[at->view->src], at->view->row->value);
        note_row(&gpus[at->view->dst], at->view->row->value);
    }
    size_t compared = 0;
    for (const showing *gpu = gpus; gpu < gpus + P2P_MAX_GPUS; gpu++)
        if (gpu->rows >= 2 * partners)
            scratch[compared++] = gpu->best;
    double usual_best = compared > 0 ? p2p_median(scratch, compared) : NAN;
    for (size_t i = 0; i < 2 * count; i++) {
        p2p_row_view *view = class[i / 2].view;
        const showing *gpu = &gpus[i % 2 ? view->dst : view->src];
        if (gpu->rows >= 2 * partners)
            p2p_view_grade(view, P2P_BASIS_LIKE, fmax(gpu->best / usual_best, gpu->worst / typical),
                           typical, (p2p_marks){view->gpu_bad, view->gpu_doubtful});
    }
}

/* Returns what is typical of the class. */
static double grade_class(const member *class, size_t count, double *scratch)
{
    const p2p_row_view *first = class[0].view;
    for (size_t i = 0; i < count; i++)
        scratch[i] = class[i].view->row->value;
    p2p_sort(scratch, count);
    double typical = typical_of(first, scratch, count);
    bool tiers = may_hide_tiers(first, scratch, count);
    for (size_t i = 0; i < count && !tiers; i++)
        compare(class[i].view, P2P_BASIS_LIKE, typical, class[i].view->like_bad,
                class[i].view->like_doubtful);
    /* Staged neighbours may be slower than other pairs, but then both ways. */
    if (tiers || first->lane == P2P_ROUTE_STAGED)
        compare_directions(class, count);
    if (tiers && p2p_view_is_pair(first))
        compare_gpus(class, count, typical, MESH_PARTNERS, scratch);
    else if (first->lane == P2P_ROUTE_STAGED || first->lane == P2P_ROUTE_DETOUR)
        compare_gpus(class, count, typical, STAGED_PARTNERS, scratch);
    return typical;
}

static void grade_series(const member *members, size_t count, double *scratch)
{
    double farther_gbs = 0, farther_nominal_gbs = 0;
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1;
             end < count && compare_keys(&members[start], &members[end], CLASS_KEYS) == 0;)
            end++;
        const p2p_row_view *first = members[start].view;
        double typical = grade_class(members + start, end - start, scratch);
        if (first->lane == P2P_ROUTE_PCIE_SWITCH && first->nominal_gbs >= farther_nominal_gbs)
            for (size_t i = start; i < end; i++)
                compare(members[i].view, P2P_BASIS_FARTHER, farther_gbs,
                        fmin(members[i].view->like_bad, FARTHER_SHARE), 0);
        bool farther = first->lane == P2P_ROUTE_PCIE_SOCKETS || first->lane == P2P_ROUTE_PCIE_ROOT;
        if (farther && typical > farther_gbs) {
            farther_gbs = typical;
            farther_nominal_gbs = first->nominal_gbs;
        }
    }
}

void p2p_grade_against_like(p2p_inquiry *inquiry)
{
    member *members = p2p_inquiry_alloc(inquiry, inquiry->row_count, sizeof *members);
    double *scratch = p2p_inquiry_alloc(inquiry, inquiry->row_count, sizeof *scratch);
    size_t count = 0;
    for (size_t i = 0; members && scratch && i < inquiry->row_count; i++)
        if (inquiry->rows[i].like_bad > 0)
            members[count++] = member_of(inquiry, &inquiry->rows[i]);
    if (count > 0)
        qsort(members, count, sizeof *members, by_keys);
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1;
             end < count && compare_keys(&members[start], &members[end], SERIES_KEYS) == 0;)
            end++;
        grade_series(members + start, end - start, scratch);
    }
    free(members);
    free(scratch);
}
