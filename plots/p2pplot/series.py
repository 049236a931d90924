"""The line charts: size and SM curves, latency distributions, and the soak."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from . import colours, lines, words
from .chart import Chart, Job, Picture
from .overview import in_scope_order
from .run import PERCENTILES, Row, Run, Trace, caveats, group_by

_SMS = lines.Abscissa("SMs at work", "count")
_KNEES = {
    "size": ("half of the peak", words.size),
    "sms": ("saturation", lambda sms: f"{sms:.0f} SMs"),
}
_PERCENTILE = lines.Abscissa(
    "percentile of single operations", names=[*(f"p{p}" for p in PERCENTILES[:-1]), "max"]
)
_MOST_NAMED = 8  # with more GPUs than this, the health lines share a colour


def _kind(row: Row) -> str:
    """What a row's line has in common with the others of its colour."""
    direction = {row.src.kind: ", from host", row.dst.kind: ", to host"}.get("numa", "")
    return words.path_name(row.path) + direction


def _by_scope(rows: Sequence[Row]) -> dict[str, list[Row]]:
    return group_by(
        in_scope_order(rows), lambda row: f"{words.SCOPE_NAMES[row.scope]} ({row.unit})"
    )


def _on_curve(curve: Trace, x: float) -> tuple[float, float]:
    """Where the drawn line passes `x`, which lies on a logarithmic axis."""
    for (x0, y0), (x1, y1) in zip(curve, curve[1:]):
        if x0 <= x <= x1 and x0 < x1:
            return x, y0 + (y1 - y0) * math.log(x / x0) / math.log(x1 / x0)
    return min(curve, key=lambda point: abs(point[0] - x))


def _sweep_family(name: str, run: Run, rows: Sequence[Row]) -> lines.Family:
    family = lines.Family(name, [])
    for key, same in group_by(rows, lambda row: row.curve).items():
        curve = sorted((row.swept or 0, row.value or 0) for row in same)
        family.lines.append(curve)
        if knee := run.knees.get(key):
            family.rings.append(_on_curve(curve, knee))
    if len(family.lines) == 1:
        family.name += f" ({rows[0].src.label if rows[0].scope == 'local' else rows[0].route})"
    if family.rings:
        meaning, word = _KNEES[rows[0].series]
        family.name += f": {meaning} at {words.span([x for x, _ in family.rings], word)}"
    return family


def _sweep(runs: dict[str, Run], test: str, series: str, subtitle: str, prefix: str) -> Picture:
    panels: dict[str, list[lines.Family]] = {}
    shown: dict[str, list[Row]] = {}
    for name, run in runs.items():
        for heading, rows in _by_scope(run.sweeps[test, series]).items():
            shown.setdefault(heading, []).extend(rows)
            for kind, same in group_by(rows, _kind).items():
                panels.setdefault(heading, []).append(_sweep_family(name + kind, run, same))
    by_size = series == "size"
    chart = Chart(
        f"{test} by size" if by_size else test, f"A ring marks a knee. {subtitle}", run.mark
    )
    for heading, families in panels.items():
        lines.draw(chart, heading, lines.SIZE if by_size else _SMS, families, log="(ns)" in heading)
        chart.note(caveats(shown[heading]))
    return chart.finish(f"{prefix}{series}-{test}")


def sweeps(runs: dict[str, Run], subtitle: str, prefix: str = "") -> Iterator[Job]:
    """A picture for each swept test. `runs` is keyed by what begins each run's legend entries."""
    for key in next(iter(runs.values())).sweeps:
        if all(key in run.sweeps for run in runs.values()):
            yield partial(_sweep, runs, *key, subtitle, prefix)


def _families(rows: Sequence[Row], line: Callable[[Row], Trace]) -> list[lines.Family]:
    kinds = group_by(rows, _kind)
    return [lines.Family(kind, [line(row) for row in same]) for kind, same in kinds.items()]


def _distribution(run: Run, test: str, rows: Sequence[Row]) -> Picture:
    chart = Chart(f"{test}: distribution", f"A line for each pair. {run.caption}", run.mark)
    for heading, same in _by_scope(rows).items():
        families = _families(same, lambda row: row.distribution)
        lines.draw(chart, heading, _PERCENTILE, families, log=True)
    slowest = max(rows, key=lambda row: row.distribution[-1][1])
    longest = f"{words.number(slowest.distribution[-1][1])} {slowest.unit}"
    chart.note(f"The longest took {longest}, on {slowest.route}.")
    return chart.finish(f"distribution-{test}")


def distributions(run: Run) -> Iterator[Job]:
    known = (row for row in run.plain_rows if row.value is not None and row.distribution)
    for test, rows in group_by(known, lambda row: row.test).items():
        yield partial(_distribution, run, test, rows)


def _clock(seconds: float) -> tuple[lines.Abscissa, float]:
    """A time axis in a unit that suits the span, and that unit in seconds."""
    unit, length = ("hours", 3600) if seconds > 10800 else ("minutes", 60)
    unit, length = (unit, length) if seconds > 180 else ("seconds", 1)
    return lines.Abscissa(f"{unit} since measuring began"), length


def _soak_test(run: Run, test: str, rows: Sequence[Row]) -> Picture:
    clock, unit = _clock(max(row.samples[-1][0] for row in rows))

    def line(row: Row) -> Trace:
        return [(seconds / unit, value) for seconds, value in row.samples]

    subtitle = f"A line for each transfer; a point is the mean of an interval. {run.caption}"
    chart = Chart(f"Soak: {test}", subtitle, run.mark)
    for heading, same in _by_scope(rows).items():
        families = _families(same, line)
        if len(same) > 1:
            pick, word = (max, "highest") if same[0].lower_is_better else (min, "lowest")
            worst = pick(same, key=lambda row: pick(value for _, value in row.samples))
            name = f"{word} point: {worst.route}"
            families.append(lines.Family(name, [line(worst)], colour=colours.INK))
        lines.draw(chart, heading, clock, families)
    return chart.finish(f"soak-{test}")


def _soak_health(run: Run) -> Picture:
    clock, unit = _clock(max(p[-1][0] for by_gpu in run.health.values() for p in by_gpu.values()))
    chart = Chart("Soak: health", run.caption, run.mark)
    few = run.gpus if len(run.gpus) <= _MOST_NAMED else []
    palette = {gpu.label: colour for gpu, colour in zip(few, colours.SERIES)}  # in every panel
    quiet = []
    for quantity, by_gpu in run.health.items():
        moving = {
            gpu.label: [(seconds / unit, value) for seconds, value in points]
            for gpu, points in by_gpu.items()
            if any(value for _, value in points)
        }
        if not moving:
            quiet.append(quantity)
        elif len(moving) <= _MOST_NAMED:
            named = [lines.Family(n, [p], colour=palette.get(n)) for n, p in moving.items()]
            lines.draw(chart, quantity, clock, named)
        else:
            top = max(moving, key=lambda name: max(value for _, value in moving[name]))
            everyone = lines.Family(words.count(len(moving), "GPU"), list(moving.values()))
            highest = lines.Family(f"highest: {top}", [moving[top]], colour=colours.INK)
            lines.draw(chart, quantity, clock, [everyone, highest])
    if quiet:
        chart.note(f"Zero throughout: {'; '.join(quiet)}.")
    return chart.finish("soak-health")


def soak(run: Run) -> Iterator[Job]:
    for test, rows in group_by((r for r in run.rows if r.samples), lambda row: row.test).items():
        yield partial(_soak_test, run, test, rows)
    if run.health:
        yield partial(_soak_health, run)
