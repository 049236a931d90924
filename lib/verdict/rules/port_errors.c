/* The error counters of a GPU's network port rose during the run. */
#include "verdict/port_survey.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    for (int slot = 0; slot < analysis->gpu_count; slot++) {
        const p2p_port *port = p2p_judged_port(analysis->machine, slot);
        if (port && port->before.errors >= 0 && port->after.errors > port->before.errors)
            p2p_add_port_finding(findings, P2P_WARN, slot,
                                 "counted %lld link errors during the run",
                                 (long long)(port->after.errors - port->before.errors));
    }
}

const p2p_rule p2p_rule_port_errors = {
    .name = "port-errors",
    .verdict = P2P_VERDICT_PASS,
    .priority = 75,
    .cause = "Poor signal: a dirty or faulty cable or transceiver",
    .advice = "See perfquery and mlxlink -c for the port; clean or replace its cable if the errors "
              "keep rising",
    .check = check,
};
