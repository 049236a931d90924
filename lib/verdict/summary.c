#include "verdict/summary.h"

#include "verdict/analysis.h"
#include "verdict/ranking.h"

#include <ctype.h>
#include <string.h>

const char *const p2p_verdict_words[] = {"PASS", "INCOMPLETE", "FAIL", "CORRUPT"};

const char *p2p_source_remark(p2p_source source)
{
    static const char *const remarks[] = {[P2P_SOURCE_HARDWARE] = "",
                                          [P2P_SOURCE_SIMULATED] = " (simulated)",
                                          [P2P_SOURCE_SPLIT] = " (split GPU)",
                                          [P2P_SOURCE_IMPORTED] = " (imported)"};
    return remarks[source];
}

const char *p2p_plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static bool shows_a_rate(const p2p_run *run)
{
    for (p2p_row *row = run->rows; row < run->rows + run->row_count; row++)
        if (p2p_row_shows_rate(row) && row->test->op->judged != P2P_JUDGED_NOT_ON_SPEED)
            return true;
    return false;
}

static bool knows_a_product(const p2p_machine *machine)
{
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (p2p_product_find(machine->gpus[slot].info.name))
            return true;
    return false;
}

/* The gravest limit to what a pass means; "" if there is none. */
static const char *caveat_of(const p2p_run *run)
{
    if (!shows_a_rate(run))
        return "; speed is not judged by these tests, or below 1 MiB";
    if (run->source != P2P_SOURCE_IMPORTED)
        return "";
    if (knows_a_product(&run->machine))
        return "; data integrity and link state could not be checked";
    return "; data integrity, link state and what these GPUs should reach could not be checked";
}

static void summarize_pass(p2p_run *run)
{
    size_t gpus = 0, figures = 0, warnings = 0;
    for (size_t slot = 0; slot < run->machine.gpu_count; slot++)
        gpus += run->machine.gpus[slot].state == P2P_GPU_USED &&
                p2p_machine_original(&run->machine, (int)slot) == (int)slot;
    for (size_t i = 0; i < run->row_count; i++)
        figures += run->rows[i].status == P2P_ROW_OK;
    for (size_t i = 0; i < run->finding_count; i++)
        warnings += run->findings[i].severity == P2P_WARN;
    char caveat[200] = "";
    if (run->source == P2P_SOURCE_SPLIT)
        P2P_TEXT(caveat, "; links were not judged");
    else if (warnings > 0)
        P2P_TEXT(caveat, ", with %zu warning%s, first %s on %.100s", warnings, p2p_plural(warnings),
                 run->findings[0].kind, run->findings[0].subject);
    else
        P2P_TEXT(caveat, "%s", caveat_of(run));
    P2P_TEXT(run->summary, "PASS%s: no fault in %zu figure%s of %zu GPU%s%s.",
             p2p_source_remark(run->source), figures, p2p_plural(figures), gpus, p2p_plural(gpus),
             caveat);
}

/* Blanks what would break a quoted shell word, or Slurm's one-line, '|'-separated listings. */
static void make_plain(char *text)
{
    for (; *text; text++)
        if (iscntrl((unsigned char)*text) || strchr("\"`$\\|", *text))
            *text = ' ';
}

static void summarize_fault(p2p_run *run)
{
    const p2p_finding *first = &run->findings[0];
    size_t faults = 0;
    for (size_t i = 1; i < run->finding_count; i++)
        faults += run->findings[i].severity == P2P_FAIL;
    p2p_label more = {""};
    if (faults > 0)
        P2P_TEXT(more.text, " (and %zu more fault%s)", faults, p2p_plural(faults));
    char start[sizeof run->summary - 40];
    bool one_gpu = first->identity[0] && !strstr(first->subject, "->");
    P2P_TEXT(start, "%s%s: %s on %s%s%.*s%s: %s", p2p_verdict_words[run->verdict],
             p2p_source_remark(run->source), first->kind, first->subject, one_gpu ? " (" : "",
             one_gpu ? (int)strcspn(first->identity, " ") : 0, first->identity, one_gpu ? ")" : "",
             first->evidence);
    P2P_TEXT(run->summary, "%s%s.", start, more.text);
}

void p2p_conclude(p2p_run *run)
{
    run->verdict =
        run->finding_count > 0 ? p2p_finding_verdict(&run->findings[0]) : P2P_VERDICT_PASS;
    if (run->verdict == P2P_VERDICT_PASS)
        summarize_pass(run);
    else
        summarize_fault(run);
    make_plain(run->summary);
}
