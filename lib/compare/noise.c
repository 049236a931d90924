/* How much a figure may move by chance. The samples of one run understate that, because the state
 * of a host outlasts a run. So each class of figure starts from a deviation between runs that is
 * usual for it, and the baseline's own runs take over as there are more of them.
 * docs/comparing.md gives the source of each number. */
#include "compare/steps.h"

#include <math.h>

#define SIGMAS 4.0       /* a run has a thousand cells, and none may fail by chance */
#define USUAL_WEIGHT 3.0 /* the usual deviation counts as this many runs */
#define HOPELESS 0.25    /* with more measured noise than this, not even "same" can be said */
/* The fastest samples of a rate that meets its link's limit agree this well. */
#define SETTLED 0.01
#define SMALL_BYTES (16 * P2P_MIB)

static double usual_for_latency(const p2p_row *row)
{
    if (row->path == P2P_PATH_STAGED || row->test->pattern == P2P_PATTERN_LOADED)
        return 0.20;
    return p2p_ops[row->test->op].kernel ? 0.02 : 0.05;
}

static double usual_for_path(const p2p_row *row)
{
    if (p2p_row_crosses_host(row))
        return 0.02;
    bool on_gpus_alone = row->path == P2P_PATH_LOCAL || p2p_path_is_nvlink(row->path);
    return on_gpus_alone ? 0.003 : 0.01;
}

/* It goes round a working set that the CPU's cache holds, away from the load on host memory. */
static bool stays_in_cache(const p2p_row *row)
{
    return row->test->op == P2P_OP_DUPLEX && row->working_set > 0 && row->working_set < row->bytes;
}

static double usual_for_rate(const p2p_row *row)
{
    const p2p_op_traits *op = &p2p_ops[row->test->op];
    double usual = usual_for_path(row);
    if ((p2p_test_is_two_way(row->test) && !stays_in_cache(row)) || p2p_row_is_total(row))
        usual *= 2;
    else if (p2p_test_is_collective(row->test)) /* links are not shared out evenly */
        usual = fmax(usual, 0.04);
    if (op->pageable)
        return fmax(usual, 0.08);
    if (op->atomics || row->series == P2P_SERIES_SMS)
        return fmax(usual, 0.02);
    return row->bytes > 0 && row->bytes < SMALL_BYTES ? fmax(usual, 0.04) : usual;
}

/* p2pBandwidthLatencyTest times one window, with no warm-up. */
static double usual_for_tool(const p2p_run *run, const p2p_row *row)
{
    if (!p2p_run_is_cuda_sample(run))
        return 0;
    if (p2p_test_is_latency(row->test))
        return 0.10;
    return p2p_test_is_two_way(row->test) || p2p_row_crosses_host(row) ? 0.05 : 0.015;
}

static double usual_deviation(const p2p_run *run, const p2p_row *row)
{
    return fmax(p2p_test_is_latency(row->test) ? usual_for_latency(row) : usual_for_rate(row),
                usual_for_tool(run, row));
}

double p2p_sampling_error(const p2p_row *row)
{
    const double deciles_apart = 2.56; /* in deviations of a normal distribution */
    double error = row->precision;
    if (isnan(error) && row->sample_count > 1)
        error = (row->p90 - row->p10) / deciles_apart / sqrt(row->sample_count) / row->value;
    return isfinite(error) ? fabs(error) : 0;
}

/* The deviation of the new figure from the baseline's, were nothing changed. */
static double deviation_of_difference(double usual, const p2p_history *history, double new_error)
{
    double others = history->runs - 1;
    double assumed = pow(usual, 2);
    double between_runs =
        (USUAL_WEIGHT * assumed + others * pow(history->deviation, 2)) / (USUAL_WEIGHT + others);
    return sqrt(fmax(between_runs, pow(new_error, 2)) + between_runs / history->runs);
}

/* How far below its headline a rate came, up to the share `deepest`. */
static double depth_of_swing(double headline, double slowest, double deepest)
{
    const double slack = 0.01;
    return slowest > 0 ? fmin(log(headline / slowest) + slack, -log1p(-deepest)) : 0;
}

/* A host switches between a fast and a slow state, and a short run may meet only the slow one. So a
 * rate that the baseline's own samples came down to is no regression, up to a point. */
static double reach_of_slow_state(const p2p_history *history)
{
    return depth_of_swing(history->median, history->slowest, 0.125);
}

/* A slower link is a lower ceiling, at which the fastest samples still gather. If they do not, the
 * host was loaded throughout, and may have taken as much from the best as it did from the worst. */
static double reach_of_host_load(const p2p_row *row)
{
    bool loaded = p2p_row_crosses_host(row) && row->precision > SETTLED;
    return loaded ? depth_of_swing(row->value, row->p10, 1.0 / 3) : 0;
}

/* A link that is slow only part of the time keeps its headline, but not its slowest samples. */
static bool became_unsteady(const p2p_history *history, const p2p_row *row, double tolerance)
{
    return row->p10 < history->slowest * (1 - fmax(HOPELESS, tolerance));
}

/* As a logarithm: noise scales a figure, so no amount of it explains a rate of nothing. */
static double reach_of_chance(const p2p_run *run, const p2p_history *history,
                              const p2p_match *match)
{
    const p2p_row *row = match->new_row;
    double usual = usual_deviation(run, match->old_row), error = p2p_sampling_error(row);
    if (p2p_test_is_latency(row->test) || !p2p_row_crosses_host(row))
        return SIGMAS * deviation_of_difference(fmax(usual, history->sampling), history, error);
    /* A host's disturbances only slow it, so an imprecise baseline is too low if anything. */
    return fmax(SIGMAS * deviation_of_difference(usual, history, error),
                fmax(reach_of_slow_state(history), reach_of_host_load(row)));
}

void p2p_call_figures(const p2p_comparison *comparison, const p2p_history *history,
                      p2p_match *match)
{
    const p2p_row *row = match->new_row;
    double tolerance = comparison->gate.tolerance;
    double ratio = match->after == history->median ? 1 : match->after / fmax(history->median, 1e-9);
    double reach = reach_of_chance(comparison->new_run, history, match);
    double measured_reach =
        SIGMAS * deviation_of_difference(history->sampling, history, p2p_sampling_error(row));
    match->loss = p2p_test_is_latency(row->test) ? ratio - 1 : 1 - ratio;
    match->noise = p2p_test_is_latency(row->test) ? expm1(reach) : -expm1(-reach);

    if (fabs(log(ratio)) > reach && fabs(match->loss) > tolerance) {
        match->call = match->loss > 0 ? P2P_CALL_WORSE : P2P_CALL_BETTER;
    } else if (match->loss > tolerance || measured_reach > fmax(HOPELESS, tolerance)) {
        match->call = P2P_CALL_NOISY;
    } else if (!p2p_test_is_latency(row->test) && became_unsteady(history, row, tolerance)) {
        match->call = P2P_CALL_NOISY;
        match->why = "its slowest samples are far below the baseline's";
    } else {
        match->call = P2P_CALL_SAME;
    }
}
