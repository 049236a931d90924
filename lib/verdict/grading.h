/* The steps that grade the rows of an analysis, and what they have in common. */
#ifndef P2P_VERDICT_GRADING_H
#define P2P_VERDICT_GRADING_H

#include "verdict/analysis.h"

/* In this order. The first gives each row its route class and its expected rate. */
void p2p_grade_against_links(p2p_analysis *analysis);
void p2p_grade_against_similar(p2p_analysis *analysis);
void p2p_grade_steadiness(p2p_analysis *analysis);
/* Makes a GPU's doubtful NVLink rows bad, if most of its paths have one. */
void p2p_confirm_doubts(p2p_analysis *analysis);
void p2p_grade_collectives(p2p_analysis *analysis);

/* Parts of those. */
void p2p_classify_row(const p2p_analysis *analysis, p2p_graded_row *graded);
void p2p_grade_simultaneous(p2p_analysis *analysis);
void p2p_grade_soaks(p2p_analysis *analysis);
void p2p_grade_network(p2p_analysis *analysis);

/* The share of NVLink's nominal rate that a peer copy reaches; `product` may be NULL. */
double p2p_nvlink_efficiency(const p2p_product *product);
/* The rate of a whole transfer that runs at `gbs` once it has started. */
double p2p_after_start_up(double gbs, int64_t bytes, double start_ns);

/* A figure below these is bad, or doubtful. */
typedef struct p2p_marks {
    double bad, doubtful;
    double leeway; /* a factor on both, for a time to start that is longer than usual */
} p2p_marks;

/* Records a shortfall, unless the row has a worse one, or an equal one that says more. */
void p2p_set_grade(p2p_graded_row *graded, p2p_grade grade, p2p_basis basis, double measured,
                   double reference);
/* Records that the row falls short of `reference` if `figure`, which stands for its `value`, is
 * below one of the marks. Its median is held to the same marks. */
void p2p_grade_against(p2p_graded_row *graded, p2p_basis basis, double figure, double reference,
                       p2p_marks marks);
/* Holds a row to `share` of the rate that it should have, and warns if it is far below that.
 * Unless `certain` is false or the transfer is brief, that rate becomes its `expected`. */
void p2p_grade_against_rate(p2p_graded_row *graded, p2p_basis basis, double gbs, p2p_marks shares,
                            bool certain);

#endif
