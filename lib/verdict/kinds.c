#include "verdict/kinds.h"

#include <stdlib.h>
#include <string.h>

#define BASELINE_PREFIX "baseline-"

static const struct {
    const char *name, *cause, *advice;
} kinds[P2P_FINDING_COUNT] = {
    [P2P_FINDING_CORRUPT] =
        {"corrupt",
         "A bad link or GPU, an IOMMU that translates peer traffic, or a driver "
         "that claims peer access wrongly",
         "Drain the node and distrust its recent results; look for Xid errors in "
         "dmesg, and check the IOMMU mode and the driver"},
    [P2P_FINDING_GPU_LOST] = {"gpu-lost", "It fell off the PCIe bus: power, heat or seating",
                              "Drain the node, look for Xid 79 in dmesg, and power-cycle it"},
    [P2P_FINDING_FABRIC] = {"fabric-not-ready",
                            "The fabric manager is not running, or does not match the driver",
                            "Start nvidia-fabricmanager in the driver's version, and read its log"},
    [P2P_FINDING_HANG] = {"hang", "A dead link, or ACS or an IOMMU that drops peer traffic",
                          "Drain the node, look for Xid errors in dmesg, and reset the GPUs"},
    [P2P_FINDING_ERROR] = {"transfer-error", "A fault of the link or the GPU, which CUDA reported",
                           "Drain the node, look for Xid errors in dmesg, and reset the GPUs"},
    [P2P_FINDING_GPU_COUNT] = {"gpu-count", "A GPU is off the bus, or was not given to this job",
                               "Compare nvidia-smi -L with lspci and with the job's allocation"},
    [P2P_FINDING_LINKS_DOWN] =
        {"nvlink-down", "A link that did not train, or a badly seated GPU or bridge",
         "See nvidia-smi nvlink -s; reset the GPU, and reseat it or its bridge "
         "if the links stay down"},
    [P2P_FINDING_LINK_ERRORS] = {"nvlink-errors", "Poor signal on an NVLink",
                                 "See nvidia-smi nvlink -e for the link; reseat the GPU or bridge"},
    [P2P_FINDING_PCIE_LINK] =
        {"pcie-link",
         "The link trained down (seating, riser, retimer, firmware setting), "
         "or the slot is narrow",
         "Compare LnkSta with LnkCap in lspci -vv under load; reseat the GPU"},
    [P2P_FINDING_PCIE_UPLINK] = {"pcie-uplink",
                                 "A link between a PCIe switch and the CPU trained down",
                                 "Compare LnkSta with LnkCap of that port in lspci -vv; check its "
                                 "cable and the firmware's settings"},
    [P2P_FINDING_PCIE_REPLAYS] = {"pcie-replays", "Poor signal on the PCIe link",
                                  "Look for AER messages in dmesg; reseat the GPU and its riser"},
    [P2P_FINDING_NO_PEER] =
        {"no-peer-access", "NVLink is down, or the driver or fabric manager refused the pair",
         "See nvidia-smi topo -p2p r and the fabric manager's log; reset the GPUs"},
    [P2P_FINDING_CLIQUES] =
        {"several-cliques",
         "The job spans racks or NVLink partitions, or a node has not joined its own",
         "Compare ClusterUUID and CliqueId in nvidia-smi -q on the two nodes"},
    [P2P_FINDING_IOMMU] = {"iommu", "The IOMMU translates PCIe peer traffic",
                           "On bare metal, boot with iommu=pt or with the IOMMU off"},
    [P2P_FINDING_ACS] =
        {"acs", "ACS sends traffic within a PCIe switch through the CPU",
         "Look for ReqRedir+ under ACSCtl in sudo lspci -vvv; on bare metal, turn ACS "
         "off on the switch and root ports"},
    [P2P_FINDING_SLOW_HOST] =
        {"slow-host-link",
         "A narrow or slow PCIe link, remote or slow host memory, or other "
         "traffic on the host",
         "Check the link under load with lspci -vv, then the NUMA placement and "
         "the memory modules"},
    [P2P_FINDING_SLOW_NODE] =
        {"slow-node",
         "Something that the pairs share: a switch, the IOMMU, ACS, a virtual "
         "machine's layout or the driver",
         "Compare p2pbench topo with a good node's; check the fabric manager's "
         "log and the firmware's settings"},
    [P2P_FINDING_SLOW_GPU] = {"slow-gpu", "This GPU's links or clocks, or a narrower slot",
                              "See nvidia-smi nvlink -s and nvidia-smi -q for it; reset it, then "
                              "reseat or replace it"},
    [P2P_FINDING_SLOW_LINK] =
        {"slow-link", "A degraded link, bridge or switch port on this route",
         "Reset both GPUs and measure again; if it stays slow, send this run to "
         "the vendor"},
    [P2P_FINDING_SLOW_MEMORY] = {"slow-memory", "Lowered clocks, or another user of the GPU",
                                 "See nvidia-smi -q -d CLOCK,PERFORMANCE,ECC for it"},
    [P2P_FINDING_FLAKY] = {"flaky-link", "A link that retrains or retries, or other traffic on it",
                           "Run --soak 10m on these GPUs and watch their error counters"},
    [P2P_FINDING_LATENCY] = {"latency",
                             "An IOMMU or a hypervisor in the path, or a time-sliced GPU",
                             "Check the IOMMU mode, and that nothing else uses the GPUs"},
    [P2P_FINDING_COLLAPSE] = {"collapse",
                              "A switch or root complex that stalls under simultaneous transfers",
                              "Narrow it down with --transfers; ask the vendor about the switch's "
                              "firmware"},
    [P2P_FINDING_DROOP] = {"droop", "Heat, power, a link that retrained, or another job",
                           "Compare the time with the throttling, the counters and dmesg"},
    [P2P_FINDING_LIMIT] = {"limit", "A figure misses the site's own limit",
                           "See the other findings; if there are none, check that the limit suits "
                           "this hardware"},
    [P2P_FINDING_THROTTLED] = {"throttled", "Too hot, or short of power",
                               "Check the cooling and the power supplies"},
    [P2P_FINDING_LIMIT_UNUSED] = {"limit-unused", "The limit is for another test or other hardware",
                                  "Add its test to the run, or correct the limit"},
    [P2P_FINDING_UNCHECKED] = {"unchecked", "The run does not hold this evidence",
                               "Run p2pbench with its default sizes on the machine itself, where "
                               "NVML can be read, or set your own floors with --limits"},

    [P2P_FINDING_FLEET_GPU_COUNT] = {"fleet-gpu-count", "A GPU is off the bus or was taken out",
                                     "Compare nvidia-smi -L with lspci on this node"},
    [P2P_FINDING_FLEET_SLOW] = {"fleet-slow", "Its hardware, firmware or settings differ",
                                "Run p2pbench compare with a good node's run and this one"},
    [P2P_FINDING_FLEET_LINKS] = {"fleet-link-state",
                                 "Its links trained, or are set up, differently",
                                 "Compare p2pbench topo and the firmware's settings with a good "
                                 "node's"},
    [P2P_FINDING_FLEET_DRIVER] = {"fleet-driver", "It was installed or updated at another time",
                                  "Bring it to the fleet's driver"},

    [P2P_FINDING_BUSY] = {"busy", "Another process uses this GPU", "Measure again when it is idle"},
    [P2P_FINDING_UNAVAILABLE] = {"unavailable", "Another process holds the GPU or its memory",
                                 "Measure again when it is free, or leave it out with --exclude"},
    [P2P_FINDING_NO_GPU] = {"no-gpu", "No driver, no GPU, or none that the selection allows",
                            "Check nvidia-smi, CUDA_VISIBLE_DEVICES and --devices"},
    [P2P_FINDING_STOPPED] = {"stopped", "A signal, a time limit or an error ended the run",
                             "Run it again to the end"},
    [P2P_FINDING_UNSHARED] =
        {"fabric-unshared", "The IMEX daemon is not running, or the job has no IMEX channel",
         "See nvidia-imex-ctl -N, and /dev/nvidia-caps-imex-channels inside the job"},
    [P2P_FINDING_NOT_MEASURED] = {"not-measured", "The run lacks figures that were asked for",
                                  "See the reasons in results.csv, and run it again"},
    [P2P_FINDING_INVALID] =
        {"invalid", "A transfer could not be set up, or not timed reliably",
         "Measure again on an idle machine; if small transfers did not overlap, make them larger"},
    [P2P_FINDING_UNREADABLE] = {"unreadable", "The run is damaged, or is still being written",
                                "Measure this node again"},
    [P2P_FINDING_NO_REPORT] = {"no-report", "The node is down, or its job did not start or save",
                               "See the job's output for this node"},
};

void p2p_finding_init(p2p_finding *finding, p2p_finding_type kind, p2p_severity severity)
{
    *finding = (p2p_finding){.severity = severity, .subject = P2P_SUBJECT_NODE};
    P2P_TEXT(finding->kind, "%s", kinds[kind].name);
    P2P_TEXT(finding->cause, "%s", kinds[kind].cause);
    P2P_TEXT(finding->advice, "%s", kinds[kind].advice);
}

void p2p_finding_name_gpu(p2p_finding *finding, const p2p_machine *machine, int slot)
{
    const p2p_device_info *info = &machine->gpus[slot].info;
    if (strcmp(finding->subject, P2P_SUBJECT_NODE) == 0)
        finding->subject[0] = '\0';
    P2P_TEXT_ADD(finding->subject, "->", "%s", p2p_gpu_label(machine, slot).text);
    if (info->pci[0] || info->uuid[0])
        P2P_TEXT_ADD(finding->identity, " -> ", "%s%s%s", info->pci,
                     info->pci[0] && info->uuid[0] ? " " : "", info->uuid);
}

/* P2P_FINDING_COUNT for a kind that is not the judge's. */
static p2p_finding_type kind_of(const p2p_finding *finding)
{
    int kind = 0;
    while (kind < P2P_FINDING_COUNT && strcmp(kinds[kind].name, finding->kind) != 0)
        kind++;
    return (p2p_finding_type)kind;
}

bool p2p_run_has_finding(const p2p_run *run, p2p_finding_type kind)
{
    for (size_t i = 0; i < run->finding_count; i++)
        if (kind_of(&run->findings[i]) == kind)
            return true;
    return false;
}

bool p2p_finding_from_baseline(const p2p_finding *finding)
{
    return strncmp(finding->kind, BASELINE_PREFIX, strlen(BASELINE_PREFIX)) == 0;
}

p2p_verdict p2p_finding_verdict(const p2p_finding *finding)
{
    p2p_finding_type kind = kind_of(finding);
    if (kind == P2P_FINDING_CORRUPT)
        return P2P_VERDICT_CORRUPT;
    if ((kind >= P2P_FINDING_BUSY && kind < P2P_FINDING_COUNT) ||
        strcmp(finding->kind, BASELINE_PREFIX "incomparable") == 0)
        return P2P_VERDICT_INCOMPLETE;
    return finding->severity == P2P_FAIL ? P2P_VERDICT_FAIL : P2P_VERDICT_PASS;
}

/* Lower comes first. */
static int rank_of(const p2p_finding *finding)
{
    int weight = P2P_VERDICT_CORRUPT - (int)p2p_finding_verdict(finding);
    weight = weight * (P2P_INFO + 1) + (int)finding->severity;
    return weight * (P2P_FINDING_COUNT + 1) + (int)kind_of(finding);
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
    for (size_t i = 0; i < count; i++)
        order[i] = (ranked){rank_of(&findings[i]), i, findings[i]};
    qsort(order, count, sizeof *order, by_rank);
    for (size_t i = 0; i < count; i++)
        findings[i] = order[i].finding;
    free(order);
    return P2P_OK;
}
