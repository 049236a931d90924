#include "verdict/grading.h"

#include <math.h>

double p2p_nvlink_efficiency(const p2p_product *product)
{
    return product && product->copy_efficiency > 0 ? product->copy_efficiency
                                                   : p2p_thresholds.unpublished_efficiency;
}

/* A GB/s is a byte in a nanosecond. */
double p2p_after_start_up(double gbs, int64_t bytes, double start_ns)
{
    return bytes > 0 ? (double)bytes / ((double)bytes / gbs + start_ns) : gbs;
}

/* Of two equal grades, the one that says more about the cause is kept. */
static int rank_of(p2p_basis basis)
{
    switch (basis) {
    case P2P_BASIS_UNSTEADY:
        return 0;
    case P2P_BASIS_FARTHER:
        return 2;
    case P2P_BASIS_STAGED:
        return 3;
    case P2P_BASIS_DROOP:
        return 4;
    default:
        return 1;
    }
}

static void record(p2p_graded_row *graded, p2p_grade grade, p2p_basis basis, double measured,
                   double reference, bool by_known_limit)
{
    bool says_more = by_known_limit != graded->by_known_limit
                         ? !by_known_limit
                         : rank_of(basis) > rank_of(graded->basis);
    if (grade < graded->grade || (grade == graded->grade && !says_more))
        return;
    graded->grade = grade;
    graded->basis = basis;
    graded->measured = measured;
    graded->reference = reference;
    graded->by_known_limit = by_known_limit;
}

void p2p_set_grade(p2p_graded_row *graded, p2p_grade grade, p2p_basis basis, double measured,
                   double reference)
{
    record(graded, grade, basis, measured, reference, false);
}

/* A hidden link, a driver's default and a root complex slow all similar links alike, so they do not
 * explain a difference between them. */
static bool known_limit_applies(const p2p_graded_row *graded, p2p_basis basis)
{
    if (graded->known_limit == P2P_LIMITED_BY_HIDDEN_LINK ||
        graded->known_limit == P2P_LIMITED_BY_PCIE_READS)
        return basis == P2P_BASIS_LINK || basis == P2P_BASIS_LOAD;
    if (graded->known_limit == P2P_LIMITED_BY_ROOT_COMPLEX)
        return basis != P2P_BASIS_SIMILAR;
    return graded->known_limit != P2P_LIMITED_BY_NOTHING;
}

void p2p_grade_against(p2p_graded_row *graded, p2p_basis basis, double figure, double reference,
                       p2p_marks marks)
{
    const p2p_row *row = graded->row;
    bool limited = known_limit_applies(graded, basis);
    double bad = marks.bad * (limited ? graded->known_limit_share : 1);
    double doubtful = fmax(marks.bad, marks.doubtful);

    /* Transfers on one link trade bandwidth from one short sample to the next. In a soak all links
     * may drift together, so there soak.c compares how much of its start each has kept. */
    bool has_median =
        p2p_row_shows_median(row) &&
        (row->series == P2P_SERIES_SOAK ? basis != P2P_BASIS_SIMILAR : graded->sharers <= 1);
    double median = has_median ? figure * row->median / row->value : NAN;
    if (p2p_row_crosses_host(row) || row->path == P2P_PATH_NETWORK) /* both have other users */
        median /= p2p_thresholds.slack_host_median;

    /* A median close to `value` is the same shortfall, only just over the mark. */
    bool steady = row->median > p2p_thresholds.steady_median * row->value;
    p2p_basis of_median = steady ? basis : P2P_BASIS_UNSTEADY;
    double above_median = steady ? reference : row->value;
    if (figure < bad * marks.leeway)
        record(graded, P2P_GRADE_BAD, basis, row->value, reference, false);
    else if (median < bad * marks.leeway)
        record(graded, P2P_GRADE_BAD, of_median, row->median, above_median, false);
    else if (figure < doubtful * marks.leeway)
        record(graded, P2P_GRADE_DOUBTFUL, basis, row->value, reference, limited);
    else if (median < doubtful * marks.leeway)
        record(graded, P2P_GRADE_DOUBTFUL, of_median, row->median, above_median, limited);
    if (graded->shrunk && !limited && figure >= doubtful * marks.leeway && figure < doubtful)
        graded->undecided = true;
    if (graded->shrunk && figure >= bad * marks.leeway && figure < bad)
        graded->undecided = true;
}

void p2p_grade_against_rate(p2p_graded_row *graded, p2p_basis basis, double gbs, p2p_marks shares,
                            bool certain)
{
    p2p_row *row = graded->row;
    double ns = row->bytes > 0 ? (double)row->bytes / gbs : INFINITY; /* a GB/s is a byte a ns */
    double leeway = 1 / (1 + (graded->start_ns - p2p_thresholds.start_ns) / ns);
    double lowest = gbs * graded->slack;
    p2p_grade_against(
        graded, basis, row->value, gbs,
        (p2p_marks){shares.bad * lowest, shares.doubtful * lowest, shares.leeway * leeway});
    if (!certain || graded->far || !(ns >= fmax(p2p_thresholds.brief_ns, 2 * graded->start_ns)))
        return;
    row->expected = gbs;
    if (row->value < p2p_thresholds.far_below * gbs)
        record(graded, P2P_GRADE_DOUBTFUL, basis, row->value, gbs,
               known_limit_applies(graded, basis));
}
