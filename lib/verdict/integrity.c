/* Whether the data arrived, and whether everything that was asked for was measured. */
#include "verdict/reduce.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct failure {
    p2p_row_status status;
    p2p_finding_type kind;
    const char *what;
} failure;

static const failure wrong_data = {P2P_ROW_CORRUPT, P2P_FINDING_CORRUPT, "delivered wrong data"};
static const failure hang = {P2P_ROW_TIMEOUT, P2P_FINDING_HANG, "timed out"};
static const failure cuda_error = {P2P_ROW_FAILED, P2P_FINDING_ERROR, "failed"};

static p2p_finding *report_row(p2p_inquiry *inquiry, const failure *how, p2p_component part,
                               const p2p_row *row)
{
    return p2p_add_finding(inquiry, how->kind, P2P_FAIL, part, "%s %s%s%s",
                           p2p_row_name(inquiry->machine, row).text, how->what,
                           row->reason[0] ? ": " : "", row->reason);
}

static void report_failure(p2p_inquiry *inquiry, const p2p_old_cause *cause, const void *context)
{
    p2p_finding *finding = report_row(inquiry, context, cause->part, cause->example->row);
    if (cause->faults > 1)
        p2p_add_evidence(finding, "%d rows in all", cause->faults);
    p2p_add_extent(finding, cause);
}

/* The best evidence is a one-way row, which tells the direction; then one that saw wrong words
 * itself; then the one that involves the fewest parts. */
static double weight_of(const p2p_row_view *view)
{
    const p2p_row *row = view->row;
    return 1 + 8 * (row->test->pattern == P2P_PATTERN_PAIRS) +
           4 * (row->remark == P2P_REMARK_NONE) + 2 * (view->scope == P2P_SCOPE_LOCAL) +
           (view->scope == P2P_SCOPE_HOST);
}

static bool is_candidate(const p2p_row_view *view)
{
    return view->row->status == P2P_ROW_FAILED && view->row->remark == P2P_REMARK_ONE_OF_MANY;
}

static bool covers_candidates(const p2p_inquiry *inquiry, p2p_component part)
{
    for (size_t i = 0; i < inquiry->row_count; i++)
        if (is_candidate(&inquiry->rows[i]) && !p2p_view_covered(part, &inquiry->rows[i]))
            return false;
    return true;
}

/* The narrowest part that every candidate has a share in; `one` is any of them. */
static p2p_component part_in_common(const p2p_inquiry *inquiry, const p2p_row_view *one)
{
    p2p_component pair = {one->src, one->dst};
    if (p2p_view_is_pair(one) && covers_candidates(inquiry, pair))
        return pair;
    if (one->src >= 0 && covers_candidates(inquiry, P2P_GPU(one->src)))
        return P2P_GPU(one->src);
    if (one->dst >= 0 && covers_candidates(inquiry, P2P_GPU(one->dst)))
        return P2P_GPU(one->dst);
    return P2P_NODE;
}

/* One error ends all transfers of a process, and all but one of them are innocent. */
static void check_candidates(p2p_inquiry *inquiry)
{
    const p2p_row_view *first = NULL;
    char links[sizeof inquiry->spare.evidence] = "";
    for (const p2p_row_view *view = inquiry->rows; view < inquiry->rows + inquiry->row_count;
         view++) {
        if (!is_candidate(view))
            continue;
        first = first ? first : view;
        P2P_TEXT_ADD(links, ", ", "%s->%s",
                     p2p_endpoint_full_label(inquiry->machine, view->row->src).text,
                     p2p_endpoint_full_label(inquiry->machine, view->row->dst).text);
    }
    if (first)
        p2p_add_finding(inquiry, P2P_FINDING_ERROR, P2P_FAIL, part_in_common(inquiry, first),
                        "%s failed %s; any of these may be at fault: %s", first->row->test->name,
                        first->row->reason, links);
}

/* The GPU that is known to have failed by itself, if any. */
static int culprit_of(const p2p_row_view *view)
{
    if (view->row->remark == P2P_REMARK_IN_SRC)
        return view->src;
    return view->row->remark == P2P_REMARK_IN_DST ? view->dst : P2P_UNKNOWN;
}

static void check_failure(p2p_inquiry *inquiry, const failure *how)
{
    p2p_grid grid;
    if (!p2p_grid_open(&grid, inquiry))
        return;
    const p2p_row *unplaced = NULL;
    for (size_t i = 0; i < inquiry->row_count; i++) {
        const p2p_row_view *view = &inquiry->rows[i];
        bool failed = view->row->status == how->status && !is_candidate(view);
        int culprit = failed ? culprit_of(view) : P2P_UNKNOWN;
        if (culprit >= 0)
            p2p_grid_note(&grid, culprit, culprit, weight_of(view), view);
        else if (!p2p_row_is_total(view->row)) /* that fails with any of its transfers */
            p2p_grid_note_row(&grid, view, failed ? weight_of(view) : 0);
        if (failed && !unplaced)
            unplaced = view->row;
    }
    if (unplaced && !grid.any_fault)
        report_row(inquiry, how, P2P_NODE, unplaced);
    p2p_grid_reduce(&grid, report_failure, how);
}

static void check_gpu_count(p2p_inquiry *inquiry)
{
    const char *fact = p2p_run_fact(inquiry->run, P2P_FACT_EXPECT_GPUS);
    long expected = fact ? strtol(fact, NULL, 10) : 0;
    int found = 0, hidden = 0;
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        p2p_gpu_state state = inquiry->machine->gpus[slot].state;
        found += state != P2P_GPU_LOST && state != P2P_GPU_HIDDEN && !inquiry->gpus[slot].repeated;
        hidden += state == P2P_GPU_HIDDEN;
    }
    if (found >= expected)
        return;
    p2p_finding *finding =
        p2p_add_finding(inquiry, P2P_FINDING_GPU_COUNT, P2P_FAIL, P2P_NODE,
                        "%d of the %ld expected GPUs are there", found, expected);
    if (hidden > 0)
        p2p_add_evidence(finding, "%d more are hidden from this job", hidden);
}

static const char *why_stopped(const p2p_run *run, const char *otherwise)
{
    const char *stopped = p2p_run_fact(run, P2P_FACT_STOPPED);
    return stopped && *stopped ? stopped : otherwise;
}

static bool start_failed_with(const p2p_run *run, const char *error)
{
    const char *fact = p2p_run_fact(run, P2P_FACT_START_ERROR);
    return fact && strcmp(fact, error) == 0;
}

static bool has_rows(const p2p_inquiry *inquiry, int slot)
{
    for (size_t i = 0; i < inquiry->row_count; i++)
        if (p2p_view_covered(P2P_GPU(slot), &inquiry->rows[i]))
            return true;
    return false;
}

/* A GPU's place among its host's in PCI order; P2P_UNKNOWN if any address is. */
static int place_on_bus(const p2p_inquiry *inquiry, int slot)
{
    const p2p_gpu *gpus = inquiry->machine->gpus;
    int place = 0;
    for (int other = 0; other < inquiry->gpu_count; other++) {
        if (gpus[other].host != gpus[slot].host || inquiry->gpus[other].repeated)
            continue;
        if (!gpus[other].info.pci[0])
            return P2P_UNKNOWN;
        place += strcasecmp(gpus[other].info.pci, gpus[slot].info.pci) < 0;
    }
    return place;
}

/* CUDA closes the gap that a lost GPU leaves, so the run lists it last. nvidia-smi does not, and
 * whoever reads the finding goes there next. */
static void report_lost(p2p_inquiry *inquiry, int slot)
{
    const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
    p2p_finding *finding =
        p2p_add_finding(inquiry, P2P_FINDING_GPU_LOST, P2P_FAIL, P2P_GPU(slot),
                        "the GPU is lost%s%s", gpu->reason[0] ? ": " : "", gpu->reason);
    p2p_endpoint usual = p2p_gpu_endpoint(gpu);
    usual.index = place_on_bus(inquiry, slot);
    if (usual.index < 0 || usual.index == gpu->index || has_rows(inquiry, slot))
        return;
    P2P_TEXT(finding->subject, "%s", p2p_endpoint_full_label(inquiry->machine, usual).text);
    p2p_add_evidence(finding,
                     "that is its number in nvidia-smi, but CUDA has renumbered the rest, so this "
                     "run's tables list it as %s",
                     p2p_gpu_label(inquiry->machine, slot).text);
}

static bool lost_a_gpu_midway(const p2p_inquiry *inquiry)
{
    for (int slot = 0; slot < inquiry->gpu_count; slot++)
        if (inquiry->machine->gpus[slot].state == P2P_GPU_LOST && has_rows(inquiry, slot))
            return true;
    return false;
}

void p2p_check_integrity(p2p_inquiry *inquiry)
{
    check_failure(inquiry, &wrong_data);
    if (!lost_a_gpu_midway(inquiry)) { /* that breaks whichever transfers are running */
        check_failure(inquiry, &hang);
        check_failure(inquiry, &cuda_error);
        check_candidates(inquiry);
    }
    bool no_fabric = start_failed_with(inquiry->run, "fabric");
    if (no_fabric)
        p2p_add_finding(
            inquiry, P2P_FINDING_FABRIC, P2P_FAIL, P2P_NODE, "%s",
            why_stopped(inquiry->run, "CUDA cannot start: the NVLink fabric is not ready"));
    for (int slot = 0; slot < inquiry->gpu_count; slot++) {
        const p2p_gpu *gpu = &inquiry->machine->gpus[slot];
        if (gpu->state == P2P_GPU_LOST)
            report_lost(inquiry, slot);
        else if (gpu->state == P2P_GPU_UNAVAILABLE && !no_fabric)
            p2p_add_finding(inquiry, P2P_FINDING_UNAVAILABLE, P2P_WARN, P2P_GPU(slot),
                            "it could not be measured%s%s", gpu->reason[0] ? ": " : "",
                            gpu->reason);
    }
    check_gpu_count(inquiry);
}

/* A plain transfer needs nothing but peer access, so a pair that has it cannot lack the figure. */
static bool is_unexpected_skip(const p2p_inquiry *inquiry, const p2p_row_view *view)
{
    const p2p_row *row = view->row;
    if (row->status != P2P_ROW_SKIPPED || row->pending)
        return row->pending;
    const p2p_op_traits *op = &p2p_ops[row->test->op];
    return p2p_view_is_pair(view) && op->unit == P2P_UNIT_GBS && !op->staged &&
           op->min_compute_capability == 0 && row->test->pattern == P2P_PATTERN_PAIRS &&
           row->src.host == row->dst.host &&
           p2p_link_of(inquiry, view->src, view->dst)->access == 1 &&
           p2p_link_of(inquiry, view->dst, view->src)->access == 1;
}

static bool is_invalid(const p2p_inquiry *inquiry, const p2p_row_view *view)
{
    /* One GPU lacks the queues and engines to overlap all that several would. */
    if (inquiry->run->source == P2P_SOURCE_SPLIT && p2p_test_is_collective(view->row->test) &&
        view->row->remark == P2P_REMARK_NO_OVERLAP)
        return false;
    /* Wrong data in one of its transfers voids a total, and that has its own finding. */
    if (view->row->status == P2P_ROW_INVALID && p2p_row_is_total(view->row) &&
        p2p_run_has_finding(inquiry->run, P2P_FINDING_CORRUPT))
        return false;
    return view->row->status == P2P_ROW_INVALID ||
           (view->row->status == P2P_ROW_OK && !p2p_view_is_measured(view));
}

static size_t report_gaps(p2p_inquiry *inquiry, p2p_finding_type kind, const char *what,
                          bool (*is_gap)(const p2p_inquiry *, const p2p_row_view *))
{
    const p2p_row *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < inquiry->row_count; i++)
        if (is_gap(inquiry, &inquiry->rows[i]) && count++ == 0)
            first = inquiry->rows[i].row;
    if (first)
        p2p_add_finding(inquiry, kind, P2P_WARN, P2P_NODE, "%zu of %zu figures %s, first %s%s%s",
                        count, inquiry->row_count, what, p2p_row_name(inquiry->machine, first).text,
                        first->reason[0] ? ": " : "", first->reason);
    return count;
}

void p2p_check_completeness(p2p_inquiry *inquiry)
{
    const p2p_run *run = inquiry->run;
    if (start_failed_with(run, "fabric"))
        return;
    if (start_failed_with(run, "no-gpu")) {
        p2p_add_finding(inquiry, P2P_FINDING_NO_GPU, P2P_WARN, P2P_NODE, "%s",
                        why_stopped(run, "there is no GPU to measure"));
        return;
    }
    const char *complete = p2p_run_fact(run, P2P_FACT_COMPLETE);
    if (complete ? strcmp(complete, "yes") != 0 : run->source != P2P_SOURCE_IMPORTED)
        p2p_add_finding(inquiry, P2P_FINDING_STOPPED, P2P_WARN, P2P_NODE,
                        "the run did not finish: %s",
                        why_stopped(run, "it is still going, or was killed"));
    size_t gaps =
        report_gaps(inquiry, P2P_FINDING_NOT_MEASURED, "were not measured", is_unexpected_skip);
    gaps += report_gaps(inquiry, P2P_FINDING_INVALID, "are invalid", is_invalid);
    size_t skipped = 0;
    while (skipped < run->row_count && run->rows[skipped].status == P2P_ROW_SKIPPED)
        skipped++;
    if (gaps == 0 && skipped == run->row_count)
        p2p_add_finding(inquiry, P2P_FINDING_NOT_MEASURED, P2P_WARN, P2P_NODE,
                        "nothing was measured: %s",
                        skipped > 0 && run->rows[0].reason[0] ? run->rows[0].reason
                                                              : "no test applies to these GPUs");
}
