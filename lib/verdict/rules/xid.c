/* The driver raised Xid events during the run. */
#include "verdict/gpu_faults.h"

#define XID_OFF_THE_BUS 79

/* The gravest first, since the first class that occurs gives the cause and the advice. */
static const struct {
    p2p_xid_class xid_class;
    p2p_severity severity;
    const char *cause, *advice;
} classes[] = {
    {P2P_XID_HARDWARE, P2P_FAIL, NULL, NULL},
    {P2P_XID_SUSPECT, P2P_WARN, "The hardware, the driver or a program may cause this Xid",
     "Read the Xid's line in dmesg and its entry in NVIDIA's Xid catalog, and run p2pbench again "
     "on the idle node"},
    {P2P_XID_APPLICATION, P2P_INFO, "A program's own error, not the GPU's",
     "The Xid's line in dmesg names the process"},
};

static void examine(const p2p_analysis *analysis, int slot, p2p_gpu_fault *fault)
{
    const p2p_gpu *gpu = &analysis->machine->gpus[slot];
    for (size_t c = 0; c < P2P_COUNT(classes); c++) {
        for (const p2p_xid *xid = gpu->xids; xid < gpu->xids + gpu->xid_count; xid++) {
            bool reported_as_lost = xid->code == XID_OFF_THE_BUS && gpu->state == P2P_GPU_LOST;
            if (p2p_xid_class_of(xid->code) != classes[c].xid_class || reported_as_lost)
                continue;
            if (!fault->evidence[0]) {
                fault->cause = classes[c].cause;
                fault->advice = classes[c].advice;
            }
            p2p_label times = {""};
            if (xid->count > 1)
                P2P_TEXT(times.text, ", %d times", xid->count);
            p2p_note_fault(fault, classes[c].severity, "Xid %d (%s)%s", xid->code,
                           p2p_xid_meaning(xid->code), times.text);
        }
    }
}

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    p2p_report_gpu_faults(analysis, findings,
                          &(p2p_gpu_check){.examine = examine, .names_host = true});
}

const p2p_rule p2p_rule_xid = {
    .name = "xid",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 23,
    .cause = "A fault of the GPU's hardware or firmware",
    .advice =
        "Drain the node, save the output of nvidia-bug-report.sh, and reset the GPU. If the Xid "
        "returns, send both that and this run's report to the vendor",
    .check = check,
};
