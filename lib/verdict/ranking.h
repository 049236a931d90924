/* The list of all rules, and the order of findings that follows from it. */
#ifndef P2P_VERDICT_RANKING_H
#define P2P_VERDICT_RANKING_H

#include "verdict/finding.h"

/* In no particular order, and NULL at the end. The build generates it. */
extern const p2p_rule *const p2p_rules[];

/* The verdict that this finding alone would give. */
p2p_verdict p2p_finding_verdict(const p2p_finding *finding);
/* Sorts so that the first finding gives the verdict and the likeliest cause. Equals keep their
 * order. */
p2p_status p2p_findings_sort(p2p_finding *findings, size_t count);

#endif
