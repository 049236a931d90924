/* How much a figure may move by chance. The samples of one run understate that, because the state
 * of a host outlasts a run. So each class of figure starts from a deviation between runs that is
 * usual for it, and the baseline's own runs take over as there are more of them. */
#include "compare/steps.h"

#include "import/quirks.h"
#include "verdict/thresholds.h"

#include <math.h>

static double usual_for_latency(const p2p_row *row)
{
    if (row->path == P2P_PATH_STAGED || row->test->pattern->loaded || row->test->op->network)
        return p2p_thresholds.deviation_loaded_latency;
    if (row->test->op->needs_answer)
        return p2p_thresholds.deviation_pingpong;
    return row->test->op->kernel ? p2p_thresholds.deviation_kernel_latency
                                 : p2p_thresholds.deviation_copy_latency;
}

static double usual_for_path(const p2p_row *row)
{
    if (p2p_row_scope(row) == P2P_SCOPE_NETWORK)
        return p2p_thresholds.deviation_network;
    if (p2p_row_crosses_host(row))
        return p2p_thresholds.deviation_host;
    bool on_gpus_alone = row->path == P2P_PATH_LOCAL || p2p_path_is_nvlink(row->path);
    return on_gpus_alone ? p2p_thresholds.deviation_nvlink : p2p_thresholds.deviation_pcie;
}

bool p2p_row_stays_in_cache(const p2p_row *row)
{
    return row->working_set > 0 && row->working_set < row->bytes;
}

static double usual_for_rate(const p2p_row *row)
{
    const p2p_op *op = row->test->op;
    double usual = usual_for_path(row);
    if ((row->test->pattern->two_way && !p2p_row_stays_in_cache(row)) ||
        row->src.kind == P2P_END_ALL || row->dst.kind == P2P_END_ALL)
        usual *= p2p_thresholds.deviation_two_way;
    else if (row->test->pattern->concurrent)
        usual = fmax(usual, p2p_thresholds.deviation_concurrent);
    if (op->collective)
        usual = fmax(usual, p2p_thresholds.deviation_collective);
    if (op->pageable)
        return fmax(usual, p2p_thresholds.deviation_pageable);
    if (op->atomics || row->series == P2P_SERIES_SMS)
        return fmax(usual, p2p_thresholds.deviation_few_sms);
    return p2p_row_is_small(row) ? fmax(usual, p2p_thresholds.deviation_small) : usual;
}

static double usual_for_tool(const p2p_run *run, const p2p_row *row)
{
    p2p_quirks quirks = p2p_run_quirks(run);
    if (p2p_test_is_latency(row->test))
        return quirks.latency_noise;
    return row->test->pattern->two_way || p2p_row_crosses_host(row) ? quirks.two_way_or_host_noise
                                                                    : quirks.rate_noise;
}

static double usual_for_samples(const p2p_run *run, const p2p_row *row)
{
    if (!p2p_row_is_barely_sampled(run, row))
        return 0;
    return p2p_row_crosses_host(row) ? p2p_thresholds.deviation_one_host_sample
                                     : p2p_thresholds.deviation_one_sample;
}

double p2p_usual_deviation(const p2p_run *run, const p2p_row *row)
{
    return fmax(p2p_test_is_latency(row->test) ? usual_for_latency(row) : usual_for_rate(row),
                fmax(usual_for_tool(run, row), usual_for_samples(run, row)));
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
        (p2p_thresholds.regression_prior_runs * assumed + others * pow(history->deviation, 2)) /
        (p2p_thresholds.regression_prior_runs + others);
    if (history->other_gpus) /* that they were steady says nothing about how GPUs differ */
        between_runs = fmax(between_runs, assumed);
    return sqrt(fmax(between_runs, pow(new_error, 2)) + between_runs / history->runs);
}

/* The logarithm of how far below its headline a rate came, up to the share `deepest`. */
static double log_drop(double headline, double slowest, double deepest)
{
    return slowest > 0
               ? fmin(log(headline / slowest) + p2p_thresholds.host_settled, -log1p(-deepest))
               : 0;
}

/* A host switches between a fast and a slow state, and a short run may meet only the slow one. Only
 * several runs of the same GPUs can show that this host has none, or a milder one. */
static double allowed_for_slow_state(const p2p_history *history)
{
    if (history->other_gpus || history->runs < p2p_thresholds.host_fewest_runs)
        return -log1p(-p2p_thresholds.host_slow_state);
    return log_drop(history->median, history->slowest, p2p_thresholds.host_slow_state);
}

/* On a slower link the fastest samples still agree with each other. If they do not, the host was
 * loaded throughout, and may have slowed the fastest samples as much as the slowest. */
static double allowed_for_host_load(const p2p_row *row)
{
    bool loaded = p2p_row_crosses_host(row) && row->precision > p2p_thresholds.host_settled;
    return loaded ? log_drop(row->value, row->p10, p2p_thresholds.host_load) : 0;
}

/* Worth showing, even if too few samples are low to prove anything. */
static bool became_unsteady(const p2p_history *history, const p2p_row *row, double tolerance)
{
    return row->p10 <
           history->slowest * (1 - fmax(p2p_thresholds.regression_most_noise, tolerance));
}

/* As a logarithm: noise scales a figure, so no amount of it explains a rate of nothing. */
static double allowed_for_noise(const p2p_run *run, const p2p_history *history,
                                const p2p_match *match)
{
    const p2p_row *row = match->new_row;
    double usual = p2p_usual_deviation(run, match->old_row),
           error = fmax(p2p_sampling_error(row), usual_for_samples(run, row));
    if (p2p_test_is_latency(row->test) || !p2p_row_crosses_host(row))
        return fmax(p2p_thresholds.regression_sigmas *
                        deviation_of_difference(fmax(usual, history->sampling), history, error),
                    p2p_thresholds.regression_spreads * history->spread);
    /* A host's disturbances only slow it, so an imprecise baseline is too low if anything. */
    return fmax(p2p_thresholds.regression_sigmas * deviation_of_difference(usual, history, error),
                fmax(allowed_for_slow_state(history), allowed_for_host_load(row)));
}

/* Only the baseline says what is usual: the new run's spread must not widen the tolerance. A
 * host's slow state may show in only one of the baseline's runs. */
static p2p_low_samples count_low_samples(const p2p_comparison *comparison,
                                         const p2p_history *history, const p2p_match *match)
{
    p2p_variability variability = p2p_row_variability(match->new_row);
    double usual = p2p_usual_deviation(comparison->new_run, match->old_row);
    double noise =
        -expm1(-p2p_thresholds.regression_sigmas * deviation_of_difference(usual, history, 0));
    return p2p_count_low_samples(
        match->src, match->dst, variability, p2p_row_sample_summary(match->new_row),
        variability == P2P_SAMPLES_STEADY ? history->p10 : history->slowest,
        fmax(noise, comparison->check.tolerance));
}

void p2p_judge_figures(const p2p_comparison *comparison, const p2p_history *history,
                       p2p_match *match)
{
    const p2p_row *row = match->new_row;
    double tolerance = comparison->check.tolerance;
    double ratio = match->after == history->median ? 1 : match->after / fmax(history->median, 1e-9);
    double allowed = allowed_for_noise(comparison->new_run, history, match);
    double measured_noise =
        p2p_thresholds.regression_sigmas *
        deviation_of_difference(history->sampling, history, p2p_sampling_error(row));
    match->low = count_low_samples(comparison, history, match);
    match->loss = p2p_test_is_latency(row->test) ? ratio - 1 : 1 - ratio;
    match->noise = p2p_test_is_latency(row->test) ? expm1(allowed) : -expm1(-allowed);

    if (fabs(log(ratio)) > allowed && fabs(match->loss) > tolerance) {
        match->outcome = match->loss > 0 ? P2P_MATCH_WORSE : P2P_MATCH_BETTER;
    } else if (match->loss > tolerance ||
               measured_noise > fmax(p2p_thresholds.regression_most_noise, tolerance)) {
        match->outcome = P2P_MATCH_NOISY;
    } else if (!p2p_test_is_latency(row->test) && became_unsteady(history, row, tolerance)) {
        match->outcome = P2P_MATCH_NOISY;
        match->why = "its slowest samples are far below the baseline's";
    } else {
        match->outcome = P2P_MATCH_SAME;
    }
}
