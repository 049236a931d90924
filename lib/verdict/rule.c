#include "verdict/rule.h"
#include "store/cell.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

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

/* One-way figures tell a direction best, then copies, which need no kernel; then the slowest. */
double p2p_slow_row_weight(const p2p_graded_row *graded)
{
    const p2p_test *test = graded->row->test;
    double shortfall =
        1 - fmin(graded->measured, graded->reference) / fmax(graded->measured, graded->reference);
    bool one_way = test->pattern->alone && graded->row->series == P2P_SERIES_NONE;
    return 1 + fmax(shortfall, 0) + (one_way ? 4 : 0) + (test->op->kernel ? 0 : 1) +
           (graded->basis == P2P_BASIS_STAGED ? 1 : 0);
}

p2p_phrase p2p_describe_slow_row(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    static const char *const references[] = {
        [P2P_BASIS_LINK] = "expected of its link",
        [P2P_BASIS_FULL_LINK] = "expected of this card in an x16 slot of its own generation",
        [P2P_BASIS_SIMILAR] = "that similar links reach",
        [P2P_BASIS_REVERSE] = "of the other direction",
        [P2P_BASIS_FARTHER] = "of pairs that are farther apart",
        [P2P_BASIS_STAGED] = "of a copy staged through the host",
        [P2P_BASIS_UNSTEADY] = "that it reaches at other times",
        [P2P_BASIS_LOAD] = "that is its share of the links",
    };
    p2p_phrase text, name = p2p_row_name(analysis->machine, graded->row);
    if (graded->basis == P2P_BASIS_LATENCY)
        P2P_TEXT(text.text, "%s takes %s us, where a healthy one takes under 100", name.text,
                 p2p_figure_label(graded->measured / 1e3).text);
    else
        P2P_TEXT(text.text, "%s %s %s %s, %.0f%% of the %s %s", name.text,
                 graded->basis == P2P_BASIS_UNSTEADY ? "drops to" : "reaches",
                 p2p_figure_label(graded->measured).text,
                 p2p_unit_names[p2p_test_unit(graded->row->test)],
                 100 * graded->measured / graded->reference,
                 p2p_figure_label(graded->reference).text, references[graded->basis]);
    return text;
}

void p2p_mark_loads_explained(const p2p_analysis *analysis, bool *explained, p2p_routes routes)
{
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        explained[i] |= graded->grade != P2P_GRADE_FINE && graded->basis == P2P_BASIS_LOAD &&
                        p2p_takes_route(graded, routes);
    }
}

/* The component's fine rows are marked too, or they would pass for proof that a second cause spares
 * it. */
const p2p_graded_row *p2p_mark_explained(const p2p_analysis *analysis, bool *explained,
                                         p2p_component component, p2p_routes routes)
{
    const p2p_graded_row *worst = NULL;
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (explained[i] || !p2p_row_is_on(component, graded) || !p2p_takes_route(graded, routes))
            continue;
        explained[i] = true;
        if (graded->grade != P2P_GRADE_FINE &&
            (!worst || graded->grade > worst->grade ||
             (graded->grade == worst->grade &&
              p2p_slow_row_weight(graded) > p2p_slow_row_weight(worst))))
            worst = graded;
    }
    if (worst && worst->grade == P2P_GRADE_BAD)
        p2p_mark_loads_explained(analysis, explained, routes);
    return worst;
}

p2p_grade p2p_explain_rows(p2p_findings *findings, p2p_finding *finding, p2p_component component,
                           p2p_routes routes)
{
    const p2p_graded_row *worst =
        p2p_mark_explained(findings->analysis, findings->explained, component, routes);
    if (worst && finding)
        p2p_add_evidence(finding, "%s", p2p_describe_slow_row(findings->analysis, worst).text);
    return worst ? worst->grade : P2P_GRADE_FINE;
}
