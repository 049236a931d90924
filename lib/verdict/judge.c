#include "verdict/judge.h"

#include "verdict/inquiry.h"
#include "verdict/summary.h"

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

/* A run that was cut short cannot measure its suspects again, and one hiccup spoils a sample.
 * Another tool's figure is as final before that tool failed as it would be otherwise. */
static void excuse_single_samples(p2p_inquiry *inquiry)
{
    if (!p2p_run_fact(inquiry->run, P2P_FACT_STOPPED) ||
        inquiry->run->source == P2P_SOURCE_IMPORTED)
        return;
    for (size_t i = 0; i < inquiry->row_count; i++)
        if (inquiry->rows[i].row->sample_count == 1)
            inquiry->rows[i].grade = P2P_GRADE_FINE;
}

static void mark_suspects(p2p_inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->row_count; i++) {
        const p2p_row_view *view = &inquiry->rows[i];
        view->row->suspect |= view->grade != P2P_GRADE_FINE && view->row->series != P2P_SERIES_SOAK;
    }
}

static void judge_links(p2p_inquiry *inquiry)
{
    p2p_survey_nvlinks(inquiry);
    p2p_survey_pcie(inquiry);
    p2p_grade_against_links(inquiry);
    p2p_grade_against_like(inquiry);
    p2p_grade_steadiness(inquiry);
    p2p_grade_loads(inquiry);
    excuse_single_samples(inquiry);
    mark_suspects(inquiry);

    /* Each of these accounts for the slow rows that it can, and leaves the rest to the next. */
    p2p_check_nvlinks(inquiry);
    p2p_check_pcie(inquiry);
    p2p_check_health(inquiry);
    p2p_check_access(inquiry);
    p2p_confirm_doubts(inquiry); /* before a mere doubt is excused without a word */
    p2p_check_busy(inquiry);
    p2p_check_throttling(inquiry);
    p2p_check_speed(inquiry);

    p2p_check_droops(inquiry);
    p2p_check_limits(inquiry);
    p2p_check_blind_spots(inquiry);
}

p2p_status p2p_judge(p2p_run *run)
{
    run->verdict = P2P_VERDICT_INCOMPLETE;
    run->curve_count = 0;
    /* A comparison's suspects stand for as long as its findings do. */
    if (!keep_baseline_findings(run))
        for (size_t i = 0; i < run->row_count; i++)
            run->rows[i].suspect = false;

    p2p_inquiry inquiry;
    P2P_TRY(p2p_inquiry_open(&inquiry, run));
    p2p_survey_routes(&inquiry);
    p2p_check_integrity(&inquiry);
    p2p_check_completeness(&inquiry);
    if (run->source != P2P_SOURCE_SPLIT)
        judge_links(&inquiry);
    p2p_find_curves(&inquiry);
    p2p_inquiry_close(&inquiry);
    P2P_TRY(inquiry.status);
    P2P_TRY(p2p_findings_sort(run->findings, run->finding_count));
    p2p_conclude(run);
    return P2P_OK;
}
