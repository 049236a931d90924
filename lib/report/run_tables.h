/* A run's figures and machine, arranged for people. */
#ifndef P2P_REPORT_RUN_TABLES_H
#define P2P_REPORT_RUN_TABLES_H

#include "report/document.h"

/* A matrix of more GPUs than this fits no terminal. */
#define P2P_MATRIX_MAX_GPUS 16

/* A paragraph for each finding. */
void p2p_add_findings(p2p_document *doc, const p2p_finding *findings, size_t count,
                      unsigned formats);
/* A matrix for each test, or on one GPU a single table. Sweeps are left to p2p_add_sweeps(). */
void p2p_add_matrices(p2p_document *doc, const p2p_run *run, unsigned formats);
/* A line for each test, direction and path, with the range of its figures. JUnit's has the sweeps
 * too. */
void p2p_add_summary(p2p_document *doc, const p2p_run *run, unsigned formats);
/* A table for each sweep, with its knees. */
void p2p_add_sweeps(p2p_document *doc, const p2p_run *run, unsigned formats);

/* How each GPU reaches each other, and how many pairs there are of each kind. A large machine has
 * no matrix; nor, if `brief`, has one whose links are all alike. */
void p2p_add_links(p2p_document *doc, const p2p_machine *machine, bool brief, unsigned formats);
/* For a matrix. With several hosts a name would be too wide for a column, so GPUs go by number. */
const char *p2p_gpu_heading(p2p_document *doc, const p2p_machine *machine, int slot, bool of_line);
/* A note for each reason that GPUs are left out. */
void p2p_note_left_out(p2p_table *table, const p2p_machine *machine);
/* "node07: 8 x NVIDIA H100, driver 580.65" */
const char *p2p_machine_title(p2p_document *doc, const p2p_machine *machine);

#endif
