/* Finding and reading many saved runs. */
#ifndef P2P_BENCH_SAVED_RUNS_H
#define P2P_BENCH_SAVED_RUNS_H

#include "options.h"

/* The run folders that the operands name or hold, each once. */
p2p_status bench_find_runs(const bench_options *options, p2p_strings *list);

/* Fills in an initialised run, which is freed for it. Several threads call it at once. */
typedef p2p_status bench_run_loader(const void *context, const char *dir, p2p_run *run);
/* Gets a run that was loaded, or else NULL and why. */
typedef p2p_status bench_run_user(void *context, const char *dir, const p2p_run *run,
                                  const char *error);
/* Loads the runs on several threads, and hands them to `use` one at a time, in the list's order. */
p2p_status bench_each_run(const p2p_strings *dirs, bench_run_loader *load, bench_run_user *use,
                          void *context);

#endif
