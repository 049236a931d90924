#include "verdict/rule.h"
#include "store/cell.h"
#include "verdict/droop.h"

#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void append_evidence(p2p_finding *finding, const char *format, va_list args)
{
    char clause[2 * sizeof finding->evidence];
    vsnprintf(clause, sizeof clause, format, args);
    P2P_TEXT_ADD(finding->evidence, "; ", "%s", clause);
}

void p2p_add_evidence(p2p_finding *finding, const char *clause, ...)
{
    va_list args;
    va_start(args, clause);
    append_evidence(finding, clause, args);
    va_end(args);
}

p2p_finding *p2p_add_finding(p2p_findings *findings, p2p_severity severity, p2p_component component,
                             const char *evidence, ...)
{
    p2p_finding *finding = P2P_APPEND(findings->items, findings->count);
    if (!finding) {
        findings->status = P2P_ERR_MEMORY;
        finding = &findings->spare;
    }
    p2p_finding_init(finding, findings->rule, severity);
    p2p_finding_name(finding, findings->analysis->machine, component);
    va_list args;
    va_start(args, evidence);
    append_evidence(finding, evidence, args);
    va_end(args);
    return finding;
}

bool p2p_rule_has_findings(const p2p_findings *findings)
{
    for (size_t i = 0; i < findings->count; i++)
        if (strcmp(findings->items[i].kind, findings->rule->name) == 0)
            return true;
    return false;
}

void p2p_add_extent(p2p_finding *finding, const p2p_cause *cause)
{
    if (cause->bad_paths < 2)
        return;
    if (cause->component.to >= 0)
        p2p_add_evidence(finding, "the other direction is affected too");
    else
        p2p_add_evidence(finding, "%d of %s%d paths are affected", cause->bad_paths,
                         cause->component.from >= 0 ? "its " : "", cause->tested_paths);
}

void p2p_report_causes(p2p_findings *findings, size_t count, p2p_cause_reporter *report,
                       const void *context)
{
    p2p_causes causes;
    if (p2p_locate(findings->observations, count, findings->analysis->wiring, &causes) != P2P_OK)
        findings->status = P2P_ERR_MEMORY;
    for (size_t i = 0; i < causes.count; i++)
        report(findings->analysis, findings, &causes.items[i], context);
    free(causes.items);
}

/* The share of its reference that a slow row reaches. */
static double depth_of(const p2p_graded_row *graded)
{
    return fmin(graded->measured, graded->reference) / fmax(graded->measured, graded->reference);
}

/* One-way figures tell a direction best, then copies, which need no kernel; then the slowest. */
double p2p_slow_row_weight(const p2p_graded_row *graded)
{
    const p2p_test *test = graded->row->test;
    bool one_way = test->pattern->alone && graded->row->series != P2P_SERIES_SIZE;
    return 2 - depth_of(graded) + (one_way ? 4 : 0) + (test->op->kernel ? 0 : 1) +
           (graded->basis == P2P_BASIS_STAGED ? 1 : 0);
}

p2p_phrase p2p_describe_slow_row(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    static const char *const references[] = {
        [P2P_BASIS_LINK] = "its link should reach",
        [P2P_BASIS_FULL_LINK] = "in an x16 slot of its own generation this card should reach",
        [P2P_BASIS_SIMILAR] = "similar links reach",
        [P2P_BASIS_REVERSE] = "the other direction reaches",
        [P2P_BASIS_FARTHER] = "pairs that are farther apart reach",
        [P2P_BASIS_STAGED] = "a copy staged through the host reaches",
        [P2P_BASIS_OWN_KERNEL] = "p2pbench's own all_reduce reaches",
        [P2P_BASIS_UNSTEADY] = "at other times it reaches",
        [P2P_BASIS_LOAD] = "its share of the links is",
    };
    p2p_phrase text, name = p2p_row_name(analysis->machine, graded->row);
    p2p_label measured = p2p_figure_label(graded->measured);
    p2p_label reference = p2p_figure_label(graded->reference);
    double percent = 100 * graded->measured / graded->reference;
    if (graded->basis == P2P_BASIS_LATENCY) {
        P2P_TEXT(text.text, "%s takes %s us; no healthy link comes near %.0f", name.text,
                 p2p_figure_label(graded->measured / 1e3).text, graded->reference / 1e3);
    } else if (graded->basis == P2P_BASIS_DROOP) {
        p2p_droop droop = p2p_droop_of(graded);
        P2P_TEXT(text.text,
                 "%s fell from %s to %s GB/s (%.0f%%), first at %.1f s and in %d of %zu intervals",
                 name.text, reference.text, measured.text, percent, droop.first_seconds,
                 droop.intervals, graded->row->samples_kept);
    } else {
        P2P_TEXT(text.text, "%s %s %s %s (%.0f%%), where %s %s", name.text,
                 graded->basis == P2P_BASIS_UNSTEADY ? "drops to" : "reaches", measured.text,
                 p2p_unit_names[p2p_test_unit(graded->row->test)], percent,
                 references[graded->basis], reference.text);
    }
    return text;
}

static bool is_open(const p2p_findings *findings, size_t row, p2p_routes routes)
{
    return !findings->explained[row] && p2p_takes_route(&findings->analysis->rows[row], routes);
}

/* A rate under load says little of a cause if the same direction was also measured alone. */
double p2p_typical_depth(const p2p_findings *findings, p2p_component component, p2p_routes routes)
{
    double log_sum = 0, count = 0;
    for (size_t i = 0; i < findings->analysis->row_count; i++) {
        const p2p_graded_row *graded = &findings->analysis->rows[i];
        if (graded->grade == P2P_GRADE_FINE || graded->basis == P2P_BASIS_LATENCY ||
            (graded->loaded && graded->measured_alone) || !is_open(findings, i, routes) ||
            !p2p_row_is_on(component, graded))
            continue;
        log_sum += log(fmax(depth_of(graded), DBL_MIN));
        count++;
    }
    return count > 0 ? exp(log_sum / count) : 1;
}

static bool is_within(const p2p_graded_row *graded, double depth)
{
    return graded->grade == P2P_GRADE_FINE || graded->basis == P2P_BASIS_LATENCY ||
           !(depth_of(graded) < depth * p2p_thresholds.explained_depth);
}

/* Transfers that run together slow each other, even those that do not touch the slow component. */
void p2p_mark_loads_explained(p2p_findings *findings, p2p_routes routes, double depth)
{
    for (size_t i = 0; i < findings->analysis->row_count; i++) {
        const p2p_graded_row *graded = &findings->analysis->rows[i];
        findings->explained[i] |= p2p_symptom_of(graded) == P2P_SYMPTOM_UNDER_LOAD &&
                                  p2p_takes_route(graded, routes) && is_within(graded, depth);
    }
}

/* The component's fine rows are marked too. If they stayed, they would count as evidence against a
 * second cause that affects the whole node. */
const p2p_graded_row *p2p_mark_explained(p2p_findings *findings, p2p_component component,
                                         p2p_routes routes, double depth)
{
    const p2p_graded_row *worst = NULL;
    for (size_t i = 0; i < findings->analysis->row_count; i++) {
        const p2p_graded_row *graded = &findings->analysis->rows[i];
        if (!is_open(findings, i, routes) || !p2p_row_is_on(component, graded) ||
            !is_within(graded, depth))
            continue;
        findings->explained[i] = true;
        if (graded->grade != P2P_GRADE_FINE &&
            (!worst || graded->grade > worst->grade ||
             (graded->grade == worst->grade &&
              p2p_slow_row_weight(graded) > p2p_slow_row_weight(worst))))
            worst = graded;
    }
    return worst;
}

p2p_grade p2p_explain_rows(p2p_findings *findings, p2p_finding *finding, p2p_component component,
                           p2p_routes routes)
{
    double depth = p2p_typical_depth(findings, component, routes);
    const p2p_graded_row *worst = p2p_mark_explained(findings, component, routes, depth);
    if (!worst)
        return P2P_GRADE_FINE;
    if (worst->grade == P2P_GRADE_BAD)
        p2p_mark_loads_explained(findings, routes, depth);
    if (finding)
        p2p_add_evidence(finding, "%s", p2p_describe_slow_row(findings->analysis, worst).text);
    if (finding && worst->grade == P2P_GRADE_BAD)
        finding->severity = P2P_FAIL;
    return worst->grade;
}
