#include "verdict/ranking.h"

#include <stdlib.h>
#include <string.h>

enum {
    LAST_PRIORITY = 9999
};

static const p2p_rule *rule_of(const p2p_finding *finding)
{
    static const p2p_rule unlisted = {.verdict = P2P_VERDICT_FAIL, .priority = LAST_PRIORITY};
    for (const p2p_rule *const *rule = p2p_rules; *rule; rule++)
        if (strcmp((*rule)->name, finding->kind) == 0)
            return *rule;
    return &unlisted;
}

p2p_verdict p2p_finding_verdict(const p2p_finding *finding)
{
    p2p_verdict verdict = rule_of(finding)->verdict;
    return verdict == P2P_VERDICT_FAIL && finding->severity != P2P_FAIL ? P2P_VERDICT_PASS
                                                                        : verdict;
}

/* Lower comes first. Beside a failure, a warning about the machine may be its cause, while what
 * makes the run incomplete is its consequence; so then the two change places. */
static int rank_of(const p2p_finding *finding, bool run_failed)
{
    p2p_verdict verdict = p2p_finding_verdict(finding);
    int weight = verdict == P2P_VERDICT_CORRUPT ? 0 : 1;
    if (verdict == P2P_VERDICT_INCOMPLETE)
        weight = run_failed ? 4 : 2;
    else if (verdict == P2P_VERDICT_PASS)
        weight = finding->severity == P2P_INFO ? 5 : 3;
    return weight * (LAST_PRIORITY + 1) + rule_of(finding)->priority;
}

typedef struct ranked {
    int rank;
    size_t position;
    p2p_finding finding;
} ranked;

static int by_rank(const void *left, const void *right)
{
    const ranked *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank - b->rank;
    return (a->position > b->position) - (a->position < b->position);
}

p2p_status p2p_findings_sort(p2p_finding *findings, size_t count)
{
    if (count < 2)
        return P2P_OK;
    ranked *order = calloc(count, sizeof *order);
    if (!order)
        return p2p_out_of_memory();
    bool run_failed = false;
    for (size_t i = 0; i < count; i++)
        run_failed |= p2p_verdict_is_failure(p2p_finding_verdict(&findings[i]));
    for (size_t i = 0; i < count; i++)
        order[i] = (ranked){rank_of(&findings[i], run_failed), i, findings[i]};
    qsort(order, count, sizeof *order, by_rank);
    for (size_t i = 0; i < count; i++)
        findings[i] = order[i].finding;
    free(order);
    return P2P_OK;
}
