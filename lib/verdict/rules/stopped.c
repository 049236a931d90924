/* The run did not finish. */
#include "verdict/failures.h"

#include <string.h>

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_run *run = analysis->run;
    const char *complete = p2p_run_fact(run, P2P_FACT_COMPLETE);
    bool finished = complete ? strcmp(complete, "yes") == 0 : run->source == P2P_SOURCE_IMPORTED;
    if (!finished && !p2p_start_failed_with(run, NULL) && !p2p_stopped_by_multicast(run))
        p2p_add_finding(findings, P2P_WARN, P2P_NODE, "the run did not finish: %s",
                        p2p_why_stopped(run, "it is still going, or was killed"));
}

const p2p_rule p2p_rule_stopped = {
    .name = "stopped",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 360,
    .cause = "A signal, a time limit or an error ended the run",
    .advice = "Run it again to the end",
    .check = check,
    .applies_to_split = true,
};
