/* One host's runs through time. Add the runs in any order to a zeroed trend, and then judge it.
 * docs/trend.md has the rules. */
#ifndef P2P_TREND_TREND_H
#define P2P_TREND_TREND_H

#include "compare/times.h"
#include "model/row_groups.h"

/* One measurement, which may have a value in each run. */
typedef struct p2p_trend_series {
    p2p_row_key key;
    p2p_row example; /* its first row, without samples */
    int src, dst;    /* GPUs in PCI order; P2P_UNKNOWN for an end that is not a GPU */
    size_t gpus_installed;
    p2p_distance distance;
    double usual_deviation;
    double
        rough_deviation; /* the same in the `rough_runs` that took only one or two samples of it */
    size_t rough_runs;
    size_t number; /* in the trend's list */
} p2p_trend_series;

typedef struct p2p_trend_value {
    float value, p10;
} p2p_trend_value;

typedef struct p2p_trend_run {
    p2p_run_time time;                /* its `dir` is borrowed from the caller */
    p2p_label label, host, first_gpu; /* that GPU's UUID */
    p2p_phrase origin;                /* its source, tool and GPU model */
    p2p_verdict verdict;
    p2p_trend_value *values; /* by series; NAN, or past the end, where it has none */
    size_t value_count;
} p2p_trend_run;

/* A step or a drift of one component, however many measurements show it. */
typedef struct p2p_trend_event {
    bool drift;
    bool loss, lasting;
    bool
        unconfirmed; /* only the newest run shows it, or the runs stopped taking that measurement */
    size_t first_run, last_run;
    const p2p_trend_series *series; /* the clearest */
    double ratio;                   /* of its value afterwards to that before */
    size_t series_count;
    p2p_finding finding; /* it is among the trend's findings if the event is lasting */
    char changes[300]; /* the labels of the runs around its start, and what differs between them */
} p2p_trend_event;

typedef struct p2p_trend {
    p2p_trend_series **series;
    size_t series_count;
    void *series_tree;
    p2p_trend_run *runs; /* once judged, the oldest first */
    size_t run_count, runs_left_out;

    const p2p_run *newest;
    int slots[P2P_MAX_GPUS]; /* of the newest run's GPUs, in PCI order */
    double tolerance;
    p2p_trend_event *events; /* in order of time */
    size_t event_count;
    p2p_finding *findings; /* with the failures and warnings of the newest run's own check */
    size_t finding_count;
    p2p_verdict verdict;
    char summary[400];
} p2p_trend;

p2p_status p2p_trend_add_run(p2p_trend *trend, const p2p_run *run, const char *dir);
/* Sorts the runs, and leaves out those of another source, tool or GPU model than the newest.
 * P2P_ERR_USAGE if they are from several hosts. */
p2p_status p2p_trend_order(p2p_trend *trend);
/* After that. `newest` is the last run, judged; it must outlast the trend. `tolerance` may be NAN.
 */
p2p_status p2p_trend_judge(p2p_trend *trend, const p2p_run *newest, double tolerance);
void p2p_trend_free(p2p_trend *trend);

/* All NAN if the run has none. */
p2p_trend_value p2p_trend_value_at(const p2p_trend *trend, size_t run,
                                   const p2p_trend_series *series);
/* Whether more runs have lacked it since its last value than ever did between two values. */
bool p2p_trend_was_dropped(const p2p_trend *trend, const p2p_trend_series *series);
/* "gpu2->gpu5", in the newest run's names; "" if that has other GPUs. */
p2p_phrase p2p_trend_link_name(const p2p_trend *trend, const p2p_trend_series *series);

#endif
