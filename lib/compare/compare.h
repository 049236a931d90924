/* A run against a baseline of one or several earlier runs. docs/comparing.md has the rules. */
#ifndef P2P_COMPARE_COMPARE_H
#define P2P_COMPARE_COMPARE_H

#include "model/record.h"

#define P2P_DEFAULT_TOLERANCE 0.02

typedef struct p2p_regression_check {
    double tolerance; /* the share that a figure may lose; NAN for the default */
    bool strict;      /* cells too noisy to call fail */
    bool subset;      /* what the new run was not asked to measure is not lost */
} p2p_regression_check;

/* The gravest first. */
typedef enum p2p_call {
    P2P_CALL_LOST,
    P2P_CALL_WORSE,
    P2P_CALL_UNJUDGED, /* it should have been compared, and could not be */
    P2P_CALL_NOISY,
    P2P_CALL_BETTER,
    P2P_CALL_SAME,
    P2P_CALL_ADDED,
    P2P_CALL_OMITTED, /* the new run was not meant to have it */
    P2P_CALL_COUNT
} p2p_call;
extern const char *const p2p_call_names[];

/* One cell: the rows of the baseline and of the new run that mean the same. */
typedef struct p2p_match {
    const p2p_row *old_row, *new_row; /* either may be NULL */
    const p2p_machine *old_machine;
    /* GPUs, as slots of the new run; past those come the GPUs that it lacks. P2P_UNKNOWN for an
     * end that is not a GPU. */
    int src, dst;
    double before, after; /* `before` is the median of the baseline's runs */
    int runs;             /* behind `before` */
    double loss;          /* as a share; below 0 for a gain, of rates and latencies alike */
    double noise;         /* the loss that chance alone could explain */
    p2p_call call;
    const char *why; /* or NULL */
} p2p_match;

/* Something other than a figure that differs between the runs. */
typedef struct p2p_change {
    p2p_label what, before, after;
    char subject[200]; /* the first that it concerns; "" for the whole run */
    int count;         /* of the GPUs, links or hosts that it concerns */
} p2p_change;

/* Two classes of figures side by side, each as its median. */
typedef struct p2p_contrast {
    const p2p_test *test;
    p2p_leg leg;
    p2p_path paths[2];
    double medians[2]; /* NAN if only sweeps were measured */
    int leader;        /* 0 or 1: which is ahead at the end of a size sweep; else P2P_UNKNOWN */
    int64_t overtakes; /* the size from which it stays ahead; P2P_UNKNOWN if it was never behind */
} p2p_contrast;

typedef struct p2p_contrasts {
    p2p_contrast *list;
    size_t count;
} p2p_contrasts;

/* It points into the runs, which must outlast it with their rows in place. */
typedef struct p2p_comparison {
    const p2p_run *old_run; /* the last of the baseline's runs that were used; NULL if none was */
    const p2p_run *new_run;
    size_t runs_used, runs_ignored;
    p2p_regression_check gate;
    char not_gated[240]; /* why the runs are too unlike for a gate, or "" */

    p2p_match *matches; /* the gravest first */
    size_t match_count;
    size_t calls[P2P_CALL_COUNT];
    p2p_finding *findings;
    size_t finding_count;
    p2p_change *changes;
    size_t change_count;
    p2p_contrasts by_path;                /* old against new */
    p2p_contrasts old_staged, new_staged; /* staged against direct copies, within each */

    p2p_verdict verdict;
    char summary[400];
} p2p_comparison;

typedef struct p2p_baseline {
    p2p_run *runs;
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

/* Runs that cannot be compared are not an error: the verdict is incomplete and says why. */
p2p_status p2p_compare(const p2p_baseline *baseline, const p2p_run *run, p2p_regression_check gate,
                       p2p_comparison *comparison);
void p2p_comparison_free(p2p_comparison *comparison);
bool p2p_match_fails(const p2p_comparison *comparison, const p2p_match *match);
/* The new row if there is one, and the machine that its endpoints belong to. */
const p2p_row *p2p_match_row(const p2p_comparison *comparison, const p2p_match *match,
                             const p2p_machine **machine);

/* "copy_push gpu2->gpu5", and whatever else tells the row from its like: "by gpu5", "at 4 KiB". */
p2p_phrase p2p_cell_name(const p2p_machine *machine, const p2p_row *row);

/* For `run --baseline`, just before each p2p_judge(): compares, and replaces the run's findings
 * whose kind starts with "baseline-". What the run was not asked to measure is not lost. */
p2p_status p2p_baseline_apply(p2p_baseline *baseline, p2p_run *run, double tolerance, bool strict);
/* After that p2p_judge(): adds `suspect` to the failed rows not yet measured again. */
void p2p_baseline_mark_suspects(const p2p_baseline *baseline, p2p_run *run);

#endif
