/* p2pbench check: judges saved runs again, and several of them as a fleet. It changes no run. */
#include "commands.h"

#include "report/fleet.h"
#include "store/folder.h"
#include "verdict/judge.h"
#include "verdict/summary.h"

#include <string.h>
#include <sys/stat.h>

/* Among several operands a file or a saved fleet is passed over, since a shell's * finds those
 * too. Any other folder without a run is one node's trouble, and stays in the list to be named as
 * unreadable. */
static p2p_status find_runs(const bench_options *options, p2p_strings *list)
{
    for (int i = 0; i < options->operand_count; i++) {
        const char *path = options->operands[i];
        p2p_status status = p2p_folder_list(path, list);
        struct stat info;
        if (status != P2P_ERR_INPUT || options->operand_count == 1 || stat(path, &info) != 0)
            P2P_TRY(status);
        else if (S_ISDIR(info.st_mode) && !p2p_fleet_is_saved_in(path))
            P2P_TRY(p2p_strings_take(list, strdup(path)));
        else
            bench_say("passed over %s", p2p_last_error());
    }
    if (list->count == 0)
        return p2p_fail(P2P_ERR_INPUT, "none of these is a run");
    p2p_strings_sort(list, NULL); /* a run that is named twice counts once */
    return P2P_OK;
}

/* The command line's limits take the place of those that were saved with the run. */
static p2p_status apply_options(const bench_options *options, const p2p_run *site, p2p_run *run)
{
    P2P_TRY(bench_record_expectations(options, run));
    if (options->limits)
        run->limit_count = 0;
    for (size_t i = 0; i < site->limit_count; i++) {
        if (!P2P_APPEND(run->limits, run->limit_count))
            return P2P_ERR_MEMORY;
        run->limits[i] = site->limits[i];
    }
    return P2P_OK;
}

static int check_one(const bench_options *options, const p2p_run *site, const char *dir)
{
    p2p_run run;
    p2p_status status = p2p_folder_load(dir, &run);
    if (status != P2P_OK)
        return bench_fail(status);
    status = apply_options(options, site, &run);
    if (status == P2P_OK)
        status = p2p_judge(&run);
    int code = status == P2P_OK ? bench_conclude(options, run.verdict, run.summary,
                                                 bench_write_run(options, &run))
                                : bench_fail(status);
    p2p_run_free(&run);
    return code;
}

static p2p_status judge_and_add(p2p_fleet *fleet, p2p_run *run, const char *dir)
{
    bool fail_on_warn = p2p_run_fails_on_warn(run);
    P2P_TRY(p2p_run_set_fact(run, P2P_FACT_FAIL_ON, "fail"));
    P2P_TRY(p2p_judge(run));
    return p2p_fleet_add_run(fleet, run, dir, fail_on_warn);
}

static p2p_status add_to_fleet(const bench_options *options, const p2p_run *site, const char *dir,
                               p2p_fleet *fleet)
{
    p2p_run run;
    p2p_status status = p2p_folder_load(dir, &run);
    if (status != P2P_OK)
        return status == P2P_ERR_MEMORY ? status
                                        : p2p_fleet_add_unreadable(fleet, dir, p2p_last_error());
    status = apply_options(options, site, &run);
    if (status == P2P_OK)
        status = judge_and_add(fleet, &run, dir);
    p2p_run_free(&run);
    return status;
}

static p2p_status judge_fleet(const bench_options *options, const p2p_run *site,
                              const p2p_strings *list, p2p_hosts *expected, p2p_fleet *fleet)
{
    if (options->expect_hosts)
        P2P_TRY(p2p_hosts_read(expected, options->expect_hosts));
    p2p_hosts_sort(expected);
    for (size_t i = 0; i < list->count; i++)
        P2P_TRY(add_to_fleet(options, site, list->items[i], fleet));
    if (fleet->group_count == 0)
        return p2p_fail(P2P_ERR_INPUT, "no run can be read: %s", p2p_last_error());
    P2P_TRY(p2p_fleet_add_absent(fleet, expected));
    return p2p_fleet_judge(fleet);
}

static p2p_status write_fleet(const bench_options *options, const p2p_fleet *fleet)
{
    if (options->out)
        P2P_TRY(p2p_fleet_save(fleet, options->out));
    if (options->bad_hosts)
        return *fleet->bad_hosts ? bench_write_line(fleet->bad_hosts) : P2P_OK;
    return options->quiet ? bench_write_line(fleet->summary)
                          : p2p_fleet_write(stdout, fleet, options->format, options->verbose);
}

static int check_fleet(const bench_options *options, const p2p_run *site, const p2p_strings *list)
{
    p2p_hosts expected = {0};
    p2p_fleet fleet = {0};
    p2p_status status = judge_fleet(options, site, list, &expected, &fleet);
    int code = status == P2P_OK ? bench_conclude(options, fleet.verdict, fleet.summary,
                                                 write_fleet(options, &fleet))
                                : bench_fail(status);
    p2p_fleet_free(&fleet);
    p2p_strings_free(&expected);
    return code;
}

int bench_check(const bench_options *options)
{
    p2p_run site; /* holds only the limits */
    p2p_run_init(&site, P2P_SOURCE_HARDWARE);
    p2p_strings list = {0};
    p2p_status status = find_runs(options, &list);
    if (status == P2P_OK && options->limits)
        status = p2p_limits_load(options->limits, &site);
    int code;
    if (status != P2P_OK)
        code = bench_fail(status);
    else if (list.count > 1 || options->expect_hosts || options->bad_hosts || options->out)
        code = check_fleet(options, &site, &list);
    else
        code = check_one(options, &site, list.items[0]);
    p2p_strings_free(&list);
    p2p_run_free(&site);
    return code;
}
