"""A saved run as plain data."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from . import words
from .tables import Record

PERCENTILES = (1, 10, 25, 50, 75, 90, 95, 99, 100)
MARKS = {
    "simulated": "SIMULATED: figures from a model, not measured on hardware",
    "split": "SPLIT: one real GPU shown as several; no link was measured",
}

MOST_GPUS_IN_PAIRS = 96  # a larger job is drawn by nodes
_MOST_CAVEATS = 4

Item = TypeVar("Item")
Key = TypeVar("Key")
Trace = list[tuple[float, float]]


def group_by(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """Groups keep the order in which they first appear."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


class Endpoint(NamedTuple):
    kind: str  # "gpu", "numa", "all", or empty for the executor of a total
    host: str  # empty if the run has only one
    number: int

    @property
    def name(self) -> str:
        return f"{self.kind}{self.number}" if self.kind in ("gpu", "numa") else self.kind

    @property
    def label(self) -> str:
        return f"{self.host}:{self.name}" if self.host else self.name


CurveKey = tuple[str, Endpoint, Endpoint, Endpoint, str]


@dataclass
class Row:
    test: str
    src: Endpoint
    dst: Endpoint
    executor: Endpoint
    path: str
    series: str
    bytes: float | None
    sms: float | None
    unit: str
    value: float | None  # None unless the status is ok
    expected: float | None
    status: str  # as saved, but "pending" for a row that was skipped because it was not reached
    reason: str
    op_ns: float | None = None  # this and the next two only for a collective
    ranks: float | None = None
    algorithm: str = ""
    distribution: Trace = field(default_factory=list)  # (index into PERCENTILES, value)
    samples: Trace = field(default_factory=list)  # of a soak: (seconds, value)

    @property
    def scope(self) -> str:
        if self.path == "network":
            return "network"
        kinds = (self.src.kind, self.dst.kind)
        if "all" in kinds:
            return "total"
        return "host" if "numa" in kinds else "local" if self.src == self.dst else "peer"

    @property
    def collective(self) -> str:
        """What its test has in common with the same collective by other means."""
        return self.test.removeprefix("nccl_")

    @property
    def lower_is_better(self) -> bool:
        return self.unit == "ns"

    @property
    def tried(self) -> bool:
        return self.status not in ("skipped", "pending")

    @property
    def went_wrong(self) -> bool:
        return self.status in ("corrupt", "failed", "timeout")

    @property
    def route(self) -> str:
        return f"{self.src.label} → {self.dst.label}"

    @property
    def swept(self) -> float | None:
        """Its place along a sweep, in bytes or SMs."""
        return {"size": self.bytes, "sms": self.sms}.get(self.series)

    @property
    def curve(self) -> CurveKey:
        return self.test, self.src, self.dst, self.executor, self.series


def caveats(rows: Iterable[Row]) -> str:
    """A sentence for each thing that the run says about some of these figures."""
    measured = [row for row in rows if row.value is not None]
    sentences = []
    for reason, same in group_by(
        (row for row in measured if row.reason), lambda r: r.reason
    ).items():
        if len(same) == len(measured):
            which = "For every figure"
        elif all(row.series == "size" for row in same):
            which = f"At {words.span([row.bytes or 0 for row in same], words.size)}"
        else:
            which = f"For {len(same):,} of the {len(measured):,} figures"
        sentences.append(f"{which}, {reason}.")
    return " ".join(sentences[:_MOST_CAVEATS])


class Judgement(NamedTuple):
    """What p2pbench made of a run beside others: a baseline, or a fleet."""

    against: str
    verdict: str
    summary: str
    findings: list[Record]


@dataclass
class Run:
    folder: Path
    facts: Record
    hosts: list[Record] = field(default_factory=list)
    devices: dict[Endpoint, Record] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    findings: list[Record] = field(default_factory=list)
    paths: dict[tuple[Endpoint, Endpoint], str] = field(default_factory=dict)
    knees: dict[CurveKey, float | None] = field(default_factory=dict)
    health: dict[str, dict[Endpoint, Trace]] = field(default_factory=dict)  # by quantity
    nvlinks: dict[Endpoint, list[Record]] = field(default_factory=dict)
    xids: dict[Endpoint, list[Record]] = field(default_factory=dict)
    judgements: list[Judgement] = field(default_factory=list)  # those that fail it
    ports: list[Record] = field(default_factory=list)
    descriptions: dict[str, str] = field(default_factory=dict)  # by test

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def mark(self) -> str:
        return MARKS.get(self.facts["source"], "")

    @property
    def host(self) -> str:
        names = [host.text("host") for host in self.hosts]
        if len(names) > 1:
            return words.count(len(names), "host")
        return self.facts.get("host") or "".join(names) or self.name

    @cached_property
    def plain_rows(self) -> list[Row]:
        """One for each transfer. If a test was only swept by size, that is the largest size, or
        one that went wrong."""
        plain = {row.test for row in self.rows if not row.series}
        swept = (row for row in self.rows if row.series == "size" and row.test not in plain)
        chosen = {
            id(max(points, key=lambda row: (row.went_wrong, row.value is not None, row.bytes or 0)))
            for points in group_by(swept, lambda row: row.curve).values()
        }
        return [row for row in self.rows if not row.series or id(row) in chosen]

    @cached_property
    def gpus(self) -> list[Endpoint]:
        """Those that took part."""
        used = {gpu for gpu, device in self.devices.items() if device["state"] == "used"}
        ends = {end for row in self.rows for end in (row.src, row.dst)}
        return self.in_order(used | {end for end in ends if end.kind == "gpu"})

    @property
    def hardware(self) -> str:
        models = Counter(self.about(gpu, "name") or "GPU" for gpu in self.gpus)
        names = (name if n == 1 else f"{n} × {name}" for name, n in models.items())
        return ", ".join(names) or "No usable GPU"

    @property
    def summary(self) -> str:
        return words.without_verdict(self.facts["summary"])

    @cached_property
    def caption(self) -> str:
        """What was measured, for pictures that are seen without the report."""
        imported = ", imported from another tool" if self.facts["source"] == "imported" else ""
        unfinished = " The run is incomplete." if self.facts.get("complete") == "no" else ""
        size = self.facts["size"]
        sized = f", with --size {words.size(int(size))}" if size.isdecimal() else ""
        return f"{self.hardware} ({self.host}){imported}{sized}.{unfinished}"

    def add_judgement(self, judgement: Judgement | None) -> None:
        """If it fails the run, its findings join the run's own. Call it before drawing."""
        if judgement and judgement.verdict in ("fail", "corrupt"):
            own = {(finding["kind"], finding["subject"]) for finding in self.findings}
            added = [f for f in judgement.findings if (f["kind"], f["subject"]) not in own]
            self.findings = sorted(self.findings + added, key=lambda f: f["severity"] != "fail")
            self.judgements.append(judgement)

    def _named_gpu(self, label: str, identity: str) -> Endpoint | None:
        """A lost GPU is named by its number in nvidia-smi, so its address counts first."""
        host = label.rpartition(":")[0]
        own = [gpu for gpu in self.devices if gpu.host == host]
        addressed = [gpu for gpu in own if self.about(gpu, "pci") in identity.split()]
        labelled = [gpu for gpu in own if gpu.label == label]
        return next(iter(addressed if len(addressed) == 1 else labelled), None)

    def named_by(self, finding: Record) -> tuple[Endpoint, ...]:
        """The GPU that a finding is about, or both ends of its link; empty if it names none."""
        identities = [*finding["identity"].split("->"), ""]
        gpus = list(map(self._named_gpu, finding.text("subject").split("->"), identities))
        return tuple(filter(None, gpus)) if all(gpus) else ()

    @cached_property
    def named(self) -> dict[tuple[Endpoint, ...], str]:
        """The GPUs and links that findings name, each with its gravest severity."""
        return {
            gpus: severity
            for severity in ("warn", "fail")
            for finding in self.findings
            if finding["severity"] == severity and (gpus := self.named_by(finding))
        }

    @cached_property
    def named_gpus(self) -> dict[Endpoint, str]:
        """The same for every GPU, also one at the end of a named link. The gravest come first."""
        failed = {
            gpu for gpus, severity in self.named.items() if severity == "fail" for gpu in gpus
        }
        others = {gpu for gpus in self.named for gpu in gpus} - failed
        return dict.fromkeys(self.in_order(failed), "fail") | dict.fromkeys(
            self.in_order(others), "warn"
        )

    @cached_property
    def named_places(self) -> dict[str, str]:
        """The same for every subject as it stands, such as a host or a port."""
        return {
            f.text("subject"): severity
            for severity in ("warn", "fail")
            for f in self.findings
            if f["severity"] == severity
        }

    @cached_property
    def drawn_hosts(self) -> list[str]:
        """Those in the pictures of the machine: all, or of a large job a few, named ones first."""
        hosts = list(dict.fromkeys(gpu.host for gpu in self.in_order(self.devices)))
        if len(self.devices) <= MOST_GPUS_IN_PAIRS:
            return hosts
        return list(dict.fromkeys(gpu.host for gpu in self.named_gpus))[:4] or hosts[:1]

    def named_port(self, port: Record) -> str:
        subject = f"{port.text('host')}:{port.text('port')}"
        return self.named_places.get(subject) or self.named_places.get(port.text("port"), "")

    def about(self, gpu: Endpoint, column: str) -> str:
        return self.devices[gpu].text(column) if gpu in self.devices else ""

    def whole(self, gpu: Endpoint, column: str) -> str:
        """A count, without any decimals that a spreadsheet gave it."""
        number = self.devices[gpu].number(column) if gpu in self.devices else None
        return "" if number is None else f"{number:.0f}"

    def host_link(self, gpu: Endpoint) -> str:
        if gpu in self.devices and self.devices[gpu].flag("c2c"):
            return "C2C"
        generation, width = self.whole(gpu, "pcie_gen"), self.whole(gpu, "pcie_width")
        return f"Gen{generation} x{width}" if generation and width else ""

    def in_order(self, gpus: Iterable[Endpoint]) -> list[Endpoint]:
        places = {host.text("host"): i for i, host in enumerate(self.hosts)}
        return sorted(gpus, key=lambda gpu: (places.get(gpu.host, 0), gpu))

    @cached_property
    def sweeps(self) -> dict[tuple[str, str], list[Row]]:
        """The points of each test's sweep, by test and series."""
        points = (row for row in self.rows if row.swept and row.value and not row.op_ns)
        return group_by(points, lambda row: (row.test, row.series))

    @cached_property
    def collectives(self) -> dict[str, list[Row]]:
        return group_by(
            (row for row in self.rows if row.op_ns and row.value), lambda row: row.collective
        )

    @cached_property
    def tests(self) -> dict[str, list[Row]]:
        """But for the collectives that have a curve."""
        curves = {row.test for rows in self.collectives.values() for row in rows}
        return group_by(
            (row for row in self.plain_rows if row.test not in curves), lambda row: row.test
        )
