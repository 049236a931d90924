/* Brings together the rows that mean the same, and says what became of each such cell. */
#include "compare/steps.h"

#include "compare/places.h"
#include "model/stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    NEAREST_NODE = -1,
    NEW_RUN = -1
};

/* An endpoint in terms that hold in every run. */
typedef struct place {
    int kind, host, number;
} place;

typedef struct meaning {
    int64_t bytes; /* only where one test has rows of several sizes */
    int test, series, sms, by_destination;
    place src, dst;
} meaning;

typedef struct entry {
    meaning key;
    int run; /* among the old ones, or NEW_RUN */
    const p2p_row *row;
} entry;

typedef struct matcher {
    p2p_comparison *comparison;
    const p2p_old_runs *olds;
    entry *entries;
    size_t entry_count;
    double *figures, *errors;    /* room for one of each old run */
    uint64_t tests_of_series[4]; /* bit i: the new run has a row of p2p_tests[i] */
    bool rechecked;              /* some row of the new run was */
} matcher;

bool p2p_row_has_figure(const p2p_row *row)
{
    return row->status == P2P_ROW_OK && isfinite(row->value) && row->value >= 0;
}

/* Whether two runs agree on a fact, or both lack it. */
static bool same_fact(const p2p_run *a, const p2p_run *b, const char *key)
{
    const char *first = p2p_run_fact(a, key), *second = p2p_run_fact(b, key);
    return strcmp(first ? first : "", second ? second : "") == 0;
}

/* `old` is NULL for the new run. */
static place place_of(const p2p_machine *machine, const p2p_old_run *old, p2p_endpoint end,
                      p2p_endpoint other_end)
{
    place at = {.kind = (int)end.kind};
    if (end.kind == P2P_END_GPU) {
        int slot = p2p_endpoint_slot(machine, end);
        at.number = old && slot != P2P_UNKNOWN ? old->gpus[slot] : slot;
    } else if (end.kind == P2P_END_NUMA) {
        at.host = old ? old->hosts[end.host] : end.host;
        at.number = p2p_node_is_nearest(machine, end.index, other_end) ? NEAREST_NODE : end.index;
    }
    return at;
}

static void add_entries(matcher *m, const p2p_run *run, int number)
{
    const p2p_old_run *old = number == NEW_RUN ? NULL : &m->olds->list[number];
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        if (old && !p2p_row_has_figure(row))
            continue;
        bool sized = row->series == P2P_SERIES_SIZE || row->test->pattern == P2P_PATTERN_CUSTOM;
        meaning key = {.bytes = sized ? row->bytes : 0,
                       .test = (int)(row->test - p2p_tests),
                       .series = (int)row->series,
                       .sms = row->series == P2P_SERIES_SMS ? row->sms : 0,
                       .by_destination = p2p_endpoint_equal(row->executor, row->dst),
                       .src = place_of(&run->machine, old, row->src, row->dst),
                       .dst = place_of(&run->machine, old, row->dst, row->src)};
        m->entries[m->entry_count++] = (entry){key, number, row};
        if (!old)
            m->tests_of_series[row->series] |= UINT64_C(1) << key.test;
    }
}

static int by_meaning(const void *left, const void *right)
{
    _Static_assert(sizeof(meaning) == sizeof(int64_t) + 10 * sizeof(int), "it has no padding");
    const entry *a = left, *b = right;
    int order = memcmp(&a->key, &b->key, sizeof a->key);
    if (order == 0)
        order = a->run - b->run;
    return order != 0 ? order : (a->row > b->row) - (a->row < b->row);
}

static bool size_was_chosen(const p2p_run *run)
{
    const char *size = p2p_run_fact(run, P2P_FACT_SIZE);
    return size && strtoll(size, NULL, 10) > 0;
}

/* Default sizes follow from the path, and each is large enough for it. */
static bool sizes_agree(const p2p_comparison *comparison, const p2p_run *old_run,
                        const p2p_row *old_row, const p2p_row *new_row)
{
    return old_row->bytes == new_row->bytes || p2p_test_is_latency(old_row->test) ||
           !(size_was_chosen(old_run) || size_was_chosen(comparison->new_run));
}

/* What a transfer gets in a crowd depends on who else takes part. */
static bool same_gpus_used(const p2p_old_run *old, const p2p_machine *machine)
{
    if (old->kinship == P2P_STAND_INS)
        return false;
    int balance = 0;
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        balance += machine->gpus[slot].state == P2P_GPU_USED;
    for (size_t slot = 0; slot < old->run->machine.gpu_count; slot++) {
        if (old->run->machine.gpus[slot].state != P2P_GPU_USED)
            continue;
        size_t partner = (size_t)old->gpus[slot];
        if (partner >= machine->gpu_count || machine->gpus[partner].state != P2P_GPU_USED)
            return false;
        balance--;
    }
    return balance == 0;
}

/* Other GPUs than the baseline's may be farther apart, or have other links, with nothing wrong. */
static bool are_joined_alike(const p2p_old_run *old, const p2p_row *row, const p2p_machine *machine,
                             const p2p_match *match)
{
    const p2p_machine *old_machine = &old->run->machine;
    if (old->kinship == P2P_SAME_PLACES || !old_machine->links || !machine->links ||
        (size_t)match->src >= machine->gpu_count || (size_t)match->dst >= machine->gpu_count)
        return true;
    const p2p_link *before = p2p_machine_link(old_machine, p2p_endpoint_slot(old_machine, row->src),
                                              p2p_endpoint_slot(old_machine, row->dst));
    const p2p_link *after = p2p_machine_link(machine, match->src, match->dst);
    if (old->kinship == P2P_STAND_INS && before->path != P2P_PATH_NVSWITCH &&
        (before->path != after->path || before->nvlinks != after->nvlinks))
        return false;
    p2p_distance distance = p2p_row_distance(old_machine, row);
    return distance == after->distance || distance == P2P_DISTANCE_UNKNOWN ||
           after->distance == P2P_DISTANCE_UNKNOWN;
}

static void call(p2p_match *match, p2p_call outcome, const char *why)
{
    match->call = outcome;
    match->why = why;
}

static bool was_left_out_on_purpose(const p2p_comparison *comparison, const p2p_gpu *gpu)
{
    const p2p_run *old = comparison->old_run, *new = comparison->new_run;
    /* With the same options as before, a filter drops a GPU only because something broke. */
    return comparison->gate.subset &&
           (gpu->state == P2P_GPU_HIDDEN || !same_fact(old, new, "devices") ||
            !same_fact(old, new, "exclude") || !same_fact(old, new, "filter"));
}

/* True if the new run did not use this GPU, which then explains the missing row. */
static bool call_unused_gpu(const p2p_comparison *comparison, int number, p2p_match *match)
{
    const p2p_machine *machine = &comparison->new_run->machine;
    if (number == P2P_UNKNOWN)
        return false;
    const p2p_gpu *gpu = (size_t)number < machine->gpu_count ? &machine->gpus[number] : NULL;
    if (gpu && gpu->state == P2P_GPU_USED)
        return false;
    if (!gpu || gpu->state == P2P_GPU_LOST)
        call(match, P2P_CALL_LOST, "the GPU is gone");
    else if (gpu->state == P2P_GPU_UNAVAILABLE)
        call(match, P2P_CALL_UNJUDGED, "the GPU was not available");
    else
        call(match, was_left_out_on_purpose(comparison, gpu) ? P2P_CALL_OMITTED : P2P_CALL_LOST,
             "the GPU was left out of the new run");
    return true;
}

static bool lacks_access(const p2p_machine *machine, const p2p_match *match)
{
    return machine->links && match->src != P2P_UNKNOWN && match->dst != P2P_UNKNOWN &&
           match->src != match->dst &&
           (p2p_machine_link(machine, match->src, match->dst)->access == 0 ||
            p2p_machine_link(machine, match->dst, match->src)->access == 0);
}

static void call_missing_row(const matcher *m, p2p_match *match)
{
    const p2p_comparison *comparison = m->comparison;
    const p2p_row *row = match->old_row;
    bool test_ran = (m->tests_of_series[row->series] >> (row->test - p2p_tests)) & 1;
    /* Sweeps and collectives choose their pairs by index, so another numbering picks others. */
    bool chooses_pairs = row->series != P2P_SERIES_NONE || p2p_test_is_collective(row->test);
    bool unasked = comparison->gate.subset && !test_ran;
    if (!unasked && (call_unused_gpu(comparison, match->src, match) ||
                     call_unused_gpu(comparison, match->dst, match)))
        return;
    if (!unasked && row->path != P2P_PATH_STAGED &&
        lacks_access(&comparison->new_run->machine, match))
        call(match, P2P_CALL_LOST, "no peer access");
    else if (comparison->gate.subset || (test_ran && chooses_pairs))
        call(match, P2P_CALL_OMITTED, "the new run was not asked for it");
    else if (p2p_run_fact(comparison->new_run, P2P_FACT_STOPPED))
        call(match, P2P_CALL_UNJUDGED, "the new run stopped early");
    else
        call(match, P2P_CALL_LOST, "the new run has no such row");
}

static void call_row_without_figure(p2p_match *match)
{
    const p2p_row *row = match->new_row;
    call(match, row->pending || row->status == P2P_ROW_INVALID ? P2P_CALL_UNJUDGED : P2P_CALL_LOST,
         row->reason[0] ? row->reason : p2p_row_status_names[row->status]);
}

static bool was_disturbed(const matcher *m, const p2p_match *match)
{
    const p2p_machine *machine = &m->comparison->new_run->machine;
    bool crowd = p2p_test_is_collective(match->new_row->test);
    for (int slot = 0; slot < (int)machine->gpu_count; slot++)
        if ((crowd || slot == match->src || slot == match->dst) &&
            p2p_gpu_maybe_busy(&machine->gpus[slot], m->rechecked))
            return true;
    return false;
}

/* Overrules the figures where something else is known about the cell. */
static void call_circumstances(const matcher *m, p2p_match *match)
{
    const p2p_run *run = m->comparison->new_run;
    const p2p_row *old = match->old_row, *new = match->new_row;
    if (new->path == P2P_PATH_STAGED && old->path != P2P_PATH_STAGED &&
        old->path != P2P_PATH_UNKNOWN && match->call != P2P_CALL_BETTER)
        call(match, P2P_CALL_LOST, "no peer access, so the copy is staged");
    else if (match->call != P2P_CALL_WORSE)
        return;
    else if (was_disturbed(m, match))
        call(match, P2P_CALL_UNJUDGED, "worse, but another process was using the GPU");
    else if (new->bytes < old->bytes && p2p_run_fact(run, P2P_FACT_SHRUNK))
        call(match, P2P_CALL_UNJUDGED, "worse, but little free memory made the buffers smaller");
    else if (new->sample_count == 1 && p2p_run_fact(run, P2P_FACT_STOPPED))
        call(match, P2P_CALL_UNJUDGED, "worse, but the run stopped after one sample");
}

/* Whether an old row may be set against the new run's. If not, it makes the call. */
static bool was_measured_alike(const p2p_comparison *comparison, const p2p_old_run *old,
                               const p2p_row *row, p2p_match *match)
{
    const p2p_machine *machine = &comparison->new_run->machine;
    if (!match->new_row)
        return true;
    if (p2p_test_is_collective(row->test) && !same_gpus_used(old, machine))
        call(match, P2P_CALL_OMITTED, "other GPUs took part");
    else if (!are_joined_alike(old, row, machine, match))
        call(match, p2p_ops[row->test->op].staged ? P2P_CALL_OMITTED : P2P_CALL_UNJUDGED,
             "the baseline's GPUs are others, and joined differently");
    else if (!isnan(match->after) && !sizes_agree(comparison, old->run, row, match->new_row))
        call(match, P2P_CALL_UNJUDGED, "measured at another size");
    else
        return true;
    return false;
}

/* Gathers one figure from each old run that measured the cell as the new run did. If none did,
 * it makes the call. */
static p2p_history recall(matcher *m, const entry *olds, size_t count, p2p_match *match)
{
    size_t runs = 0;
    double slowest = NAN;
    for (size_t i = 0; i < count; i++) {
        const p2p_row *row = olds[i].row;
        if ((i > 0 && olds[i].run == olds[i - 1].run) ||
            !was_measured_alike(m->comparison, &m->olds->list[olds[i].run], row, match))
            continue;
        slowest = fmin(slowest, row->p10);
        m->figures[runs] = row->value;
        m->errors[runs++] = p2p_sampling_error(row);
    }
    p2p_history history = {.median = p2p_median(m->figures, runs),
                           .sampling = p2p_median(m->errors, runs),
                           .slowest = slowest,
                           .runs = (int)runs};
    double squares = 0;
    for (size_t i = 0; i < runs && history.median > 0; i++)
        squares += pow(m->figures[i] / history.median - 1, 2);
    history.deviation = runs > 1 ? sqrt(squares / (double)(runs - 1)) : 0;
    return history;
}

static int gpu_number(place at)
{
    return at.kind == P2P_END_GPU ? at.number : P2P_UNKNOWN;
}

/* `group` holds the entries of one meaning, those of the new run first. */
static void match_group(matcher *m, const entry *group, size_t count)
{
    p2p_comparison *comparison = m->comparison;
    p2p_match match = {.src = gpu_number(group->key.src), .dst = gpu_number(group->key.dst)};
    match.before = match.after = match.loss = match.noise = NAN;
    for (; count > 0 && group->run == NEW_RUN; group++, count--)
        if (!match.new_row)
            match.new_row = group->row;
    if (match.new_row && p2p_row_has_figure(match.new_row))
        match.after = match.new_row->value;
    if (count == 0) {
        match.call = P2P_CALL_ADDED;
        if (!isnan(match.after))
            comparison->matches[comparison->match_count++] = match;
        return;
    }
    match.old_row = group[count - 1].row;
    match.old_machine = &m->olds->list[group[count - 1].run].run->machine;
    p2p_history history = recall(m, group, count, &match);
    match.before = history.median;
    match.runs = history.runs;
    if (isnan(match.after) && 2 * count < m->olds->count) {
        call(&match, P2P_CALL_OMITTED, "most of the baseline's runs lack it too");
    } else if (!match.new_row) {
        call_missing_row(m, &match);
    } else if (history.runs > 0 && isnan(match.after)) {
        call_row_without_figure(&match);
    } else if (history.runs > 0) {
        match.why = NULL;
        p2p_call_figures(comparison, &history, &match);
        call_circumstances(m, &match);
    }
    comparison->matches[comparison->match_count++] = match;
}

static int by_gravity(const void *left, const void *right)
{
    const p2p_match *a = left, *b = right;
    if (a->call != b->call)
        return (int)a->call - (int)b->call;
    const p2p_row *x = a->new_row ? a->new_row : a->old_row;
    const p2p_row *y = b->new_row ? b->new_row : b->old_row;
    double further = fabs(b->loss) - fabs(a->loss);
    bool by_loss =
        a->call == P2P_CALL_WORSE || a->call == P2P_CALL_NOISY || a->call == P2P_CALL_BETTER;
    if (by_loss && further != 0 && !isnan(further))
        return further > 0 ? 1 : -1;
    const int64_t order[] = {x->test - y->test,   a->src - b->src,
                             a->dst - b->dst,     (int)x->series - (int)y->series,
                             x->bytes - y->bytes, x->sms - y->sms};
    for (size_t i = 0; i < P2P_COUNT(order); i++)
        if (order[i] != 0)
            return order[i] < 0 ? -1 : 1;
    return 0;
}

static void match_all(matcher *m)
{
    p2p_comparison *comparison = m->comparison;
    add_entries(m, comparison->new_run, NEW_RUN);
    for (size_t i = 0; i < m->olds->count; i++)
        add_entries(m, m->olds->list[i].run, (int)i);
    qsort(m->entries, m->entry_count, sizeof *m->entries, by_meaning);
    for (size_t start = 0, end = 0; start < m->entry_count; start = end) {
        const entry *first = &m->entries[start];
        while (end < m->entry_count && !memcmp(&m->entries[end].key, &first->key, sizeof(meaning)))
            end++;
        match_group(m, first, end - start);
    }
    qsort(comparison->matches, comparison->match_count, sizeof *comparison->matches, by_gravity);
    for (size_t i = 0; i < comparison->match_count; i++)
        comparison->calls[comparison->matches[i].call]++;
}

p2p_status p2p_match_cells(p2p_comparison *comparison, const p2p_old_runs *olds)
{
    size_t rows = comparison->new_run->row_count + 1;
    for (size_t i = 0; i < olds->count; i++)
        rows += olds->list[i].run->row_count;
    matcher m = {.comparison = comparison,
                 .olds = olds,
                 .rechecked = p2p_run_was_rechecked(comparison->new_run),
                 .entries = calloc(rows, sizeof *m.entries),
                 .figures = calloc(olds->count + 1, sizeof *m.figures),
                 .errors = calloc(olds->count + 1, sizeof *m.errors)};
    comparison->matches = calloc(rows, sizeof *comparison->matches);
    bool ready = m.entries && m.figures && m.errors && comparison->matches;
    if (ready)
        match_all(&m);
    free(m.entries);
    free(m.figures);
    free(m.errors);
    return ready ? P2P_OK : p2p_out_of_memory();
}
