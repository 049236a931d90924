/* The descriptor of a rule, and the findings that rules make. */
#ifndef P2P_VERDICT_FINDING_H
#define P2P_VERDICT_FINDING_H

#include "model/record.h"
#include "verdict/locate.h"

struct p2p_analysis;
struct p2p_findings;

/* One file of rules/ defines each as `const p2p_rule p2p_rule_NAME`, and the build lists them. */
typedef struct p2p_rule {
    const char *name; /* the `kind` of its findings */
    /* FAIL holds only for a finding of severity P2P_FAIL, and the others for all its findings. */
    p2p_verdict verdict;
    /* Lower is nearer the root cause. Such a finding is listed first, and a slow row belongs to
     * the finding with the lowest priority that can explain it. */
    int priority;
    const char *cause, *advice; /* a finding may replace them with something more exact */
    /* Adds its findings. NULL for a rule that needs several runs. */
    void (*check)(const struct p2p_analysis *analysis, struct p2p_findings *findings);
    bool applies_to_split; /* it needs no real links, so it also judges a split GPU */
} p2p_rule;

/* Other rules file a finding under this one where another process may have caused it. */
extern const p2p_rule p2p_rule_busy;

#define P2P_SUBJECT_NODE "node"

/* Makes it a finding about the node, with the rule's name, cause and advice. */
void p2p_finding_init(p2p_finding *finding, const p2p_rule *rule, p2p_severity severity);
/* Files it under another rule, and keeps its subject and evidence. */
void p2p_finding_set_rule(p2p_finding *finding, const p2p_rule *rule);
/* Narrows its subject to a GPU; a second call makes that the direction to another. */
void p2p_finding_name_gpu(p2p_finding *finding, const p2p_machine *machine, int slot);
/* Narrows its subject from the node to any component. */
void p2p_finding_name(p2p_finding *finding, const p2p_machine *machine, p2p_component component);
/* Whether a comparison with a baseline made it; the judge cannot compute those again. */
bool p2p_finding_from_baseline(const p2p_finding *finding);

#endif
