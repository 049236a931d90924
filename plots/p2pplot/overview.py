"""A whole run as two bar charts, one of rates and one of latencies. For a single GPU, where a
heatmap has no pairs to show, these are the main pictures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from statistics import median

from . import bars, colours, words
from .chart import Chart, Job, Picture
from .run import Row, Run, caveats, group_by

_SCOPE_ORDER = ("peer", "local", "host", "network", "total")


def kinds(rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    """The rows that have something to show, as ("bandwidth" or "latency", rows)."""
    shown = (row for row in rows if row.tried)
    groups = group_by(shown, lambda row: "latency" if row.lower_is_better else "bandwidth")
    yield from sorted(groups.items())


def in_scope_order(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (_SCOPE_ORDER.index(row.scope), row.unit))


def bar_name(row: Row) -> str:
    if "numa" in (row.src.kind, row.dst.kind):
        return f"{row.test} {'from' if row.src.kind == 'numa' else 'to'} host"
    return row.test


def bar_for(name: str, rows: Sequence[Row], colour: str) -> bars.Bar:
    """The middle figure of the rows, with their range, and a count of those that went wrong."""
    values = [row.value for row in rows if row.value is not None]
    lost = group_by((row for row in rows if row.value is None), lambda row: row.status)
    trouble = ", ".join(f"{len(same)} {status}" for status, same in lost.items())
    if not values:
        return bars.Bar(name, trouble, colours.ALARM, None)
    text = words.number(median(values))
    uneven = max(values) > 1.03 * min(values)
    if uneven:
        text += f" ({words.span(values)})"
    expected = [row.expected for row in rows if row.expected]
    return bars.Bar(
        name,
        f"{text}, {trouble}" if trouble else text,
        colour,
        median(values),
        (min(values), max(values)) if uneven else None,
        median(expected) if expected else None,
    )


def _heading(row: Row) -> str:
    path = "" if row.scope in ("local", "network", "total") else f": {words.path_name(row.path)}"
    return f"{words.SCOPE_NAMES[row.scope]}{path} ({row.unit})"


def _draw(run: Run, kind: str, rows: Sequence[Row]) -> Picture:
    sections = {
        heading: [
            bar_for(name, same, colours.SCOPES[same[0].scope])
            for name, same in group_by(section, bar_name).items()
        ]
        for heading, section in group_by(in_scope_order(rows), _heading).items()
    }
    better = "Shorter" if kind == "latency" else "Longer"
    chart = Chart(kind.capitalize(), f"{better} is better. {run.caption}", run.mark)
    bars.draw(chart, sections)
    if any(row.expected for row in rows):
        chart.legend([(colours.ORANGE, "expected of this hardware")])
    if len(run.gpus) > 1:
        chart.note("A bar is the middle pair; whiskers reach the lowest and the highest.")
    chart.note(caveats(rows), colours.INK)
    return chart.finish(f"overview-{kind}")


def pictures(run: Run) -> list[Job]:
    telling = [row for row in run.plain_rows if row.scope != "total" or len(run.gpus) > 1]
    return [partial(_draw, run, kind, rows) for kind, rows in kinds(telling)]
