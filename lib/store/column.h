/* A column ties a name in a file to a field of a struct, for the writer and the reader alike. */
#ifndef P2P_STORE_COLUMN_H
#define P2P_STORE_COLUMN_H

#include "model/record.h"
#include "store/csv.h"

/* The type of the field, and after the colon what an empty cell stands for. */
typedef enum p2p_column_type {
    P2P_COLUMN_TEXT,     /* a char array: "" */
    P2P_COLUMN_STRING,   /* a borrowed const char *: "" */
    P2P_COLUMN_INT,      /* int or int64_t: P2P_UNKNOWN */
    P2P_COLUMN_COUNT,    /* int: 0 */
    P2P_COLUMN_REAL,     /* float or double: NAN */
    P2P_COLUMN_FLAG,     /* int: P2P_UNKNOWN */
    P2P_COLUMN_BOOL,     /* bool: false */
    P2P_COLUMN_NAME,     /* an index into `names`: that of "", or P2P_UNKNOWN */
    P2P_COLUMN_TEST,     /* const p2p_test *: NULL */
    P2P_COLUMN_ENDPOINT, /* p2p_endpoint: P2P_END_NONE */
    P2P_COLUMN_HOST      /* the host of a p2p_endpoint; it comes after that endpoint's column */
} p2p_column_type;

typedef struct p2p_column {
    const char *name;
    size_t offset, size;
    const char *const *names;
    p2p_column_type type;
    bool required; /* in the header, and in every line */
} p2p_column;

/* The field of `line` as a cell, whose text may point into `line` or `scratch`. */
p2p_cell p2p_column_get(const p2p_column *column, const void *line, const p2p_machine *machine,
                        p2p_label *scratch);

/* Takes a line that has been read. Its error gets the file and line number put in front. */
typedef p2p_status p2p_line_handler(void *line, void *context);

typedef struct p2p_reader {
    const p2p_column *columns;
    size_t column_count;
    size_t max_lines;
    /* People type this file: it may hold comments and short lines, and a column that is not
     * known is a typo, not something from a later version. */
    bool typed;
    p2p_machine *machine; /* whose hosts the lines name; if it has none yet, they are added */
    void *line;           /* room for one */
    p2p_line_handler *take;
    void *context;
} p2p_reader;

p2p_status p2p_read_lines(const char *path, const p2p_reader *reader);

#endif
