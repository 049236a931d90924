/* What the rules on a GPU's own health share. */
#ifndef P2P_VERDICT_GPU_FAULTS_H
#define P2P_VERDICT_GPU_FAULTS_H

#include "verdict/rule.h"

/* What a rule finds wrong with one GPU. */
typedef struct p2p_gpu_fault {
    p2p_severity severity;
    char evidence[sizeof((p2p_finding *)0)->evidence]; /* "" if nothing is wrong */
    const char *cause, *advice;                        /* NULL for the rule's own */
} p2p_gpu_fault;

/* Adds a clause to the evidence, and raises the fault's severity to this one. */
void p2p_note_fault(p2p_gpu_fault *fault, p2p_severity severity, const char *clause, ...)
    P2P_PRINTF(3, 4);

typedef struct p2p_gpu_check {
    void (*examine)(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault);
    p2p_routes slows; /* the routes whose slow results a failure explains */
    bool names_host;  /* the same fault on all of a host's GPUs is one finding about the host */
} p2p_gpu_check;

/* Examines each GPU that p2p_has_own_health(), and adds a finding for each that has a fault. */
void p2p_report_gpu_faults(const p2p_analysis *analysis, p2p_findings *findings,
                           const p2p_gpu_check *check);
/* Neither the user nor the scheduler left it out, and no earlier slot is the same GPU. */
bool p2p_has_own_health(const p2p_analysis *analysis, int slot);

/* How far a counter of p2p_health rose during the run; 0 if that is unknown. `seconds` is when a
 * soak's readings first showed it, or NAN. */
#define P2P_RISE_OF(analysis, slot, counter, seconds) \
    p2p_rise_at((analysis)->run, slot, offsetof(p2p_health, counter), seconds)
int64_t p2p_rise_at(const p2p_run *run, int slot, size_t offset, double *seconds);
/* How many periods of this length the measuring took; at least 1. */
double p2p_periods_measured(const p2p_run *run, double period_seconds);

/* The slot of the GPU at a link's far end, or P2P_UNKNOWN. */
int p2p_remote_slot(const p2p_machine *machine, int slot, const p2p_nvlink *link);
/* "link 3 to gpu5", "link 3 to the switch at 0000:f1:00.0" or "link 3". */
p2p_label p2p_nvlink_label(const p2p_machine *machine, int slot, const p2p_nvlink *link);

#endif
