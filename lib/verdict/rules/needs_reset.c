/* The driver asks for a reset, a reboot or another recovery action. */
#include "verdict/gpu_faults.h"

static const struct {
    p2p_severity severity;
    const char *request, *advice;
} actions[] = {
    [P2P_RECOVERY_RESET] = {P2P_FAIL, "a reset of the GPU", NULL},
    [P2P_RECOVERY_DRAIN_AND_RESET] = {P2P_FAIL, "the GPU to be drained and reset", NULL},
    [P2P_RECOVERY_REBOOT] = {P2P_FAIL, "a reboot of the node",
                             "Drain and reboot the node; dmesg has the Xid that caused this"},
    [P2P_RECOVERY_DRAIN_P2P] = {P2P_WARN, "all peer traffic to stop",
                                "End the jobs that use peer access, and read the recovery action "
                                "again with nvidia-smi -q"},
    [P2P_RECOVERY_IMEX] = {P2P_WARN, "the IMEX domain to be recovered",
                           "Restart nvidia-imex on the nodes of the domain"},
    [P2P_RECOVERY_OTHER] = {P2P_WARN, "a recovery action that this version does not know",
                            "Read the GPU Recovery Action in nvidia-smi -q"},
};

static void note_action(p2p_recovery action, const char *when, p2p_gpu_fault *fault)
{
    if (!actions[action].request)
        return;
    if (fault->severity != P2P_FAIL)
        fault->advice = actions[action].advice;
    p2p_note_fault(fault, actions[action].severity, "%sthe driver asks for %s", when,
                   actions[action].request);
}

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    if (gpu->before.reset_required == 1 || gpu->after.reset_required == 1)
        p2p_note_fault(fault, P2P_FAIL, "NVML answers that the GPU requires a reset");
    note_action(gpu->before.recovery, "", fault);
    if (gpu->after.recovery != gpu->before.recovery)
        note_action(gpu->after.recovery, "after the run, ", fault);
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(analysis, findings,
                          &(p2p_gpu_check){.examine = examine, .names_host = true});
}

const p2p_rule p2p_rule_needs_reset = {
    .name = "needs-reset",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 24,
    .cause = "An error from which the driver cannot recover by itself",
    .advice = "Drain the node and reset the GPU (nvidia-smi -r) or reboot; dmesg has the Xid that "
              "caused this",
    .check = check,
};
