/* What changed when each event began, and the trend's findings and verdict. */
#include "compare/compare.h"
#include "compare/positions.h"
#include "store/cell.h"
#include "store/folder.h"
#include "trend/events.h"
#include "verdict/ranking.h"
#include "verdict/rules/between_runs.h"
#include "verdict/summary.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <string.h>

/* The trend keeps only figures, so the two runs are read again. One that has gone since adds
 * nothing. */
static p2p_status add_differences(const char *old_dir, const char *new_dir, p2p_trend_event *event)
{
    p2p_run runs[2];
    if (p2p_folder_load_without_samples(old_dir, &runs[0]) != P2P_OK)
        return P2P_OK;
    p2p_status status = P2P_OK;
    if (p2p_folder_load_without_samples(new_dir, &runs[1]) == P2P_OK) {
        status = p2p_describe_changes(&runs[0], &runs[1], event->changes, sizeof event->changes);
        p2p_run_free(&runs[1]);
    }
    p2p_run_free(&runs[0]);
    return status;
}

/* The start of a drift is known only to within a run or two. */
static p2p_status find_changes(const p2p_trend *trend, p2p_trend_event *event)
{
    size_t before = event->first_run - 1, after = event->first_run;
    while (before > 0 && isnan(p2p_trend_value_at(trend, before, event->series).value))
        before--;
    if (event->drift) {
        before -= before > 0;
        after = P2P_MIN(after + 1, event->last_run);
    }
    for (size_t run = before + 1; run <= after; run++)
        if (trend->runs[run].label.text[0] &&
            strcmp(trend->runs[run].label.text, trend->runs[run - 1].label.text) != 0)
            P2P_TEXT_ADD(event->changes, "; ", "labelled '%s'", trend->runs[run].label.text);
    return add_differences(trend->runs[before].time.dir, trend->runs[after].time.dir, event);
}

static void write_evidence(const p2p_trend *trend, p2p_trend_event *event)
{
    const p2p_row *row = &event->series->example;
    p2p_finding *finding = &event->finding;
    P2P_TEXT(finding->evidence, "%s %s by %s%%", row->test->name,
             event->ratio < 1 ? "fell" : "rose",
             p2p_fixed_label(100 * fabs(event->ratio - 1), 1).text);
    if (event->drift)
        P2P_TEXT_ADD(finding->evidence, " ", "over %zu runs",
                     event->last_run - event->first_run + 1);
    P2P_TEXT_ADD(finding->evidence, " ", "%s run %zu (%s)", event->drift ? "from" : "at",
                 event->first_run + 1, p2p_run_time_label(trend->runs[event->first_run].time).text);
    if (event->unconfirmed)
        P2P_TEXT_ADD(finding->evidence, ", ", "%s",
                     p2p_trend_was_dropped(trend, event->series)
                         ? "and the newer runs do not measure it"
                         : "which no second run has confirmed");
    if (event->changes[0])
        P2P_TEXT_ADD(finding->evidence, "; ", "%s", event->changes);
}

static p2p_status add_finding(p2p_trend *trend, const p2p_finding *finding)
{
    p2p_finding *kept = P2P_APPEND(trend->findings, trend->finding_count);
    if (!kept)
        return P2P_ERR_MEMORY;
    *kept = *finding;
    return P2P_OK;
}

/* How much of the history bears on the newest run. */
typedef struct coverage {
    size_t followed; /* its measurements that an earlier run has too */
    size_t runs;     /* the most that have any one of those */
    size_t dropped;  /* measurements that the newer runs no longer take */
} coverage;

static coverage find_coverage(const p2p_trend *trend)
{
    coverage found = {0};
    for (size_t i = 0; i < trend->series_count; i++) {
        const p2p_trend_series *series = trend->series[i];
        if (isnan(p2p_trend_value_at(trend, trend->run_count - 1, series).value)) {
            found.dropped += p2p_trend_was_dropped(trend, series);
            continue;
        }
        size_t runs = 0;
        for (size_t run = 0; run < trend->run_count; run++)
            runs += !isnan(p2p_trend_value_at(trend, run, series).value);
        found.followed += runs > 1;
        found.runs = P2P_MAX(found.runs, runs);
    }
    return found;
}

static p2p_status add_findings(p2p_trend *trend, size_t followed)
{
    const p2p_run *newest = trend->newest;
    for (const p2p_finding *own = newest->findings;
         own && own < newest->findings + newest->finding_count; own++)
        if (own->severity != P2P_INFO)
            P2P_TRY(add_finding(trend, own));
    for (p2p_trend_event *event = trend->events;
         event && event < trend->events + trend->event_count; event++) {
        P2P_TRY(find_changes(trend, event));
        write_evidence(trend, event);
        if (event->lasting)
            P2P_TRY(add_finding(trend, &event->finding));
    }
    if (followed > 0)
        return P2P_OK;
    p2p_finding finding;
    p2p_finding_init(&finding, &p2p_rule_trend_short, P2P_WARN);
    P2P_TEXT(finding.evidence, "the newest run has no measurement in common with an earlier one");
    return add_finding(trend, &finding);
}

p2p_status p2p_trend_judge(p2p_trend *trend, const p2p_run *newest, double tolerance)
{
    trend->newest = newest;
    trend->tolerance = isnan(tolerance) ? p2p_thresholds.regression_tolerance : tolerance;
    p2p_slots_by_position(&newest->machine, trend->slots);
    coverage covered = find_coverage(trend);
    P2P_TRY(p2p_trend_find_events(trend));
    P2P_TRY(add_findings(trend, covered.followed));
    P2P_TRY(p2p_findings_sort(trend->findings, trend->finding_count));
    trend->verdict =
        p2p_conclude_findings(trend->findings, trend->finding_count, p2p_run_fails_on_warn(newest),
                              newest->source, trend->summary);
    if (trend->verdict != P2P_VERDICT_PASS)
        return P2P_OK;
    P2P_TEXT(trend->summary, "PASS%s: no lasting loss in %zu measurements over %zu runs",
             p2p_source_remark(newest->source), covered.followed, covered.runs);
    if (covered.runs < trend->run_count)
        P2P_TEXT_ADD(trend->summary, " ", "of %zu", trend->run_count);
    if (covered.dropped > 0)
        P2P_TEXT_ADD(trend->summary, "; ", "%zu are no longer measured", covered.dropped);
    if (trend->finding_count > 0)
        P2P_TEXT_ADD(trend->summary, "; ", "with a warning, %s", trend->findings[0].kind);
    p2p_end_summary(trend->summary, "");
    return P2P_OK;
}
