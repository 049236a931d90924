"""Reads a run folder. One that is not as p2pbench saved it, because a spreadsheet rewrote it or
something is missing, is left to `p2pbench check`, which reads it and gives its verdict."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .run import PERCENTILES, Endpoint, Judgement, Row, Run, group_by
from .tables import InputError, Record, ask, read_csv, records
from .words import PATH_NAMES

Tables = defaultdict[str, list[Record]]  # by the file's name, without .csv

_REQUIRED_COLUMNS = {
    "hosts": ("host", "driver"),
    "devices": ("gpu", "state"),
    "results": ("test", "src", "dst", "path", "unit", "status", "source"),
    "findings": ("severity", "kind"),
    "tests": ("test", "description"),
    "links": ("src", "dst", "path"),
    "curves": ("test", "src", "dst", "series"),
    "latency": ("row", "test"),
    "soak": ("row", "test"),
    "nvlinks": ("gpu", "link"),
    "xids": ("gpu", "xid"),
    "ports": ("host", "port"),
    "health": ("seconds", "gpu"),
}
_VERDICTS = ("pass", "incomplete", "fail", "corrupt")
_SOURCES = ("hardware", "simulated", "split", "imported")
_STATUSES = ("ok", "skipped", "invalid", "corrupt", "failed", "timeout")
_PATHS = ("unknown", *PATH_NAMES)
_COUNTERS = {
    "nvlink_errors": "NVLink errors",
    "nvlink_retries": "NVLink retries",
    "pcie_replays": "PCIe replays",
}


def is_run(folder: Path) -> bool:
    return (folder / "run.csv").exists() or (folder / "results.csv").exists()


def _read_as_saved(folder: Path) -> tuple[Record, Tables]:
    facts = Record(
        (r["key"], r.text("value")) for r in read_csv(folder / "run.csv", "key", "value")
    )
    facts.word("format", ["1"])
    tables: Tables = defaultdict(list)
    for name, columns in _REQUIRED_COLUMNS.items():
        if (folder / f"{name}.csv").exists():
            tables[name] = read_csv(folder / f"{name}.csv", *columns)
    for key in [key for key in facts if re.fullmatch(r"rows_\w+", key)]:
        path = folder / f"{key.removeprefix('rows_')}.csv"
        found = len(tables[path.stem])
        if not found and path.is_file():
            found = path.read_bytes().count(b"\n") - 1
        if found < (facts.number(key) or 0):
            raise InputError(f"{path} has {found} of its {facts[key]} rows")
        del facts[key]
    return facts, tables


def _read_by_p2pbench(folder: Path, cause: Exception) -> tuple[Record, Tables]:
    answer = ask(f"{cause}; p2pbench must read this run", "check", paths=[folder])
    (facts,) = records([answer["run"] | {key: answer[key] for key in ("verdict", "summary")}])
    lists = {name: records(value) for name, value in answer.items() if isinstance(value, list)}
    return facts, defaultdict(list, lists)


@cache
def _parse_endpoint(name: str, host: str) -> Endpoint:
    if name in ("", "all"):
        return Endpoint(name, host if name else "", 0)
    if found := re.fullmatch("(gpu|numa)([0-9]{1,9})", name):
        return Endpoint(found[1], host, int(found[2]))
    raise InputError(f"'{name[:60]}' is not an endpoint such as gpu3, numa0 or all")


def endpoint(run: Run, record: Record, column: str) -> Endpoint:
    host = "host" if column == "gpu" else f"{column}_host"
    return _parse_endpoint(record[column], record.text(host) if len(run.hosts) > 1 else "")


def _row(run: Run, record: Record) -> Row:
    status = record.word("status", _STATUSES)
    value = record.number("value") if status == "ok" else None
    record.word("source", [run.facts["source"]])
    return Row(
        test=record["test"],
        src=endpoint(run, record, "src"),
        dst=endpoint(run, record, "dst"),
        executor=endpoint(run, record, "executor"),
        path=record.word("path", _PATHS),
        series=record.word("series", ("", "size", "sms", "soak")),
        bytes=record.number("bytes"),
        sms=record.number("sms"),
        unit=record.word("unit", ("GB/s", "Gop/s", "ns")),
        value=value,
        expected=record.number("expected"),
        status="pending" if status == "skipped" and record.flag("pending") else status,
        reason=record.text("reason"),
        op_ns=record.number("op_ns"),
        ranks=record.number("ranks"),
        algorithm=record["algorithm"],
    )


def _add_rows(run: Run, tables: Tables) -> None:
    results = enumerate(tables["results"], 1)
    numbered = {record.number("row") or line: _row(run, record) for line, record in results}
    run.rows = [numbered[number] for number in sorted(numbered)]  # undoes any sorting
    if len(run.rows) < len(tables["results"]):
        raise InputError("results.csv has a row twice")
    for test in {row.test for row in run.rows}:
        if not re.fullmatch("[a-z0-9_]{1,64}", test):  # it becomes part of a file name
            raise InputError(f"test '{test[:60]}' is not in `p2pbench list`")

    def details(name: str) -> Iterator[tuple[Row, Record]]:
        for record in tables[name]:
            row = numbered.get(record.number("row") or 0)
            if row and row.test == record["test"]:
                yield row, record

    for row, record in details("latency"):
        values = enumerate(record.number(f"p{share}") for share in PERCENTILES)
        row.distribution = [(i, value) for i, value in values if value is not None]
    for row, record in details("soak"):
        seconds, value = record.number("seconds"), record.number("value")
        if seconds is not None and value is not None:
            row.samples.append((seconds, value))
    for row in run.rows:
        row.samples.sort()


def _add_health(run: Run, readings: list[Record]) -> None:
    """Counters are shown by how far they climbed from their first reading."""
    first: dict[tuple[Endpoint, str], float] = {}
    for record in sorted(readings, key=lambda record: record.number("seconds") or 0):
        gpu = endpoint(run, record, "gpu")
        values = {
            "Temperature (°C)": record.number("temperature"),
            "Clocks held back (1 = yes)": record.number("throttle") and 1.0,
        }
        for column, name in _COUNTERS.items():
            if (reading := record.number(column)) is not None:
                values[name] = max(reading - first.setdefault((gpu, column), reading), 0)
        for name, value in values.items():
            if value is not None:
                trace = run.health.setdefault(name, {}).setdefault(gpu, [])
                trace.append((record.number("seconds") or 0, value))


def _build(folder: Path, facts: Record, tables: Tables) -> Run:
    facts.word("verdict", _VERDICTS)
    facts.word("source", _SOURCES)
    run = Run(folder, facts, tables["hosts"], findings=tables["findings"], ports=tables["ports"])
    run.devices = {endpoint(run, record, "gpu"): record for record in tables["devices"]}
    run.descriptions = {record["test"]: record.text("description") for record in tables["tests"]}
    for record in tables["links"]:
        pair = endpoint(run, record, "src"), endpoint(run, record, "dst")
        run.paths[pair] = record.word("path", _PATHS)
    for record in tables["curves"]:
        src, dst, executor = (endpoint(run, record, end) for end in ("src", "dst", "executor"))
        run.knees[record["test"], src, dst, executor, record["series"]] = record.number("knee")
    run.nvlinks, run.xids = (
        group_by(tables[name], lambda record: endpoint(run, record, "gpu"))
        for name in ("nvlinks", "xids")
    )
    _add_rows(run, tables)
    _add_health(run, tables["health"])
    return run


def load_run(folder: Path) -> Run:
    try:
        run = _build(folder, *_read_as_saved(folder))
        if any(row.status == "ok" and row.value is None for row in run.rows):
            raise InputError("a row of results.csv is ok but has no value")
        if any(gpu not in run.devices for gpu in run.gpus):
            raise InputError("devices.csv lacks a GPU of results.csv")
    except (InputError, FileNotFoundError) as cause:
        return _build(folder, *_read_by_p2pbench(folder, cause))
    return run


class Comparison(NamedTuple):
    """What `p2pbench compare` says of two runs."""

    judgement: Judgement
    changes: list[Record]
    paths: list[Record]  # a ratio for each test and kind of path
    cells: list[Record]  # a ratio for each transfer; none for unlike machines


def load_comparison(old: Path, new: Path) -> Comparison:
    answer = ask("runs are compared by `p2pbench compare`", "compare", paths=[old, new])
    findings, *tables = (
        records(answer.get(name, [])) for name in ("findings", "changes", "paths", "cells")
    )
    against = f"Against its baseline, {old.resolve().name}"
    return Comparison(Judgement(against, answer["verdict"], answer["summary"], findings), *tables)
