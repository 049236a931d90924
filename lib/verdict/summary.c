#include "verdict/summary.h"

#include "verdict/analysis.h"
#include "verdict/ranking.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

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
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++)
        if (p2p_row_shows_rate(row) && (p2p_op_measures_link(row->test->op) || row->expected > 0))
            return true;
    return false;
}

/* Whether all transfers of a scope were so short that the time to start hides a slow link. */
static bool is_too_brief(const p2p_run *run, unsigned scope)
{
    bool any = false;
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        if (!p2p_row_is_measured(row) || p2p_test_unit(row->test) != P2P_UNIT_GBS ||
            row->bytes <= 0 || p2p_row_scope(row) != scope ||
            !p2p_op_measures_link(row->test->op) || row->test->pattern->concurrent ||
            row->test->op->staged)
            continue;
        if ((double)row->bytes / row->value >= p2p_thresholds.firm_ns)
            return false;
        any = true;
    }
    return any;
}

static bool fact_is(const p2p_run *run, const char *key, const char *value)
{
    const char *fact = p2p_run_fact(run, key);
    return fact && strcasecmp(fact, value) == 0;
}

static bool has_scope(const p2p_run *run, unsigned scope)
{
    for (const p2p_row *row = run->rows; row && row < run->rows + run->row_count; row++)
        if (p2p_row_scope(row) == scope)
            return true;
    return false;
}

/* Whether NCCL's tests were wanted on several GPUs, and none of them could run. */
static bool skipped_nccl(const p2p_run *run)
{
    bool skipped = false;
    for (size_t i = 0; i < run->row_count; i++) {
        const p2p_row *row = &run->rows[i];
        if (row->test->op->nccl && row->status != P2P_ROW_SKIPPED)
            return false;
        skipped |= row->test->op->nccl && row->ranks > 1;
    }
    return skipped;
}

static bool lacks_link_state(const p2p_machine *machine)
{
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (machine->gpus[slot].state == P2P_GPU_USED && machine->gpus[slot].nvlinks_active < 0)
            return true;
    return machine->gpu_count == 0;
}

static bool lacks_health(const p2p_machine *machine)
{
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (machine->gpus[slot].state == P2P_GPU_USED && machine->gpus[slot].ecc == P2P_ECC_UNKNOWN)
            return true;
    return false;
}

/* What a full default run would have judged and this one did not. A pass must say so. */
static p2p_phrase list_omissions(const p2p_run *run, size_t used_gpus)
{
    p2p_phrase list = {""};
    if (run->source == P2P_SOURCE_SPLIT)
        P2P_TEXT(list.text, "links");
    if (run->source == P2P_SOURCE_IMPORTED)
        P2P_TEXT(list.text, "data integrity%s",
                 lacks_link_state(&run->machine) ? ", link state" : "");
    size_t left_out = 0;
    for (size_t slot = 0; slot < run->machine.gpu_count; slot++)
        left_out += run->machine.gpus[slot].state != P2P_GPU_USED;
    if (left_out > 0)
        P2P_TEXT_ADD(list.text, ", ", "%zu other GPU%s", left_out, p2p_plural(left_out));
    if (!shows_a_rate(run))
        P2P_TEXT_ADD(list.text, ", ", "speed");
    else if (is_too_brief(run, P2P_SCOPE_PEER) || is_too_brief(run, P2P_SCOPE_HOST))
        P2P_TEXT_ADD(list.text, ", ", "speed at a full size");
    if (run->source == P2P_SOURCE_IMPORTED)
        return list;
    if (run->source != P2P_SOURCE_SPLIT && lacks_health(&run->machine))
        P2P_TEXT_ADD(list.text, ", ", "GPU health");
    if (skipped_nccl(run))
        P2P_TEXT_ADD(list.text, ", ", "NCCL");
    if (used_gpus > 1 && !has_scope(run, P2P_SCOPE_PEER))
        P2P_TEXT_ADD(list.text, ", ", "peer links");
    if (!has_scope(run, P2P_SCOPE_HOST))
        P2P_TEXT_ADD(list.text, ", ", "host links");
    if (!has_scope(run, P2P_SCOPE_LOCAL))
        P2P_TEXT_ADD(list.text, ", ", "GPU memory");
    const char *tests = p2p_run_fact(run, "tests"), *transfers = p2p_run_fact(run, "transfers");
    if ((tests && *tests) || (transfers && *transfers))
        P2P_TEXT_ADD(list.text, ", ", "the other tests");
    else if (fact_is(run, "profile", "quick"))
        P2P_TEXT_ADD(list.text, ", ", "latency, links under load");
    return list;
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
    P2P_TEXT(run->summary, "PASS%s: no fault in %zu figure%s of %zu GPU%s",
             p2p_source_remark(run->source), figures, p2p_plural(figures), gpus, p2p_plural(gpus));
    if (warnings > 0)
        P2P_TEXT_ADD(run->summary, ", ", "with %zu warning%s, first %s on %.100s", warnings,
                     p2p_plural(warnings), run->findings[0].kind, run->findings[0].subject);
    p2p_phrase omissions = list_omissions(run, gpus);
    if (omissions.text[0])
        P2P_TEXT_ADD(run->summary, "; ", "not checked: %s", omissions.text);
    p2p_end_summary(run->summary, "");
}

/* Blanks what would break a quoted shell word, or Slurm's one-line, '|'-separated listings. */
static void make_plain(char *text)
{
    for (; *text; text++)
        if (iscntrl((unsigned char)*text) || strchr("\"`$\\|", *text))
            *text = ' ';
}

void p2p_end_summary(char *summary, const char *ending)
{
    size_t room = P2P_MAX_SUMMARY - strlen(ending) - strlen("."), length = strlen(summary);
    bool cut = length > room;
    if (cut) { /* after a whole clause if that keeps enough, and else after a whole word */
        room -= strlen("..");
        const char *clause = memrchr(summary, ';', room), *word = memrchr(summary, ' ', room);
        const char *reference = strstr(summary, ", where "); /* a slow rate has its share too */
        if (reference && reference < summary + room && (!clause || clause < reference))
            clause = reference;
        bool by_clause = clause && (size_t)(clause - summary) > room / 2 &&
                         strncmp(summary, "PASS", strlen("PASS")) != 0;
        length = by_clause ? (size_t)(clause - summary) : word ? (size_t)(word - summary) : 0;
        cut = !by_clause;
    }
    p2p_text(summary + length, P2P_MAX_SUMMARY + 1 - length, cut ? "...%s" : "%s.", ending);
    make_plain(summary);
}

static void summarize_fault(const p2p_finding *findings, size_t count, const p2p_finding *first,
                            p2p_verdict verdict, p2p_source source, char *summary)
{
    size_t faults = 0;
    for (const p2p_finding *other = findings; other < findings + count; other++)
        faults += other != first && other->severity == P2P_FAIL;
    p2p_label more = {""};
    if (faults > 0)
        P2P_TEXT(more.text, " (and %zu more fault%s)", faults, p2p_plural(faults));
    else if (verdict != p2p_finding_verdict(first))
        P2P_TEXT(more.text, " (--fail-on warn)");
    bool one_gpu = first->identity[0] && !strstr(first->subject, "->");
    p2p_text(summary, 2 * P2P_MAX_SUMMARY, "%s%s: %s on %s%s%.*s%s: %s", p2p_verdict_words[verdict],
             p2p_source_remark(source), first->kind, first->subject, one_gpu ? " (" : "",
             one_gpu ? (int)strcspn(first->identity, " ") : 0, first->identity, one_gpu ? ")" : "",
             first->evidence);
    p2p_end_summary(summary, more.text);
}

p2p_verdict p2p_conclude_findings(const p2p_finding *findings, size_t count, bool fail_on_warn,
                                  p2p_source source, char *summary)
{
    const p2p_finding *first = findings;
    p2p_verdict verdict = count > 0 ? p2p_finding_verdict(first) : P2P_VERDICT_PASS;
    /* A finding that only makes the run incomplete is no warning about the machine. */
    for (size_t i = 0; i < count && fail_on_warn && !p2p_verdict_is_failure(verdict); i++)
        if (findings[i].severity == P2P_WARN &&
            p2p_finding_verdict(&findings[i]) == P2P_VERDICT_PASS) {
            verdict = P2P_VERDICT_FAIL;
            first = &findings[i];
        }
    if (verdict != P2P_VERDICT_PASS)
        summarize_fault(findings, count, first, verdict, source, summary);
    return verdict;
}

bool p2p_run_fails_on_warn(const p2p_run *run)
{
    return fact_is(run, P2P_FACT_FAIL_ON, "warn");
}

void p2p_conclude(p2p_run *run)
{
    run->verdict = p2p_conclude_findings(run->findings, run->finding_count,
                                         p2p_run_fails_on_warn(run), run->source, run->summary);
    if (run->verdict == P2P_VERDICT_PASS)
        summarize_pass(run);
}
