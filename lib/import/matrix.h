/* Reading the matrices that most tools print. */
#ifndef P2P_IMPORT_MATRIX_H
#define P2P_IMPORT_MATRIX_H

#include "import/parsed.h"

/* Closes the open matrix and opens another. */
p2p_status p2p_matrix_open(p2p_reader *reader, const char *name, int kind, int line);
p2p_status p2p_matrix_close(p2p_parsed *parsed);
p2p_status p2p_matrix_set_columns(p2p_matrix *matrix, size_t columns);
/* Makes room for a later row than any so far; returns its cells, or NULL with the error set. */
double *p2p_matrix_add_row(p2p_matrix *matrix, int row);
double p2p_matrix_cell(const p2p_matrix *matrix, int row, int column);
/* Takes a line that is no heading: the header or a row of the open matrix, or neither. */
p2p_status p2p_matrix_read_line(p2p_parsed *parsed, const p2p_lines *lines);

#endif
