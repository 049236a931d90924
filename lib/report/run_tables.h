/* A run's figures and machine, arranged for people. */
#ifndef P2P_REPORT_RUN_TABLES_H
#define P2P_REPORT_RUN_TABLES_H

#include "report/document.h"

/* A matrix of more GPUs than this fits no terminal. */
#define P2P_MATRIX_MAX_GPUS 16

/* An empty table for p2p_put_finding(), whose `host` is NULL unless the table is `with_host`. */
p2p_table *p2p_add_findings_table(p2p_document *doc, bool with_host, unsigned formats);
void p2p_put_finding(p2p_table *table, const p2p_finding *finding, const char *host);
/* A paragraph for each of the sorted findings. */
p2p_table *p2p_add_findings(p2p_document *doc, const p2p_finding *findings, size_t count,
                            unsigned formats);
/* At most `most` lines for them: paragraphs for the first, and a line each for the rest. */
void p2p_add_findings_within(p2p_document *doc, const p2p_finding *findings, size_t count,
                             size_t most, unsigned formats);
/* All that a terminal shows by default, in at most 50 lines. */
void p2p_add_overview(p2p_document *doc, const p2p_run *run);
/* A line for each kind of link, with its lowest, typical and expected rate, and its latency. */
void p2p_add_link_summary(p2p_document *doc, const p2p_run *run, unsigned formats);
/* A sentence on whether P2P works, and between which GPUs. */
void p2p_add_peer_access(p2p_document *doc, const p2p_run *run, unsigned formats);
/* Each GPU's identity and links, and the NVLinks that are down or had errors. A machine too large
 * for a matrix, or any unless `all`, lists only the GPUs that a finding names. */
void p2p_add_gpus(p2p_document *doc, const p2p_run *run, bool all, unsigned formats);
void p2p_add_gpu_metrics(p2p_document *doc, const p2p_run *run);
void p2p_add_run_metrics(p2p_document *doc, const p2p_run *run);
/* The GPUs that were left out, and what to know about how the figures were taken. */
void p2p_add_remarks(p2p_document *doc, const p2p_run *run, unsigned formats);
/* The matrices of these tests alone, without their ranges; NULL is passed over. */
void p2p_add_matrices_of(p2p_document *doc, const p2p_run *run, const p2p_test *const *tests,
                         size_t count, unsigned formats);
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
/* What joins the GPUs in use directly, as "NVLink and PCIe"; "" if nothing is known to. */
p2p_label p2p_machine_paths(const p2p_machine *machine);
/* "NV12", "NVS18", "PIX" or "staged". */
p2p_label p2p_link_label(const p2p_link *link);
/* For a matrix. With several hosts a name would be too wide for a column, so GPUs go by number. */
const char *p2p_gpu_heading(p2p_document *doc, const p2p_machine *machine, int slot, bool of_line);
/* A note for each reason that GPUs are left out. */
void p2p_note_left_out(p2p_table *table, const p2p_machine *machine);
/* "node07: 8 x NVIDIA H100, driver 580.65" */
const char *p2p_machine_title(p2p_document *doc, const p2p_machine *machine);

#endif
