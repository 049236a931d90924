/* p2pbench check: judges saved runs again, and several of them as a fleet. It changes no run. */
#include "commands.h"

#include "report/fleet.h"
#include "store/folder.h"
#include "verdict/judge.h"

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
static p2p_status judge_again(const bench_options *options, const p2p_run *site, p2p_run *run)
{
    P2P_TRY(bench_record_expectations(options, run));
    if (options->limits)
        run->limit_count = 0;
    for (size_t i = 0; i < site->limit_count; i++) {
        if (!P2P_APPEND(run->limits, run->limit_count))
            return P2P_ERR_MEMORY;
        run->limits[i] = site->limits[i];
    }
    return p2p_judge(run);
}

static p2p_status check_one(const bench_options *options, const p2p_run *site, const char *dir,
                            p2p_verdict *verdict)
{
    p2p_run run;
    P2P_TRY(p2p_folder_load(dir, &run));
    p2p_status status = judge_again(options, site, &run);
    if (status == P2P_OK)
        status = p2p_write_run(stdout, &run, options->format);
    *verdict = run.verdict;
    p2p_run_free(&run);
    return status;
}

/* Samples are slow to read, and only the rule for flaky links needs them. */
static p2p_status load_what_is_needed(const char *dir, p2p_run *run)
{
    P2P_TRY(p2p_folder_load_without_samples(dir, run));
    if (!p2p_run_has_finding(run, &p2p_rule_flaky_link))
        return P2P_OK;
    p2p_run_free(run);
    return p2p_folder_load(dir, run);
}

static p2p_status add_to_fleet(const bench_options *options, const p2p_run *site, const char *dir,
                               p2p_fleet *fleet)
{
    p2p_run run;
    p2p_status status = load_what_is_needed(dir, &run);
    if (status != P2P_OK)
        return status == P2P_ERR_MEMORY ? status
                                        : p2p_fleet_add_unreadable(fleet, dir, p2p_last_error());
    status = judge_again(options, site, &run);
    if (status == P2P_OK)
        status = p2p_fleet_add_run(fleet, &run, dir);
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
    P2P_TRY(p2p_fleet_judge(fleet));
    if (options->out)
        P2P_TRY(p2p_fleet_save(fleet, options->out));
    if (!options->bad_hosts)
        return p2p_fleet_write(stdout, fleet, options->format);
    if ((*fleet->bad_hosts && puts(fleet->bad_hosts) < 0) || fflush(stdout) != 0)
        return p2p_fail(P2P_ERR_OUTPUT, "cannot write to standard output");
    return P2P_OK;
}

static p2p_status check_fleet(const bench_options *options, const p2p_run *site,
                              const p2p_strings *list, p2p_verdict *verdict)
{
    p2p_hosts expected = {0};
    p2p_fleet fleet = {0};
    p2p_status status = judge_fleet(options, site, list, &expected, &fleet);
    *verdict = fleet.verdict;
    p2p_fleet_free(&fleet);
    p2p_strings_free(&expected);
    return status;
}

int bench_check(const bench_options *options)
{
    p2p_run site; /* holds only the limits */
    p2p_run_init(&site, P2P_SOURCE_HARDWARE);
    p2p_strings list = {0};
    p2p_verdict verdict = P2P_VERDICT_INCOMPLETE;
    p2p_status status = find_runs(options, &list);
    if (status == P2P_OK && options->limits)
        status = p2p_limits_load(options->limits, &site);
    if (status == P2P_OK) {
        bool as_fleet =
            list.count > 1 || options->expect_hosts || options->bad_hosts || options->out;
        status = as_fleet ? check_fleet(options, &site, &list, &verdict)
                          : check_one(options, &site, list.items[0], &verdict);
    }
    p2p_strings_free(&list);
    p2p_run_free(&site);
    return status == P2P_OK ? bench_exit_code(verdict) : bench_fail(status);
}
