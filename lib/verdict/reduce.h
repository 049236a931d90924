/* Reduces many bad cells of the GPU matrix to the few parts that account for them. */
#ifndef P2P_VERDICT_REDUCE_H
#define P2P_VERDICT_REDUCE_H

#include "verdict/inquiry.h"

typedef struct p2p_grid_cell {
    bool tested, taken;
    int faults;
    double weight;               /* of all its faults */
    double gravest;              /* the weight of the one below */
    const p2p_row_view *example; /* may be NULL */
} p2p_grid_cell;

/* A cell for each direction. The diagonal holds what concerns one GPU alone. */
typedef struct p2p_grid {
    p2p_inquiry *inquiry;
    p2p_grid_cell *cells;
    bool any_fault;
} p2p_grid;

typedef struct p2p_old_cause {
    p2p_component part;
    int cells, tested; /* the bad cells that it accounts for, and all that it could have spoiled */
    int faults;
    p2p_component worst;         /* the cell of its gravest fault */
    const p2p_row_view *example; /* that fault */
    double gravest;
} p2p_old_cause;

typedef void p2p_cause_handler(p2p_inquiry *inquiry, const p2p_old_cause *cause,
                               const void *context);

/* False, with the inquiry's status set, if there is no memory. */
bool p2p_grid_open(p2p_grid *grid, p2p_inquiry *inquiry);
/* Notes one observation; a weight above zero is a fault. */
void p2p_grid_note(p2p_grid *grid, int from, int to, double weight, const p2p_row_view *example);
/* The same for a row. One that names no GPU is passed over. */
void p2p_grid_note_row(p2p_grid *grid, const p2p_row_view *view, double weight);
/* Hands over each cause, wider ones first, and closes the grid. */
void p2p_grid_reduce(p2p_grid *grid, p2p_cause_handler *handle, const void *context);

/* Adds how far the cause reaches to a finding's evidence, if it is more than one cell. */
void p2p_add_extent(p2p_finding *finding, const p2p_old_cause *cause);

#endif
