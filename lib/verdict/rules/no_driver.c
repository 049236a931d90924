/* A node that should have GPUs has no working driver. Without --expect-gpus this is `no-gpu`, since
 * the job may simply have landed on a node without any. */
#include "verdict/failures.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_machine *machine = analysis->machine;
    for (size_t host = 0; host < machine->host_count; host++) {
        if (!p2p_lacks_driver(analysis->run, host))
            continue;
        p2p_finding *finding =
            p2p_add_finding(findings, P2P_FAIL, P2P_NODE, "%s",
                            machine->hosts[host].start_error == P2P_START_NO_DRIVER
                                ? "no NVIDIA driver was found"
                                : "the driver's kernel module and its libraries do not match");
        if (machine->host_count > 1)
            P2P_TEXT(finding->subject, "%s", machine->hosts[host].name);
    }
}

const p2p_rule p2p_rule_no_driver = {
    .name = "no-driver",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 15,
    .cause = "The driver is not installed or not loaded, was updated without a reboot, or is not "
             "passed to this container",
    .advice = "Run nvidia-smi, and look for NVRM lines in dmesg; reinstall the driver or reboot",
    .check = check,
};
