/* The steps that grade the rows of an analysis. The first gives each row its route class and its
 * expected rate, which the others need. */
#ifndef P2P_VERDICT_GRADING_H
#define P2P_VERDICT_GRADING_H

#include "verdict/analysis.h"

void p2p_grade_against_links(p2p_analysis *analysis);
void p2p_grade_against_similar(p2p_analysis *analysis);
void p2p_grade_steadiness(p2p_analysis *analysis);
void p2p_grade_loads(p2p_analysis *analysis);
/* Makes a GPU's doubtful NVLink rows bad, if most of its paths have one. */
void p2p_confirm_doubts(p2p_analysis *analysis);

#endif
