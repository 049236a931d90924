/* Each rate against those of similar links: the same test and size, over the same class of route,
 * between the same models of GPU. */
#include "model/row_groups.h"
#include "model/stats.h"
#include "verdict/grading.h"

#include <math.h>
#include <stdlib.h>

/* How many fields of the key agree among rows of one test and size, of similar links, and of the
 * two directions of one pair. */
enum {
    SAME_TRANSFER = 7,
    SIMILAR_LINKS = 11,
    SAME_PAIR = 13
};

static int model_at(const p2p_analysis *analysis, int slot)
{
    return slot < 0 ? P2P_UNKNOWN : analysis->gpus[slot].model;
}

static p2p_row_key key_of(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    bool by_distance = p2p_is_between_gpus(graded) && graded->route_class != P2P_ROUTE_NVLINK &&
                       graded->route_class != P2P_ROUTE_DETOUR;
    bool between_hosts = row->src.host != row->dst.host;
    int src = model_at(analysis, graded->src), dst = model_at(analysis, graded->dst);
    if (graded->route_class == P2P_ROUTE_STAGED && src > dst) {
        /* Either way it crosses the same two slots, so unlike GPUs' directions are similar. */
        src = dst;
        dst = model_at(analysis, graded->src);
    }
    return (p2p_row_key){
        {p2p_test_key(row->test), row->series,
         row->sms > 0     ? row->sms
         : graded->shrunk ? 0
                          : row->bytes,
         graded->scope, p2p_endpoint_equal(row->executor, row->src), src, dst,

         graded->route_class, isnan(graded->nominal_gbs) ? 0 : llround(graded->nominal_gbs),
         by_distance ? p2p_link_of(analysis, graded->src, graded->dst)->distance : 0,
         2 * llround(graded->sharers) + (graded->far || between_hosts),

         P2P_MIN(graded->src, graded->dst), P2P_MAX(graded->src, graded->dst)}};
}

static p2p_graded_row *row_at(const p2p_analysis *analysis, p2p_row_group group, size_t i)
{
    return &analysis->rows[group.rows[i].tag];
}

/* The share of its peak that the time to start leaves of a row's rate. */
static double start_share(const p2p_graded_row *graded)
{
    return graded->shrunk && graded->peak_gbs > 0 ? graded->alone_gbs / graded->peak_gbs : 1;
}

/* Its rate, on a scale that is the same for all sizes in its group. */
static double rate_of(const p2p_graded_row *graded)
{
    return graded->row->value / start_share(graded);
}

static void compare(p2p_graded_row *graded, p2p_basis basis, double rate, double bad_share,
                    double doubtful_share)
{
    const p2p_row *row = graded->row;
    double reference = rate * start_share(graded);
    double at_best =
        row->value * (1 + fmin(fmax(row->precision, 0), p2p_thresholds.sampling_allowance));
    p2p_grade_against(
        graded, basis, at_best, reference,
        (p2p_marks){reference * bad_share, reference * doubtful_share, graded->similar_leeway});
}

/* Whether the link itself caps the rate, so that no healthy row is much faster than the rest. */
static bool has_no_fast_outliers(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    const p2p_test *test = graded->row->test;
    if (test->pattern->two_way || test->pattern->concurrent)
        return false;
    if (graded->route_class == P2P_ROUTE_HOST_PCIE)
        return !test->op->kernel && !graded->far &&
               !analysis->gpus[p2p_first_gpu(graded)].pcie_inferred &&
               graded->known_limit == P2P_LIMITED_BY_NOTHING;
    return graded->route_class == P2P_ROUTE_PCIE_SWITCH ||
           (graded->route_class == P2P_ROUTE_NVLINK && !isnan(graded->nominal_gbs));
}

/* Without fast outliers, the second best stands for all, even if most of them are slow. */
static double typical_of(const p2p_analysis *analysis, const p2p_graded_row *graded,
                         const double *sorted, size_t count)
{
    return sorted[count > 2 && has_no_fast_outliers(analysis, graded) ? count - 2 : count / 2];
}

/* Clocks change during a run, so a row is compared with rows that were measured at about the same
 * time: with those of the first pass, or if it was measured again, with a control pair. */
typedef struct references {
    double first_pass, recheck;
} references;

static references allow_for_drift(const p2p_analysis *analysis, p2p_row_group links, double typical,
                                  double *scratch)
{
    size_t count = 0;
    double best_rechecked = 0;
    bool controlled = false;
    for (size_t i = 0; i < links.count; i++) {
        const p2p_graded_row *graded = row_at(analysis, links, i);
        controlled |= graded->row->control;
        if (graded->row->rechecked)
            best_rechecked = fmax(best_rechecked, rate_of(graded));
        else
            scratch[count++] = rate_of(graded);
    }
    references found = {typical, typical};
    double lowest = typical * (1 - p2p_thresholds.most_drift);
    if (count > 0 && count < links.count) {
        p2p_sort(scratch, count);
        double early = typical_of(analysis, row_at(analysis, links, 0), scratch, count);
        found.first_pass = fmax(lowest, fmin(typical, early));
    }
    if (controlled)
        found.recheck = fmax(lowest, fmin(typical, best_rechecked));
    return found;
}

static bool may_hide_tiers(const p2p_graded_row *graded, const double *sorted, size_t count)
{
    bool unknown = graded->route_class == P2P_ROUTE_UNKNOWN ||
                   (graded->route_class == P2P_ROUTE_NVLINK && isnan(graded->nominal_gbs));
    size_t agreeing = 0;
    for (size_t i = 0; unknown && i < count; i++)
        agreeing += fabs(sorted[i] / sorted[count / 2] - 1) <= p2p_thresholds.flat_within;
    return unknown && (double)agreeing < p2p_thresholds.flat_share * (double)count;
}

static void compare_directions(const p2p_analysis *analysis, p2p_row_group links)
{
    for (p2p_row_group pair = {0}; p2p_next_group(links, SAME_PAIR, &pair);)
        for (size_t i = 0; i + 1 < pair.count; i++) {
            p2p_graded_row *a = row_at(analysis, pair, i), *b = row_at(analysis, pair, i + 1);
            compare(a, P2P_BASIS_REVERSE, rate_of(b), a->reverse_bad, 0);
            compare(b, P2P_BASIS_REVERSE, rate_of(a), b->reverse_bad, 0);
        }
}

/* The range of one GPU's rates among similar links. */
typedef struct gpu_range {
    double best, worst;
    int rows;
} gpu_range;

static void note_row(gpu_range *gpu, double value)
{
    gpu->best = fmax(gpu->best, value);
    gpu->worst = gpu->rows++ > 0 ? fmin(gpu->worst, value) : value;
}

/* Wiring makes some pairs slow, but leaves every GPU a fast one if it has enough partners. A card
 * without a bridge lacks that, but then its slowest pair is as good as the others'. */
static void compare_gpus(const p2p_analysis *analysis, p2p_row_group links, double typical,
                         double partners, double *scratch)
{
    if ((double)links.count < 2 * partners)
        return;
    gpu_range gpus[P2P_MAX_GPUS] = {{0}};
    for (size_t i = 0; i < links.count; i++) {
        const p2p_graded_row *graded = row_at(analysis, links, i);
        note_row(&gpus[graded->src], rate_of(graded));
        note_row(&gpus[graded->dst], rate_of(graded));
    }
    size_t compared = 0;
    for (const gpu_range *gpu = gpus; gpu < gpus + P2P_MAX_GPUS; gpu++)
        if (gpu->rows >= 2 * partners)
            scratch[compared++] = gpu->best;
    double usual_best = compared > 0 ? p2p_median(scratch, compared) : NAN;
    for (size_t i = 0; i < 2 * links.count; i++) {
        p2p_graded_row *graded = row_at(analysis, links, i / 2);
        const gpu_range *gpu = &gpus[i % 2 ? graded->dst : graded->src];
        if (gpu->rows >= 2 * partners)
            p2p_grade_against(
                graded, P2P_BASIS_SIMILAR, fmax(gpu->best / usual_best, gpu->worst / typical),
                typical,
                (p2p_marks){graded->gpu_bad, graded->gpu_doubtful, graded->similar_leeway});
    }
}

/* Returns what is typical of them. */
static double grade_links(const p2p_analysis *analysis, p2p_row_group links, double *scratch)
{
    size_t count = links.count;
    const p2p_graded_row *first = row_at(analysis, links, 0);
    for (size_t i = 0; i < count; i++)
        scratch[i] = rate_of(row_at(analysis, links, i));
    p2p_sort(scratch, count);
    double typical = typical_of(analysis, first, scratch, count);
    bool tiers = may_hide_tiers(first, scratch, count);
    references usual = allow_for_drift(analysis, links, typical, scratch);
    for (size_t i = 0; i < count && !tiers; i++) {
        p2p_graded_row *graded = row_at(analysis, links, i);
        compare(graded, P2P_BASIS_SIMILAR,
                graded->row->rechecked ? usual.recheck : usual.first_pass, graded->similar_bad,
                graded->similar_doubtful);
    }
    /* Staged neighbours may be slower than other pairs, but then both ways. */
    if (tiers || first->route_class == P2P_ROUTE_STAGED)
        compare_directions(analysis, links);
    if (tiers && p2p_is_between_gpus(first))
        compare_gpus(analysis, links, typical, p2p_thresholds.mesh_partners, scratch);
    else if (first->route_class == P2P_ROUTE_STAGED || first->route_class == P2P_ROUTE_DETOUR)
        compare_gpus(analysis, links, typical, p2p_thresholds.staged_partners, scratch);
    return typical;
}

static void grade_transfer(const p2p_analysis *analysis, p2p_row_group transfer, double *scratch)
{
    double farther_gbs = 0, farther_nominal_gbs = 0;
    for (p2p_row_group links = {0}; p2p_next_group(transfer, SIMILAR_LINKS, &links);) {
        const p2p_graded_row *first = row_at(analysis, links, 0);
        double typical = grade_links(analysis, links, scratch);
        if (p2p_takes_route(first, P2P_ROUTES_PCIE_TREE & P2P_ROUTES_UPLINK) &&
            typical > farther_gbs) {
            farther_gbs = typical;
            farther_nominal_gbs = first->nominal_gbs;
        }
    }
    /* Pairs under one PCIe switch should be no slower than pairs that are farther apart. */
    for (size_t i = 0; i < transfer.count; i++) {
        p2p_graded_row *graded = row_at(analysis, transfer, i);
        if (graded->route_class == P2P_ROUTE_PCIE_SWITCH &&
            graded->nominal_gbs >= farther_nominal_gbs)
            compare(graded, P2P_BASIS_FARTHER, farther_gbs,
                    fmin(graded->similar_bad, p2p_thresholds.farther_share), 0);
    }
}

void p2p_grade_against_similar(p2p_analysis *analysis)
{
    p2p_row_index index;
    if (p2p_row_index_init(&index, analysis->row_count) != P2P_OK) {
        analysis->status = P2P_ERR_MEMORY;
        return;
    }
    for (size_t i = 0; i < analysis->row_count; i++)
        if (analysis->rows[i].similar_bad > 0)
            p2p_row_index_add(&index, analysis->rows[i].row, (int)i,
                              key_of(analysis, &analysis->rows[i]));
    p2p_row_group all = p2p_row_index_sort(&index);
    for (p2p_row_group transfer = {0}; p2p_next_group(all, SAME_TRANSFER, &transfer);)
        grade_transfer(analysis, transfer, index.scratch);
    p2p_row_index_free(&index);
}

static bool is_slow_nvlink(const p2p_graded_row *graded)
{
    return p2p_symptom_of(graded) == P2P_SYMPTOM_SLOW && !graded->by_known_limit &&
           graded->route_class == P2P_ROUTE_NVLINK;
}

/* One lost link of 18 costs 5.6%, which a single pair cannot prove but a whole GPU can. */
void p2p_confirm_doubts(p2p_analysis *analysis)
{
    p2p_observation *seen = p2p_analysis_alloc(analysis, analysis->row_count, sizeof *seen);
    if (!seen)
        return;
    size_t count = 0;
    p2p_graded_row *end = analysis->rows + analysis->row_count;
    for (const p2p_graded_row *graded = analysis->rows; graded < end; graded++)
        if (p2p_is_between_gpus(graded) && graded->route_class == P2P_ROUTE_NVLINK)
            seen[count++] = p2p_observe_row(analysis, graded, is_slow_nvlink(graded));
    p2p_causes causes;
    if (p2p_locate(seen, count, analysis->wiring, &causes) != P2P_OK)
        analysis->status = P2P_ERR_MEMORY;
    for (size_t i = 0; i < causes.count; i++) {
        const p2p_cause *cause = &causes.items[i];
        if (cause->component.from < 0 || cause->component.to >= 0 ||
            cause->bad_paths < p2p_thresholds.lined_up_share * cause->tested_paths)
            continue;
        for (p2p_graded_row *graded = analysis->rows; graded < end; graded++)
            if (is_slow_nvlink(graded) && p2p_row_is_on(cause->component, graded))
                graded->grade = P2P_GRADE_BAD;
    }
    free(causes.items);
    free(seen);
}
