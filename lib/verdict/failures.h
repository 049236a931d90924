/* What the rules on failed rows and on unfinished runs share. */
#ifndef P2P_VERDICT_FAILURES_H
#define P2P_VERDICT_FAILURES_H

#include "verdict/rule.h"

/* Adds a finding for each component that accounts for rows with this status. */
void p2p_report_failed_rows(const p2p_analysis *analysis, p2p_findings *findings,
                            p2p_row_status status);
/* It failed together with other rows, and only one of them need be at fault. */
bool p2p_failed_with_others(const p2p_row *row);
/* Adds one finding that counts the rows which `is_gap` accepts, and returns their number. */
size_t p2p_report_gaps(const p2p_analysis *analysis, p2p_findings *findings, const char *what,
                       bool (*is_gap)(const p2p_analysis *, const p2p_graded_row *));
/* Adds one finding for the rows between hosts, of one NVLink clique or of two, that were skipped
 * because peer access is not available. */
void p2p_report_skipped_between_hosts(const p2p_analysis *analysis, p2p_findings *findings,
                                      bool within_clique);

/* The row is a multicast that failed in any way but by wrong data. */
bool p2p_is_multicast_failure(const p2p_row *row);
/* A multicast ended the run, and only other multicasts were left to measure. */
bool p2p_stopped_by_multicast(const p2p_run *run);
/* CUDA's uncorrectable ECC and NVLink errors. */
bool p2p_is_hardware_error(int cuda_error);
/* The host has no working driver, although --expect-gpus says that it has GPUs. */
bool p2p_lacks_driver(const p2p_run *run, size_t host);

bool p2p_gpu_has_rows(const p2p_analysis *analysis, int slot);
/* That breaks whichever transfers are running, on any GPU. */
bool p2p_lost_a_gpu_midway(const p2p_analysis *analysis);
/* With this value of P2P_FACT_START_ERROR; with NULL, any. */
bool p2p_start_failed_with(const p2p_run *run, const char *error);
const char *p2p_why_stopped(const p2p_run *run, const char *otherwise);

#endif
