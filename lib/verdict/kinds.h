/* The kinds of finding. Among findings of equal weight, an earlier kind is the likelier cause. */
#ifndef P2P_VERDICT_KINDS_H
#define P2P_VERDICT_KINDS_H

#include "model/record.h"
#include "verdict/locate.h"

typedef enum p2p_finding_type {
    P2P_FINDING_CORRUPT,
    P2P_FINDING_GPU_LOST,
    P2P_FINDING_FABRIC,
    P2P_FINDING_HANG,
    P2P_FINDING_ERROR,
    P2P_FINDING_GPU_COUNT,
    P2P_FINDING_LINKS_DOWN,
    P2P_FINDING_LINK_ERRORS,
    P2P_FINDING_PCIE_LINK,
    P2P_FINDING_PCIE_UPLINK,
    P2P_FINDING_PCIE_REPLAYS,
    P2P_FINDING_NO_PEER,
    P2P_FINDING_CLIQUES,
    P2P_FINDING_THROTTLED,
    P2P_FINDING_IOMMU,
    P2P_FINDING_ACS,
    P2P_FINDING_SLOW_HOST,
    P2P_FINDING_SLOW_NODE,
    P2P_FINDING_SLOW_GPU,
    P2P_FINDING_SLOW_LINK,
    P2P_FINDING_SLOW_MEMORY,
    P2P_FINDING_FLAKY,
    P2P_FINDING_LATENCY,
    P2P_FINDING_COLLAPSE,
    P2P_FINDING_DROOP,
    P2P_FINDING_LIMIT,
    P2P_FINDING_LIMIT_UNUSED,
    P2P_FINDING_UNCHECKED,

    P2P_FINDING_FLEET_GPU_COUNT,
    P2P_FINDING_FLEET_SLOW,
    P2P_FINDING_FLEET_LINKS,
    P2P_FINDING_FLEET_DRIVER,

    P2P_FINDING_BUSY, /* from here on, a finding makes the verdict incomplete */
    P2P_FINDING_UNAVAILABLE,
    P2P_FINDING_NO_GPU,
    P2P_FINDING_STOPPED,
    P2P_FINDING_UNSHARED,
    P2P_FINDING_NOT_MEASURED,
    P2P_FINDING_INVALID,
    P2P_FINDING_UNREADABLE,
    P2P_FINDING_NO_REPORT,
    P2P_FINDING_COUNT
} p2p_finding_type;

#define P2P_SUBJECT_NODE "node"

/* Makes it a finding about the node, with the kind's name, usual cause and next step. */
void p2p_finding_init(p2p_finding *finding, p2p_finding_type kind, p2p_severity severity);
/* Narrows its subject to a GPU; a second call makes that the direction to another. */
void p2p_finding_name_gpu(p2p_finding *finding, const p2p_machine *machine, int slot);
bool p2p_run_has_finding(const p2p_run *run, p2p_finding_type kind);
/* Whether a comparison with a baseline made it; the judge cannot compute those again. */
bool p2p_finding_from_baseline(const p2p_finding *finding);
/* The verdict that this finding alone would give. */
p2p_verdict p2p_finding_verdict(const p2p_finding *finding);
/* Sorts by verdict, then severity, then kind, keeping the order of equals. */
p2p_status p2p_findings_sort(p2p_finding *findings, size_t count);

#endif
