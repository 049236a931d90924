/* An imported text holds an error message whose cause is known. */
#include "import/messages.h"
#include "verdict/rule.h"

static void report_errors(const p2p_analysis *analysis, p2p_findings *findings, bool hardware)
{
    for (size_t i = 0; i < p2p_known_error_count; i++) {
        const p2p_known_error *error = &p2p_known_errors[i];
        const char *line = p2p_run_fact(analysis->run, error->fact);
        if (!line || error->hardware != hardware)
            continue;
        p2p_finding *finding = p2p_add_finding(
            findings, hardware && !error->doubtful ? P2P_FAIL : P2P_WARN, P2P_NODE, "%s", line);
        P2P_TEXT(finding->cause, "%s", error->cause);
        P2P_TEXT(finding->advice, "%s", error->advice);
    }
}

static void check_hardware(const p2p_analysis *analysis, p2p_findings *findings)
{
    report_errors(analysis, findings, true);
}

static void check_surroundings(const p2p_analysis *analysis, p2p_findings *findings)
{
    report_errors(analysis, findings, false);
}

const p2p_rule p2p_rule_hardware_error = {
    .name = "hardware-error",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 45,
    .cause = "A fault that CUDA, NCCL or the driver reported",
    .advice = "Drain the node, and look for Xid errors in dmesg",
    .check = check_hardware,
};

const p2p_rule p2p_rule_tool_error = {
    .name = "tool-error",
    .verdict = P2P_VERDICT_INCOMPLETE,
    .priority = 355,
    .cause = "The imported tool could not run as it was set up",
    .advice = "Mend that, and run it again",
    .check = check_surroundings,
};
