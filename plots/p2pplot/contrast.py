"""Unlike machines or settings on one page, as `p2pbench contrast` set them side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from . import bars, colours, lines, page, words
from .chart import Chart, Picture
from .run import MARKS, group_by
from .tables import Record, records

_WIDTH = 700


def _mark(runs: Sequence[Record]) -> str:
    return next((MARKS[run["source"]] for run in runs if run["source"] in MARKS), "")


def _on_a_curve(line: Record) -> bool:
    return line["section"].startswith("All-reduce")


def _bars(measures: Sequence[Record], inks: Mapping[str, str]) -> dict[str, list[bars.Bar]]:
    """Measures of one section and unit share a scale."""
    sections: dict[str, list[bars.Bar]] = {}
    for (section, unit, measure), same in group_by(
        measures, lambda m: (m["section"], m["unit"], m["measure"])
    ).items():
        better = "shorter" if same[0].flag("lower_is_better") else "longer"
        for place, line in enumerate(same):
            value = line.number("value")
            text = f"{line['name']}: {'not measured' if value is None else words.number(value)}"
            text += " (estimated)" * line.flag("estimated")
            bar = bars.Bar("" if place else measure, text, inks[line["name"]], value)
            sections.setdefault(f"{section} ({unit}; {better} is better)", []).append(bar)
    return sections


def _draw(answer: Mapping[str, Any], runs: Sequence[Record]) -> Picture:
    inks = {run["name"]: colours.SERIES[i % len(colours.SERIES)] for i, run in enumerate(runs)}
    chart = Chart(" and ".join(inks), "", _mark(runs), _WIDTH)
    for run in runs:
        chart.legend([(inks[run["name"]], f"{run['name']}: {run['machine']}")])
    measures = [line for line in records(answer["lines"]) if not _on_a_curve(line)]
    if sections := _bars(measures, inks):
        bars.draw(chart, sections)
    chart.note(answer.get("note") or "")
    timed = (
        p
        for p in records(answer["curves"])
        if p["test"].endswith("all_reduce") and p.number("op_ns")
    )
    families = [
        lines.Family(
            f"{name}, {test}",
            [sorted((p.number("bytes") or 1, (p.number("op_ns") or 0) / 1000) for p in same)],
            colour=inks[name],
            dashed=test.startswith("nccl"),
        )
        for (name, test), same in group_by(timed, lambda p: (p["name"], p["test"])).items()
    ]
    if families:
        lines.draw(
            chart,
            "One all-reduce (µs; lower is better; NCCL is dashed)",
            lines.SIZE,
            families,
            log=True,
        )
    return chart.finish("contrast")


def report(answer: Mapping[str, Any]) -> tuple[list[Picture], str]:
    runs = records(answer["runs"])
    picture = _draw(answer, runs)
    sections = {"Contrast": page.pictures([picture])}
    return [picture], page.document(f"p2pbench: {picture.title}", "", _mark(runs), "", sections)
