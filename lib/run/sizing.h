/* How much work a sample gets. Each flow is sized by time, from how long one of its operations
 * took in the sample before. */
#ifndef P2P_RUN_SIZING_H
#define P2P_RUN_SIZING_H

#include "run/core.h"

size_t p2p_sample_bytes(const p2p_runner *runner, const p2p_work *work);
/* Notes how long one whole operation took, for the samples to come. */
void p2p_note_op_time(p2p_runner *runner, const p2p_flow *flow, double op_ns);
/* Call it once that is done for all flows of a job. */
void p2p_note_fastest(p2p_runner *runner, const p2p_job *job);
/* Roughly how long the next sample will take, going by the last. */
int64_t p2p_estimate_sample_ns(const p2p_runner *runner, const p2p_job *job);
/* These take the first flow of a job. */
void p2p_size_job(const p2p_runner *runner, p2p_work *work);
bool p2p_job_overlapped(const p2p_work *work);

#endif
