#include "verdict/judge.h"
#include "verdict/curves.h"
#include "verdict/grading.h"
#include "verdict/ranking.h"
#include "verdict/rule.h"
#include "verdict/summary.h"
#include "verdict/survey.h"

#include <stdlib.h>
#include <string.h>

/* Returns whether any finding is left. */
static bool keep_baseline_findings(p2p_run *run)
{
    size_t kept = 0;
    for (size_t i = 0; i < run->finding_count; i++)
        if (p2p_finding_from_baseline(&run->findings[i]))
            run->findings[kept++] = run->findings[i];
    run->finding_count = kept;
    return kept > 0;
}

/* A run that was cut short cannot measure its suspects again, and a single sample may be an
 * outlier, unless other transfers of the same GPU are slow too. Another tool's figure is as final
 * before that tool failed as it would be otherwise. */
static void excuse_single_samples(p2p_analysis *analysis)
{
    if (!p2p_run_fact(analysis->run, P2P_FACT_STOPPED) ||
        analysis->run->source == P2P_SOURCE_IMPORTED)
        return;
    int slow_rows[P2P_MAX_GPUS] = {0};
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        if (graded->grade != P2P_GRADE_BAD || !graded->row->test->pattern->alone)
            continue;
        if (graded->src >= 0)
            slow_rows[graded->src]++;
        if (graded->dst >= 0 && graded->dst != graded->src)
            slow_rows[graded->dst]++;
    }
    for (size_t i = 0; i < analysis->row_count; i++) {
        p2p_graded_row *graded = &analysis->rows[i];
        int agreeing = P2P_MAX(graded->src >= 0 ? slow_rows[graded->src] : 0,
                               graded->dst >= 0 ? slow_rows[graded->dst] : 0);
        /* A multicast would otherwise name the GPU for one link that is still in doubt. */
        bool in_doubt =
            graded->row->sample_count == 1 || (graded->row->test->op->multicast && agreeing > 0);
        if (in_doubt && agreeing < p2p_thresholds.agreeing_rows)
            graded->grade = P2P_GRADE_FINE;
    }
}

static void mark_suspects(p2p_analysis *analysis)
{
    for (size_t i = 0; i < analysis->row_count; i++) {
        const p2p_graded_row *graded = &analysis->rows[i];
        graded->row->suspect |=
            graded->grade != P2P_GRADE_FINE && graded->row->series != P2P_SERIES_SOAK;
    }
}

static void analyse(p2p_analysis *analysis)
{
    p2p_survey_routes(analysis);
    if (analysis->run->source == P2P_SOURCE_SPLIT)
        return;
    p2p_survey_nvlinks(analysis);
    p2p_survey_pcie(analysis);
    p2p_grade_against_links(analysis);
    p2p_grade_against_similar(analysis);
    p2p_grade_steadiness(analysis);
    excuse_single_samples(analysis);
    p2p_confirm_doubts(analysis);
    p2p_grade_collectives(analysis);
    mark_suspects(analysis);
    p2p_expect_all_nvlinks(analysis);
}

static bool precedes(const p2p_rule *a, const p2p_rule *b)
{
    return a->priority != b->priority ? a->priority < b->priority : strcmp(a->name, b->name) < 0;
}

/* The first rule follows NULL, and NULL follows the last. */
static const p2p_rule *rule_after(const p2p_rule *last)
{
    const p2p_rule *next = NULL;
    for (const p2p_rule *const *rule = p2p_rules; *rule; rule++)
        if ((!last || precedes(last, *rule)) && (!next || precedes(*rule, next)))
            next = *rule;
    return next;
}

/* Adds every rule's findings to the run's. */
static p2p_status apply_rules(const p2p_analysis *analysis, p2p_run *run)
{
    size_t room = run->row_count + run->machine.gpu_count * run->machine.gpu_count + 1;
    p2p_findings findings = {analysis, .items = run->findings, .count = run->finding_count,
                             .explained = calloc(room, sizeof(bool)),
                             .observations = calloc(room, sizeof(p2p_observation))};
    if (!findings.explained || !findings.observations)
        findings.status = p2p_out_of_memory();
    while (findings.status == P2P_OK && (findings.rule = rule_after(findings.rule)))
        if (findings.rule->check &&
            (run->source != P2P_SOURCE_SPLIT || findings.rule->applies_to_split))
            findings.rule->check(analysis, &findings);
    run->findings = findings.items;
    run->finding_count = findings.count;
    free(findings.explained);
    free(findings.observations);
    return findings.status;
}

p2p_status p2p_judge(p2p_run *run)
{
    run->verdict = P2P_VERDICT_INCOMPLETE;
    /* A comparison's suspects stand for as long as its findings do. */
    if (!keep_baseline_findings(run))
        for (size_t i = 0; i < run->row_count; i++)
            run->rows[i].suspect = false;

    p2p_analysis analysis;
    P2P_TRY(p2p_analysis_open(&analysis, run));
    analyse(&analysis);
    p2p_status status = analysis.status == P2P_OK ? apply_rules(&analysis, run) : analysis.status;
    p2p_analysis_close(&analysis);
    P2P_TRY(status);
    P2P_TRY(p2p_find_curves(run));
    P2P_TRY(p2p_findings_sort(run->findings, run->finding_count));
    p2p_conclude(run);
    return P2P_OK;
}
