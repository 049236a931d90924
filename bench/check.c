/* p2pbench check: judges saved runs again, and several of them as a fleet. It changes no run. */
#include "commands.h"
#include "saved_runs.h"

#include "fleet/switches.h"
#include "report/fleet.h"
#include "store/folder.h"
#include "verdict/judge.h"
#include "verdict/summary.h"

/* The command line's limits take the place of those that were saved with the run. */
static p2p_status apply_options(const bench_options *options, const p2p_run *site, p2p_run *run)
{
    P2P_TRY(bench_record_expectations(options, run));
    if (options->switches)
        P2P_TRY(p2p_switches_apply(options->switches, &run->machine));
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

typedef struct fleet_check {
    const bench_options *options;
    const p2p_run *site;
    p2p_fleet fleet;
} fleet_check;

/* The fleet applies --fail-on itself, so the run is judged without it, and then gets it back. */
static p2p_status load_and_judge(const void *context, const char *dir, p2p_run *run)
{
    const fleet_check *check = context;
    P2P_TRY(p2p_folder_load(dir, run));
    P2P_TRY(apply_options(check->options, check->site, run));
    const char *fail_on = p2p_run_fails_on_warn(run) ? "warn" : "fail";
    P2P_TRY(p2p_run_set_fact(run, P2P_FACT_FAIL_ON, "fail"));
    P2P_TRY(p2p_judge(run));
    return p2p_run_set_fact(run, P2P_FACT_FAIL_ON, "%s", fail_on);
}

static p2p_status add_to_fleet(void *context, const char *dir, const p2p_run *run,
                               const char *error)
{
    p2p_fleet *fleet = &((fleet_check *)context)->fleet;
    return run ? p2p_fleet_add_run(fleet, run, dir) : p2p_fleet_add_unreadable(fleet, dir, error);
}

static p2p_status judge_fleet(fleet_check *check, const p2p_strings *list, p2p_hosts *expected)
{
    if (check->options->expect_hosts)
        P2P_TRY(p2p_hosts_read(expected, check->options->expect_hosts));
    P2P_TRY(bench_each_run(list, load_and_judge, add_to_fleet, check));
    if (check->fleet.group_count == 0)
        return p2p_fail(P2P_ERR_INPUT, "no run can be read: %s",
                        check->fleet.nodes[0].findings[0].evidence);
    return p2p_fleet_judge(&check->fleet, expected);
}

static p2p_status write_fleet(const bench_options *options, const p2p_fleet *fleet)
{
    if (options->out)
        P2P_TRY(p2p_fleet_save(fleet, options->out));
    const char *hosts = options->bad_hosts ? fleet->bad_hosts : fleet->retest_hosts;
    if (options->bad_hosts && *fleet->retest_hosts)
        bench_say("some hosts could not be judged; --retest-hosts lists them");
    if (options->bad_hosts || options->retest_hosts)
        return *hosts ? bench_write_line(hosts) : P2P_OK;
    return options->quiet ? bench_write_line(fleet->summary)
                          : p2p_fleet_write(stdout, fleet, options->format, options->verbose);
}

static int check_fleet(const bench_options *options, const p2p_run *site, const p2p_strings *list)
{
    p2p_hosts expected = {0};
    fleet_check check = {options, site, .fleet.latest = options->latest};
    p2p_fleet *fleet = &check.fleet;
    p2p_status status = judge_fleet(&check, list, &expected);
    int code = status == P2P_OK ? bench_conclude(options, fleet->verdict, fleet->summary,
                                                 write_fleet(options, fleet))
                                : bench_fail(status);
    p2p_fleet_free(fleet);
    p2p_strings_free(&expected);
    return code;
}

int bench_check(const bench_options *options)
{
    p2p_run site; /* holds only the limits */
    p2p_run_init(&site, P2P_SOURCE_HARDWARE);
    p2p_strings list = {0};
    p2p_status status = bench_find_runs(options, &list);
    if (status == P2P_OK && options->switches)
        status = p2p_switches_apply(options->switches, &site.machine);
    if (status == P2P_OK && options->limits)
        status = p2p_limits_load(options->limits, &site);
    int code;
    if (status != P2P_OK)
        code = bench_fail(status);
    else if (list.count > 1 || options->expect_hosts || options->bad_hosts ||
             options->retest_hosts || options->out)
        code = check_fleet(options, &site, &list);
    else
        code = check_one(options, &site, list.items[0]);
    p2p_strings_free(&list);
    p2p_run_free(&site);
    return code;
}
