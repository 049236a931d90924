/* The files of a run folder, and the columns of each. */
#ifndef P2P_STORE_SCHEMA_H
#define P2P_STORE_SCHEMA_H

#include "store/column.h"
#include "store/file.h"
#include "store/lines.h"

#define P2P_FORMAT_VERSION 1

/* In the order of reading: a file refers only to those before it. */
typedef enum p2p_csv_table_id {
    P2P_CSV_RUN,
    P2P_CSV_HOSTS,
    P2P_CSV_DEVICES,
    P2P_CSV_RESULTS,
    P2P_CSV_LINKS,
    P2P_CSV_NVLINKS,
    P2P_CSV_XIDS,
    P2P_CSV_PORTS,
    P2P_CSV_FINDINGS,
    P2P_CSV_CURVES,
    P2P_CSV_LATENCY,
    P2P_CSV_SAMPLES,
    P2P_CSV_SOAK,
    P2P_CSV_HEALTH,
    P2P_CSV_LIMITS,
    P2P_CSV_TESTS, /* for readers that lack the test table, such as the plots; never loaded */
    P2P_CSV_COUNT
} p2p_csv_table_id;

typedef struct p2p_csv_table {
    const char *name; /* of the file, without ".csv" */
    const p2p_column *columns;
    size_t column_count;
    p2p_line_source *each_line;
    size_t max_lines; /* that a reader accepts */
    bool always;      /* it is written even with no lines */
    /* It may be deleted from a run that passed without a warning. From any other run, nothing may
     * be lost: run.csv says how many lines each file has. */
    bool dispensable;
} p2p_csv_table;
extern const p2p_csv_table p2p_csv_tables[P2P_CSV_COUNT];

/* The keys of run.csv that are not facts. P2P_KEY_ROWS comes before a table's name. */
#define P2P_KEY_FORMAT "format"
#define P2P_KEY_SOURCE "source"
#define P2P_KEY_VERDICT "verdict"
#define P2P_KEY_SUMMARY "summary"
#define P2P_KEY_WARNINGS "warnings"
#define P2P_KEY_ROWS "rows_"

p2p_status p2p_csv_table_path(p2p_file_name *path, const char *dir, p2p_csv_table_id id);
size_t p2p_csv_table_line_count(const p2p_csv_table *table, const p2p_run *run);
/* Writes the header and every line. The caller checks the stream for errors. */
void p2p_csv_table_write(FILE *out, const p2p_csv_table *table, const p2p_run *run);

#endif
