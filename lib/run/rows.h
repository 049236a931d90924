/* Adds samples to a run's rows, or ends them without a figure. */
#ifndef P2P_RUN_ROWS_H
#define P2P_RUN_ROWS_H

#include "run/core.h"

typedef struct p2p_row_state {
    double total;        /* of the current sample's flows */
    double interval_sum; /* of a soak's current interval */
    int interval_count;
    int traces;
    size_t earlier_samples; /* those that it had when its recheck began */
    p2p_remark remark;      /* on its latest sample */
} p2p_row_state;

/* Why a row has no figure. */
typedef struct p2p_row_end {
    p2p_row_status status;
    const char *reason;
    p2p_remark remark;
    bool pending; /* there is no time for it, so it stays as it is */
} p2p_row_end;

/* These leave a row that has already ended as it is. */
void p2p_end_row(p2p_row *row, p2p_row_end why);
void p2p_end_job(p2p_runner *runner, const p2p_job *job, p2p_row_end why);
p2p_status p2p_add_sample(p2p_runner *runner, int index, double value);
p2p_status p2p_summarise_row(p2p_row *row);

static inline bool p2p_row_is_open(const p2p_row *row)
{
    return row->status == P2P_ROW_OK || row->pending;
}

static inline float p2p_seconds_now(const p2p_runner *runner)
{
    return (float)((double)runner->now_ns / P2P_SECOND);
}

#endif
