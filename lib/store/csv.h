/* RFC 4180, written strictly and read as spreadsheets and people leave it. */
#ifndef P2P_STORE_CSV_H
#define P2P_STORE_CSV_H

#include "store/cell.h"

#include <stdio.h>

#define P2P_CSV_MAX_BYTES (512 * P2P_MIB)
#define P2P_CSV_MAX_LINE (64 * P2P_KIB)
#define P2P_CSV_MAX_CELLS 256

/* Writes a cell and the comma, or after the `last` the line end. Text that a spreadsheet would
 * take for a formula gets an apostrophe in front, which the reader takes off again. */
void p2p_csv_write(FILE *out, p2p_cell cell, bool last);

typedef struct p2p_csv {
    const char *path;
    char *text, *next;
    size_t next_line;
    char separator;
    char decimal_mark; /* as p2p_parse_number() wants it */
    bool comments;     /* the caller may set this to skip lines that start with # */

    /* The current record. Its cells last until the file is closed. */
    size_t line;
    const char *cells[P2P_CSV_MAX_CELLS];
    size_t cell_count; /* 0 at the end of the file */
    bool unterminated; /* no line end follows it */
} p2p_csv;

/* Whether a header cell names a column that the caller knows. */
typedef bool p2p_csv_knows(const char *cell, const void *context);

/* Reads a file, finds its header and separator, and makes the header the current record. It
 * borrows `path`. Close it even if this fails. */
p2p_status p2p_csv_open(p2p_csv *csv, const char *path, p2p_csv_knows *knows, const void *context);
/* Moves to the next record that has anything in it. */
p2p_status p2p_csv_next(p2p_csv *csv);
void p2p_csv_close(p2p_csv *csv);
/* Puts the file and the current line in front of the latest error. */
void p2p_csv_locate_error(const p2p_csv *csv);

#endif
