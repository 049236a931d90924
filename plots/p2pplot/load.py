"""Reads a run folder, as lib/store/load.c does."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from .run import PERCENTILES, Endpoint, Row, Run
from .table import InputError, Record, Table
from .words import PATH_NAMES

VERDICTS = ("pass", "incomplete", "fail", "corrupt")
SEVERITIES = ("fail", "warn", "info")

_FORMAT = 1
_MAX_GPUS = 1024
_SOURCES = ("hardware", "simulated", "split", "imported")
_STATUSES = ("ok", "skipped", "invalid", "corrupt", "failed", "timeout")
_STATES = ("used", "excluded", "hidden", "unavailable", "lost")
_SERIES = ("", "size", "sms", "soak")
_PATHS = ("unknown", *PATH_NAMES)
_UNITS = {"gb/s": "GB/s", "gop/s": "Gop/s", "ns": "ns"}
_TEST_NAME = re.compile("[a-z0-9_]{1,64}")  # it becomes part of a file name
_COUNTERS = {
    "nvlink_errors": "NVLink errors",
    "nvlink_retries": "NVLink retries",
    "pcie_replays": "PCIe replays",
}


def is_run(folder: Path) -> bool:
    return (folder / "run.csv").exists() or (folder / "results.csv").exists()


@cache
def _parse_endpoint(name: str, host: str) -> Endpoint | None:
    if name in ("", "all"):
        return Endpoint(name, "", 0)
    found = re.fullmatch("(gpu|numa)([0-9]{1,9})", name)
    return Endpoint(found[1], host, int(found[2])) if found else None


class _Loader:
    def __init__(self, folder: Path) -> None:
        self.run = Run(folder, {})
        self.promised: dict[str, float] = {}  # lines, by file
        self.found: Counter[str] = Counter()
        self.damage: list[str] = []
        self.numbered: dict[float, Row] = {}

    def records(self, name: str, *required: str) -> Iterator[Record]:
        path = self.run.folder / f"{name}.csv"
        if path.exists() or name == "run" or (name == "results" and self.promised.get(name)):
            for record in Table(path, required):
                self.found[name] += 1
                yield record

    def endpoint(self, record: Record, column: str, host_column: str = "") -> Endpoint:
        host = record.text(host_column or f"{column}_host") if len(self.run.hosts) > 1 else ""
        end = _parse_endpoint(record.word(column), host)
        if end is None or (not end.kind and column != "executor"):
            text = record.text(column)[:60]
            raise record.error(f"{column} '{text}' is not an endpoint such as gpu3, numa0 or all")
        return end

    def read_facts(self) -> None:
        facts = self.run.facts
        for record in self.records("run", "key", "value"):
            key = record.word("key")
            choices = {"source": _SOURCES, "verdict": VERDICTS, "complete": ()}.get(key)
            if key.startswith("rows_"):
                self.promised[key.removeprefix("rows_")] = record.number("value") or 0
                continue
            if key == "format" and (record.number("value") or 0) > _FORMAT:
                raise record.error(f"the run is of a format after {_FORMAT}; use a newer p2pbench")
            facts[key] = record.text("value") if choices is None else record.word("value", choices)
        for key in ("format", "source"):
            if not facts.get(key):
                raise InputError(f"{self.run.folder}: run.csv has no key '{key}'")
        if "verdict" not in facts:
            self.damage.append("run.csv is cut short")

    def read_machine(self) -> None:
        run = self.run
        run.hosts = list(self.records("hosts", "host", "driver"))
        for record in self.records("devices", "gpu", "state"):
            record.word("state", _STATES)
            run.devices[self.endpoint(record, "gpu", "host")] = record

    def row(self, record: Record) -> Row:
        test, status = record.word("test"), record.word("status", _STATUSES)
        if not _TEST_NAME.fullmatch(test):
            raise record.error(f"test '{test[:60]}' is not in `p2pbench list`")
        source, stated = record.word("source", _SOURCES), self.run.facts["source"]
        if not self.run.rows and not self.promised.get("results"):
            self.run.facts["source"] = source  # the first save is still under way
        elif source != stated:
            raise record.error(f"source is {source} here, but {stated} in run.csv")
        value, reason = record.number("value"), record.text("reason")
        if status == "ok" and value is None:
            self.damage.append(f"a row of {test} in results.csv is ok but has no value")
            status, reason = "pending", "its value is missing from results.csv"
        elif status == "skipped" and record.flag("pending"):
            status = "pending"
        return Row(
            test=test,
            src=self.endpoint(record, "src"),
            dst=self.endpoint(record, "dst"),
            executor=self.endpoint(record, "executor"),
            path=record.word("path", _PATHS),
            series=record.word("series", _SERIES),
            bytes=record.number("bytes"),
            sms=record.number("sms"),
            unit=_UNITS[record.word("unit", _UNITS)],
            value=value if status == "ok" else None,
            expected=record.number("expected"),
            status=status,
            reason=reason,
        )

    def read_results(self) -> None:
        rows = self.run.rows
        required = ("test", "src", "dst", "path", "unit", "status", "source")
        for record in self.records("results", *required):
            rows.append(self.row(record))
            number = record.number("row") or len(rows)
            if self.numbered.setdefault(number, rows[-1]) is not rows[-1]:
                self.damage.append(f"results.csv has row {number:.0f} twice")
        rows[:] = (self.numbered[number] for number in sorted(self.numbered))  # undoes any sorting
        if len(self.run.gpus) > _MAX_GPUS:
            raise InputError(f"{self.run.folder}: more than the limit of {_MAX_GPUS} GPUs")
        self.damage += [
            f"devices.csv lacks {gpu.label}" for gpu in self.run.gpus if gpu not in self.run.devices
        ]

    def read_findings(self) -> None:
        for record in self.records("findings", "severity", "kind"):
            record.word("severity", SEVERITIES)
            self.run.findings.append(record)

    def details(self, name: str) -> Iterator[tuple[Row, Record]]:
        """Leaves out the lines whose row has been deleted, or is from another save."""
        for record in self.records(name, "row", "test", "src", "dst"):
            row = self.numbered.get(record.number("row") or 0)
            if row and (row.test, row.src.name, row.dst.name) == tuple(
                map(record.word, ("test", "src", "dst"))
            ):
                yield row, record

    def read_series(self) -> None:
        for record in self.records("curves", "test", "src", "dst", "series"):
            src, dst, executor = (self.endpoint(record, end) for end in ("src", "dst", "executor"))
            key = (record.word("test"), src, dst, executor, record.word("series", _SERIES))
            self.run.knees[key] = record.number("knee")
        for row, record in self.details("latency"):
            values = enumerate(record.number(f"p{share}") for share in PERCENTILES)
            row.distribution = [(i, value) for i, value in values if value is not None]
        for row, record in self.details("soak"):
            seconds, value = record.number("seconds"), record.number("value")
            if seconds is not None and value is not None:
                row.samples.append((seconds, value))
        for row in self.run.rows:
            row.samples.sort()

    def read_health(self) -> None:
        """Counters are shown by how far they climbed from their first reading."""
        readings = self.records("health", "seconds", "gpu")
        first: dict[tuple[Endpoint, str], float] = {}
        for record in sorted(readings, key=lambda record: record.number("seconds") or 0):
            gpu, throttle = self.endpoint(record, "gpu", "host"), record.number("throttle")
            values = {
                "Temperature (°C)": record.number("temperature"),
                "Clocks held back (1 = yes)": throttle and 1.0,
            }
            for column, name in _COUNTERS.items():
                if (reading := record.number(column)) is not None:
                    values[name] = max(reading - first.setdefault((gpu, column), reading), 0)
            for name, value in values.items():
                if value is not None:
                    trace = self.run.health.setdefault(name, {}).setdefault(gpu, [])
                    trace.append((record.number("seconds") or 0, value))

    def read_descriptions(self) -> None:
        for record in self.records("tests", "test", "description"):
            self.run.descriptions[record.word("test")] = record.text("description")

    def read_links(self) -> None:
        for record in self.records("links", "src", "dst", "path"):
            pair = self.endpoint(record, "src"), self.endpoint(record, "dst")
            self.run.paths[pair] = record.word("path", _PATHS)

    def mark_damage(self, names: tuple[str, ...]) -> None:
        """A run that has lost anything must not show the pass that it had when it was whole."""
        facts = self.run.facts
        self.damage += [
            f"{name}.csv has {self.found[name]} of its {self.promised[name]:.0f} rows"
            for name in names
            if self.found[name] < self.promised.get(name, 0)
        ]
        if self.damage:
            facts.update(complete="no", stopped=f"the saved run is damaged: {self.damage[0]}")
            if facts.get("verdict") not in ("fail", "corrupt"):
                facts.update(verdict="incomplete", summary=f"INCOMPLETE: {facts['stopped']}")


def load_run(folder: Path, details: bool = True) -> Run:
    """Without `details` it reads only the verdict, the machine, the rows and the findings."""
    loader = _Loader(folder)
    loader.read_facts()
    loader.read_machine()
    loader.read_results()
    loader.read_findings()
    if details:
        loader.read_descriptions()
        loader.read_links()
        loader.read_series()
        loader.read_health()
    loader.mark_damage(("devices", "results", *(("links", "soak", "health") if details else ())))
    return loader.run
