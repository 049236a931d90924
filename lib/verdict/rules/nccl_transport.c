/* NCCL went between nodes through TCP sockets, or through host memory. That is a fault of a node if
 * others do better, and else it may be how the cluster is set up. */
#include "verdict/network.h"
#include "verdict/rule.h"

typedef bool gpu_test(const p2p_gpu *gpu);

/* The first slot of the host for which the test holds, or P2P_UNKNOWN. */
static int first_on_host(const p2p_machine *machine, size_t host, gpu_test *holds)
{
    for (size_t slot = 0; slot < machine->gpu_count; slot++)
        if (machine->gpus[slot].host == (int)host && holds(&machine->gpus[slot]))
            return (int)slot;
    return P2P_UNKNOWN;
}

static bool used_network(const p2p_gpu *gpu)
{
    return gpu->nccl_network[0] != '\0';
}

static void report(p2p_findings *findings, gpu_test *is_affected, const char *what)
{
    const p2p_machine *machine = findings->analysis->machine;
    size_t hosts = 0, affected = 0;
    for (size_t host = 0; host < machine->host_count; host++) {
        hosts += first_on_host(machine, host, used_network) >= 0;
        affected += first_on_host(machine, host, is_affected) >= 0;
    }
    if (affected > 0 && affected >= hosts) {
        p2p_finding *finding =
            p2p_add_finding(findings, P2P_WARN, P2P_NODE, "on every node, %s", what);
        P2P_TEXT(finding->subject, "network");
        return;
    }
    for (size_t host = 0; host < machine->host_count; host++) {
        int slot = first_on_host(machine, host, is_affected);
        if (slot >= 0)
            p2p_add_finding(findings, P2P_FAIL, p2p_host_component(machine, slot),
                            "%s, unlike on %zu other node%s", what, hosts - affected,
                            hosts - affected == 1 ? "" : "s");
    }
}

static void check_sockets(const p2p_analysis *analysis, p2p_findings *findings)
{
    (void)analysis;
    report(findings, p2p_uses_sockets,
           "NCCL fell back to TCP sockets, so no port's speed was judged");
}

static void check_gpudirect(const p2p_analysis *analysis, p2p_findings *findings)
{
    (void)analysis;
    report(findings, p2p_lacks_gpudirect,
           "GPUDirect RDMA is off: NCCL stages network traffic in host memory");
}

const p2p_rule p2p_rule_nccl_sockets = {
    .name = "nccl-sockets",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 142,
    .cause =
        "NCCL found no RDMA port that it could use, or NCCL_IB_DISABLE or NCCL_NET told it not to",
    .advice =
        "Check ibv_devinfo within the job; a container needs /dev/infiniband, libibverbs and any "
        "network plug-in of the vendor",
    .check = check_sockets,
};

const p2p_rule p2p_rule_no_gpudirect = {
    .name = "no-gpudirect",
    .verdict = P2P_VERDICT_FAIL,
    .priority = 143,
    .cause = "Neither nvidia-peermem nor DMA-BUF is available, or the port is too far from its GPU",
    .advice = "Load nvidia-peermem, or use the open kernel module; see NCCL_NET_GDR_LEVEL",
    .check = check_gpudirect,
};
