/* The command line, parsed. */
#ifndef P2P_BENCH_OPTIONS_H
#define P2P_BENCH_OPTIONS_H

#include "compare/contrast.h"
#include "plan/settings.h"
#include "report/format.h"

#define BENCH_MAX_OPTIONS 48

typedef struct bench_options {
    int (*command)(const struct bench_options *options);
    char **operands;
    int operand_count;

    p2p_format format;
    bool verbose, quiet;
    const char *out, *out_parent;
    const char *label;
    p2p_selection selection;
    p2p_settings settings;

    int expect_gpus;              /* 0 if not given */
    int expect_nvlinks;           /* of each GPU; P2P_UNKNOWN if not given */
    const char *fail_on;          /* "warn", "fail" or NULL */
    const char *limits;           /* a CSV file */
    const char *expect_hosts;     /* a Slurm host list, or a file of them */
    bool bad_hosts, retest_hosts; /* print only that host list */
    bool latest;
    p2p_workload workload;
    const char *switches; /* Slurm's topology.conf */

    const char *baseline;
    double tolerance; /* a share, as 0.03; NAN if not given */
    bool strict;

    const char *given[BENCH_MAX_OPTIONS]; /* each option's text, as it was typed */

    const char *topo; /* a file with the output of `nvidia-smi topo -m` */
} bench_options;

/* Exits after --help and --version, and with one line and code 2 on bad usage. */
void bench_parse_options(int argc, char **argv, bench_options *options);
/* Records every setting of a measurement as a fact of its run. */
p2p_status bench_record_options(const bench_options *options, p2p_run *run);
/* Records only those that the verdict reads, and the label, over any that the run has. */
p2p_status bench_record_expectations(const bench_options *options, p2p_run *run);

#endif
