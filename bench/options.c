/* The command line. One entry of each table gives a thing's parsing, its help and its record. */
#include "commands.h"
#include "values.h"

#include "plan/plan.h"

#include <argp.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    RUN = 1,
    LIST = 2,
    TOPO = 4,
    CHECK = 8,
    COMPARE = 16,
    IMPORT = 32,
    TREND = 64,
    CONTRAST = 128,
    ALL = 255,
    ONCE = 256 /* a second use of the option would silently drop what the first one named */
};

typedef struct command {
    const char *name;
    int (*function)(const bench_options *options);
    unsigned bit;
    int fewest, most; /* operands */
    const char *operands;
} command;

static const command commands[] = {
    {"run", bench_run, RUN, 0, 0, "no operands"},
    {"list", bench_list, LIST, 0, 0, "no operands"},
    {"topo", bench_topo, TOPO, 0, 0, "no operands"},
    {"check", bench_check, CHECK, 1, INT_MAX, "one or more run folders"},
    {"compare", bench_compare, COMPARE, 2, 2, "two run folders, OLD and NEW"},
    {"trend", bench_trend, TREND, 1, INT_MAX, "the run folders of one host"},
    {"contrast", bench_contrast, CONTRAST, 1, INT_MAX, "two or more run folders"},
    {"import", bench_import, IMPORT, 1, 1, "one file, or - for standard input"},
};

typedef struct option_entry {
    const char *name; /* NULL for a heading */
    const char *value;
    unsigned commands; /* that take it, and perhaps ONCE */
    bench_parser *parse;
    size_t field;
    const char *unset; /* what a run records if it is not given */
    const char *help;
} option_entry;

#define AT(member) offsetof(bench_options, member)

static const option_entry table[] = {
    {.help = "What to measure:"},
    {"profile", "NAME", RUN, bench_parse_profile, AT(settings.profile), "default",
     "quick, default or full"},
    {"tests", "NAME,...", RUN | ONCE, bench_parse_tests, AT(settings.tests), "",
     "These tests instead of the profile's"},
    {"scope", "LIST", RUN | ONCE, bench_parse_scopes, AT(settings.scopes), "peer,host,local",
     "Only these of peer, host, local and network"},
    {"numa", "WHICH", RUN, bench_parse_numa, AT(settings.all_numa), "near",
     "Host memory on the near NUMA node, or on all"},
    {"size", "BYTES", RUN, bench_parse_size, AT(settings.size), NULL,
     "The size of each transfer, as 64MiB; by default each path has its own"},
    {"sweep", "FROM:TO", RUN, bench_parse_sweep, AT(settings), "",
     "Sizes that double, as 4KiB:1GiB"},
    {"transfers", "LIST|FILE", RUN | ONCE, bench_parse_transfers, AT(settings), "",
     "Your own simultaneous transfers, as 'gpu0->gpu1, gpu2->gpu1 write 64MiB'"},
    {.help = "On which GPUs (indices, UUIDs or PCI addresses):"},
    {"devices", "LIST", RUN | TOPO | ONCE, bench_parse_text, AT(selection.include), "",
     "Use only these GPUs"},
    {"exclude", "LIST", RUN | TOPO | ONCE, bench_parse_text, AT(selection.exclude), "",
     "Leave these GPUs out"},
    {"filter", "NAME", RUN | TOPO, bench_parse_filter, AT(selection.filter), "any",
     "any; p2p, the largest set with mutual peer access; or unified, which adds unified memory"},
    {.help = "For how long:"},
    {"samples", "N", RUN, bench_parse_count, AT(settings.samples), "",
     "Exactly N samples of each figure; by default, until it is precise"},
    {"budget", "TIME", RUN, bench_parse_duration, AT(settings.budget_seconds), "",
     "Finish all but the soak within this time, as 5s, and report the precision reached"},
    {"soak", "TIME", RUN, bench_parse_duration, AT(settings.soak_seconds), "",
     "Then keep the links loaded and verified for this long, as 10m"},
    {"serial", NULL, RUN, bench_parse_flag, AT(settings.serial), "no",
     "Never measure independent pairs at the same time"},
    {.help = "The verdict:"},
    {"expect-gpus", "N", RUN | CHECK | IMPORT, bench_parse_count, AT(expect_gpus), NULL,
     "Fail if the node has fewer GPUs"},
    {"expect-nvlinks", "N", RUN | CHECK | IMPORT, bench_parse_nvlinks, AT(expect_nvlinks), NULL,
     "Fail a GPU with fewer active NVLinks; 0 says that it has none by design"},
    {"fail-on", "LEVEL", RUN | CHECK | COMPARE | TREND | IMPORT, bench_parse_fail_on, AT(fail_on),
     NULL, "warn makes any warning fail, for acceptance; the default is fail"},
    {"limits", "FILE", RUN | CHECK | IMPORT | ONCE, bench_parse_text, AT(limits), "",
     "Your own floors and ceilings, as CSV"},
    {"switches", "FILE", RUN | CHECK | ONCE, bench_parse_text, AT(switches), NULL,
     "Slurm's topology.conf, so that a slow switch can be named"},
    {"baseline", "RUN", RUN | ONCE, bench_parse_text, AT(baseline), "",
     "Also fail on a regression against this run, or this folder of runs"},
    {"tolerance", "PERCENT", RUN | COMPARE | TREND, bench_parse_percentage, AT(tolerance), "",
     "The loss that a comparison accepts, as 3%"},
    {"strict", NULL, RUN | COMPARE, bench_parse_flag, AT(strict), "no",
     "Fail on figures that are too noisy to compare"},
    {"expect-hosts", "LIST|FILE", CHECK | ONCE, bench_parse_text, AT(expect_hosts), NULL,
     "check: name the hosts of this Slurm host list that have no run"},
    {"latest", NULL, CHECK, bench_parse_flag, AT(latest), NULL,
     "check: judge each host by its newest run, and say what was fixed"},
    {"workload", "LIST", CONTRAST | ONCE, bench_parse_workload, AT(workload), NULL,
     "contrast: the model, by default hidden=8192,layers=80,batch=32,bytes=2"},
    {"topo", "FILE", IMPORT, bench_parse_text, AT(topo), NULL,
     "import: the output of 'nvidia-smi topo -m'"},
    {.help = "Output:"},
    {"format", "NAME", ALL, bench_parse_format, AT(format), NULL,
     "table, csv, json, markdown, junit or prometheus"},
    {"verbose", NULL, RUN | CHECK | COMPARE | TREND | IMPORT, bench_parse_flag, AT(verbose), NULL,
     "Print every table (implied by --tests)"},
    {"quiet", NULL, RUN | CHECK | COMPARE | TREND | IMPORT, bench_parse_flag, AT(quiet), NULL,
     "Print only the verdict, as one line"},
    {"out", "DIR", RUN | CHECK | COMPARE | IMPORT, bench_parse_text, AT(out), NULL,
     "Where to save; for a run, by default results/HOST-TIME"},
    {"out-parent", "DIR", RUN, bench_parse_text, AT(out_parent), NULL,
     "Save the run as DIR/HOST-TIME; many nodes may share one DIR"},
    {"label", "TEXT", RUN | IMPORT, bench_parse_label, AT(label), NULL,
     "A name for the run, or for what changed before it, as 'BIOS 2.4'"},
    {"bad-hosts", NULL, CHECK, bench_parse_flag, AT(bad_hosts), NULL,
     "check: print only the hosts that failed or left no run, as a Slurm host list"},
    {"retest-hosts", NULL, CHECK, bench_parse_flag, AT(retest_hosts), NULL,
     "check: print only the hosts that could not be judged, such as busy ones"},
};
_Static_assert(P2P_COUNT(table) <= BENCH_MAX_OPTIONS, "bench_options.given is too short");

static const char usage[] = "[run]\nlist\ntopo\ncheck RUN...\ncompare OLD NEW\ntrend "
                            "RUN...\ncontrast RUN RUN...\nimport FILE";

static const char help[] =
    "Measures every link between this machine's GPUs, checks the bytes, and says whether the "
    "figures are right for this hardware.\v"
    "Commands:\n"
    "  run      measure, judge and save (the default)\n"
    "  list     show the tests\n"
    "  topo     show the GPUs and their links\n"
    "  check    judge saved runs; several are also judged as a fleet\n"
    "  compare  find regressions from OLD to NEW\n"
    "  trend    find steps and slow drift in one host's runs\n"
    "  contrast set different machines or settings side by side\n"
    "  import   judge the output of nvbandwidth, nccl-tests, nvidia-smi and others\n"
    "\nExamples:\n"
    "  p2pbench\n"
    "  p2pbench --profile quick --budget 5s --expect-gpus 8\n"
    "  p2pbench --tests write,read --devices 0,1 --sweep 4KiB:1GiB\n"
    "  p2pbench --baseline last-week --format markdown\n"
    "  srun p2pbench --out-parent fleet && p2pbench check fleet\n"
    "\nExit status:\n"
    "  0  everything was measured, and passed\n"
    "  1  a fault or a regression\n"
    "  2  bad usage or unreadable input\n"
    "  3  could not measure or could not judge: no GPU, busy, interrupted\n"
    "  4  data arrived wrong";

enum {
    FIRST_KEY = 256
};

static _Noreturn void refuse(void)
{
    exit(bench_fail(P2P_ERR_USAGE));
}

static error_t parse_one(int key, char *text, struct argp_state *state)
{
    bench_options *options = state->input;
    if (key == ARGP_KEY_ARGS) {
        options->operands = state->argv + state->next;
        options->operand_count = state->argc - state->next;
        return 0;
    }
    if (key == 'h')
        argp_state_help(state, stdout, ARGP_HELP_STD_HELP);
    if (key < FIRST_KEY || key >= FIRST_KEY + (int)P2P_COUNT(table))
        return ARGP_ERR_UNKNOWN;
    const option_entry *entry = &table[key - FIRST_KEY];
    if (options->given[key - FIRST_KEY] && entry->commands & ONCE) {
        p2p_set_error("--%s is given twice; give it once, naming all that it should", entry->name);
        refuse();
    }
    options->given[key - FIRST_KEY] = text ? text : "yes";
    if (entry->parse(text, (char *)options + entry->field) != P2P_OK) {
        p2p_set_error("--%s: %s", entry->name, p2p_last_error());
        refuse();
    }
    return 0;
}

static const command *take_command(bench_options *options)
{
    if (options->operand_count == 0)
        return &commands[0];
    const char *name = *options->operands++;
    options->operand_count--;
    for (size_t i = 0; i < P2P_COUNT(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    p2p_set_error("there is no command '%s'; try 'p2pbench --help'", name);
    refuse();
}

static p2p_status check_combination(const command *chosen, const bench_options *options)
{
    if (options->operand_count < chosen->fewest || options->operand_count > chosen->most)
        return p2p_fail(P2P_ERR_USAGE, "'%s' takes %s", chosen->name, chosen->operands);
    for (size_t i = 0; i < P2P_COUNT(table); i++)
        if (options->given[i] && !(table[i].commands & chosen->bit))
            return p2p_fail(P2P_ERR_USAGE, "'%s' does not take --%s", chosen->name, table[i].name);
    if (options->settings.size && options->settings.sweep_to)
        return p2p_fail(P2P_ERR_USAGE, "give --size or --sweep, not both");
    if (options->out && options->out_parent)
        return p2p_fail(P2P_ERR_USAGE, "give --out or --out-parent, not both");
    if (options->bad_hosts + options->retest_hosts + options->quiet +
            (options->format != P2P_FORMAT_TABLE) >
        1)
        return p2p_fail(P2P_ERR_USAGE,
                        "give only one of --format, --quiet, --bad-hosts and --retest-hosts");
    if (options->quiet && options->verbose)
        return p2p_fail(P2P_ERR_USAGE, "give --quiet or --verbose, not both");
    if (chosen->bit == RUN && !options->baseline && (options->strict || !isnan(options->tolerance)))
        return p2p_fail(P2P_ERR_USAGE, "--tolerance and --strict need --baseline");
    return p2p_plan_check(&options->settings);
}

static void print_version(FILE *out, struct argp_state *state)
{
    (void)state;
    (void)fprintf(out, "p2pbench %s\n", p2p_version());
}

void bench_parse_options(int argc, char **argv, bench_options *options)
{
    struct argp_option entries[P2P_COUNT(table) + 2] = {
        [P2P_COUNT(table)] = {.key = 'h', .flags = OPTION_HIDDEN}};
    for (size_t i = 0; i < P2P_COUNT(table); i++)
        entries[i] = (struct argp_option){table[i].name, table[i].name ? FIRST_KEY + (int)i : 0,
                                          table[i].value, .doc = table[i].help};
    *options = (bench_options){.settings.profile = P2P_PROFILE_DEFAULT,
                               .expect_nvlinks = P2P_UNKNOWN,
                               .workload = p2p_default_workload,
                               .tolerance = NAN};
    argp_err_exit_status = BENCH_EXIT_USAGE;
    argp_program_version_hook = print_version;
    struct argp parser = {entries, parse_one, usage, .doc = help};
    if (argp_parse(&parser, argc, argv, 0, NULL, options) != 0)
        exit(bench_fail(p2p_out_of_memory()));
    const command *chosen = take_command(options);
    if (check_combination(chosen, options) != P2P_OK)
        refuse();
    options->command = chosen->function;
}

p2p_status bench_record_options(const bench_options *options, p2p_run *run)
{
    for (size_t i = 0; i < P2P_COUNT(table); i++)
        if (table[i].unset)
            P2P_TRY(p2p_run_set_fact(run, table[i].name, "%s",
                                     options->given[i] ? options->given[i] : table[i].unset));
    /* The judge reads this as a number. */
    if (options->settings.size)
        P2P_TRY(p2p_run_set_fact(run, P2P_FACT_SIZE, "%" PRId64, options->settings.size));
    return bench_record_expectations(options, run);
}

p2p_status bench_record_expectations(const bench_options *options, p2p_run *run)
{
    if (options->expect_gpus)
        P2P_TRY(p2p_run_set_fact(run, P2P_FACT_EXPECT_GPUS, "%d", options->expect_gpus));
    if (options->expect_nvlinks != P2P_UNKNOWN)
        P2P_TRY(p2p_run_set_fact(run, P2P_FACT_EXPECT_NVLINKS, "%d", options->expect_nvlinks));
    if (options->fail_on)
        P2P_TRY(p2p_run_set_fact(run, P2P_FACT_FAIL_ON, "%s", options->fail_on));
    return options->label ? p2p_run_set_fact(run, P2P_FACT_LABEL, "%s", options->label) : P2P_OK;
}
