/* NVSwitch multicast, which NCCL uses as NVLS, does not work. Only the errors that public reports
 * trace to the fabric manager fail, since this test has never met a real NVSwitch. */
#include "verdict/failures.h"

static void check(const p2p_analysis *analysis, p2p_findings *findings)
{
    const p2p_row *found = NULL;
    for (const p2p_row *row = analysis->run->rows;
         row && row < analysis->run->rows + analysis->row_count; row++)
        if (p2p_is_multicast_failure(row) &&
            (!found || (row->remark == P2P_REMARK_FABRIC_MANAGER && found->remark != row->remark)))
            found = row;
    if (!found)
        return;
    bool known = found->remark == P2P_REMARK_FABRIC_MANAGER;
    p2p_finding *finding =
        p2p_add_finding(findings, known ? P2P_FAIL : P2P_WARN, P2P_NODE,
                        "the GPUs offer multicast (NVLS), but it does not work: %s", found->reason);
    if (!known) {
        P2P_TEXT(finding->cause, "The fabric manager, a container's limits, or this test, which "
                                 "has not run on a real NVSwitch");
        P2P_TEXT(finding->advice,
                 "Run an NCCL all-reduce with NCCL_ALGO=NVLS. If that fails too, restart the "
                 "fabric manager; if it works, please report this run");
    }
}

const p2p_rule p2p_rule_multicast = {
    .name = "multicast",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 115,
    .cause = "The fabric manager was restarted without a reset of the GPUs, or has failed. NCCL "
             "jobs stop with the same error",
    .advice = "Stop nvidia-fabricmanager, reset all GPUs and start it again, or reboot. Until "
              "then, NCCL_NVLS_ENABLE=0 keeps jobs running",
    .check = check,
};
