/* A run's rows in groups, for the tables in which one figure stands for a group. */
#ifndef P2P_REPORT_RUN_ROWS_H
#define P2P_REPORT_RUN_ROWS_H

#include "model/row_groups.h"
#include "report/document.h"

/* Rows are keyed by test, series, direction, path and sweep step. For p2p_next_group(): */
#define P2P_GROUP_BY_SERIES 2
#define P2P_GROUP_BY_PATH 4
#define P2P_GROUP_BY_STEP 5

typedef struct p2p_run_rows {
    p2p_document *doc;
    const p2p_run *run;
    p2p_row_index index;
    p2p_row_group all;
} p2p_run_rows;

typedef struct p2p_group_extremes {
    const p2p_row *best, *worst; /* of the ok rows */
    double worst_median;         /* the worst of the ok rows' own medians; NAN if none has one */
    const p2p_row *most_severe;  /* the first with the worst JUnit result, and then status */
    size_t ok, of_status[P2P_ROW_TIMEOUT + 1];
    size_t pending; /* those of the skipped rows that were not reached */
} p2p_group_extremes;

/* Without memory it has no rows, and the document has failed. The caller frees `index`. */
p2p_run_rows p2p_run_rows_sort(p2p_document *doc, const p2p_run *run);
p2p_group_extremes p2p_find_extremes(const p2p_run *run, p2p_row_group group);
/* A failure shows only where the verdict agrees, so that the cases never contradict it. */
p2p_case_result p2p_row_case_result(const p2p_run *run, const p2p_row *row);

/* "gpu2->gpu5" */
const char *p2p_row_ends(p2p_document *doc, const p2p_run *run, const p2p_row *row);
/* Its status, but "pending" for a row that was not reached. */
const char *p2p_row_state(const p2p_row *row);
/* Its path, or "" if that is local or unknown. */
const char *p2p_row_path_name(const p2p_row *row);

#endif
