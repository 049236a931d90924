/* One value of a table, and numbers as text. Nothing here depends on the locale. */
#ifndef P2P_STORE_CELL_H
#define P2P_STORE_CELL_H

#include "model/units.h"

typedef enum p2p_cell_kind {
    P2P_CELL_EMPTY, /* not measured, or unknown */
    P2P_CELL_TEXT,
    P2P_CELL_INTEGER,
    P2P_CELL_REAL,
    P2P_CELL_FLAG /* `integer` is 1 or 0 */
} p2p_cell_kind;

typedef struct p2p_cell {
    p2p_cell_kind kind;
    union {
        const char *text;
        int64_t integer;
        double real;
    };
} p2p_cell;

/* Each gives an empty cell for what is unknown: NULL or "", a negative integer, NAN. */
p2p_cell p2p_text_cell(const char *text);
p2p_cell p2p_integer_cell(int64_t integer);
p2p_cell p2p_real_cell(double real);
p2p_cell p2p_flag_cell(int flag);
/* The cell as files hold it; a flag is "yes" or "no". The result may point into `scratch`. */
const char *p2p_cell_text(p2p_cell cell, p2p_label *scratch);

/* Nine significant digits, which give back any float exactly, without trailing zeros. */
p2p_label p2p_real_label(double real);
/* With this many decimals, at most 9. Both give "" for what is not finite. */
p2p_label p2p_fixed_label(double real, int decimals);
/* A measured figure as people see it: 2998, 371.2, 52.40, 0.013. */
p2p_label p2p_figure_label(double figure);

/* Reads a whole text such as "-1.5e3", "1,5", "1 234" or "1.234,5". `decimal_mark` settles the one
 * form that reads two ways, "1,234" or "1.234": it is '.' or ','; with 0, that form is refused. */
bool p2p_parse_number(const char *text, char decimal_mark, double *number);

#endif
