/* What the files that read a run folder share. */
#ifndef P2P_STORE_LOADER_H
#define P2P_STORE_LOADER_H

#include "store/schema.h"

/* A row's number in results.csv, and where it is in the run. */
typedef struct p2p_row_position {
    int number;
    size_t index;
} p2p_row_position;

typedef struct p2p_loader {
    p2p_run *run;
    const char *dir;
    p2p_csv_table_id current;                             /* the file being read */
    size_t expected[P2P_CSV_COUNT], found[P2P_CSV_COUNT]; /* lines, by run.csv and in fact */
    size_t warnings;                                      /* by run.csv */
    size_t superseded;                                    /* samples */
    bool with_samples, with_details;
    bool has_warnings, has_format, has_source, has_verdict;
    p2p_row_position
        *positions; /* one for each row; in the order of both once results.csv is read */
    size_t position_count;
    char damage[200]; /* the first sign that the run is not whole */
} p2p_loader;

#define P2P_NOTE_DAMAGE(l, ...)                 \
    do {                                        \
        if (!(l)->damage[0])                    \
            P2P_TEXT((l)->damage, __VA_ARGS__); \
    } while (0)

/* Each adds one line of a file to the run. */
typedef p2p_status p2p_line_loader(p2p_loader *l, void *line);
p2p_line_loader p2p_load_host, p2p_load_device, p2p_load_link, p2p_load_nvlink, p2p_load_xid,
    p2p_load_port;

/* Adds a GPU that a row names and devices.csv lacks: other code assumes that each has a slot. */
p2p_status p2p_load_ensure_gpu(p2p_loader *l, p2p_endpoint end);
/* P2P_UNKNOWN for a GPU whose line has gone from devices.csv. */
int p2p_load_slot_of(p2p_loader *l, p2p_endpoint end);

#endif
