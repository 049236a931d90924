#include "trend/events.h"

#include "compare/attribution.h"
#include "compare/compare.h"
#include "compare/positions.h"
#include "model/stats.h"
#include "trend/shifts.h"
#include "verdict/rules/between_runs.h"
#include "verdict/thresholds.h"

#include <math.h>
#include <stdlib.h>

#define MAX_EVENTS 40

typedef struct series_shift {
    p2p_shift shift; /* its `first` and `last` are runs */
    const p2p_trend_series *series;
    bool large;     /* enough for an event by itself */
    bool dropped;   /* the newer runs no longer take its measurement */
    bool isolated;  /* only the newest run shows it, and not beyond doubt */
    double clarity; /* the clearest of similar shifts stands for them */
    size_t group;   /* of the shifts that happened together, from 1; 0 until it has one */
} series_shift;

typedef struct workspace {
    p2p_trend *trend;
    double spreads[P2P_PATH_SLOTS]; /* of the newest run */
    double *logs, *scratch;
    size_t *runs; /* of each of `logs` */
    series_shift *shifts;
    size_t shift_count;
    p2p_compared *results;           /* one for each series that can locate a component */
    size_t *result_of, result_count; /* by series; SIZE_MAX for any other */
} workspace;

/* A host may be slow for several runs in a row, by about as much as its samples swing within a run.
 */
static double swing_of(const workspace *work, const p2p_trend_series *series, size_t count)
{
    const double most_runs = 0.9;
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        p2p_trend_value at = p2p_trend_value_at(work->trend, work->runs[i], series);
        if (at.p10 > 0)
            work->scratch[found++] = 1 - at.p10 / at.value;
    }
    double newest = found > 0 ? work->scratch[found - 1] : 0;
    p2p_sort(work->scratch, found);
    return fmin(fmax(newest, p2p_quantile(work->scratch, found, most_runs)),
                p2p_thresholds.host_load);
}

/* Whether a loss that only the last number shows is within what one bad run might do. */
static bool is_isolated(const workspace *work, const p2p_row *row, const p2p_shift *shift,
                        size_t count, double least)
{
    enum {
        RUNS_BEFORE = 10
    };
    if (shift->first + 1 != count)
        return false;
    double lowest = INFINITY, highest = -INFINITY;
    for (size_t i = shift->first - P2P_MIN(shift->first, RUNS_BEFORE); i < shift->first; i++) {
        lowest = fmin(lowest, work->logs[i]);
        highest = fmax(highest, work->logs[i]);
    }
    double doubt = least + p2p_thresholds.trend_newest_ranges * (highest - lowest);
    return -shift->change <
           fmax(doubt, p2p_row_crosses_host(row) ? -log1p(-p2p_thresholds.host_busy) : 0);
}

static p2p_status find_shifts(workspace *work, const p2p_trend_series *series)
{
    const p2p_trend *trend = work->trend;
    const p2p_row *row = &series->example;
    bool latency = p2p_test_is_latency(row->test);
    size_t count = 0;
    for (size_t run = 0; run < trend->run_count; run++) {
        double value = p2p_trend_value_at(trend, run, series).value;
        work->runs[count] = run;
        work->logs[count] = latency ? -log(value) : log(value);
        count += !isnan(value);
    }
    double usual = 3 * series->rough_runs >= count
                       ? fmax(series->usual_deviation, series->rough_deviation)
                       : series->usual_deviation;
    double least = fmax(-log1p(-trend->tolerance), p2p_thresholds.trend_deviations * usual);
    if (!latency && p2p_row_crosses_host(row))
        least -= log1p(-swing_of(work, series, count));
    else if (!latency)
        least = fmax(least, p2p_thresholds.regression_spreads * work->spreads[row->path]);
    p2p_shift found[P2P_MAX_SHIFTS];
    size_t shifts = p2p_find_shifts(work->logs, count, usual, least, work->scratch, found);
    for (const p2p_shift *shift = found; shift < found + shifts; shift++) {
        series_shift *kept = P2P_APPEND(work->shifts, work->shift_count);
        if (!kept)
            return P2P_ERR_MEMORY;
        *kept = (series_shift){*shift, series, .large = fabs(shift->change) > least,
                               .clarity = fabs(shift->change) / least};
        kept->dropped = p2p_trend_was_dropped(trend, series);
        kept->isolated = is_isolated(work, row, shift, count, least);
        kept->shift.first = work->runs[shift->first];
        kept->shift.last = work->runs[shift->last];
    }
    work->result_of[series->number] = SIZE_MAX;
    if (count < 2 || p2p_row_involves_all(row))
        return P2P_OK;
    work->result_of[series->number] = work->result_count;
    p2p_observation seen = {series->src < 0 ? P2P_UNKNOWN : trend->slots[series->src],
                            series->dst < 0 ? P2P_UNKNOWN : trend->slots[series->dst], .weight = 0};
    work->results[work->result_count++] =
        (p2p_compared){seen, row->test, row->path, series->distance, .explained = false};
    return P2P_OK;
}

static bool is_confirmed(const series_shift *one)
{
    return one->shift.lasting && !one->dropped && !one->isolated;
}

/* Lasting losses first, and measurements that are still taken; then one-way rates, which show the
 * direction. */
static int by_importance(const void *left, const void *right)
{
    const series_shift *a = left, *b = right;
    const int order[] = {is_confirmed(b) - is_confirmed(a), b->large - a->large,
                         a->dropped - b->dropped,
                         p2p_test_tells_direction(b->series->example.test) -
                             p2p_test_tells_direction(a->series->example.test),
                         (a->clarity < b->clarity) - (a->clarity > b->clarity)};
    for (size_t i = 0; i < P2P_COUNT(order); i++)
        if (order[i] != 0)
            return order[i];
    return (a->series->number > b->series->number) - (a->series->number < b->series->number);
}

/* A noisier measurement may take a drift for a step, or the reverse, and miss the run by one. */
static bool happened_together(const p2p_shift *clear, const p2p_shift *other)
{
    bool overlap = other->first <= clear->last + 1 && clear->first <= other->last + 1;
    return overlap && (clear->change < 0) == (other->change < 0) &&
           (clear->drift == other->drift || other->sigmas < clear->sigmas / 2);
}

static p2p_component component_of(const workspace *work, const series_shift *one)
{
    size_t at = work->result_of[one->series->number];
    return at == SIZE_MAX ? P2P_NODE : work->results[at].component;
}

static p2p_status add_event(workspace *work, const series_shift *clearest)
{
    p2p_trend *trend = work->trend;
    p2p_trend_event *event = P2P_APPEND(trend->events, trend->event_count);
    if (!event)
        return P2P_ERR_MEMORY;
    const p2p_shift *shift = &clearest->shift;
    bool latency = p2p_test_is_latency(clearest->series->example.test);
    *event = (p2p_trend_event){.drift = shift->drift,
                               .loss = shift->change < 0,
                               .lasting = shift->lasting,
                               .unconfirmed = shift->lasting && !is_confirmed(clearest),
                               .first_run = shift->first,
                               .last_run = shift->last,
                               .series = clearest->series,
                               .ratio = exp(latency ? -shift->change : shift->change)};
    p2p_component component = component_of(work, clearest);
    for (const series_shift *one = work->shifts; one && one < work->shifts + work->shift_count;
         one++)
        event->series_count += one->group == clearest->group &&
                               p2p_component_equal(component_of(work, one), component);
    p2p_finding_init(&event->finding, shift->drift ? &p2p_rule_trend_drift : &p2p_rule_trend_step,
                     event->unconfirmed ? P2P_WARN : P2P_FAIL);
    p2p_finding_name(&event->finding, &trend->newest->machine, component);
    return P2P_OK;
}

/* Whether an earlier shift of the same group has given an event that covers this one. Results that
 * involve all GPUs locate nothing, so any event covers them. */
static bool is_covered(const workspace *work, const series_shift *leader, const series_shift *one)
{
    for (const series_shift *other = leader; other < one; other++)
        if (other->group == one->group && other->large &&
            (work->result_of[one->series->number] == SIZE_MAX ||
             p2p_component_equal(component_of(work, other), component_of(work, one))))
            return true;
    return false;
}

/* Gathers the shifts that happened with the leader's, and gives each component among them an event.
 */
static p2p_status add_group(workspace *work, series_shift *leader, size_t group)
{
    const series_shift *end = work->shifts + work->shift_count;
    for (size_t i = 0; i < work->result_count; i++) {
        work->results[i].seen.weight = 0;
        work->results[i].explained = false;
    }
    for (series_shift *one = leader; one < end; one++) {
        if (one->group != 0 || !happened_together(&leader->shift, &one->shift))
            continue;
        one->group = group;
        if (work->result_of[one->series->number] != SIZE_MAX)
            work->results[work->result_of[one->series->number]].seen.weight =
                fabs(one->shift.change);
    }
    const p2p_machine *machine = &work->trend->newest->machine;
    P2P_TRY(p2p_attribute(work->results, work->result_count, (int)machine->gpu_count, machine));
    for (const series_shift *one = leader; one < end && work->trend->event_count < MAX_EVENTS;
         one++)
        if (one->group == group && one->large && !is_covered(work, leader, one))
            P2P_TRY(add_event(work, one));
    return P2P_OK;
}

static int by_time(const void *left, const void *right)
{
    const p2p_trend_event *a = left, *b = right;
    return a->first_run != b->first_run ? (a->first_run > b->first_run ? 1 : -1)
                                        : (a->ratio > b->ratio) - (a->ratio < b->ratio);
}

static p2p_status find_events(workspace *work)
{
    p2p_trend *trend = work->trend;
    p2p_row_index index;
    P2P_TRY(p2p_row_index_init(&index, trend->newest->row_count));
    p2p_typical_spreads(trend->newest, &index, work->spreads);
    p2p_row_index_free(&index);
    for (size_t i = 0; i < trend->series_count; i++)
        if (trend->series[i]->gpus_installed == trend->newest->machine.gpu_count)
            P2P_TRY(find_shifts(work, trend->series[i]));
    if (work->shift_count == 0)
        return P2P_OK;
    qsort(work->shifts, work->shift_count, sizeof *work->shifts, by_importance);
    for (size_t i = 0; i < work->shift_count && trend->event_count < MAX_EVENTS; i++)
        if (work->shifts[i].group == 0 && work->shifts[i].large)
            P2P_TRY(add_group(work, &work->shifts[i], i + 1));
    if (trend->event_count > 0)
        qsort(trend->events, trend->event_count, sizeof *trend->events, by_time);
    return P2P_OK;
}

p2p_status p2p_trend_find_events(p2p_trend *trend)
{
    size_t runs = trend->run_count + 1, series = trend->series_count + 1;
    workspace work = {trend,
                      .logs = calloc(runs, sizeof(double)),
                      .scratch = calloc(2 * runs, sizeof(double)),
                      .runs = calloc(runs, sizeof(size_t)),
                      .results = calloc(series, sizeof(p2p_compared)),
                      .result_of = calloc(series, sizeof(size_t))};
    bool ready = work.logs && work.scratch && work.runs && work.results && work.result_of;
    p2p_status status = ready ? find_events(&work) : p2p_out_of_memory();
    free(work.logs);
    free(work.scratch);
    free(work.runs);
    free(work.results);
    free(work.result_of);
    free(work.shifts);
    return status;
}
