#include "run/figures.h"

#include "run/ranks.h"
#include "run/sizing.h"

#include <math.h>

#define SUDDENLY_SLOW 0.75 /* of the median so far */

enum {
    MAX_MISSES = 8,
    MAX_EXPIRIES = 3,
};

static p2p_status add_value(p2p_runner *runner, int index, double value)
{
    if (runner->run->rows[index].series != P2P_SERIES_SOAK)
        return p2p_add_sample(runner, index, value);
    runner->rows[index].interval_sum += value;
    runner->rows[index].interval_count++;
    return P2P_OK;
}

/* Each percentile is the mean of the samples' own; the last is the longest operation of all. */
static void add_trace(p2p_runner *runner, int index, const p2p_flow_result *result)
{
    float *distribution = runner->run->rows[index].distribution;
    int traces = ++runner->rows[index].traces;
    for (int i = 0; i < P2P_PERCENTILE_COUNT; i++) {
        double latest = result->percentile_ns[i], so_far = traces > 1 ? distribution[i] : latest;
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
    if (work->flow->op->traced)
        return work->result->traced_ns;
    const int64_t *after_ns = work->result->after_ns;
    double share = (double)work->dst.bytes / (double)work->flow->bytes;
    return (double)(after_ns[P2P_TIMED] - after_ns[P2P_LEAD]) /
           (share * work->amounts[P2P_TIMED].count);
}

static double value_of(const p2p_work *work)
{
    const p2p_op *op = work->flow->op;
    double bytes = op->collective
                       ? p2p_bus_bytes(op->collective, work->flow->bytes, work->job->flow_count)
                       : (double)work->flow->moved_bytes;
    switch (op->unit) {
    case P2P_UNIT_GBS:
        return bytes / op_ns_of(work);
    case P2P_UNIT_GOPS:
        return bytes / sizeof(uint64_t) / op_ns_of(work);
    case P2P_UNIT_NS:
        break;
    }
    return op->round_trip && !op->traced ? op_ns_of(work) / 2 : op_ns_of(work);
}

static bool has_stalled(const p2p_work *work)
{
    return work->result->executor_counts.stalled ||
           (work->partner && work->partner->result->executor_counts.stalled);
}

/* The remark which says that one of a row's GPUs failed, and not the link. */
static p2p_remark fault_of_gpu(const p2p_runner *runner, const p2p_row *row, int slot)
{
    p2p_endpoint gpu = p2p_gpu_endpoint(&runner->run->machine.gpus[slot]);
    if (p2p_endpoint_equal(gpu, row->src))
        return P2P_REMARK_IN_SRC;
    return p2p_endpoint_equal(gpu, row->dst) ? P2P_REMARK_IN_DST : P2P_REMARK_NONE;
}

/* The counts come back over their GPU's host link, which can garble or lose them. */
static bool is_plausible(const p2p_work *work, const p2p_verify_counts *counts, uint64_t bytes)
{
    return counts->wrong <= bytes && (counts->checked == bytes || has_stalled(work));
}

/* The GPU whose counts for a flow cannot be right, or P2P_NONE. */
static int find_garbled_counts(const p2p_runner *runner, const p2p_work *work)
{
    const p2p_flow_result *result = work->result;
    if (!is_plausible(work, &result->executor_counts, result->executor_bytes))
        return work->flow->executor;
    if (!is_plausible(work, &result->owner_counts, result->owner_bytes))
        return runner->plan.buffers[work->flow->dst.buffer].gpu;
    return P2P_NONE;
}

/* Marks the flow's row if its data arrived wrong, or cannot be shown to be right. */
static void check_data(p2p_runner *runner, const p2p_work *work)
{
    const p2p_flow_result *result = work->result;
    bool by_owner = result->owner_counts.wrong > 0;
    const p2p_verify_counts *counts = by_owner ? &result->owner_counts : &result->executor_counts;
    p2p_row *row = &runner->run->rows[work->flow->row];
    int garbled = find_garbled_counts(runner, work);
    char reason[sizeof row->reason];
    p2p_row_end why = {P2P_ROW_CORRUPT, .reason = reason};
    if (counts->wrong &&
        is_plausible(work, counts, by_owner ? result->owner_bytes : result->executor_bytes)) {
        P2P_TEXT(reason, "%llu word%s wrong, the first at offset %llu", counts->wrong,
                 counts->wrong == 1 ? " was" : "s were", ~counts->first_wrong);
    } else if (garbled != P2P_NONE) {
        P2P_TEXT(reason, "the report of %s on the data was garbled or lost",
                 p2p_gpu_label(&runner->run->machine, garbled).text);
        why.remark = fault_of_gpu(runner, row, garbled);
    } else {
        return;
    }
    P2P_TEXT_ADD(reason, ", ", "%.1f s into the run", p2p_seconds_now(runner));
    if (work->flow->role == P2P_ROLE_RECEIVER || work->flow->op->collective)
        P2P_TEXT_ADD(reason, ", ", "on %s",
                     p2p_gpu_label(&runner->run->machine, work->flow->op->collective
                                                              ? work->flow->executor
                                                              : work->flow->peer)
                         .text);
    p2p_end_row(row, why);
    if (work->flow->total_row != P2P_NONE)
        p2p_end_row(&runner->run->rows[work->flow->total_row],
                    (p2p_row_end){P2P_ROW_INVALID,
                                  .reason = "the data of one of its transfers arrived wrong"});
}

/* What is wrong with one flow's timing, or NULL. */
static const char *timing_error_of(const p2p_work *work)
{
    if (work->result->expired)
        return "the kernel that holds the start timed out; run it again with less load on the CPU";
    if (work->result->blocked)
        return "launches block, so the transfers did not overlap";
    if (has_stalled(work))
        return work->partner ? "the two kernels did not run at the same time" : P2P_RANKS_STALLED;
    return op_ns_of(work) <= 0 ? "the events gave no time" : NULL;
}

/* Why a job's timing must be thrown away; its status is ok if it need not. */
static p2p_row_end find_timing_error(const p2p_work *work)
{
    for (int i = 0; i < work->job->flow_count; i++)
        if (timing_error_of(&work[i]))
            return (p2p_row_end){P2P_ROW_INVALID, .reason = timing_error_of(&work[i])};
    if (work->job->overlap && !p2p_job_overlapped(work))
        return (p2p_row_end){P2P_ROW_INVALID, .reason = "the transfers did not overlap",
                             .remark = P2P_REMARK_NO_OVERLAP};
    return (p2p_row_end){.status = P2P_ROW_OK};
}

static p2p_remark remark_on(const p2p_runner *runner, const p2p_work *work)
{
    if (p2p_state_of(runner, work->job)->lockstep)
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
        if (work[i].flow->op->kernel)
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
        if (!p2p_flow_has_figure(flow) || !p2p_row_is_open(&runner->run->rows[flow->row]))
            continue;
        if (flow->op->traced)
            add_trace(runner, flow->row, w->result);
        runner->rows[flow->row].remark = remark_on(runner, w);
        if (w->result->sm_mhz > 0)
            runner->run->rows[flow->row].sm_mhz = (int)w->result->sm_mhz;
        P2P_TRY(add_value(runner, flow->row, value_of(w)));
        if (flow->total_row != P2P_NONE)
            runner->rows[flow->total_row].total += value_of(w);
    }
    for (const p2p_work *w = work; w < end; w++) {
        int index = w->flow->total_row;
        if (index == P2P_NONE || runner->rows[index].total == 0)
            continue;
        P2P_TRY(add_value(runner, index, runner->rows[index].total));
        runner->rows[index].total = 0;
    }
    return P2P_OK;
}

/* A flow that suddenly slows outlasts the others, so its sample fails the check of overlap. That
 * check guards against rates that are too high, and must not hide a link that is slow at times. */
static p2p_status record_slow_flows(p2p_runner *runner, const p2p_work *work, bool *any)
{
    for (const p2p_work *w = work; w < work + work->job->flow_count; w++) {
        const p2p_row *row = &runner->run->rows[w->flow->row];
        if (!p2p_flow_has_figure(w->flow) || p2p_test_is_latency(row->test) ||
            !(value_of(w) < SUDDENLY_SLOW * row->median))
            continue;
        *any = true;
        runner->rows[w->flow->row].remark = remark_on(runner, w);
        P2P_TRY(add_value(runner, w->flow->row, value_of(w)));
    }
    return P2P_OK;
}

static p2p_status record_job(p2p_runner *runner, const p2p_work *work)
{
    const p2p_job *job = work->job;
    p2p_job_state *state = p2p_state_of(runner, job);
    bool any_open = false;
    if (state->ended) /* during this sample, so that its data proves nothing */
        return P2P_OK;
    state->stalled = p2p_op_has_ranks(work->flow->op) && p2p_combine_ranks(work);
    for (int i = 0; i < job->flow_count; i++) {
        check_data(runner, &work[i]);
        if (op_ns_of(&work[i]) > 0 && !work[i].result->expired)
            p2p_note_op_time(runner, work[i].flow, op_ns_of(&work[i]));
    }
    p2p_note_fastest(runner, job);
    for (int i = 0; i < job->flow_count; i++)
        any_open |= p2p_row_is_open(&runner->run->rows[work[i].flow->row]);
    state->ended = !any_open;
    state->connected |= state->mode != P2P_PILOT;
    state->visits += state->mode != P2P_PILOT;
    if (state->mode != P2P_MEASURE)
        return P2P_OK;

    p2p_row_end error = find_timing_error(work);
    bool counts = error.status == P2P_ROW_OK;
    if (counts)
        P2P_TRY(record_figures(runner, work));
    else if (error.remark == P2P_REMARK_NO_OVERLAP)
        P2P_TRY(record_slow_flows(runner, work, &counts));
    if (counts) {
        state->misses = 0;
        state->samples++;
        return P2P_OK;
    }
    state->margin = fmin(state->margin * 1.25, 3);
    if (++state->misses < MAX_MISSES)
        return P2P_OK;
    if (!state->lockstep && state->samples == 0 && !runner->rechecking && !runner->ungated &&
        may_share_an_engine(work)) {
        state->lockstep = true;
        state->misses = 0;
        return P2P_OK;
    }
    if (state->samples > 0 || runner->rechecking)
        state->ended = !job->soak; /* it keeps the good samples that it has */
    else
        p2p_end_job(runner, job, error);
    return P2P_OK;
}

p2p_status p2p_record_sample(p2p_runner *runner)
{
    bool expired = false;
    for (size_t i = 0; i < runner->work_count; i++)
        expired |= runner->results[i].expired != 0;
    for (size_t i = 0; i < runner->work_count; i += (size_t)runner->work[i].job->flow_count)
        P2P_TRY(record_job(runner, &runner->work[i]));
    runner->work_count = 0;

    runner->expiries = expired ? runner->expiries + 1 : 0;
    if (runner->expiries < MAX_EXPIRIES)
        return P2P_OK;
    runner->ungated = true;
    return p2p_run_set_fact(runner->run, P2P_FACT_UNGATED,
                            "the kernel that holds the start kept timing out, as it does when "
                            "launches block or under a profiler");
}

static int stuck_owner_of(const p2p_work *work)
{
    if (work->result->executor_hung)
        return work->flow->executor;
    return work->result->peer_hung ? work->flow->peer : P2P_NONE;
}

void p2p_record_gpu_failure(p2p_runner *runner)
{
    for (const p2p_work *work = runner->work; work < runner->work + runner->work_count; work++) {
        p2p_row *row = &runner->run->rows[work->flow->row];
        /* One kernel makes both directions of a duplex, so either may be at fault. */
        const p2p_flow_result *result =
            work->flow->role == P2P_ROLE_FUSED ? work->partner->result : work->result;
        if (result->hung)
            p2p_end_row(row, (p2p_row_end){P2P_ROW_TIMEOUT, .reason = "the transfer did not end"});
        else if (stuck_owner_of(work) != P2P_NONE)
            p2p_end_row(row,
                        (p2p_row_end){P2P_ROW_TIMEOUT,
                                      .reason = "a GPU hung while filling or checking its buffers",
                                      .remark = fault_of_gpu(runner, row, stuck_owner_of(work))});
        else if (result->sticky_errors)
            p2p_end_row(row,
                        (p2p_row_end){P2P_ROW_FAILED, .reason = p2p_last_error(),
                                      .remark = result->sticky_errors > 1 ? P2P_REMARK_ONE_OF_MANY
                                                                          : P2P_REMARK_NONE});
    }
}
