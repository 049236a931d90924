/* A verdict as one sentence, fit for a Slurm drain reason. */
#ifndef P2P_VERDICT_SUMMARY_H
#define P2P_VERDICT_SUMMARY_H

#include "model/record.h"

/* The word that starts the sentence, by verdict. */
extern const char *const p2p_verdict_words[];

/* Sets the verdict and the summary from the run's findings, which must be sorted. */
void p2p_conclude(p2p_run *run);
/* The verdict of any sorted findings. Unless it is a pass, this writes the sentence into `summary`,
 * which must be as large as a run's. */
p2p_verdict p2p_conclude_findings(const p2p_finding *findings, size_t count, bool fail_on_warn,
                                  p2p_source source, char *summary);
bool p2p_run_fails_on_warn(const p2p_run *run);

/* Slurm and Kubernetes show no more than about this much of a reason, in bytes. */
#define P2P_MAX_SUMMARY 160
/* Shortens a sentence so that it fits with `ending` and a full stop, adds those, and blanks what a
 * shell would interpret. The buffer must hold more than P2P_MAX_SUMMARY bytes. */
void p2p_end_summary(char *summary, const char *ending);

/* " (simulated)" and the like; "" for measurements. */
const char *p2p_source_remark(p2p_source source);
/* "s", unless the count is 1. */
const char *p2p_plural(size_t count);

#endif
