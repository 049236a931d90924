"""Collectives by size: bus bandwidth and the time of one operation. Our own kernels and NCCL share
a picture, since the gap between them is what a job loses to its set-up."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from . import colours, lines, words
from .chart import Chart, Job, Picture
from .run import Row, Run, group_by


def _name(row: Row) -> str:
    path = "" if row.path == "unknown" else f", {words.path_name(row.path)}"
    return row.test + path + (f", {row.ranks:.0f} GPUs" if row.ranks else "")


def _algorithms(rows: Sequence[Row]) -> str:
    used = group_by((row for row in rows if row.algorithm), lambda row: row.algorithm)
    spans = (
        f"{name} at {words.span([row.bytes or 0 for row in same], words.size)}"
        for name, same in used.items()
    )
    return f"Fastest of our kernels: {'; '.join(spans)}." if used else ""


def _draw(runs: dict[str, Run], collective: str, subtitle: str, prefix: str) -> Picture:
    rates, times = [], []
    for start, run in runs.items():
        for name, same in group_by(run.collectives[collective], _name).items():
            curves = [
                sorted(curve, key=lambda row: row.bytes or 0)
                for curve in group_by(same, lambda row: row.curve).values()
            ]
            rates.append(
                lines.Family(
                    start + name,
                    [[(r.bytes or 1, r.value or 0) for r in curve] for curve in curves],
                )
            )
            times.append(
                lines.Family(
                    start + name,
                    [[(r.bytes or 1, (r.op_ns or 0) / 1000) for r in curve] for curve in curves],
                )
            )
    chart = Chart(f"{collective} by size", subtitle, run.mark)
    lines.draw(chart, "Bus bandwidth (GB/s); higher is better", lines.SIZE, rates)
    lines.draw(chart, "One operation (µs); lower is better", lines.SIZE, times, log=True)
    chart.note(_algorithms(run.collectives[collective]) if len(runs) == 1 else "")
    lost = [
        row for row in run.rows if row.collective == collective and row.tried and row.value is None
    ]
    chart.note(
        words.some([f"{row.test} {row.status} at {words.size(row.bytes or 0)}" for row in lost]),
        colours.ALARM,
    )
    return chart.finish(f"{prefix}collective-{collective}")


def pictures(runs: dict[str, Run], subtitle: str, prefix: str = "") -> Iterator[Job]:
    """`runs` is keyed by what begins each run's legend entries."""
    for collective in next(iter(runs.values())).collectives:
        if all(collective in run.collectives for run in runs.values()):
            yield partial(_draw, runs, collective, subtitle, prefix)
