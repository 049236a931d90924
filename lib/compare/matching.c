/* Matches the rows of the baseline and of the new run, and gives each match its outcome. */
#include "compare/steps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define NEW_RUN (-1)           /* a row's tag; an old row has the number of its run */
#define NEAREST_NUMA (1 << 20) /* in a key, in place of the number of that node */

/* The fields of a row's key: rows that agree in all of them are the same measurement. */
enum {
    KEY_TEST,
    KEY_SERIES,
    KEY_BYTES,
    KEY_SMS,
    KEY_BY_DESTINATION,
    KEY_SRC_GPU,
    KEY_DST_GPU,
    KEY_SRC,
    KEY_DST,
    KEY_FIELDS
};

typedef struct matcher {
    p2p_comparison *comparison;
    const p2p_old_runs *olds;
    p2p_row_index index, controls;
    p2p_row_index
        usable; /* of one measurement: a row of each old run that measured it the same way */
    unsigned *series_run; /* by test: a bit for each series that the new run has rows of */
    double spreads[P2P_PATH_SLOTS];
    bool other_gpus, one_machine; /* of the baseline's runs */
    bool rechecked;               /* some row of the new run was */
} matcher;

/* Whether two runs agree on a fact, or both lack it. */
static bool same_fact(const p2p_run *a, const p2p_run *b, const char *key)
{
    const char *first = p2p_run_fact(a, key), *second = p2p_run_fact(b, key);
    return strcmp(first ? first : "", second ? second : "") == 0;
}

/* As p2p_match numbers GPUs. `old` is NULL for the new run. */
static int gpu_number(const p2p_machine *machine, const p2p_old_run *old, p2p_endpoint end)
{
    int slot = p2p_endpoint_slot(machine, end);
    return old && slot != P2P_UNKNOWN ? old->gpus[slot] : slot;
}

/* What gpu_number() leaves open: the kind of an endpoint, and which host memory it is. */
static int64_t memory_key(const p2p_machine *machine, const p2p_old_run *old, p2p_endpoint end,
                          p2p_endpoint other_end)
{
    p2p_endpoint key = {.kind = end.kind};
    if (end.kind == P2P_END_NUMA) {
        key.host = old ? old->hosts[end.host] : end.host;
        key.index = p2p_numa_is_nearest(machine, end.index, other_end) ? NEAREST_NUMA : end.index;
    }
    return p2p_endpoint_key(key);
}

static void add_rows(matcher *m, const p2p_run *run, int number)
{
    const p2p_old_run *old = number == NEW_RUN ? NULL : &m->olds->list[number];
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        if ((old && !p2p_row_has_figure(row)) || row->test->pattern->whole_memory)
            continue;
        bool sized = row->series == P2P_SERIES_SIZE || row->test->pattern->user_defined;
        p2p_row_key key = {{[KEY_TEST] = p2p_test_key(row->test),
                            [KEY_SERIES] = row->series,
                            [KEY_BYTES] = sized ? row->bytes : 0,
                            [KEY_SMS] = row->series == P2P_SERIES_SMS ? row->sms : 0,
                            [KEY_BY_DESTINATION] = p2p_endpoint_equal(row->executor, row->dst),
                            [KEY_SRC_GPU] = gpu_number(&run->machine, old, row->src),
                            [KEY_DST_GPU] = gpu_number(&run->machine, old, row->dst),
                            [KEY_SRC] = memory_key(&run->machine, old, row->src, row->dst),
                            [KEY_DST] = memory_key(&run->machine, old, row->dst, row->src)}};
        p2p_row_index_add(&m->index, row, number, key);
        if (!old && row->control)
            p2p_row_index_add(&m->controls, row, number, key);
        if (!old)
            m->series_run[p2p_test_key(row->test)] |= 1U << row->series;
    }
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

/* What a transfer gets beside others depends on who else takes part. */
static bool same_gpus_used(const p2p_old_run *old, const p2p_machine *machine)
{
    if (old->mapping == P2P_MAPPED_TO_OTHER_GPUS)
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
static bool have_same_route(const p2p_old_run *old, const p2p_row *row, const p2p_machine *machine,
                            const p2p_match *match)
{
    const p2p_machine *old_machine = &old->run->machine;
    if (old->mapping == P2P_MAPPED_BY_IDENTITY || !old_machine->links || !machine->links ||
        (size_t)match->src >= machine->gpu_count || (size_t)match->dst >= machine->gpu_count)
        return true;
    const p2p_link *before = p2p_machine_link(old_machine, p2p_endpoint_slot(old_machine, row->src),
                                              p2p_endpoint_slot(old_machine, row->dst));
    const p2p_link *after = p2p_machine_link(machine, match->src, match->dst);
    if (old->mapping == P2P_MAPPED_TO_OTHER_GPUS && before->path != P2P_PATH_NVSWITCH &&
        (before->path != after->path || before->nvlinks != after->nvlinks))
        return false;
    p2p_distance distance = p2p_row_distance(old_machine, row);
    return distance == after->distance || distance == P2P_DISTANCE_UNKNOWN ||
           after->distance == P2P_DISTANCE_UNKNOWN;
}

static void set_outcome(p2p_match *match, p2p_match_outcome outcome, const char *why)
{
    match->outcome = outcome;
    match->why = why;
}

static bool was_left_out_on_purpose(const p2p_comparison *comparison, const p2p_gpu *gpu)
{
    const p2p_run *old = comparison->old_run, *new = comparison->new_run;
    /* With the same options as before, a filter drops a GPU only because something broke. */
    return comparison->check.subset &&
           (gpu->state == P2P_GPU_HIDDEN || !same_fact(old, new, "devices") ||
            !same_fact(old, new, "exclude") || !same_fact(old, new, "filter"));
}

/* True if the new run did not use this GPU, which then explains the missing row. */
static bool judge_unused_gpu(const p2p_comparison *comparison, int number, p2p_match *match)
{
    const p2p_machine *machine = &comparison->new_run->machine;
    if (number == P2P_UNKNOWN)
        return false;
    const p2p_gpu *gpu = (size_t)number < machine->gpu_count ? &machine->gpus[number] : NULL;
    if (gpu && gpu->state == P2P_GPU_USED)
        return false;
    if (!gpu || gpu->state == P2P_GPU_LOST)
        set_outcome(match, P2P_MATCH_LOST, "the GPU is gone");
    else if (gpu->state == P2P_GPU_UNAVAILABLE)
        set_outcome(match, P2P_MATCH_UNJUDGED, "the GPU was not available");
    else
        set_outcome(match,
                    was_left_out_on_purpose(comparison, gpu) ? P2P_MATCH_OMITTED : P2P_MATCH_LOST,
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

static void judge_missing_row(const matcher *m, p2p_match *match)
{
    const p2p_comparison *comparison = m->comparison;
    const p2p_row *row = match->old_row;
    bool test_ran = m->series_run[p2p_test_key(row->test)] & (1U << row->series);
    /* Sweeps, patterns and the network choose their pairs by index, so another numbering picks
     * others. */
    bool chooses_pairs =
        row->series != P2P_SERIES_NONE || row->test->pattern->concurrent || row->test->op->network;
    bool unasked = comparison->check.subset && !test_ran;
    if (!unasked && (judge_unused_gpu(comparison, match->src, match) ||
                     judge_unused_gpu(comparison, match->dst, match)))
        return;
    if (!unasked && row->path != P2P_PATH_STAGED &&
        lacks_access(&comparison->new_run->machine, match))
        set_outcome(match, P2P_MATCH_LOST, "no peer access");
    else if (comparison->check.subset || (test_ran && chooses_pairs))
        set_outcome(match, P2P_MATCH_OMITTED, "the new run was not asked for it");
    else if (p2p_run_fact(comparison->new_run, P2P_FACT_STOPPED))
        set_outcome(match, P2P_MATCH_UNJUDGED, "the new run stopped early");
    else
        set_outcome(match, P2P_MATCH_LOST, "the new run did not measure it");
}

static void judge_row_without_figure(p2p_match *match)
{
    const p2p_row *row = match->new_row;
    set_outcome(
        match, row->pending || row->status == P2P_ROW_INVALID ? P2P_MATCH_UNJUDGED : P2P_MATCH_LOST,
        row->reason[0] ? row->reason : p2p_row_status_names[row->status]);
}

static bool was_disturbed(const matcher *m, const p2p_match *match)
{
    const p2p_machine *machine = &m->comparison->new_run->machine;
    bool all = p2p_row_involves_all(match->new_row);
    for (int slot = 0; slot < (int)machine->gpu_count; slot++)
        if ((all || slot == match->src || slot == match->dst) &&
            p2p_gpu_maybe_busy(&machine->gpus[slot], m->rechecked))
            return true;
    return false;
}

/* Overrules the figures where something else is known about the transfer. */
static void apply_circumstances(const matcher *m, p2p_match *match)
{
    const p2p_run *run = m->comparison->new_run;
    const p2p_row *old = match->old_row, *new = match->new_row;
    if (new->path == P2P_PATH_STAGED && old->path != P2P_PATH_STAGED &&
        old->path != P2P_PATH_UNKNOWN && match->outcome != P2P_MATCH_BETTER)
        set_outcome(match, P2P_MATCH_LOST, "no peer access, so the copy is staged");
    else if (match->outcome != P2P_MATCH_WORSE)
        return;
    else if (was_disturbed(m, match))
        set_outcome(match, P2P_MATCH_UNJUDGED, "worse, but another process was using the GPU");
    else if (new->bytes < old->bytes && p2p_run_fact(run, P2P_FACT_SHRUNK))
        set_outcome(match, P2P_MATCH_UNJUDGED,
                    "worse, but little free memory made the buffers smaller");
    else if (new->sample_count == 1 && p2p_run_fact(run, P2P_FACT_STOPPED))
        set_outcome(match, P2P_MATCH_UNJUDGED, "worse, but the run stopped after one sample");
}

/* Whether an old row may be compared with the new run's. If not, it sets the outcome. */
static bool is_comparable(const p2p_comparison *comparison, const p2p_old_run *old,
                          const p2p_row *row, p2p_match *match)
{
    const p2p_machine *machine = &comparison->new_run->machine;
    if (!match->new_row)
        return true;
    if (p2p_row_involves_all(row) && !same_gpus_used(old, machine))
        set_outcome(match, P2P_MATCH_OMITTED, "other GPUs took part");
    else if (!have_same_route(old, row, machine, match))
        set_outcome(match, row->test->op->staged ? P2P_MATCH_OMITTED : P2P_MATCH_UNJUDGED,
                    "the baseline's GPUs are others, and joined differently");
    else if (!isnan(match->after) && !sizes_agree(comparison, old->run, row, match->new_row))
        set_outcome(match, P2P_MATCH_UNJUDGED, "measured at another size");
    else
        return true;
    return false;
}

/* Gathers one row from each old run that measured the transfer as the new run did. If none did,
 * it sets the outcome. */
static p2p_history gather_history(matcher *m, const p2p_keyed_row *olds, size_t count,
                                  p2p_match *match)
{
    m->usable.count = 0;
    for (size_t i = 0; i < count; i++)
        if ((i == 0 || olds[i].tag != olds[i - 1].tag) &&
            is_comparable(m->comparison, &m->olds->list[olds[i].tag], olds[i].row, match))
            p2p_row_index_add(&m->usable, olds[i].row, olds[i].tag, olds[i].key);
    if (m->one_machine)
        p2p_drop_regressed_runs(m->comparison, &m->usable);
    p2p_history history = p2p_history_of(&m->usable);
    history.spread = p2p_test_is_latency(olds->row->test) ? 0 : m->spreads[olds->row->path];
    history.other_gpus = m->other_gpus;
    return history;
}

/* Whether what the baseline lacks may be missing only because its runs were cut short. */
static bool baseline_was_cut(const p2p_old_runs *olds)
{
    for (size_t i = 0; i < olds->count; i++)
        if (!p2p_run_fact(olds->list[i].run, P2P_FACT_STOPPED))
            return false;
    return true;
}

/* `group` holds the rows of one measurement, those of the new run first. */
static void match_group(matcher *m, const p2p_keyed_row *group, size_t count)
{
    p2p_comparison *comparison = m->comparison;
    p2p_match match = {.src = (int)group->key.fields[KEY_SRC_GPU],
                       .dst = (int)group->key.fields[KEY_DST_GPU]};
    match.before = match.after = match.loss = match.noise = match.old_median = match.old_p10 = NAN;
    for (; count > 0 && group->tag == NEW_RUN; group++, count--)
        if (!match.new_row)
            match.new_row = group->row;
    if (match.new_row && p2p_row_has_figure(match.new_row))
        match.after = match.new_row->value;
    if (count == 0) {
        match.outcome = P2P_MATCH_ADDED;
        if (baseline_was_cut(m->olds))
            set_outcome(&match, P2P_MATCH_UNJUDGED, "the baseline stopped before it had this");
        if (!isnan(match.after))
            comparison->matches[comparison->match_count++] = match;
        return;
    }
    match.old_row = group[count - 1].row;
    match.old_machine = &m->olds->list[group[count - 1].tag].run->machine;
    p2p_history history = gather_history(m, group, count, &match);
    match.before = history.median;
    match.old_median = history.sample_median;
    match.old_p10 = history.p10;
    match.runs = history.runs;
    if (isnan(match.after) && 2 * count < m->olds->count) {
        set_outcome(&match, P2P_MATCH_OMITTED, "most of the baseline's runs lack it too");
    } else if (!match.new_row) {
        judge_missing_row(m, &match);
    } else if (history.runs > 0 && isnan(match.after)) {
        judge_row_without_figure(&match);
    } else if (history.runs > 0) {
        match.why = NULL;
        p2p_judge_figures(comparison, &history, &match);
        p2p_allow_for_controls(comparison, &m->controls, &history, &match);
    }
    comparison->matches[comparison->match_count++] = match;
}

static int by_severity(const void *left, const void *right)
{
    const p2p_match *a = left, *b = right;
    if (a->outcome != b->outcome)
        return p2p_match_outcomes[a->outcome].order - p2p_match_outcomes[b->outcome].order;
    const p2p_row *x = a->new_row ? a->new_row : a->old_row;
    const p2p_row *y = b->new_row ? b->new_row : b->old_row;
    double further = fabs(p2p_match_loss(b)) - fabs(p2p_match_loss(a));
    bool by_loss = a->outcome == P2P_MATCH_WORSE || a->outcome == P2P_MATCH_NOISY ||
                   a->outcome == P2P_MATCH_BETTER;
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

static p2p_status judge_low_samples(p2p_comparison *comparison)
{
    p2p_low_samples *lows = calloc(comparison->match_count + 1, sizeof *lows);
    if (!lows)
        return p2p_out_of_memory();
    for (size_t i = 0; i < comparison->match_count; i++)
        lows[i] = comparison->matches[i].low;
    p2p_status status = p2p_test_low_samples(lows, comparison->match_count,
                                             (int)comparison->new_run->machine.gpu_count);
    for (size_t i = 0; i < comparison->match_count; i++) {
        p2p_match *match = &comparison->matches[i];
        if (!lows[i].significant || match->outcome == P2P_MATCH_WORSE)
            continue;
        match->low.significant = true;
        set_outcome(match, P2P_MATCH_WORSE,
                    lows[i].low_median ? "its median fell" : "its slowest samples fell");
    }
    free(lows);
    return status;
}

static p2p_status match_all(matcher *m)
{
    p2p_comparison *comparison = m->comparison;
    if (comparison->old_run)
        p2p_typical_spreads(comparison->old_run, &m->index, m->spreads);
    add_rows(m, comparison->new_run, NEW_RUN);
    for (size_t i = 0; i < m->olds->count; i++)
        add_rows(m, m->olds->list[i].run, (int)i);
    p2p_row_group all = p2p_row_index_sort(&m->index);
    for (p2p_row_group group = {0}; p2p_next_group(all, KEY_FIELDS, &group);)
        match_group(m, group.rows, group.count);
    P2P_TRY(judge_low_samples(comparison));
    p2p_allow_for_busy_host(comparison);
    for (size_t i = 0; i < comparison->match_count; i++)
        if (!isnan(comparison->matches[i].loss))
            apply_circumstances(m, &comparison->matches[i]);
    qsort(comparison->matches, comparison->match_count, sizeof *comparison->matches, by_severity);
    for (size_t i = 0; i < comparison->match_count; i++)
        comparison->counts[comparison->matches[i].outcome]++;
    return P2P_OK;
}

/* Two machines may differ with nothing wrong, and an import does not say which it is from. */
static bool are_of_one_machine(const p2p_old_runs *olds)
{
    for (size_t i = 1; i < olds->count; i++) {
        const p2p_run *a = olds->list[i - 1].run, *b = olds->list[i].run;
        if (b->source == P2P_SOURCE_IMPORTED || a->machine.gpu_count == 0 ||
            b->machine.gpu_count == 0 ||
            strcmp(a->machine.gpus[0].info.uuid, b->machine.gpus[0].info.uuid) != 0)
            return false;
    }
    return true;
}

static bool had_other_gpus(const p2p_old_runs *olds, const p2p_machine *machine)
{
    for (size_t i = 0; i < olds->count; i++) {
        const p2p_old_run *old = &olds->list[i];
        for (size_t slot = 0; slot < old->run->machine.gpu_count; slot++)
            if ((size_t)old->gpus[slot] < machine->gpu_count &&
                strcmp(old->run->machine.gpus[slot].info.uuid,
                       machine->gpus[old->gpus[slot]].info.uuid) == 0)
                return false;
    }
    return true;
}

p2p_status p2p_match_rows(p2p_comparison *comparison, const p2p_old_runs *olds)
{
    size_t rows = comparison->new_run->row_count + 1;
    for (size_t i = 0; i < olds->count; i++)
        rows += olds->list[i].run->row_count;
    matcher m = {.comparison = comparison,
                 .olds = olds,
                 .one_machine = are_of_one_machine(olds),
                 .other_gpus = had_other_gpus(olds, &comparison->new_run->machine),
                 .rechecked = p2p_run_was_rechecked(comparison->new_run),
                 .series_run = calloc(p2p_test_count, sizeof *m.series_run)};
    comparison->matches = calloc(rows, sizeof *comparison->matches);
    bool ready = p2p_row_index_init(&m.index, rows) == P2P_OK &&
                 p2p_row_index_init(&m.usable, olds->count) == P2P_OK &&
                 p2p_row_index_init(&m.controls, comparison->new_run->row_count) == P2P_OK &&
                 m.series_run && comparison->matches;
    p2p_status status = ready ? match_all(&m) : p2p_out_of_memory();
    p2p_row_index_free(&m.index);
    p2p_row_index_free(&m.usable);
    p2p_row_index_free(&m.controls);
    free(m.series_run);
    return status;
}
