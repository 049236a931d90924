/* The subcommands. Each returns the process's exit code. */
#ifndef P2P_BENCH_COMMANDS_H
#define P2P_BENCH_COMMANDS_H

#include "options.h"

enum {
    BENCH_EXIT_PASS = 0,
    BENCH_EXIT_FAULT = 1,
    BENCH_EXIT_USAGE = 2,
    BENCH_EXIT_INCOMPLETE = 3,
    BENCH_EXIT_CORRUPT = 4
};

int bench_run(const bench_options *options);
int bench_list(const bench_options *options);
int bench_topo(const bench_options *options);
int bench_check(const bench_options *options);
int bench_compare(const bench_options *options);
int bench_contrast(const bench_options *options);
int bench_trend(const bench_options *options);
int bench_import(const bench_options *options);

/* Prints "p2pbench: ..." as one line of standard error. */
void bench_say(const char *format, ...) P2P_PRINTF(1, 2);
/* Says p2p_last_error() and returns the exit code for `status`. */
int bench_fail(p2p_status status);
int bench_exit_code(p2p_verdict verdict);
/* Prints a judged run as --format, --verbose and --quiet ask. */
p2p_status bench_write_run(const bench_options *options, const p2p_run *run);
/* Prints one line on standard output. */
p2p_status bench_write_line(const char *line);
/* The exit code for a verdict whose output ended with the status `written`: a pass that could not
 * be written is none, and a fault stays a fault. Says a summary that the terminal would not show.
 */
int bench_conclude(const bench_options *options, p2p_verdict verdict, const char *summary,
                   p2p_status written);
/* Returns `code`, but not a pass if standard output could not be written. */
int bench_flush(int code);

#endif
