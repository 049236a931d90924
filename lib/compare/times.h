/* The order of saved runs in time. */
#ifndef P2P_COMPARE_TIMES_H
#define P2P_COMPARE_TIMES_H

#include "model/record.h"

typedef struct p2p_run_time {
    double started;  /* Unix time */
    const char *dir; /* borrowed; it orders runs of the same second */
    bool guessed;    /* from when the folder last changed */
} p2p_run_time;

/* By the run's own record; else by the time in the folder's name, or when the folder last changed.
 * `run` is NULL if it cannot be read. */
p2p_run_time p2p_time_of_run(const p2p_run *run, const char *dir);
/* Below 0 if `a` is the earlier. */
int p2p_run_time_compare(p2p_run_time a, p2p_run_time b);
/* "2027-01-02T03:04:05Z" */
p2p_label p2p_run_time_label(p2p_run_time time);
/* A run's folder is named <host>-<UTC time>, unless the user chose a name. This is the part before
 * the time, or the whole name. */
p2p_phrase p2p_folder_host(const char *dir);
/* The last part of a folder's path. */
p2p_phrase p2p_folder_name(const char *dir);

#endif
