/* How a command that has a verdict prints it, and ends. */
#include "commands.h"

#include "store/text.h"

p2p_status bench_write_line(const char *line)
{
    p2p_write_text(stdout, line, p2p_escape_breaks);
    if (putchar('\n') < 0 || fflush(stdout) != 0)
        return p2p_fail(P2P_ERR_OUTPUT, "cannot write to standard output");
    return P2P_OK;
}

/* Whoever names tests, sizes or transfers wants to see them. */
static bool asked_for_tests(const p2p_run *run)
{
    static const char *const keys[] = {"tests", "sweep", "transfers"};
    for (size_t i = 0; i < P2P_COUNT(keys); i++)
        if (p2p_run_fact(run, keys[i]) && *p2p_run_fact(run, keys[i]))
            return true;
    return false;
}

p2p_status bench_write_run(const bench_options *options, const p2p_run *run)
{
    if (options->quiet)
        return bench_write_line(run->summary);
    if (options->format != P2P_FORMAT_TABLE || options->verbose || asked_for_tests(run))
        return p2p_write_run(stdout, run, options->format);
    return p2p_write_run_briefly(stdout, run);
}

int bench_conclude(const bench_options *options, p2p_verdict verdict, const char *summary,
                   p2p_status written)
{
    int code = bench_exit_code(verdict), failure = written == P2P_OK ? code : bench_fail(written);
    if (verdict == P2P_VERDICT_PASS || failure == BENCH_EXIT_USAGE)
        return failure;
    /* Other formats go to a file, and CSV has no place for a verdict. */
    if (options->format != P2P_FORMAT_TABLE || written != P2P_OK)
        bench_say("%s", summary);
    return code;
}
