"""Many nodes as plain data, as `p2pbench check --out` judged them."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .run import MARKS
from .tables import InputError, Record, ask, read_csv

_WORST_FIRST = {"corrupt": 0, "fail": 1, "pass": 3}  # any other verdict comes before a pass


class Measure(NamedTuple):
    """What similar nodes are compared by."""

    test: str
    path: str
    unit: str


@dataclass
class Node:
    host: str
    run: str
    group: str
    verdict: str
    summary: str
    source: str
    rank: str
    score: float | None
    shares: dict[Measure, float] = field(default_factory=dict)  # of the median; below 1 is worse


@dataclass
class Fleet:
    nodes: list[Node]  # the worst first
    findings: list[Record]
    medians: dict[str, dict[Measure, float]] = field(default_factory=dict)  # by group

    @property
    def mark(self) -> str:
        sources = {node.source for node in self.nodes}
        return next((mark for source, mark in MARKS.items() if source in sources), "")


def is_judged(folder: Path) -> bool:
    return (folder / "fleet.csv").exists()


def load_judged(folder: Path) -> Fleet:
    texts = ("host", "run", "group", "verdict", "summary", "source", "rank")
    nodes = [
        Node(**{key: record.text(key) for key in texts}, score=record.number("score"), shares={})
        for record in read_csv(folder / "fleet.csv", "host", "group", "verdict")
    ]
    if not nodes:
        raise InputError(f"{folder / 'fleet.csv'} lists no node")
    nodes.sort(key=lambda node: (_WORST_FIRST.get(node.verdict, 2), node.score or 0))
    fleet = Fleet(nodes, read_csv(folder / "findings.csv", "severity", "kind"))
    by_name = {(node.host, node.run): node for node in nodes}
    for record in read_csv(folder / "fleet_figures.csv", "host", "group", "test", "share"):
        measure = Measure(record["test"], record["path"], record["unit"])
        node = by_name.get((record.text("host"), record.text("run")))
        share, middle = record.number("share"), record.number("group_median")
        if node and share is not None and middle is not None:
            node.shares[measure] = share
            fleet.medians.setdefault(node.group, {})[measure] = middle
    return fleet


def load_runs(paths: Sequence[Path]) -> Fleet:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "fleet"
        ask("a fleet is judged by `p2pbench check`", "check", "--out", str(out), paths=paths)
        return load_judged(out)
