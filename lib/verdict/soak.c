/* A soak against its start: single intervals that are low, and a loss that lasts. */
#include "model/row_groups.h"
#include "verdict/droop.h"
#include "verdict/grading.h"

#include <math.h>

/* How many fields of the key agree among the rows of similar links, and of one transfer. */
enum {
    SIMILAR_LINKS = 5,
    SAME_TRANSFER = 8
};

static p2p_graded_row *row_at(const p2p_analysis *analysis, p2p_row_group group, size_t i)
{
    return &analysis->rows[group.rows[i].tag];
}

/* The share of its start that a row keeps: in its median, or in its last quarter if that is less.
 * NAN if it shares its link, since such transfers trade bandwidth. */
static double retention_of(const p2p_graded_row *graded)
{
    const p2p_row *row = graded->row;
    if (row->series != P2P_SERIES_SOAK || graded->sharers > 1 || row->samples_kept < 2)
        return NAN;
    double best_of_last = 0;
    for (size_t i = P2P_MIN(row->samples_kept * 3 / 4, row->samples_kept - 2);
         i < row->samples_kept; i++)
        best_of_last = fmax(best_of_last, row->samples[i].value);
    return fmin(row->median, best_of_last) / p2p_droop_of(graded).usual;
}

/* A loss that similar links share may be the host's load or a change of clocks, and only warns. */
static p2p_grade grade_lasting_loss(p2p_graded_row *graded, double best_retention)
{
    const p2p_route_rates *rates = &p2p_rate_table[graded->route_class];
    double retention = retention_of(graded);
    double bad = fmin(rates->copy.similar, 1 - p2p_thresholds.most_drift) * fmin(best_retention, 1);
    double doubtful =
        p2p_row_crosses_host(graded->row) ? p2p_thresholds.lasting_host : p2p_thresholds.lasting;
    if (!(retention < fmax(bad, doubtful)))
        return P2P_GRADE_FINE;
    graded->lasting_share = fmax(bad, doubtful);
    return retention < bad ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL;
}

static void grade_row(p2p_graded_row *graded, double best_retention)
{
    p2p_droop low = p2p_droop_of(graded);
    int intervals = low.intervals;
    p2p_grade grade = grade_lasting_loss(graded, best_retention);
    if (intervals >= p2p_thresholds.fewest_low_intervals ||
        (low.lowest < p2p_thresholds.deep_interval * low.usual &&
         !p2p_row_crosses_host(graded->row)))
        grade = P2P_GRADE_BAD;
    if (grade == P2P_GRADE_FINE && intervals == 0)
        return;
    /* If its median has failed a floor, the time at which it fell is the better evidence. */
    if (grade != P2P_GRADE_BAD)
        grade = graded->grade == P2P_GRADE_BAD && graded->basis == P2P_BASIS_UNSTEADY
                    ? P2P_GRADE_BAD
                    : P2P_GRADE_DOUBTFUL;
    p2p_droop droop = p2p_droop_of(graded);
    p2p_set_grade(graded, grade, P2P_BASIS_DROOP, droop.lowest, droop.usual);
}

/* A soak starts with the same transfer's ordinary row, if the run has one. */
static void grade_links(const p2p_analysis *analysis, p2p_row_group links)
{
    double best_retention = NAN;
    for (p2p_row_group same = {0}; p2p_next_group(links, SAME_TRANSFER, &same);) {
        p2p_graded_row *last = row_at(analysis, same, same.count - 1);
        if (same.count > 1 && last->sharers <= 1)
            last->before_soak_gbs = same.rows[0].row->median;
        best_retention = fmax(best_retention, retention_of(last));
    }
    for (size_t i = 0; i < links.count; i++)
        grade_row(row_at(analysis, links, i), best_retention);
}

void p2p_grade_soaks(p2p_analysis *analysis)
{
    bool soaked = false;
    for (size_t i = 0; i < analysis->row_count; i++)
        soaked |= analysis->rows[i].row->series == P2P_SERIES_SOAK;
    p2p_row_index index;
    if (!soaked)
        return;
    if (p2p_row_index_init(&index, analysis->row_count) != P2P_OK) {
        analysis->status = P2P_ERR_MEMORY;
        return;
    }
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        const p2p_row *row = graded->row;
        if (graded->slack > 0 && !p2p_row_is_swept(row) && !p2p_row_is_total(row))
            p2p_row_index_add(
                &index, row, (int)i,
                (p2p_row_key){{p2p_test_key(row->test), graded->route_class, row->src.kind,
                               graded->far, row->bytes, p2p_endpoint_key(row->src),
                               p2p_endpoint_key(row->dst), p2p_endpoint_key(row->executor),
                               row->series == P2P_SERIES_SOAK}});
    }
    p2p_row_group all = p2p_row_index_sort(&index);
    for (p2p_row_group links = {0}; p2p_next_group(all, SIMILAR_LINKS, &links);)
        grade_links(analysis, links);
    p2p_row_index_free(&index);
}
