#include "run/rows.h"

#include "model/stats.h"

#include <stdlib.h>

/* Whatever disturbs a link only ever slows it, and does so for 100 ms or more at a time, so a
 * percentile near the fast end repeats far better than the median. The fastest sample itself would
 * improve with the sample count. */
#define RATE_HEADLINE 0.95
#define LATENCY_HEADLINE 0.05
/* Beyond this many samples, statistics are brought up to date only now and then. */
#define EAGER_SAMPLES 64

static const char *const remark_texts[] = {
    [P2P_REMARK_NONE] = "",
    [P2P_REMARK_CACHED] = "the working set fits in cache",
    [P2P_REMARK_PIECE] = "it takes so long that only a piece of each transfer was timed",
    [P2P_REMARK_ONE_WINDOW] = "the copies share an engine, so they were timed together",
};

void p2p_end_row(p2p_row *row, p2p_row_end why)
{
    if (!p2p_row_is_open(row) || why.pending)
        return;
    p2p_row_clear_figures(row);
    row->status = why.status;
    row->pending = false;
    row->remark = why.remark;
    row->cuda_error = p2p_cuda_error_in(why.reason);
    P2P_TEXT(row->reason, "%s", why.reason);
}

void p2p_end_job(p2p_runner *runner, const p2p_job *job, p2p_row_end why)
{
    p2p_state_of(runner, job)->ended = true;
    for (int i = 0; i < job->flow_count; i++) {
        const p2p_flow *flow = &runner->plan.flows[job->first_flow + i];
        p2p_end_row(&runner->run->rows[flow->row], why);
        if (flow->total_row != P2P_NONE)
            p2p_end_row(&runner->run->rows[flow->total_row], why);
    }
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
    if (row->test->op->collective)
        row->op_ns = p2p_bus_bytes(row->test->op->collective, row->bytes, row->ranks) / row->value;
    row->precision = p2p_quantile_error(values, count, headline) / row->value;
    row->median = p2p_quantile(values, count, 0.5);
    row->p10 = p2p_quantile(values, count, 0.1);
    row->p90 = p2p_quantile(values, count, 0.9);
    /* Queued copies cannot be timed singly, so theirs is the distribution of the samples. */
    for (int i = 0; i < P2P_PERCENTILE_COUNT && latency; i++) {
        if (!row->test->op->kernel)
            row->distribution[i] = (float)p2p_quantile(values, count, p2p_percentiles[i] / 100);
        if (p2p_percentiles[i] == 99)
            row->p99 = row->distribution[i];
    }
    free(values);
    return P2P_OK;
}

p2p_status p2p_add_sample(p2p_runner *runner, int index, double value)
{
    p2p_row *row = &runner->run->rows[index];
    if (!p2p_row_is_open(row))
        return P2P_OK;
    p2p_sample *sample = P2P_APPEND(row->samples, row->samples_kept);
    if (!sample)
        return P2P_ERR_MEMORY;
    *sample = (p2p_sample){p2p_seconds_now(runner), (float)value, false};
    row->remark = runner->rows[index].remark;
    P2P_TEXT(row->reason, "%s", remark_texts[row->remark]);
    row->status = P2P_ROW_OK;
    row->pending = false;
    if (row->samples_kept > EAGER_SAMPLES && row->samples_kept % EAGER_SAMPLES != 0)
        return P2P_OK;
    return p2p_summarise_row(row);
}
