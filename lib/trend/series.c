/* What a trend keeps of each run. */
#include "trend/trend.h"

#include "compare/compare.h"
#include "compare/positions.h"

#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct run_reader {
    const p2p_run *run;
    int positions[P2P_MAX_GPUS]; /* by slot */
    bool busy[P2P_MAX_GPUS], any_busy;
    int used;
    int64_t origin; /* the number of the first run with the same source, tool and GPU model */
    bool own_size, shrunk, stopped;
} run_reader;

static void read_gpus(run_reader *reader)
{
    const p2p_machine *machine = &reader->run->machine;
    bool rechecked = p2p_run_was_rechecked(reader->run);
    int slots[P2P_MAX_GPUS];
    p2p_slots_by_position(machine, slots);
    for (int i = 0; i < (int)machine->gpu_count; i++) {
        const p2p_gpu *gpu = &machine->gpus[slots[i]];
        reader->positions[slots[i]] = i;
        reader->used += gpu->state == P2P_GPU_USED;
        reader->busy[i] = gpu->state == P2P_GPU_USED && p2p_gpu_maybe_busy(gpu, rechecked);
        reader->any_busy |= reader->busy[i];
    }
}

static int position_of(const run_reader *reader, p2p_endpoint end)
{
    int slot = p2p_endpoint_slot(&reader->run->machine, end);
    return slot < 0 ? P2P_UNKNOWN : reader->positions[slot];
}

/* Transfers that compete may share unfairly, so only their totals are followed. */
static bool is_followed(const run_reader *reader, const p2p_row *row, int src, int dst)
{
    bool busy = (src >= 0 && reader->busy[src]) || (dst >= 0 && reader->busy[dst]) ||
                (reader->any_busy && (p2p_row_involves_all(row) || p2p_row_crosses_host(row)));
    return p2p_row_has_figure(row) && row->value > 0 && !busy &&
           !(reader->stopped && row->sample_count == 1) && row->series != P2P_SERIES_SMS &&
           row->test->op->judged != P2P_JUDGED_NOT_ON_SPEED && !row->test->pattern->whole_memory &&
           !row->test->pattern->user_defined &&
           row->test->pattern->concurrent == p2p_row_is_total(row);
}

/* The path is no part of it: a pair that loses its NVLink must show a step. */
static p2p_row_key key_of(const run_reader *reader, const p2p_row *row, int src, int dst)
{
    const p2p_machine *machine = &reader->run->machine;
    bool sized = row->series == P2P_SERIES_SIZE || reader->own_size || reader->shrunk;
    return (p2p_row_key){{p2p_test_key(row->test), p2p_place_key(machine, row->src, src, row->dst),
                          p2p_place_key(machine, row->dst, dst, row->src), row->series,
                          sized ? row->bytes : 0, p2p_endpoint_equal(row->executor, row->dst),
                          (int64_t)machine->gpu_count, p2p_row_involves_all(row) ? reader->used : 0,
                          reader->origin}};
}

/* Runs with the same options have their rows in the same order, so `guess` is usually right. */
static p2p_trend_series *find_series(p2p_trend *trend, const p2p_row_key *key, size_t guess)
{
    if (guess < trend->series_count && memcmp(&trend->series[guess]->key, key, sizeof *key) == 0)
        return trend->series[guess];
    p2p_trend_series *const *found =
        (p2p_trend_series *const *)tfind(key, &trend->series_tree, p2p_row_key_compare);
    return found ? *found : NULL;
}

static p2p_trend_series *add_series(p2p_trend *trend, const p2p_trend_series *wanted)
{
    p2p_trend_series *series = malloc(sizeof *series);
    if (!series)
        return NULL;
    *series = *wanted;
    series->example.samples = NULL;
    series->example.samples_kept = 0;
    series->number = trend->series_count;
    if (!tsearch(series, &trend->series_tree, p2p_row_key_compare)) {
        free(series);
        return NULL;
    }
    p2p_trend_series **listed = (p2p_trend_series **)p2p_append(
        (void *)&trend->series, &trend->series_count, sizeof(p2p_trend_series *));
    return listed ? (*listed = series) : NULL;
}

static p2p_status keep_values(p2p_trend *trend, const run_reader *reader, p2p_trend_run *kept)
{
    const p2p_run *run = reader->run;
    size_t room = trend->series_count + run->row_count + 1, guess = 0;
    kept->values = malloc(room * sizeof *kept->values);
    if (!kept->values)
        return p2p_out_of_memory();
    for (size_t i = 0; i < room; i++)
        kept->values[i] = (p2p_trend_value){NAN, NAN};
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        int src = position_of(reader, row->src), dst = position_of(reader, row->dst);
        if (!is_followed(reader, row, src, dst))
            continue;
        p2p_row_key key = key_of(reader, row, src, dst);
        p2p_trend_series *series = find_series(trend, &key, guess);
        if (!series)
            series = add_series(
                trend, &(p2p_trend_series){key, *row, src, dst, run->machine.gpu_count,
                                           p2p_row_distance(&run->machine, row),
                                           .usual_deviation = p2p_usual_deviation(run, row)});
        if (!series)
            return p2p_out_of_memory();
        kept->values[series->number] = (p2p_trend_value){(float)row->value, (float)row->p10};
        if (p2p_row_is_barely_sampled(run, row) && series->rough_runs++ == 0)
            series->rough_deviation = p2p_usual_deviation(run, row);
        guess = series->number + 1;
    }
    kept->value_count = trend->series_count;
    return P2P_OK;
}

p2p_status p2p_trend_add_run(p2p_trend *trend, const p2p_run *run, const char *dir)
{
    const p2p_machine *machine = &run->machine;
    p2p_trend_run *kept = P2P_APPEND(trend->runs, trend->run_count);
    if (!kept)
        return P2P_ERR_MEMORY;
    run_reader reader = {run, .own_size = p2p_run_number(run, P2P_FACT_SIZE) > 0,
                         .shrunk = p2p_run_fact(run, P2P_FACT_SHRUNK) != NULL,
                         .stopped = p2p_run_fact(run, P2P_FACT_STOPPED) &&
                                    run->source != P2P_SOURCE_IMPORTED};
    read_gpus(&reader);
    const char *label = p2p_run_fact(run, P2P_FACT_LABEL),
               *tool = p2p_run_fact(run, P2P_FACT_IMPORT_TOOL);
    kept->time = p2p_time_of_run(run, dir);
    kept->verdict = run->verdict;
    P2P_TEXT(kept->label.text, "%s", label ? label : "");
    P2P_TEXT(kept->host.text, "%s",
             *p2p_run_host(run) ? p2p_run_host(run) : p2p_folder_host(dir).text);
    P2P_TEXT(kept->first_gpu.text, "%s", machine->gpu_count > 0 ? machine->gpus[0].info.uuid : "");
    P2P_TEXT(kept->origin.text, "%s %s %s", p2p_source_names[run->source], tool ? tool : "",
             machine->gpu_count > 0 ? machine->gpus[0].info.name : "");
    while (strcmp(trend->runs[reader.origin].origin.text, kept->origin.text) != 0)
        reader.origin++;
    return keep_values(trend, &reader, kept);
}

static int by_time(const void *a, const void *b)
{
    return p2p_run_time_compare(((const p2p_trend_run *)a)->time, ((const p2p_trend_run *)b)->time);
}

/* A container may have a new name each time, and a host may get new GPUs. */
static bool is_same_host(const p2p_trend_run *a, const p2p_trend_run *b)
{
    return strcasecmp(a->host.text, b->host.text) == 0 ||
           (a->first_gpu.text[0] && strcmp(a->first_gpu.text, b->first_gpu.text) == 0);
}

p2p_status p2p_trend_order(p2p_trend *trend)
{
    if (trend->run_count == 0)
        return p2p_fail(P2P_ERR_INPUT, "no run can be read");
    qsort(trend->runs, trend->run_count, sizeof *trend->runs, by_time);
    p2p_trend_run newest = trend->runs[trend->run_count - 1];
    for (size_t i = 1; i < trend->run_count; i++)
        if (!is_same_host(&trend->runs[i - 1], &trend->runs[i]))
            return p2p_fail(P2P_ERR_USAGE,
                            "a trend follows one host, but these runs are from %s and %s; name one "
                            "host's runs, as DIR/%s-*",
                            trend->runs[i - 1].host.text, trend->runs[i].host.text,
                            trend->runs[i].host.text);
    size_t kept = 0;
    for (size_t i = 0; i < trend->run_count; i++)
        if (strcmp(trend->runs[i].origin.text, newest.origin.text) == 0)
            trend->runs[kept++] = trend->runs[i];
        else
            free(trend->runs[i].values);
    trend->runs_left_out += trend->run_count - kept;
    trend->run_count = kept;
    return P2P_OK;
}

p2p_trend_value p2p_trend_value_at(const p2p_trend *trend, size_t run,
                                   const p2p_trend_series *series)
{
    const p2p_trend_run *at = &trend->runs[run];
    return series->number < at->value_count ? at->values[series->number]
                                            : (p2p_trend_value){NAN, NAN};
}

bool p2p_trend_was_dropped(const p2p_trend *trend, const p2p_trend_series *series)
{
    size_t last = SIZE_MAX, longest_gap = 0;
    for (size_t run = 0; run < trend->run_count; run++) {
        if (isnan(p2p_trend_value_at(trend, run, series).value))
            continue;
        longest_gap = last == SIZE_MAX ? 0 : P2P_MAX(longest_gap, run - last - 1);
        last = run;
    }
    return last != SIZE_MAX && trend->run_count - 1 - last > longest_gap;
}

static p2p_label name_end(const p2p_trend *trend, int position, p2p_endpoint end)
{
    return position < 0 ? p2p_endpoint_label(end)
                        : p2p_gpu_label(&trend->newest->machine, trend->slots[position]);
}

p2p_phrase p2p_trend_link_name(const p2p_trend *trend, const p2p_trend_series *series)
{
    p2p_phrase name = {""};
    if (series->gpus_installed == trend->newest->machine.gpu_count)
        P2P_TEXT(name.text, "%s->%s", name_end(trend, series->src, series->example.src).text,
                 name_end(trend, series->dst, series->example.dst).text);
    return name;
}

void p2p_trend_free(p2p_trend *trend)
{
    for (size_t i = 0; i < trend->run_count; i++)
        free(trend->runs[i].values);
    tdestroy(trend->series_tree, free);
    free((void *)trend->series);
    free(trend->runs);
    free(trend->events);
    free(trend->findings);
    *trend = (p2p_trend){0};
}
