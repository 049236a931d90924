#include "verdict/inquiry.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void *p2p_inquiry_alloc(p2p_inquiry *inquiry, size_t count, size_t element_bytes)
{
    void *memory = calloc(count + 1, element_bytes);
    if (!memory)
        inquiry->status = p2p_out_of_memory();
    return memory;
}

p2p_status p2p_inquiry_open(p2p_inquiry *inquiry, p2p_run *run)
{
    size_t gpus = run->machine.gpu_count;
    *inquiry = (p2p_inquiry){
        .run = run, .machine = &run->machine, .gpu_count = (int)gpus, .row_count = run->row_count};
    inquiry->gpus = p2p_inquiry_alloc(inquiry, gpus, sizeof *inquiry->gpus);
    inquiry->routes = p2p_inquiry_alloc(inquiry, gpus * gpus, sizeof *inquiry->routes);
    inquiry->rows = p2p_inquiry_alloc(inquiry, run->row_count, sizeof *inquiry->rows);
    if (!inquiry->gpus || !inquiry->routes || !inquiry->rows) {
        p2p_inquiry_close(inquiry);
        return P2P_ERR_MEMORY;
    }
    for (size_t i = 0; i < run->row_count; i++) {
        p2p_row *row = &run->rows[i];
        row->expected = NAN;
        inquiry->rows[i] = (p2p_row_view){.row = row,
                                          .src = p2p_endpoint_slot(&run->machine, row->src),
                                          .dst = p2p_endpoint_slot(&run->machine, row->dst),
                                          .scope = p2p_row_scope(row),
                                          .nominal_gbs = NAN,
                                          .alone_gbs = NAN};
    }
    return P2P_OK;
}

void p2p_inquiry_close(p2p_inquiry *inquiry)
{
    free(inquiry->gpus);
    free(inquiry->routes);
    free(inquiry->rows);
}

p2p_route *p2p_route_of(const p2p_inquiry *inquiry, int from, int to)
{
    return &inquiry->routes[from * inquiry->gpu_count + to];
}

const p2p_link *p2p_link_of(const p2p_inquiry *inquiry, int accessor, int peer)
{
    static const p2p_link unknown = {
        .access = P2P_UNKNOWN, .atomics = P2P_UNKNOWN, .nvlinks = P2P_UNKNOWN};
    return inquiry->machine->links ? p2p_machine_link(inquiry->machine, accessor, peer) : &unknown;
}

bool p2p_are_siblings(const p2p_inquiry *inquiry, int a, int b)
{
    if (inquiry->gpus[a].repeated || inquiry->gpus[b].repeated)
        return a == b;
    return inquiry->gpus[a].model == inquiry->gpus[b].model &&
           inquiry->machine->gpus[a].host == inquiry->machine->gpus[b].host;
}

bool p2p_view_is_measured(const p2p_row_view *view)
{
    return view->row->status == P2P_ROW_OK && isfinite(view->row->value);
}

bool p2p_view_shows_rate(const p2p_row_view *view)
{
    const p2p_row *row = view->row;
    return p2p_view_is_measured(view) && p2p_test_unit(row->test) == P2P_UNIT_GBS &&
           row->test->pattern != P2P_PATTERN_SM_SWEEP && row->sms <= 0 &&
           (row->bytes <= 0 || row->bytes >= P2P_SMALLEST_JUDGED_BYTES);
}

bool p2p_view_is_pair(const p2p_row_view *view)
{
    return view->src >= 0 && view->dst >= 0 && view->src != view->dst;
}

bool p2p_view_covered(p2p_component part, const p2p_row_view *view)
{
    return (part.from < 0 || view->src == part.from || view->dst == part.from) &&
           (part.to < 0 || view->src == part.to || view->dst == part.to);
}

bool p2p_view_maybe_busy(const p2p_inquiry *inquiry, const p2p_row_view *view)
{
    return (view->src >= 0 && inquiry->gpus[view->src].maybe_busy) ||
           (view->dst >= 0 && inquiry->gpus[view->dst].maybe_busy);
}

void p2p_view_mark(p2p_row_view *view, p2p_grade grade, p2p_basis basis, double measured,
                   double reference)
{
    bool more_telling = basis == P2P_BASIS_FARTHER && view->basis < basis;
    if (grade < view->grade || (grade == view->grade && !more_telling))
        return;
    view->grade = grade;
    view->basis = basis;
    view->measured = measured;
    view->reference = reference;
}

void p2p_view_grade(p2p_row_view *view, p2p_basis basis, double figure, double reference,
                    p2p_marks marks)
{
    if (figure < marks.bad || figure < marks.doubtful)
        p2p_view_mark(view, figure < marks.bad ? P2P_GRADE_BAD : P2P_GRADE_DOUBTFUL, basis,
                      view->row->value, reference);
}

static void append_evidence(p2p_finding *finding, const char *format, va_list args)
{
    char clause[2 * sizeof finding->evidence];
    vsnprintf(clause, sizeof clause, format, args);
    P2P_TEXT_ADD(finding->evidence, "; ", "%s", clause);
}

void p2p_add_evidence(p2p_finding *finding, const char *clause, ...)
{
    va_list args;
    va_start(args, clause);
    append_evidence(finding, clause, args);
    va_end(args);
}

p2p_finding *p2p_add_finding(p2p_inquiry *inquiry, p2p_finding_type kind, p2p_severity severity,
                             p2p_component part, const char *evidence, ...)
{
    p2p_finding *finding = P2P_APPEND(inquiry->run->findings, inquiry->run->finding_count);
    if (!finding) {
        inquiry->status = P2P_ERR_MEMORY;
        finding = &inquiry->spare;
    }
    p2p_finding_init(finding, kind, severity);
    if (part.from >= 0)
        p2p_finding_name_gpu(finding, inquiry->machine, part.from);
    if (part.to >= 0)
        p2p_finding_name_gpu(finding, inquiry->machine, part.to);
    va_list args;
    va_start(args, evidence);
    append_evidence(finding, evidence, args);
    va_end(args);
    return finding;
}
