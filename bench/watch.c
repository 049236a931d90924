#include "watch.h"

#include "commands.h"
#include "probe/os.h"
#include "store/folder.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    /* Eight GPUs without persistence mode can take a minute to start. */
    STARTUP_TIMEOUT_SECONDS = 180,
    INTERRUPTED_TIMEOUT_SECONDS = 3,
    EXIT_TIMEOUT_SECONDS = 20
};

static atomic_int stop_requested, exit_code;

static void request_stop(int number)
{
    stop_requested = number;
}

/* The progress bar and checkpoints follow the wall clock, even where GPU time is simulated. */
static double real_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void clear_bar(bench_watch *watch)
{
    if (watch->bar_shown)
        (void)fputs("\r\033[K", stderr);
    watch->bar_shown = false;
}

static void draw_bar(bench_watch *watch, const char *doing, double share)
{
    static const char full[] = "##############################";
    int width = (int)strlen(full);
    (void)fprintf(stderr, "\r\033[K[%-*.*s] %3.0f%% %s", width, (int)(share * width), full,
                  100 * share, doing);
    watch->bar_shown = true;
    watch->next_draw = real_seconds() + 0.1;
}

p2p_status bench_watch_checkpoint(bench_watch *watch)
{
    p2p_run *run = watch->run;
    double began = real_seconds();
    run->verdict = P2P_VERDICT_INCOMPLETE;
    P2P_TEXT(run->summary, "INCOMPLETE: the run has not finished.");
    p2p_status status = p2p_run_set_fact(run, P2P_FACT_COMPLETE, "no");
    if (status == P2P_OK && watch->dir)
        status = p2p_folder_save(run, watch->dir);
    /* Saving takes at most a thirtieth of the time, however large the run or slow the disk. */
    double now = real_seconds();
    watch->next_save = now + fmax(0.1, 30 * (now - began));
    return status;
}

void bench_watch_heartbeat(bench_watch *watch, int seconds)
{
    pthread_mutex_lock(&watch->lock);
    watch->silent_seconds = 0;
    watch->timeout_seconds = seconds;
    pthread_mutex_unlock(&watch->lock);
}

static p2p_status on_progress(void *context, const char *doing, double share)
{
    bench_watch *watch = context;
    int timeout = watch->timeout_seconds;
    if (doing && real_seconds() >= watch->next_save) {
        bench_watch_heartbeat(watch, STARTUP_TIMEOUT_SECONDS); /* a slow disk is no stuck driver */
        (void)bench_watch_checkpoint(watch); /* the last save says so if the disk is still full */
    }
    if (doing && real_seconds() >= watch->next_draw)
        draw_bar(watch, doing, share);
    bench_watch_heartbeat(watch, timeout);
    return P2P_OK;
}

/* It counts its own wake-ups and not the clock, so a suspended job is not taken for a stuck one.
 * It keeps the lock while it ends the process, which holds back a thread that returns too late. */
static void *run_watchdog(void *context)
{
    bench_watch *watch = context;
    pthread_mutex_lock(&watch->lock);
    while (watch->watching) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec++;
        if (pthread_cond_timedwait(&watch->wake, &watch->lock, &until) == 0)
            continue;
        if (++watch->silent_seconds > watch->timeout_seconds) {
            clear_bar(watch);
            watch->stuck(watch->context);
        }
        if (stop_requested && watch->silent_seconds > INTERRUPTED_TIMEOUT_SECONDS) {
            clear_bar(watch);
            bench_say("interrupted inside a long call; the run stays as it was last saved");
            _exit(BENCH_EXIT_INCOMPLETE);
        }
    }
    pthread_mutex_unlock(&watch->lock);
    return NULL;
}

p2p_status bench_watch_start(bench_watch *watch)
{
    struct sigaction action = {.sa_handler = request_stop, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    (void)signal(SIGXFSZ, SIG_IGN); /* a file size limit is then a full disk like any other */

    watch->observer = (p2p_observer){on_progress, watch, &stop_requested, p2p_os_now_ns()};
    watch->next_draw = isatty(STDERR_FILENO) ? 0 : INFINITY;
    watch->timeout_seconds = STARTUP_TIMEOUT_SECONDS;
    watch->watching = true;
    pthread_mutex_init(&watch->lock, NULL);
    pthread_cond_init(&watch->wake, NULL);
    int error = pthread_create(&watch->watchdog, NULL, run_watchdog, watch);
    if (error == 0)
        return P2P_OK;
    watch->watching = false;
    return p2p_fail(P2P_ERR_MEMORY, "starting the watchdog: %s", strerror(error));
}

void bench_watch_stop(bench_watch *watch)
{
    if (!watch->watching)
        return;
    pthread_mutex_lock(&watch->lock);
    watch->watching = false;
    pthread_cond_signal(&watch->wake);
    pthread_mutex_unlock(&watch->lock);
    pthread_join(watch->watchdog, NULL);
    clear_bar(watch);
}

static void exit_now(int number)
{
    (void)number;
    _exit(exit_code);
}

void bench_watch_exit(int code)
{
    exit_code = code;
    struct sigaction action = {.sa_handler = exit_now};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    alarm(EXIT_TIMEOUT_SECONDS);
}

static struct {
    bool command_is_running;
    void (*handler)(void *context);
    void *context;
} library_exit;

void bench_on_library_exit(void (*handler)(void *context), void *context)
{
    library_exit.handler = handler;
    library_exit.context = context;
}

static void catch_exit(int code, void *unused)
{
    (void)unused;
    if (!library_exit.command_is_running || code != BENCH_EXIT_FAULT)
        return;
    p2p_set_error("a library ended the process, as OpenMP does if it cannot start a thread; raise "
                  "the job's limits on processes and memory, or set OMP_THREAD_LIMIT=1");
    if (library_exit.handler)
        library_exit.handler(library_exit.context);
    bench_say("%s", p2p_last_error());
    _exit(BENCH_EXIT_INCOMPLETE);
}

int bench_run_command(const bench_options *options)
{
    library_exit.command_is_running = on_exit(catch_exit, NULL) == 0;
    int code = bench_flush(options->command(options));
    library_exit.command_is_running = false;
    return code;
}
