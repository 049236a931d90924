/* The steps of p2p_compare(), in order. */
#ifndef P2P_COMPARE_STEPS_H
#define P2P_COMPARE_STEPS_H

#include "compare/compare.h"
#include "compare/positions.h"
#include "verdict/rules/between_runs.h"

/* How well two runs' GPUs correspond. */
typedef enum p2p_gpu_mapping {
    P2P_MAPPED_BY_IDENTITY,  /* by PCI address or UUID */
    P2P_MAPPED_BY_ORDER,     /* another host, or a container that sees other GPUs */
    P2P_MAPPED_TO_OTHER_GPUS /* the job was given other GPUs of the host */
} p2p_gpu_mapping;

/* A run of the baseline, and which of the new run's hosts and GPUs each of its own is. */
typedef struct p2p_old_run {
    const p2p_run *run;
    int *hosts;
    int *gpus; /* by slot, as p2p_match numbers them */
    p2p_gpu_mapping mapping;
} p2p_old_run;

typedef struct p2p_old_runs {
    p2p_old_run *list;
    size_t count;
} p2p_old_runs;

/* What the baseline's runs say of one measurement. */
typedef struct p2p_history {
    double median;
    double deviation;          /* between the runs, as a share of the median */
    double sampling;           /* the typical sampling error of one run, likewise */
    double slowest;            /* the lowest 10th percentile of any run; NAN if none has one */
    double sample_median, p10; /* each the median over the runs */
    double spread;             /* see p2p_typical_spreads(); 0 for a latency */
    int runs;
    bool other_gpus; /* none of the runs had the new run's GPUs */
} p2p_history;

/* gpus.c. The caller frees old->hosts and old->gpus, even on failure. */
p2p_status p2p_match_gpus(p2p_old_run *old, const p2p_machine *machine);

/* matching.c */
p2p_status p2p_match_rows(p2p_comparison *comparison, const p2p_old_runs *olds);

/* history.c */
/* Of one row from each run of one machine, the oldest first: drops those in which a rate between
 * GPUs or within one had already regressed. They would lower the reference and widen the noise. */
void p2p_drop_regressed_runs(const p2p_comparison *comparison, p2p_row_index *rows);
/* Of one row from each run, in the order of the runs. */
p2p_history p2p_history_of(const p2p_row_index *rows);

/* noise.c */
/* How far a row's figure may be off by sampling alone, as a share of it. */
double p2p_sampling_error(const p2p_row *row);
/* It goes round a working set that the CPU's cache holds, away from the load on host memory. */
bool p2p_row_stays_in_cache(const p2p_row *row);
/* Sets the loss, the noise and the outcome of a match that has a figure on both sides. */
void p2p_judge_figures(const p2p_comparison *comparison, const p2p_history *history,
                       p2p_match *match);

/* controls.c. After that: takes back a loss that the new run's `controls` share. */
void p2p_allow_for_controls(const p2p_comparison *comparison, const p2p_row_index *controls,
                            const p2p_history *history, p2p_match *match);

/* busy_host.c. Once all matches are judged: takes back the losses that load on host memory
 * explains. */
void p2p_allow_for_busy_host(p2p_comparison *comparison);

/* findings.c */
p2p_status p2p_report_matches(p2p_comparison *comparison);
/* changes.c */
p2p_status p2p_find_changes(p2p_comparison *comparison, const p2p_old_run *old);
void p2p_add_changes_text(const p2p_comparison *comparison, char *text, size_t size);
/* paths.c */
p2p_status p2p_summarize_paths(p2p_comparison *comparison, const p2p_old_runs *olds);

#endif
