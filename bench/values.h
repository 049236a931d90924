/* The parser of each option's value. A failure says what is wrong, without the option's name. */
#ifndef P2P_BENCH_VALUES_H
#define P2P_BENCH_VALUES_H

#include "options.h"

/* `field` is the member of bench_options that the option sets. */
typedef p2p_status bench_parser(const char *text, void *field);

bench_parser bench_parse_flag, bench_parse_text, bench_parse_count, bench_parse_size,
    bench_parse_duration, bench_parse_percentage, bench_parse_profile, bench_parse_filter,
    bench_parse_format, bench_parse_numa, bench_parse_tests, bench_parse_scopes,
    bench_parse_nvlinks, bench_parse_fail_on, bench_parse_label, bench_parse_workload;
/* These set several members of a p2p_settings. */
bench_parser bench_parse_sweep, bench_parse_transfers;

#endif
