/* Runs of different machines or settings side by side, in the terms of a real job. Nothing is
 * judged. docs/contrast.md defines each line. */
#ifndef P2P_COMPARE_CONTRAST_H
#define P2P_COMPARE_CONTRAST_H

#include "model/record.h"

#define P2P_MAX_CONTRAST_RUNS 8

/* A transformer that is split over all of a run's GPUs by tensor parallelism. */
typedef struct p2p_workload {
    int hidden, layers, batch;
    int bytes; /* of one activation */
} p2p_workload;
extern const p2p_workload p2p_default_workload;
/* The size of each of its all-reduces. */
double p2p_workload_bytes(p2p_workload workload);

typedef struct p2p_contrast_line {
    const char *section, *unit;
    p2p_label measure;
    bool lower_is_better, per_token;
    double values[P2P_MAX_CONTRAST_RUNS];  /* by run; NAN where it was not measured */
    bool estimated[P2P_MAX_CONTRAST_RUNS]; /* from sizes that are far from the one asked for */
    bool partial[P2P_MAX_CONTRAST_RUNS];   /* of only the pairs that have peer access */
} p2p_contrast_line;

typedef struct p2p_contrast {
    p2p_run runs[P2P_MAX_CONTRAST_RUNS];
    p2p_phrase names[P2P_MAX_CONTRAST_RUNS]; /* each differs from the others */
    size_t run_count;
    p2p_workload workload;
    p2p_contrast_line *lines; /* those that some run has */
    size_t line_count;
} p2p_contrast;

/* Reads at most P2P_MAX_CONTRAST_RUNS folders. The caller frees the contrast, even after a failure.
 */
p2p_status p2p_contrast_load(const p2p_strings *dirs, p2p_workload workload,
                             p2p_contrast *contrast);
void p2p_contrast_free(p2p_contrast *contrast);
/* The most GPUs in a collective of this test within a node; 0 if the run has none. */
int p2p_collective_ranks(const p2p_run *run, const p2p_test *test);
/* Whether a row is a point of a curve of the collective over so many ranks. */
bool p2p_is_collective_point(const p2p_row *row, const p2p_test *test, int ranks);

#endif
