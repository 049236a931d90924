/* A run against a baseline of one or several earlier runs. docs/comparing.md has the rules. */
#ifndef P2P_COMPARE_COMPARE_H
#define P2P_COMPARE_COMPARE_H

#include "compare/low_samples.h"
#include "model/row_groups.h"

typedef struct p2p_regression_check {
    double tolerance; /* the share that a figure may lose; NAN for the default */
    bool strict;      /* a loss within the noise fails too */
    bool subset;      /* what the new run was not asked to measure is not lost */
} p2p_regression_check;

typedef enum p2p_match_outcome {
    P2P_MATCH_LOST,
    P2P_MATCH_WORSE,
    P2P_MATCH_UNJUDGED, /* it should have been compared, and could not be */
    P2P_MATCH_NOISY,
    P2P_MATCH_BETTER,
    P2P_MATCH_SAME,
    P2P_MATCH_ADDED,
    P2P_MATCH_OMITTED, /* the new run was not meant to have it */
    P2P_MATCH_OUTCOME_COUNT
} p2p_match_outcome;

typedef struct p2p_outcome_traits {
    const char *name;
    int order;   /* in lists of matches; the most severe is 0 */
    bool judged; /* it says whether the measurement regressed */
    bool listed; /* in the tables for people */
} p2p_outcome_traits;
extern const p2p_outcome_traits p2p_match_outcomes[P2P_MATCH_OUTCOME_COUNT];

/* One measurement, as the baseline and the new run have it. */
typedef struct p2p_match {
    const p2p_row *old_row, *new_row; /* either may be NULL */
    const p2p_machine *old_machine;
    /* GPUs, as slots of the new run; past those come the GPUs that it lacks. P2P_UNKNOWN for an
     * end that is not a GPU. */
    int src, dst;
    double before, after;       /* `before` is the median of the baseline's runs */
    int runs;                   /* behind `before` */
    double loss;                /* as a share; below 0 for a gain, of rates and latencies alike */
    double noise;               /* the loss that chance alone could explain */
    double old_median, old_p10; /* of the baseline's samples */
    p2p_low_samples low; /* if significant, the match is worse for these and not for its headline */
    p2p_match_outcome outcome;
    const char *why; /* or NULL */
} p2p_match;

/* Something other than a figure that differs between the runs. */
typedef struct p2p_change {
    p2p_label what, before, after;
    char subject[200]; /* the first that it concerns; "" for the whole run */
    int count;         /* of the GPUs, links or hosts that it concerns */
} p2p_change;

/* One test on two kinds of path, or in two runs, each as its median. */
typedef struct p2p_path_ratio {
    const p2p_test *test;
    p2p_direction direction;
    p2p_path paths[2];
    double medians[2]; /* NAN if only sweeps were measured */
    int leader;        /* 0 or 1: which is ahead at the end of a size sweep; else P2P_UNKNOWN */
    int64_t overtakes; /* the size from which it stays ahead; P2P_UNKNOWN if it was never behind */
} p2p_path_ratio;

typedef struct p2p_path_ratios {
    p2p_path_ratio *list;
    size_t count;
} p2p_path_ratios;

/* It points into the runs, which must outlast it with their rows in place. */
typedef struct p2p_comparison {
    const p2p_run *old_run; /* the last of the baseline's runs that were used; NULL if none was */
    const p2p_run *new_run;
    size_t runs_used, runs_ignored;
    p2p_regression_check check;
    char incomparable[240]; /* why the runs differ too much for a regression check, or "" */

    p2p_match *matches; /* the most severe first */
    size_t match_count;
    size_t counts[P2P_MATCH_OUTCOME_COUNT];
    p2p_finding *findings; /* with the failures and warnings of the new run's own check */
    size_t finding_count;
    p2p_change *changes;
    size_t change_count;
    char unrecorded[300];    /* the columns that only one of the runs has, as "kernel, bios" */
    p2p_path_ratios by_path; /* old against new */
    p2p_path_ratios old_staged, new_staged; /* staged against direct copies, within each */

    p2p_verdict verdict;
    char summary[400];
} p2p_comparison;

typedef struct p2p_baseline {
    p2p_run *runs; /* the oldest first */
    size_t run_count;
    p2p_comparison latest; /* of p2p_baseline_apply() */
} p2p_baseline;

/* Reads one run or a folder of runs; from a folder it leaves out the run `except`, which may be
 * NULL. P2P_ERR_INPUT if one is unreadable or none holds a figure. On failure there is nothing to
 * free. Call it before claiming a new run's folder, which may lie among them. */
p2p_status p2p_baseline_load(const char *path, const char *except, p2p_baseline *baseline);
void p2p_baseline_free(p2p_baseline *baseline);
/* P2P_ERR_UNSUPPORTED if no run of the baseline may ever be compared with one from `source`. */
p2p_status p2p_baseline_admits(const p2p_baseline *baseline, p2p_source source);

/* The run must have been judged. Runs that cannot be compared are not an error: the verdict is
 * incomplete and says why. */
p2p_status p2p_compare(const p2p_baseline *baseline, const p2p_run *run, p2p_regression_check check,
                       p2p_comparison *comparison);
void p2p_comparison_free(p2p_comparison *comparison);
bool p2p_match_fails(const p2p_comparison *comparison, const p2p_match *match);
/* The loss of its headline, or of its low samples if it fails for those. */
double p2p_match_loss(const p2p_match *match);
/* The new row if there is one, and the machine that its endpoints belong to. */
const p2p_row *p2p_match_row(const p2p_comparison *comparison, const p2p_match *match,
                             const p2p_machine **machine);

/* "copy_push gpu2->gpu5", and what else identifies the row: "by gpu5", "at 4 KiB". */
p2p_phrase p2p_measurement_name(const p2p_machine *machine, const p2p_row *row);

/* Adds to a text what differs between two runs other than their figures. */
p2p_status p2p_describe_changes(const p2p_run *old_run, const p2p_run *new_run, char *text,
                                size_t size);
/* By path: how far the 10th percentile of a steady rate typically lies below its headline, as a
 * share. The few samples of one row say too little of that. `index` is empty, and has room for the
 * run's rows. */
#define P2P_PATH_SLOTS 16
void p2p_typical_spreads(const p2p_run *run, p2p_row_index *index, double spreads[P2P_PATH_SLOTS]);
/* The standard deviation from run to run that is usual for such a row, as a share of its figure. */
double p2p_usual_deviation(const p2p_run *run, const p2p_row *row);

/* Removes the findings of an earlier comparison from a run. */
void p2p_run_forget_baseline(p2p_run *run);
/* For `run --baseline`, just before each p2p_judge(): compares, and replaces the run's findings
 * whose kind starts with "baseline-". What the run was not asked to measure is not lost. */
p2p_status p2p_baseline_apply(p2p_baseline *baseline, p2p_run *run, double tolerance, bool strict);
/* After that p2p_judge(): adds `suspect` to the failed rows not yet measured again. */
void p2p_baseline_mark_suspects(const p2p_baseline *baseline, p2p_run *run);

#endif
