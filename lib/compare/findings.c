/* From failing cells to findings: one for a direction, a GPU or the node, however many tests saw
 * it. */
#include "compare/steps.h"

#include "compare/blame.h"
#include "compare/places.h"
#include "store/cell.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_FINDINGS = 12 /* past these, it is the node */
};

typedef struct blame {
    p2p_component where;
    const p2p_match *example;
    size_t worse, lost;
    bool both_ways;
} blame;

typedef struct blames {
    blame list[MAX_FINDINGS + 1];
    size_t count;
} blames;

static bool has_failed(const p2p_match *match)
{
    return match->call == P2P_CALL_LOST || match->call == P2P_CALL_WORSE;
}

static bool is_unused(const p2p_machine *machine, int number)
{
    return number != P2P_UNKNOWN &&
           ((size_t)number >= machine->gpu_count || machine->gpus[number].state != P2P_GPU_USED);
}

/* A crowd slows down when any of its links does, so it points at none. */
static bool can_locate(const p2p_match *match)
{
    return (match->src != P2P_UNKNOWN || match->dst != P2P_UNKNOWN) &&
           !p2p_test_is_collective(match->old_row->test);
}

static blame *find_blame(blames *all, p2p_component where)
{
    for (size_t i = 0; i < all->count; i++)
        if (p2p_component_equal(all->list[i].where, where))
            return &all->list[i];
    return NULL;
}

static void add_blame(blames *all, p2p_component where, const p2p_match *match)
{
    if (all->count >= MAX_FINDINGS && !find_blame(all, where))
        where = P2P_NODE;
    blame *found = find_blame(all, where);
    if (!found) {
        found = &all->list[all->count++];
        *found = (blame){.where = where, .example = match};
    }
    bool one_way = p2p_test_tells_direction(match->old_row->test);
    if (one_way && match->call == found->example->call &&
        !p2p_test_tells_direction(found->example->old_row->test))
        found->example = match;
    found->lost += match->call == P2P_CALL_LOST;
    found->worse += match->call == P2P_CALL_WORSE;
    found->both_ways |= one_way && where.to != P2P_UNKNOWN && match->src == where.to;
}

/* The route is the baseline's: a fault may have changed the new run's. */
static p2p_witness witness_of(const p2p_comparison *comparison, size_t at)
{
    const p2p_match *match = &comparison->matches[at];
    return (p2p_witness){.test = match->old_row->test,
                         .src = match->src,
                         .dst = match->dst,
                         .path = match->old_row->path,
                         .distance = p2p_row_distance(match->old_machine, match->old_row),
                         .loss = match->call == P2P_CALL_WORSE ? match->loss : has_failed(match),
                         .origin = at};
}

/* `witnesses` has room for every cell. */
static p2p_status find_blames(const p2p_comparison *comparison, p2p_witness *witnesses, blames *all)
{
    const p2p_machine *machine = &comparison->new_run->machine;
    const p2p_match *matches = comparison->matches;
    size_t count = 0;
    for (size_t i = 0; i < comparison->match_count && matches[i].call <= P2P_CALL_SAME; i++) {
        if (matches[i].call == P2P_CALL_UNJUDGED || !can_locate(&matches[i]))
            continue;
        int end = is_unused(machine, matches[i].src) ? matches[i].src : matches[i].dst;
        if (!is_unused(machine, end))
            witnesses[count++] = witness_of(comparison, i);
        else if (has_failed(&matches[i]))
            add_blame(all, P2P_GPU(end), &matches[i]);
    }
    P2P_TRY(p2p_share_out_blame(witnesses, count, (int)machine->gpu_count));
    for (size_t i = 0; i < count && witnesses[i].loss > 0; i++)
        add_blame(all, witnesses[i].blamed, &matches[witnesses[i].origin]);
    bool explained = all->count > 0;
    for (size_t i = 0; i < comparison->match_count && has_failed(&matches[i]) && !explained; i++)
        add_blame(all, P2P_NODE, &matches[i]);
    return P2P_OK;
}

p2p_phrase p2p_cell_name(const p2p_machine *machine, const p2p_row *row)
{
    p2p_phrase name = p2p_row_name(machine, row);
    if (row->test->pattern == P2P_PATTERN_DUPLEX && p2p_row_scope(row) == P2P_SCOPE_PEER)
        P2P_TEXT_ADD(name.text, " ", "by %s", p2p_endpoint_full_label(machine, row->executor).text);
    if (row->series == P2P_SERIES_SIZE)
        P2P_TEXT_ADD(name.text, " ", "at %s", p2p_size_label(row->bytes).text);
    else if (row->series == P2P_SERIES_SMS)
        P2P_TEXT_ADD(name.text, " ", "with %d SMs", row->sms);
    else if (row->series == P2P_SERIES_SOAK)
        P2P_TEXT_ADD(name.text, " ", "in the soak");
    return name;
}

/* "copy_push gpu2->gpu5: 356.1 GB/s against 371.0, 4.0% worse" */
static void describe(const p2p_comparison *comparison, const p2p_match *match, char *text,
                     size_t size)
{
    const p2p_machine *machine;
    const p2p_row *row = p2p_match_row(comparison, match, &machine);
    char detail[200];
    if (match->why)
        P2P_TEXT(detail, "%s", match->why);
    else
        P2P_TEXT(detail, "%s %s against %s, %s%% %s", p2p_figure_label(match->after).text,
                 p2p_unit_names[p2p_test_unit(row->test)], p2p_figure_label(match->before).text,
                 p2p_fixed_label(100 * fabs(match->loss), 1).text,
                 match->loss > 0 ? "worse" : "better");
    p2p_text(text, size, "%s%s: %s", match->new_row ? "" : "the baseline's ",
             p2p_cell_name(machine, row).text, detail);
}

static p2p_finding *add_finding(p2p_comparison *comparison, p2p_severity severity, const char *kind,
                                const char *cause, const char *advice)
{
    p2p_finding *finding = P2P_APPEND(comparison->findings, comparison->finding_count);
    if (!finding)
        return NULL;
    *finding = (p2p_finding){.severity = severity, .subject = P2P_SUBJECT_NODE};
    P2P_TEXT(finding->kind, "baseline-%s", kind);
    P2P_TEXT(finding->cause, "%s", cause);
    P2P_TEXT(finding->advice, "%s", advice);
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

static p2p_status report_blame(p2p_comparison *comparison, const blame *blamed)
{
    p2p_finding *finding =
        blamed->lost > 0
            ? add_finding(comparison, P2P_FAIL, "lost",
                          "A GPU, a link or peer access is gone, or the run asked for less",
                          "See what else changed, and run with the baseline's options")
            : add_finding(comparison, P2P_FAIL, "regression",
                          "A change of driver, firmware or settings, or a part that has degraded",
                          "See what else changed; if the loss is intended, renew the baseline");
    if (!finding)
        return P2P_ERR_MEMORY;
    if (blamed->where.from != P2P_UNKNOWN)
        name_gpu(comparison, blamed->example, blamed->where.from, finding);
    if (blamed->where.to != P2P_UNKNOWN)
        name_gpu(comparison, blamed->example, blamed->where.to, finding);
    char example[300];
    describe(comparison, blamed->example, example, sizeof example);
    p2p_label lost = {""};
    if (blamed->lost > 0)
        P2P_TEXT(lost.text, "lost: %zu, ", blamed->lost);
    P2P_TEXT(finding->evidence, "%s; cells %sworse: %zu%s", example, lost.text, blamed->worse,
             blamed->both_ways ? ", in both directions" : "");
    return P2P_OK;
}

static p2p_status report_failures(p2p_comparison *comparison)
{
    blames all = {.count = 0};
    p2p_witness *witnesses = calloc(comparison->match_count + 1, sizeof *witnesses);
    p2p_status status = witnesses ? find_blames(comparison, witnesses, &all) : p2p_out_of_memory();
    free(witnesses);
    for (size_t i = 0; i < all.count && status == P2P_OK; i++)
        status = report_blame(comparison, &all.list[i]);
    return status;
}

/* Gives a finding the number of cells with this call, and the first of them. */
static p2p_status count_cells(const p2p_comparison *comparison, p2p_call call, const char *what,
                              p2p_finding *finding)
{
    if (!finding)
        return P2P_ERR_MEMORY;
    const p2p_match *first = comparison->matches;
    while (first->call != call)
        first++;
    char example[300];
    describe(comparison, first, example, sizeof example);
    P2P_TEXT(finding->evidence, "%s; cells %s: %zu", example, what, comparison->calls[call]);
    return P2P_OK;
}

static p2p_status report_incomparable(p2p_comparison *comparison)
{
    const size_t *calls = comparison->calls;
    size_t judged = comparison->match_count - calls[P2P_CALL_ADDED] - calls[P2P_CALL_OMITTED];
    if (judged > 0 && calls[P2P_CALL_UNJUDGED] == 0)
        return P2P_OK;
    p2p_finding *finding = add_finding(
        comparison, P2P_WARN, "incomparable", "The runs did not measure the same things alike",
        "Use a baseline from the same kind of machine and the same options, and idle GPUs");
    if (!finding || judged > 0)
        return count_cells(comparison, P2P_CALL_UNJUDGED, "not compared", finding);
    P2P_TEXT(finding->evidence, "%s",
             comparison->not_gated[0] ? comparison->not_gated : "the runs have no cell in common");
    return P2P_OK;
}

/* A baseline that was cut short, or is of a smaller profile, leaves figures unguarded. */
static p2p_status report_added(p2p_comparison *comparison)
{
    if (comparison->calls[P2P_CALL_ADDED] == 0)
        return P2P_OK;
    p2p_finding *finding = add_finding(comparison, P2P_INFO, "partial",
                                       "The baseline asked for less, or did not finish",
                                       "Renew the baseline with this run's options");
    if (!finding)
        return P2P_ERR_MEMORY;
    P2P_TEXT(finding->evidence, "the baseline lacks %zu of %zu cells, so they were not compared",
             comparison->calls[P2P_CALL_ADDED], comparison->match_count);
    return P2P_OK;
}

p2p_status p2p_reduce_matches(p2p_comparison *comparison)
{
    P2P_TRY(report_failures(comparison));
    P2P_TRY(report_incomparable(comparison));
    P2P_TRY(report_added(comparison));
    if (comparison->calls[P2P_CALL_NOISY] == 0)
        return P2P_OK;
    return count_cells(comparison, P2P_CALL_NOISY, "too noisy to call",
                       add_finding(comparison, comparison->gate.strict ? P2P_FAIL : P2P_INFO,
                                   "noisy", "These figures vary by more than the tolerance",
                                   "A baseline of several runs tells the noise better"));
}
