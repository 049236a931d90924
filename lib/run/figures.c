/* From the outcomes of a sample to rows. */
#include "run/state.h"

#include "model/stats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Whatever disturbs a link only ever slows it, and does so for 100 ms or more at a time, so a
 * percentile near the fast end repeats far better than the median. The fastest sample itself would
 * improve with the sample count. */
#define RATE_HEADLINE 0.95
#define LATENCY_HEADLINE 0.05

enum {
    MAX_MISSES = 8,
    MAX_EXPIRIES = 3,
    /* Beyond this many samples, statistics are brought up to date only now and then. */
    EAGER_SAMPLES = 64,
};

static const char *const remark_texts[] = {
    [P2P_REMARK_NONE] = "",
    [P2P_REMARK_CACHED] = "the working set fits in cache",
    [P2P_REMARK_PIECE] = "the link is so slow that only a piece of each transfer was timed",
    [P2P_REMARK_ONE_WINDOW] = "the copies share an engine, so they were timed over one window",
};

/* Why a row has no figure. */
typedef struct ending {
    p2p_row_status status;
    const char *reason;
    p2p_remark remark;
} ending;

static bool is_open(const p2p_row *row)
{
    return row->status == P2P_ROW_OK || row->pending;
}

static void end_row(p2p_row *row, ending why)
{
    if (!is_open(row))
        return;
    p2p_row_clear_figures(row);
    row->status = why.status;
    row->pending = false;
    row->remark = why.remark;
    P2P_TEXT(row->reason, "%s", why.reason);
}

static void end_job(p2p_runner *runner, const p2p_job *job, ending why)
{
    p2p_state_of(runner, job)->ended = true;
    for (int i = 0; i < job->flow_count; i++) {
        const p2p_flow *flow = &runner->plan.flows[job->first_flow + i];
        end_row(&runner->run->rows[flow->row], why);
        if (flow->total_row != P2P_NONE)
            end_row(&runner->run->rows[flow->total_row], why);
    }
}

void p2p_end_job(p2p_runner *runner, const p2p_job *job, p2p_row_status status, const char *reason)
{
    end_job(runner, job, (ending){status, .reason = reason});
}

p2p_status p2p_summarise_row(p2p_row *row)
{
    if (row->status != P2P_ROW_OK || row->samples_kept == 0)
        return P2P_OK;
    double *values = malloc(row->samples_kept * sizeof *values);
    if (!values)
        return p2p_out_of_memory();
    size_t count = 0;
    for (size_t i = 0; i < row->samples_kept; i++)
        if (!row->samples[i].superseded)
            values[count++] = row->samples[i].value;
    p2p_sort(values, count);
    bool latency = p2p_test_is_latency(row->test);
    double headline = latency ? LATENCY_HEADLINE : RATE_HEADLINE;
    row->sample_count = (int)count;
    row->value = p2p_quantile(values, count, headline);
    row->precision = p2p_quantile_error(values, count, headline) / row->value;
    row->median = p2p_quantile(values, count, 0.5);
    row->p10 = p2p_quantile(values, count, 0.1);
    row->p90 = p2p_quantile(values, count, 0.9);
    /* Queued copies cannot be timed singly, so theirs is the distribution of the samples. */
    for (int i = 0; i < P2P_PERCENTILE_COUNT && latency; i++) {
        if (!p2p_ops[row->test->op].kernel)
            row->distribution[i] = (float)p2p_quantile(values, count, p2p_percentiles[i] / 100);
        if (p2p_percentiles[i] == 99)
            row->p99 = row->distribution[i];
    }
    free(values);
    return P2P_OK;
}

static float seconds_now(const p2p_runner *runner)
{
    return (float)((double)runner->now_ns / P2P_SECOND);
}

p2p_status p2p_add_sample(p2p_runner *runner, int index, double value)
{
    p2p_row *row = &runner->run->rows[index];
    if (!is_open(row))
        return P2P_OK;
    p2p_sample *sample = P2P_APPEND(row->samples, row->samples_kept);
    if (!sample)
        return P2P_ERR_MEMORY;
    *sample = (p2p_sample){seconds_now(runner), (float)value, false};
    row->remark = runner->rows[index].remark;
    P2P_TEXT(row->reason, "%s", remark_texts[row->remark]);
    row->status = P2P_ROW_OK;
    row->pending = false;
    if (row->samples_kept > EAGER_SAMPLES && row->samples_kept % EAGER_SAMPLES != 0)
        return P2P_OK;
    return p2p_summarise_row(row);
}

/* The first sample of a recheck sets the earlier ones aside. */
static void begin_afresh(p2p_runner *runner, int index)
{
    p2p_row *row = &runner->run->rows[index];
    if (!runner->rechecking || row->rechecked || !is_open(row))
        return;
    for (size_t i = 0; i < row->samples_kept; i++)
        row->samples[i].superseded = true;
    row->rechecked = true;
    runner->rows[index].traces = 0;
}

static p2p_status add_value(p2p_runner *runner, int index, double value)
{
    if (runner->run->rows[index].series != P2P_SERIES_SOAK)
        return p2p_add_sample(runner, index, value);
    runner->rows[index].interval_sum += value;
    runner->rows[index].interval_count++;
    return P2P_OK;
}

/* Each percentile is the mean of the samples' own; the last is the longest operation of all. */
static void add_trace(p2p_runner *runner, int index, const p2p_flow_result *outcome)
{
    float *distribution = runner->run->rows[index].distribution;
    int traces = ++runner->rows[index].traces;
    for (int i = 0; i < P2P_PERCENTILE_COUNT; i++) {
        double latest = outcome->percentile_ns[i], so_far = traces > 1 ? distribution[i] : latest;
        bool longest = i == P2P_PERCENTILE_COUNT - 1;
        distribution[i] =
            (float)(longest ? fmax(so_far, latest) : so_far + (latest - so_far) / traces);
    }
}

/* How long one whole operation took; 0 if the sample does not say. */
static double op_ns_of(const p2p_work *work)
{
    if (work->partner && work->flow->role != P2P_ROLE_MAIN)
        work = work->partner;
    if (p2p_operation_of(work->flow)->traced)
        return work->outcome->traced_ns;
    const int64_t *after_ns = work->outcome->after_ns;
    double share = (double)work->dst.bytes / (double)work->flow->bytes;
    return (double)(after_ns[P2P_TIMED] - after_ns[P2P_LEAD]) /
           (share * work->amounts[P2P_TIMED].count);
}

static double value_of(const p2p_work *work)
{
    double bytes = (double)work->flow->bytes * work->flow->passes;
    switch (p2p_ops[work->flow->op].unit) {
    case P2P_UNIT_GBS:
        return bytes / op_ns_of(work);
    case P2P_UNIT_GOPS:
        return bytes / sizeof(uint64_t) / op_ns_of(work);
    case P2P_UNIT_NS:
        break;
    }
    return op_ns_of(work);
}

static bool has_stalled(const p2p_work *work)
{
    return work->outcome->seen.stalled || (work->partner && work->partner->outcome->seen.stalled);
}

/* The remark that lays a row's fault on one of its GPUs, and not on the link. */
static p2p_remark fault_of_gpu(const p2p_runner *runner, const p2p_row *row, int slot)
{
    p2p_endpoint gpu = p2p_gpu_endpoint(&runner->run->machine.gpus[slot]);
    if (p2p_endpoint_equal(gpu, row->src))
        return P2P_REMARK_IN_SRC;
    return p2p_endpoint_equal(gpu, row->dst) ? P2P_REMARK_IN_DST : P2P_REMARK_NONE;
}

/* A tally comes back over its GPU's host link, which can garble or lose it. */
static bool is_sound(const p2p_work *work, const p2p_verify_counts *tally, uint64_t bytes)
{
    return tally->wrong <= bytes && (tally->checked == bytes || has_stalled(work));
}

/* The GPU whose tally of a flow cannot be right, or P2P_NONE. */
static int find_bad_reporter(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_flow_result *outcome = work->outcome;
    if (!is_sound(work, &outcome->seen, outcome->to_see))
        return work->flow->executor;
    if (!is_sound(work, &outcome->kept, outcome->to_keep))
        return runner->plan.buffers[work->flow->dst.buffer].gpu;
    return P2P_NONE;
}

/* Marks the flow's row if its data arrived wrong, or cannot be shown to be right. */
static void check_data(p2p_runner *runner, const p2p_work *work)
{
    const p2p_flow_result *outcome = work->outcome;
    bool by_owner = outcome->kept.wrong > 0;
    const p2p_verify_counts *tally = by_owner ? &outcome->kept : &outcome->seen;
    p2p_row *row = &runner->run->rows[work->flow->row];
    int reporter = find_bad_reporter(runner, work);
    char reason[sizeof row->reason];
    ending why = {P2P_ROW_CORRUPT, .reason = reason};
    if (tally->wrong && is_sound(work, tally, by_owner ? outcome->to_keep : outcome->to_see)) {
        P2P_TEXT(reason, "%llu word%s wrong, the first at offset %llu", tally->wrong,
                 tally->wrong == 1 ? " was" : "s were", ~tally->first_wrong);
    } else if (reporter != P2P_NONE) {
        P2P_TEXT(reason, "the report of %s on the data was garbled or lost",
                 p2p_gpu_label(&runner->run->machine, reporter).text);
        why.remark = fault_of_gpu(runner, row, reporter);
    } else {
        return;
    }
    P2P_TEXT_ADD(reason, ", ", "%.1f s into the run", seconds_now(runner));
    if (work->flow->role == P2P_ROLE_RECEIVER)
        P2P_TEXT_ADD(reason, ", ", "on %s",
                     p2p_gpu_label(&runner->run->machine, work->flow->peer).text);
    end_row(row, why);
    if (work->flow->total_row != P2P_NONE)
        end_row(
            &runner->run->rows[work->flow->total_row],
            (ending){P2P_ROW_INVALID, .reason = "the data of one of its transfers arrived wrong"});
}

/* What is wrong with one flow's timing, or NULL. */
static const char *flaw_of(const p2p_work *work)
{
    if (work->outcome->expired)
        return "the gate expired before the work was queued";
    if (work->outcome->blocked)
        return "launches block, so the transfers did not overlap";
    if (has_stalled(work))
        return "the two kernels did not run at the same time";
    return op_ns_of(work) <= 0 ? "the events gave no time" : NULL;
}

/* Why a job's timing must be thrown away; its status is ok if it need not. */
static ending find_flaw(const p2p_work *work)
{
    for (int i = 0; i < work->job->flow_count; i++)
        if (flaw_of(&work[i]))
            return (ending){P2P_ROW_INVALID, .reason = flaw_of(&work[i])};
    if (work->job->overlap && !p2p_job_overlapped(work))
        return (ending){P2P_ROW_INVALID, "the transfers did not overlap", P2P_REMARK_NO_OVERLAP};
    return (ending){.status = P2P_ROW_OK};
}

static p2p_remark remark_on(const p2p_runner *runner, const p2p_work *work)
{
    if (p2p_state_of(runner, work->job)->in_step)
        return P2P_REMARK_ONE_WINDOW;
    if ((int64_t)work->dst.bytes < work->flow->bytes)
        return P2P_REMARK_PIECE;
    return work->flow->cached ? P2P_REMARK_CACHED : P2P_REMARK_NONE;
}

/* Whether all of a job's flows are copies, and some GPU runs several or they are staged. */
static bool may_share_an_engine(const p2p_work *work)
{
    bool several = false;
    for (int i = 0; i < work->job->flow_count; i++) {
        if (p2p_ops[work[i].flow->op].kernel)
            return false;
        several |= work[i].flow->stream_slot > 0 || work[i].flow->path == P2P_PATH_STAGED;
    }
    return several;
}

static p2p_status record_figures(p2p_runner *runner, const p2p_work *work)
{
    const p2p_work *end = work + work->job->flow_count;
    for (const p2p_work *w = work; w < end; w++) {
        const p2p_flow *flow = w->flow;
        if (!p2p_flow_has_figure(flow) || !is_open(&runner->run->rows[flow->row]))
            continue;
        begin_afresh(runner, flow->row);
        if (p2p_operation_of(flow)->traced)
            add_trace(runner, flow->row, w->outcome);
        runner->rows[flow->row].remark = remark_on(runner, w);
        P2P_TRY(add_value(runner, flow->row, value_of(w)));
        if (flow->total_row != P2P_NONE)
            runner->rows[flow->total_row].total += value_of(w);
    }
    for (const p2p_work *w = work; w < end; w++) {
        int index = w->flow->total_row;
        if (index == P2P_NONE || runner->rows[index].total == 0)
            continue;
        begin_afresh(runner, index);
        P2P_TRY(add_value(runner, index, runner->rows[index].total));
        runner->rows[index].total = 0;
    }
    return P2P_OK;
}

static p2p_status record_job(p2p_runner *runner, const p2p_work *work)
{
    const p2p_job *job = work->job;
    p2p_job_state *state = p2p_state_of(runner, job);
    bool any_open = false;
    for (int i = 0; i < job->flow_count; i++) {
        check_data(runner, &work[i]);
        if (op_ns_of(&work[i]) > 0 && !work[i].outcome->expired)
            p2p_learn_pace(runner, work[i].flow, op_ns_of(&work[i]));
    }
    for (int i = 0; i < job->flow_count; i++)
        any_open |= is_open(&runner->run->rows[work[i].flow->row]);
    state->ended = !any_open;
    if (state->visits++ == 0)
        return P2P_OK; /* the first warms up, and sizes the next */

    ending flaw = find_flaw(work);
    if (flaw.status == P2P_ROW_OK) {
        state->misses = 0;
        state->samples++;
        return record_figures(runner, work);
    }
    state->margin = fmin(state->margin * 1.25, 3);
    if (++state->misses < MAX_MISSES)
        return P2P_OK;
    if (!state->in_step && state->samples == 0 && !runner->rechecking && !runner->ungated &&
        may_share_an_engine(work)) {
        state->in_step = true;
        state->misses = 0;
        return P2P_OK;
    }
    if (state->samples > 0 || runner->rechecking)
        state->ended = !job->soak; /* it keeps the good samples that it has */
    else
        end_job(runner, job, flaw);
    return P2P_OK;
}

p2p_status p2p_record_sample(p2p_runner *runner)
{
    bool expired = false;
    for (size_t i = 0; i < runner->work_count; i++)
        expired |= runner->outcomes[i].expired != 0;
    for (size_t i = 0; i < runner->work_count; i += (size_t)runner->work[i].job->flow_count)
        P2P_TRY(record_job(runner, &runner->work[i]));
    runner->work_count = 0;

    runner->expiries = expired ? runner->expiries + 1 : 0;
    if (runner->expiries < MAX_EXPIRIES)
        return P2P_OK;
    runner->ungated = true;
    return p2p_run_set_fact(
        runner->run, P2P_FACT_UNGATED,
        "gates kept expiring, as they do when launches block or under a profiler");
}

static int stuck_owner_of(const p2p_work *work)
{
    if (work->outcome->executor_hung)
        return work->flow->executor;
    return work->outcome->peer_hung ? work->flow->peer : P2P_NONE;
}

void p2p_record_breakdown(p2p_runner *runner)
{
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        p2p_row *row = &runner->run->rows[work->flow->row];
        /* One kernel makes both directions of a duplex, so either may be at fault. */
        const p2p_flow_result *outcome =
            work->flow->role == P2P_ROLE_RIDER ? work->partner->outcome : work->outcome;
        if (outcome->hung)
            end_row(row, (ending){P2P_ROW_TIMEOUT, .reason = "the transfer did not end"});
        else if (stuck_owner_of(work) != P2P_NONE)
            end_row(row,
                    (ending){P2P_ROW_TIMEOUT, "a GPU hung while filling or checking its buffers",
                             fault_of_gpu(runner, row, stuck_owner_of(work))});
        else if (outcome->poisoned)
            end_row(row,
                    (ending){P2P_ROW_FAILED, p2p_last_error(),
                             outcome->poisoned > 1 ? P2P_REMARK_ONE_OF_MANY : P2P_REMARK_NONE});
    }
}
