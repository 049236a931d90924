/* What a rule's check works with. It reads the analysis, and returns its findings in a list. */
#ifndef P2P_VERDICT_RULE_H
#define P2P_VERDICT_RULE_H

#include "verdict/analysis.h"
#include "verdict/finding.h"

typedef struct p2p_findings {
    const p2p_analysis *analysis;
    const p2p_rule *rule; /* whose check is running */
    p2p_finding *items;
    size_t count;
    bool *explained;               /* by row: one of these findings accounts for its speed */
    p2p_observation *observations; /* room for one for each row and each pair of GPUs */
    p2p_status status;             /* the first failure; later calls go on harmlessly */
    p2p_finding spare;             /* takes a finding for which there was no memory */
} p2p_findings;

/* Adds a finding of the rule, with this evidence. The result is never NULL, and lasts until the
 * next call. */
p2p_finding *p2p_add_finding(p2p_findings *findings, p2p_severity severity, p2p_component component,
                             const char *evidence, ...) P2P_PRINTF(4, 5);
/* Whether the list has a finding of the rule whose check is running. */
bool p2p_rule_has_findings(const p2p_findings *findings);
/* Adds "; " and a clause to the evidence. */
void p2p_add_evidence(p2p_finding *finding, const char *clause, ...) P2P_PRINTF(2, 3);
/* Adds how far the cause reaches to the evidence, if it is more than one path. */
void p2p_add_extent(p2p_finding *finding, const p2p_cause *cause);

/* Locates the first `count` of findings->observations, and calls `report` for each cause. */
typedef void p2p_cause_reporter(const p2p_analysis *analysis, p2p_findings *findings,
                                const p2p_cause *cause, const void *context);
void p2p_report_causes(p2p_findings *findings, size_t count, p2p_cause_reporter *report,
                       const void *context);

/* Lets a finding account for the speed of a component's rows on these routes, so that they get no
 * finding of their own. Rows that are far slower than the component's others are left for another
 * cause. Unless `finding` is NULL, the worst row is added to its evidence, and a bad one makes it
 * a failure. Returns that row's grade. */
p2p_grade p2p_explain_rows(p2p_findings *findings, p2p_finding *finding, p2p_component component,
                           p2p_routes routes);

/* Its steps. A depth is the share of their references that slow rows reach; with 0, any row counts
 * as explained. p2p_mark_explained() returns the worst slow row that it marked, or NULL. */
double p2p_typical_depth(const p2p_findings *findings, p2p_component component, p2p_routes routes);
const p2p_graded_row *p2p_mark_explained(p2p_findings *findings, p2p_component component,
                                         p2p_routes routes, double depth);
void p2p_mark_loads_explained(p2p_findings *findings, p2p_routes routes, double depth);

/* How good an example of a fault a slow row is. */
double p2p_slow_row_weight(const p2p_graded_row *graded);
/* "copy_push gpu2->gpu5 reaches 37.1 GB/s (9%), where its link should reach 396" */
p2p_phrase p2p_describe_slow_row(const p2p_analysis *analysis, const p2p_graded_row *graded);

#endif
