/* From failing matches to findings: one for a direction, a GPU or the node, however many tests saw
 * it. */
#include "compare/steps.h"

#include "compare/attribution.h"
#include "store/cell.h"
#include "verdict/ranking.h"
#include "verdict/summary.h"

#include <math.h>
#include <stdlib.h>

#define MAX_FINDINGS 12 /* room for so many; further components are listed as the node */

typedef struct regression {
    p2p_component where;
    const p2p_match *example;
    size_t worse, lost;
    bool both_ways;
} regression;

typedef struct regressions {
    regression list[MAX_FINDINGS + 1];
    size_t count;
} regressions;

static bool has_failed(const p2p_match *match)
{
    return match->outcome == P2P_MATCH_LOST || match->outcome == P2P_MATCH_WORSE;
}

static bool is_unused(const p2p_machine *machine, int number)
{
    return number != P2P_UNKNOWN &&
           ((size_t)number >= machine->gpu_count || machine->gpus[number].state != P2P_GPU_USED);
}

/* Simultaneous transfers all slow down when any of their links does, so they locate nothing. */
static bool can_locate(const p2p_match *match)
{
    return !p2p_row_involves_all(match->old_row);
}

static regression *find_regression(regressions *all, p2p_component where)
{
    for (size_t i = 0; i < all->count; i++)
        if (p2p_component_equal(all->list[i].where, where))
            return &all->list[i];
    return NULL;
}

static void add_regression(regressions *all, p2p_component where, const p2p_match *match)
{
    if (all->count >= MAX_FINDINGS && !find_regression(all, where))
        where = P2P_NODE;
    regression *found = find_regression(all, where);
    if (!found) {
        found = &all->list[all->count++];
        *found = (regression){.where = where, .example = match};
    }
    bool one_way = p2p_test_tells_direction(match->old_row->test);
    if (one_way && match->outcome == found->example->outcome &&
        !p2p_test_tells_direction(found->example->old_row->test))
        found->example = match;
    found->lost += match->outcome == P2P_MATCH_LOST;
    found->worse += match->outcome == P2P_MATCH_WORSE;
    found->both_ways |= one_way && where.to >= 0 && match->src == where.to;
}

/* The route is the baseline's: a fault may have changed the new run's. */
static p2p_compared result_of(const p2p_comparison *comparison, size_t at)
{
    const p2p_match *match = &comparison->matches[at];
    double loss = match->outcome == P2P_MATCH_WORSE ? p2p_match_loss(match) : has_failed(match);
    return (p2p_compared){.seen = {match->src, match->dst, loss, .origin = at},
                          .test = match->old_row->test,
                          .path = match->old_row->path,
                          .distance = p2p_row_distance(match->old_machine, match->old_row)};
}

/* `results` has room for every match. */
static p2p_status locate_regressions(const p2p_comparison *comparison, p2p_compared *results,
                                     regressions *all)
{
    const p2p_machine *machine = &comparison->new_run->machine;
    const p2p_match *matches = comparison->matches;
    size_t count = 0;
    for (size_t i = 0; i < comparison->match_count; i++) {
        if (!p2p_match_outcomes[matches[i].outcome].judged || !can_locate(&matches[i]))
            continue;
        int end = is_unused(machine, matches[i].src) ? matches[i].src : matches[i].dst;
        if (!is_unused(machine, end))
            results[count++] = result_of(comparison, i);
        else if (has_failed(&matches[i]))
            add_regression(all, P2P_GPU(end), &matches[i]);
    }
    P2P_TRY(p2p_attribute(results, count, (int)machine->gpu_count, machine));
    for (size_t i = 0; i < count && results[i].seen.weight > 0; i++)
        add_regression(all, results[i].component, &matches[results[i].seen.origin]);
    bool explained = all->count > 0;
    for (size_t i = 0; i < comparison->match_count && has_failed(&matches[i]) && !explained; i++)
        add_regression(all, P2P_NODE, &matches[i]);
    return P2P_OK;
}

/* "copy_push gpu2->gpu5: 356.1 GB/s against 371.0, 4.0% worse" */
static void describe(const p2p_comparison *comparison, const p2p_match *match, char *text,
                     size_t size)
{
    const p2p_machine *machine;
    const p2p_row *row = p2p_match_row(comparison, match, &machine);
    char detail[200];
    if (match->outcome == P2P_MATCH_WORSE && match->low.significant)
        P2P_TEXT(detail, "%s%s GB/s against %s", p2p_low_samples_lead(&match->low),
                 p2p_figure_label(match->low.rate).text,
                 p2p_figure_label(match->low.low_median ? match->old_median : match->old_p10).text);
    else if (match->why)
        P2P_TEXT(detail, "%s", match->why);
    else
        P2P_TEXT(detail, "%s %s against %s, %s%% %s", p2p_figure_label(match->after).text,
                 p2p_unit_names[p2p_test_unit(row->test)], p2p_figure_label(match->before).text,
                 p2p_fixed_label(100 * fabs(match->loss), 1).text,
                 match->loss > 0 ? "worse" : "better");
    p2p_text(text, size, "%s%s: %s", match->new_row ? "" : "the baseline's ",
             p2p_measurement_name(machine, row).text, detail);
}

static p2p_finding *add_finding(p2p_comparison *comparison, const p2p_rule *rule,
                                p2p_severity severity)
{
    p2p_finding *finding = P2P_APPEND(comparison->findings, comparison->finding_count);
    if (finding)
        p2p_finding_init(finding, rule, severity);
    return finding;
}

/* Adds a GPU to the finding's subject and identity. One that the new run lacks has its old name,
 * since CUDA renumbers the rest. */
static void name_gpu(const p2p_comparison *comparison, const p2p_match *example, int number,
                     p2p_finding *finding)
{
    const p2p_machine *machine = &comparison->new_run->machine;
    const p2p_row *old = example->old_row;
    if (is_unused(machine, number)) {
        machine = example->old_machine;
        number = p2p_endpoint_slot(machine, number == example->src ? old->src : old->dst);
    }
    p2p_finding_name_gpu(finding, machine, number);
}

static p2p_status report_regression(p2p_comparison *comparison, const regression *found)
{
    p2p_finding *finding = add_finding(
        comparison, found->lost > 0 ? &p2p_rule_baseline_lost : &p2p_rule_baseline_regression,
        P2P_FAIL);
    if (!finding)
        return P2P_ERR_MEMORY;
    if (found->where.from < 0)
        p2p_finding_name(finding, &comparison->new_run->machine, found->where);
    else
        name_gpu(comparison, found->example, found->where.from, finding);
    if (found->where.to >= 0)
        name_gpu(comparison, found->example, found->where.to, finding);
    char example[300];
    describe(comparison, found->example, example, sizeof example);
    P2P_TEXT(finding->evidence, "%s; ", example);
    if (found->lost > 0)
        P2P_TEXT_ADD(finding->evidence, "", "%zu measurement%s lost%s", found->lost,
                     p2p_plural(found->lost), found->worse > 0 ? ", " : "");
    if (found->worse > 0)
        P2P_TEXT_ADD(finding->evidence, "", "%zu measurement%s worse", found->worse,
                     p2p_plural(found->worse));
    if (found->both_ways)
        P2P_TEXT_ADD(finding->evidence, ", ", "in both directions");
    return P2P_OK;
}

static p2p_status report_failures(p2p_comparison *comparison)
{
    regressions all = {.count = 0};
    p2p_compared *results = calloc(comparison->match_count + 1, sizeof *results);
    p2p_status status =
        results ? locate_regressions(comparison, results, &all) : p2p_out_of_memory();
    free(results);
    for (size_t i = 0; i < all.count && status == P2P_OK; i++)
        status = report_regression(comparison, &all.list[i]);
    return status;
}

/* Gives a finding the number of matches with this outcome, and the first of them. */
static p2p_status describe_outcome(const p2p_comparison *comparison, p2p_match_outcome outcome,
                                   const char *what, p2p_finding *finding)
{
    if (!finding)
        return P2P_ERR_MEMORY;
    const p2p_match *first = comparison->matches;
    while (first->outcome != outcome)
        first++;
    char example[300];
    describe(comparison, first, example, sizeof example);
    P2P_TEXT(finding->evidence, "%s; %zu measurement%s %s", example, comparison->counts[outcome],
             p2p_plural(comparison->counts[outcome]), what);
    return P2P_OK;
}

static p2p_status report_incomparable(p2p_comparison *comparison)
{
    const size_t *counts = comparison->counts;
    size_t judged = comparison->match_count - counts[P2P_MATCH_ADDED] - counts[P2P_MATCH_OMITTED];
    if (judged > 0 && counts[P2P_MATCH_UNJUDGED] == 0)
        return P2P_OK;
    p2p_finding *finding = add_finding(comparison, &p2p_rule_baseline_incomparable, P2P_WARN);
    if (!finding || judged > 0)
        return describe_outcome(comparison, P2P_MATCH_UNJUDGED, "not compared", finding);
    if (comparison->incomparable[0])
        P2P_TEXT(finding->evidence, "use p2pbench contrast, since %s", comparison->incomparable);
    else
        P2P_TEXT(finding->evidence, "the runs have no measurement in common");
    return P2P_OK;
}

/* A baseline of a smaller profile leaves measurements unchecked. */
static p2p_status report_added(p2p_comparison *comparison)
{
    if (comparison->counts[P2P_MATCH_ADDED] == 0)
        return P2P_OK;
    p2p_finding *finding = add_finding(comparison, &p2p_rule_baseline_partial, P2P_INFO);
    if (!finding)
        return P2P_ERR_MEMORY;
    P2P_TEXT(finding->evidence,
             "the baseline lacks %zu of %zu measurements, so they were not compared",
             comparison->counts[P2P_MATCH_ADDED], comparison->match_count);
    return P2P_OK;
}

static p2p_status report_failed_baseline(p2p_comparison *comparison)
{
    if (!comparison->old_run || !p2p_verdict_is_failure(comparison->old_run->verdict))
        return P2P_OK;
    p2p_finding *finding = add_finding(comparison, &p2p_rule_baseline_failed, P2P_INFO);
    if (!finding)
        return P2P_ERR_MEMORY;
    P2P_TEXT(finding->evidence, "no run of the baseline passed; the last says %.300s",
             comparison->old_run->summary);
    return P2P_OK;
}

p2p_status p2p_report_matches(p2p_comparison *comparison)
{
    P2P_TRY(report_failures(comparison));
    P2P_TRY(report_incomparable(comparison));
    P2P_TRY(report_added(comparison));
    P2P_TRY(report_failed_baseline(comparison));
    if (comparison->counts[P2P_MATCH_NOISY] == 0)
        return P2P_OK;
    return describe_outcome(comparison, P2P_MATCH_NOISY, "too noisy to judge",
                            add_finding(comparison, &p2p_rule_baseline_noisy,
                                        comparison->check.strict ? P2P_FAIL : P2P_INFO));
}
