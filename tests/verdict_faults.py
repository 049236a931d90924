"""Each fault of the simulator, the machines where it applies, and the verdict that it must get."""

import random
from typing import NamedTuple

from verdict_support import CORRUPT, FAULT, INCOMPLETE, PASS, pairs

GPU_COUNTS = {
    "hgx-h100": 8,
    "hgx-a100": 8,
    "hgx-b200": 8,
    "dgx2-v100": 16,
    "dgx1-v100": 8,
    "bridged-a100": 4,
    "pcie-dual-socket": 8,
    "pcie-16": 16,
    "no-p2p": 4,
    "islands": 6,
    "gh200": 1,
    "single-h100": 1,
}
ALL = list(GPU_COUNTS)
SWITCHED = ALL[:4]
NVLINK = ALL[:6]
SEVERAL = ALL[:10]
WITH_PEERS = [machine for machine in SEVERAL if machine != "no-p2p"]
WITH_PCIE = [machine for machine in ALL if machine != "gh200"]
HEALTHY = [*ALL, "hgx-b300", "h100-nvl", "h200-nvl", "l40s", "rtx-pro-6000", "cloud-h100"]
# Healthy machines with something that may be by design, and the warnings that say so.
BY_DESIGN = {
    "pcie-16": [("nvlink-down", "node")],
    "islands": [("nvlink-down", "node"), ("no-peer-access", "gpu0")],
    "rtx-pro-6000": [("slow-node", "node")],
    "cloud-h100": [("slow-host-link", "node")],
}
GROUPS = {"bridged-a100": [{0, 1}, {2, 3}], "islands": [{1, 2}, {3, 4, 5}]}
LINK, GPU = "gpu{a}->gpu{b}", "gpu{a}"


class Fault(NamedTuple):
    pattern: str
    machines: list
    code: int
    kind: str
    subject: str
    needs_access: bool = False
    profile: str = "quick"  # the least that finds it


FAULTS = [
    Fault("slow-link:{a}-{b}:0.92", SWITCHED, FAULT, "slow-link", LINK),
    Fault("slow-link:{a}-{b}:0.5", SEVERAL, FAULT, "slow-link", LINK),
    Fault("slow-gpu:{a}:0.92", SWITCHED, FAULT, "slow-gpu", GPU),
    Fault("slow-gpu:{a}:0.5", SEVERAL, FAULT, "slow-gpu", GPU),
    Fault("slow-all:0.5", SEVERAL, FAULT, "slow-node", "node"),
    Fault("flaky:{a}-{b}:0.5:0.3", SEVERAL, FAULT, "flaky-link", LINK, profile="default"),
    Fault("links-down:{a}:1", SWITCHED, FAULT, "nvlink-down", GPU),
    Fault("links-down:{a}:4", [*SWITCHED, "dgx1-v100"], FAULT, "nvlink-down", GPU),
    Fault("link-errors:{a}", NVLINK, FAULT, "nvlink-errors", GPU),
    Fault("pcie-gen:{a}:2", WITH_PCIE, FAULT, "pcie-link", GPU),
    Fault("pcie-width:{a}:8", WITH_PCIE, FAULT, "pcie-link", GPU),
    Fault("corrupt:{a}-{b}", SEVERAL, CORRUPT, "corrupt", LINK),
    Fault("corrupt:{a}-{b}:read", WITH_PEERS, CORRUPT, "corrupt", LINK, needs_access=True),
    Fault("no-peer:{a}-{b}", WITH_PEERS, FAULT, "no-peer-access", LINK, needs_access=True),
    Fault("acs", ["pcie-dual-socket", "pcie-16"], FAULT, "acs", "node", profile="default"),
    Fault("iommu", ["pcie-dual-socket", "pcie-16", "islands", "dgx1-v100"], FAULT, "iommu", "node"),
    Fault(
        "write-collapse",
        [*SWITCHED, "pcie-dual-socket", "pcie-16", "dgx1-v100"],
        FAULT,
        "collapse",
        "node",
        profile="default",
    ),
    Fault("write-collapse:{a}", SWITCHED, FAULT, "collapse", GPU, profile="default"),
    Fault("hang:{a}-{b}", SEVERAL, FAULT, "hang", LINK),
    Fault("fatal:{a}-{b}", SEVERAL, FAULT, "transfer-error", LINK),
    Fault("throttle:{a}:0.3", ALL, FAULT, "throttled", GPU),
    Fault("exclusive:{a}", SEVERAL, INCOMPLETE, "unavailable", GPU),
    Fault("busy:{a}", ALL, INCOMPLETE, "busy", GPU),
    Fault("oom:{a}:1024", ALL, PASS, "", ""),
    Fault("missing:{a}", ALL, FAULT, "gpu-lost", GPU),
    Fault("no-fabric", SWITCHED, FAULT, "fabric-not-ready", "node"),
]


def place(fault, machine, seed):
    """The fault at a place that the seed chooses, and the subject that must come first."""
    count = GPU_COUNTS[machine]
    choices = pairs(count) or [(0, 0)]
    if fault.needs_access and machine in GROUPS:
        choices = [pair for pair in choices if any(set(pair) <= g for g in GROUPS[machine])]
    a, b = random.Random(f"{fault.pattern} {machine} {seed}").choice(choices)
    return fault.pattern.format(a=a, b=b), fault.subject.format(a=a, b=b)


def first_alarm(findings, machine):
    """Without the warning that the machine gets when it is healthy."""
    alarms = [
        (f["kind"], f["subject"])
        for f in findings
        if f["severity"] != "info"
        and (f["severity"] == "fail" or (f["kind"], f["subject"]) not in BY_DESIGN.get(machine, []))
    ]
    return alarms[0] if alarms else ("", "")
