#include "verdict/analysis.h"

#include <math.h>
#include <stdlib.h>

void *p2p_analysis_alloc(p2p_analysis *analysis, size_t count, size_t element_bytes)
{
    void *memory = calloc(count + 1, element_bytes);
    if (!memory)
        analysis->status = p2p_out_of_memory();
    return memory;
}

static void mark_sweep_ends(p2p_analysis *analysis)
{
    int64_t *largest = p2p_analysis_alloc(analysis, p2p_test_count, sizeof *largest);
    for (size_t i = 0; largest && i < analysis->row_count; i++) {
        const p2p_row *row = &analysis->run->rows[i];
        int64_t *most = &largest[row->test - p2p_tests];
        *most = P2P_MAX(*most, row->series == P2P_SERIES_NONE ? INT64_MAX : row->bytes);
    }
    for (size_t i = 0; largest && i < analysis->row_count; i++) {
        const p2p_row *row = &analysis->run->rows[i];
        analysis->rows[i].stands_for_test =
            !p2p_row_is_swept(row) ||
            (row->series == P2P_SERIES_SIZE && row->bytes == largest[row->test - p2p_tests] &&
             (double)row->bytes >= p2p_thresholds.smallest_limited_bytes);
    }
    free(largest);
}

p2p_status p2p_analysis_open(p2p_analysis *analysis, p2p_run *run)
{
    size_t gpus = run->machine.gpu_count;
    *analysis = (p2p_analysis){
        .run = run, .machine = &run->machine, .gpu_count = (int)gpus, .row_count = run->row_count};
    analysis->tool = p2p_run_quirks(run);
    analysis->gpus = p2p_analysis_alloc(analysis, gpus, sizeof *analysis->gpus);
    analysis->routes = p2p_analysis_alloc(analysis, gpus * gpus, sizeof *analysis->routes);
    analysis->rows = p2p_analysis_alloc(analysis, run->row_count, sizeof *analysis->rows);
    analysis->wiring =
        (p2p_wiring){(int)gpus, p2p_analysis_alloc(analysis, gpus * gpus, 1), &run->machine};
    if (!analysis->gpus || !analysis->routes || !analysis->rows || !analysis->wiring.link_types) {
        p2p_analysis_close(analysis);
        return P2P_ERR_MEMORY;
    }
    for (size_t i = 0; i < run->row_count; i++) {
        p2p_row *row = &run->rows[i];
        row->expected = NAN;
        analysis->rows[i] = (p2p_graded_row){.row = row,
                                             .src = p2p_endpoint_slot(&run->machine, row->src),
                                             .dst = p2p_endpoint_slot(&run->machine, row->dst),
                                             .scope = p2p_row_scope(row),
                                             .nominal_gbs = NAN,
                                             .peak_gbs = NAN,
                                             .similar_leeway = 1,
                                             .alone_gbs = NAN};
    }
    mark_sweep_ends(analysis);
    return P2P_OK;
}

void p2p_analysis_close(p2p_analysis *analysis)
{
    free(analysis->gpus);
    free(analysis->routes);
    free(analysis->rows);
    free(analysis->wiring.link_types);
}

p2p_route *p2p_route_of(const p2p_analysis *analysis, int from, int to)
{
    return &analysis->routes[from * analysis->gpu_count + to];
}

const p2p_link *p2p_link_of(const p2p_analysis *analysis, int accessor, int peer)
{
    static const p2p_link unknown = {
        .access = P2P_UNKNOWN, .atomics = P2P_UNKNOWN, .nvlinks = P2P_UNKNOWN};
    return analysis->machine->links ? p2p_machine_link(analysis->machine, accessor, peer)
                                    : &unknown;
}

bool p2p_are_siblings(const p2p_analysis *analysis, int a, int b)
{
    if (analysis->gpus[a].repeated || analysis->gpus[b].repeated)
        return a == b;
    return analysis->gpus[a].model == analysis->gpus[b].model &&
           analysis->machine->gpus[a].host == analysis->machine->gpus[b].host;
}

bool p2p_share_a_switch(const p2p_analysis *analysis, int a, int b)
{
    p2p_distance distance = p2p_link_of(analysis, a, b)->distance;
    return (distance == P2P_DISTANCE_PIX || distance == P2P_DISTANCE_PXB) &&
           analysis->machine->gpus[a].virtualized != 1;
}

bool p2p_row_is_measured(const p2p_row *row)
{
    return row->status == P2P_ROW_OK && isfinite(row->value);
}

bool p2p_row_shows_rate(const p2p_row *row)
{
    return p2p_row_is_measured(row) && p2p_test_unit(row->test) == P2P_UNIT_GBS &&
           !row->test->pattern->sweeps_sms && row->sms <= 0 &&
           (row->bytes <= 0 || (double)row->bytes >= p2p_thresholds.smallest_judged_bytes);
}

/* A short recheck is final, and two hiccups can make its median. So earlier samples must agree. */
bool p2p_row_shows_median(const p2p_row *row)
{
    double as_low = 0;
    for (size_t i = 0; row->rechecked && i < row->samples_kept; i++)
        as_low += row->samples[i].value <= (row->median + row->value) / 2;
    return row->sample_count >= p2p_thresholds.fewest_for_median &&
           (!row->rechecked || row->samples_kept == 0 || as_low > p2p_thresholds.fewest_for_median);
}

bool p2p_is_between_gpus(const p2p_graded_row *graded)
{
    return graded->src >= 0 && graded->dst >= 0 && graded->src != graded->dst;
}

bool p2p_gpu_is_busy(const p2p_analysis *analysis, int slot)
{
    int utilization = analysis->machine->gpus[slot].utilization;
    return analysis->gpus[slot].maybe_busy &&
           (utilization == P2P_UNKNOWN || utilization >= P2P_BUSY_UTILIZATION);
}

bool p2p_touches_busy_gpu(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    return (graded->src >= 0 && p2p_gpu_is_busy(analysis, graded->src)) ||
           (graded->dst >= 0 && p2p_gpu_is_busy(analysis, graded->dst));
}

size_t p2p_direction_count(const p2p_analysis *analysis)
{
    size_t ends = (size_t)analysis->gpu_count + 1;
    return ends * ends;
}

size_t p2p_direction_index(const p2p_analysis *analysis, const p2p_graded_row *graded)
{
    return (size_t)(graded->src + 1) * ((size_t)analysis->gpu_count + 1) +
           (size_t)(graded->dst + 1);
}

p2p_observation p2p_observe_row(const p2p_analysis *analysis, const p2p_graded_row *graded,
                                double weight)
{
    return (p2p_observation){graded->src, graded->dst, weight,
                             p2p_test_tells_direction(graded->row->test),
                             (size_t)(graded - analysis->rows)};
}

p2p_symptom p2p_symptom_of(const p2p_graded_row *graded)
{
    if (graded->grade == P2P_GRADE_FINE)
        return P2P_SYMPTOM_NONE;
    if (graded->basis == P2P_BASIS_LATENCY)
        return P2P_SYMPTOM_LATENCY;
    if (graded->basis == P2P_BASIS_DROOP)
        return P2P_SYMPTOM_DROOP;
    if (graded->loaded && (graded->measured_alone || graded->basis != P2P_BASIS_UNSTEADY))
        return P2P_SYMPTOM_UNDER_LOAD;
    return graded->basis == P2P_BASIS_UNSTEADY ? P2P_SYMPTOM_AT_TIMES : P2P_SYMPTOM_SLOW;
}
