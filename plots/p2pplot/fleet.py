"""Many nodes as plain data, as `p2pbench check --out` judged them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .load import is_run
from .run import MARKS, Judgement
from .tables import InputError, Record, ask, read_csv

_WORST_FIRST = {"corrupt": 0, "fail": 1, "pass": 3}  # any other verdict comes before a pass
_KEPT = "judged"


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
    progress: str  # since its previous run, with `check --latest`
    score: float | None
    cause: str = ""  # the kind of its first finding, unless it passed
    # Of its worst link against the same link of similar nodes; below 1 is worse.
    shares: dict[Measure, float] = field(default_factory=dict)
    worst_links: dict[Measure, str] = field(default_factory=dict)


@dataclass
class Fleet:
    folder: Path
    nodes: list[Node]  # the worst first
    findings: list[Record]
    verdict: str = ""  # of the whole; p2pbench 0.1.0 did not save it
    ports: list[Record] = field(default_factory=list)
    medians: dict[str, dict[Measure, float]] = field(default_factory=dict)  # by group

    @property
    def mark(self) -> str:
        sources = {node.source for node in self.nodes}
        return next((mark for source, mark in MARKS.items() if source in sources), "")

    def judgement(self, node: Node) -> Judgement:
        findings = [finding for finding in self.findings if finding.text("host") == node.host]
        against = f"Among the {len(self.nodes):,} nodes of its fleet"
        return Judgement(against, node.verdict, node.summary, findings)

    def run_of(self, node: Node) -> Path | None:
        """Its folder, which was saved as it was typed, from a directory that was not."""
        starts = (Path(), *list(self.folder.resolve().parents)[:4])
        return next(
            (start / node.run for start in starts if node.run and is_run(start / node.run)), None
        )


def is_judged(folder: Path) -> bool:
    return (folder / "fleet.csv").exists()


def load_judged(folder: Path) -> Fleet:
    texts = ("host", "run", "group", "verdict", "summary", "source", "rank", "progress")
    nodes = [
        Node(
            **{key: record.text(key) for key in texts},
            score=record.number("score"),
            shares={},
            worst_links={},
        )
        for record in read_csv(folder / "fleet.csv", "host", "group", "verdict")
    ]
    if not nodes:
        raise InputError(f"{folder / 'fleet.csv'} lists no node")
    nodes.sort(key=lambda node: (_WORST_FIRST.get(node.verdict, 2), node.score or 0))
    fleet = Fleet(folder, nodes, read_csv(folder / "findings.csv", "severity", "kind"))
    if (folder / "fleet_ports.csv").exists():
        fleet.ports = read_csv(folder / "fleet_ports.csv", "host", "port")
    if (folder / "fleet_verdict.csv").exists():
        fleet.verdict = "".join(
            r["verdict"] for r in read_csv(folder / "fleet_verdict.csv", "verdict")
        )
    causes = {
        f.text("host"): f["kind"] for f in reversed(fleet.findings) if f["severity"] != "info"
    }
    for bad in (node for node in nodes if node.verdict != "pass"):
        bad.cause = causes.get(bad.host, "")[:24]
    by_name = {(node.host, node.run): node for node in nodes}
    for record in read_csv(folder / "fleet_figures.csv", "host", "group", "test", "share"):
        measure = Measure(record["test"], record["path"], record["unit"])
        node = by_name.get((record.text("host"), record.text("run")))
        share, middle = record.number("share"), record.number("group_median")
        if node and share is not None and middle is not None:
            worst = record.number("worst_share")  # p2pbench 0.1.0 saved only the middle link's
            node.shares[measure] = share if worst is None else worst
            node.worst_links[measure] = record.text("worst_link")
            fleet.medians.setdefault(node.group, {})[measure] = middle
    return fleet


def load_runs(paths: Sequence[Path], out: Path, latest: bool) -> Fleet:
    """Keeps what p2pbench said beside the pictures, where a node's own report finds it."""
    folder = out / _KEPT
    options = ["--out", str(folder), *["--latest"] * latest]
    ask("a fleet is judged by `p2pbench check`", "check", *options, paths=paths)
    return load_judged(folder)


def _saved_near(run: Path) -> Iterator[Path]:
    runs = run.resolve().parent
    for pattern in ("fleet.csv", "*/fleet.csv", f"plots/{_KEPT}/fleet.csv", "../*/fleet.csv"):
        with contextlib.suppress(OSError):
            yield from runs.glob(pattern)


def judgement_of(run: Path, saved: Path | None = None) -> Judgement | None:
    """What a fleet made of this run: that in `saved`, or else the newest that lies near the run."""
    near = sorted(_saved_near(run), key=lambda path: -path.stat().st_mtime)
    for folder in [saved] if saved else (path.parent for path in near):
        try:
            fleet = load_judged(folder)
        except (InputError, OSError):
            if saved:
                raise
            continue
        for node in (node for node in fleet.nodes if Path(node.run).name == run.resolve().name):
            if (found := fleet.run_of(node)) and found.samefile(run):
                return fleet.judgement(node)
    if saved:
        raise InputError(f"{saved / 'fleet.csv'} does not list {run}")
    return None
