/* How each GPU is wired, and how it should be. These fill in the GPU facts and the routes of an
 * analysis, and each needs those before it. */
#ifndef P2P_VERDICT_SURVEY_H
#define P2P_VERDICT_SURVEY_H

#include "verdict/analysis.h"

void p2p_survey_routes(p2p_analysis *analysis);
void p2p_survey_nvlinks(p2p_analysis *analysis);
void p2p_survey_pcie(p2p_analysis *analysis);

/* The nominal rate of the NVLinks that this pair should have; NAN if unknown. */
double p2p_nvlink_nominal_gbs(const p2p_analysis *analysis, int from, int to);
/* Where missing links may be by design, rows are graded by the links that are active. Afterwards
 * this raises their `expected` to what the product's full wiring would give. */
void p2p_expect_all_nvlinks(p2p_analysis *analysis);
/* What --expect-nvlinks asks of this GPU; P2P_UNKNOWN if nothing. */
int p2p_nvlinks_expected(const p2p_analysis *analysis, int slot);
/* How many NVLinks a GPU lacks; 0 if that is normal for it. */
int p2p_nvlinks_missing(const p2p_gpu_facts *gpu);

#endif
