/* A run's rows in groups of like ones, for the tables in which one figure stands for a group. */
#ifndef P2P_REPORT_RUN_GROUPS_H
#define P2P_REPORT_RUN_GROUPS_H

#include "report/run_tables.h"

/* Rows are sorted by these keys, so that a group is a stretch that shares the first few. */
enum {
    P2P_BY_TEST,
    P2P_BY_SERIES,
    P2P_BY_LEG,
    P2P_BY_PATH,
    P2P_BY_STEP, /* the size or the SMs of a sweep's point */
    P2P_KEY_COUNT
};

typedef struct p2p_member {
    int64_t keys[P2P_KEY_COUNT];
    const p2p_row *row;
} p2p_member;

typedef struct p2p_stretch {
    const p2p_member *first, *end;
} p2p_stretch;

typedef struct p2p_digest {
    p2p_document *doc;
    const p2p_run *run;
    p2p_member *members;
    p2p_stretch all;
    double *scratch; /* room for a figure of each row, or of each curve */
} p2p_digest;

typedef struct p2p_spread {
    const p2p_row *best, *worst; /* of the ok rows */
    const p2p_row *gravest;      /* the first with the gravest outcome, and then status */
    size_t ok, of_status[P2P_ROW_TIMEOUT + 1];
    size_t pending; /* those of the skipped rows that were not reached */
} p2p_spread;

/* Without memory it has no rows, and the document has failed. */
p2p_digest p2p_digest_open(p2p_document *doc, const p2p_run *run);
void p2p_digest_close(p2p_digest *d);
/* Moves *part, zeroed at first, to the next stretch of `whole` that agrees up to `last_key`. */
bool p2p_next_stretch(p2p_stretch whole, int last_key, p2p_stretch *part);
/* Over the ok rows, of the double at `offset` in each. */
double p2p_stretch_median(const p2p_digest *d, p2p_stretch g, size_t offset);
/* A failure shows only where the verdict agrees, so that the cases never contradict it. */
p2p_case_result p2p_row_case_result(const p2p_run *run, const p2p_row *row);
p2p_spread p2p_stretch_spread(const p2p_run *run, p2p_stretch g);

#endif
