/* What watches over a measurement: signals, the progress bar, checkpoints and the watchdog. */
#ifndef P2P_BENCH_WATCH_H
#define P2P_BENCH_WATCH_H

#include "options.h"
#include "run/runner.h"

#include <pthread.h>

typedef struct bench_watch {
    p2p_run *run;
    const char *dir; /* where checkpoints go; NULL for none */
    /* Called from another thread once the measuring one has given no heartbeat for too long.
     * It must end the process. */
    void (*stuck)(void *context);
    void *context;

    p2p_observer observer; /* for the runner */

    /* The rest is private. */
    pthread_t watchdog;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    int silent_seconds, timeout_seconds;
    bool watching, bar_shown;
    double next_save, next_draw;
} bench_watch;

/* The caller has set the first four members. */
p2p_status bench_watch_start(bench_watch *watch);
/* Tells the watchdog that all is well, and how long it may be until the next call. */
void bench_watch_heartbeat(bench_watch *watch, int seconds);
/* Saves the run as one that has not finished. */
p2p_status bench_watch_checkpoint(bench_watch *watch);
/* Also clears the progress bar. It does nothing if the watch has not been started. */
void bench_watch_stop(bench_watch *watch);
/* Once the results are out: if cleaning up gets stuck, the process still ends with this code. */
void bench_watch_exit(int code);

/* Runs the command that the options name, and returns its exit code. A library may end the process
 * meanwhile with exit(1), as libgomp does if it cannot start a thread. That code would condemn the
 * node, so the process then says what happened and ends as incomplete. */
int bench_run_command(const bench_options *options);
/* Lets `handler` save the run and end the process in that case; NULL takes it away. */
void bench_on_library_exit(void (*handler)(void *context), void *context);

#endif
