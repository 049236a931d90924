/* A run on disk: a folder of CSV files, as docs/formats.md describes. */
#ifndef P2P_STORE_FOLDER_H
#define P2P_STORE_FOLDER_H

#include "model/record.h"

/* Creates `dir` and its parents, and claims it for one run, atomically against other processes
 * on a shared file system. P2P_ERR_USAGE, with nothing changed, if it cannot be written or holds
 * a run or any file that a run would replace. Until the first save, the folder reads as an
 * unfinished run with this one's source, host and starting time. */
p2p_status p2p_folder_claim_for(const p2p_run *run, const char *dir);
/* Claims `parent`/<host>-<UTC time>, with a suffix if that is taken. The caller frees *dir. */
p2p_status p2p_folder_claim_new_for(const p2p_run *run, const char *parent, char **dir);
/* Gives up a claim under which nothing was saved, and removes the folder if that empties it. */
void p2p_folder_release(const char *dir);

/* Writes the whole run, as often as it has changed. Each file is replaced atomically and run.csv
 * comes last, so a kill or a full disk leaves a readable run with its earlier verdict. */
p2p_status p2p_folder_save(const p2p_run *run, const char *dir);

/* Reads a run folder. Messages name the file, the line and the cause. On failure there is
 * nothing to free. A run that has lost rows loads with what is left, but as one that did not
 * complete: P2P_FACT_STOPPED says what is missing. */
p2p_status p2p_folder_load(const char *dir, p2p_run *run);
/* The same, several times faster, without samples.csv. A soak's samples are still read. */
p2p_status p2p_folder_load_without_samples(const char *dir, p2p_run *run);
/* Faster again: of a run that passed without a warning, it also leaves out the latency
 * distributions and the single NVLinks. */
p2p_status p2p_folder_load_results(const char *dir, p2p_run *run);
/* Adds the runs at `path` to a list: itself if it is one, else those in it, which
 * leaves the list sorted. P2P_ERR_INPUT if there is none. The caller frees the list, even after a
 * failure. */
p2p_status p2p_folder_list(const char *path, p2p_strings *dirs);

/* Appends the limits of a user's CSV file to the run, which is then saved with them. */
p2p_status p2p_limits_load(const char *path, p2p_run *run);

#endif
