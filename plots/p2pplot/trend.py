"""One host through time, as `p2pbench trend` followed it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any

from . import colours, lines, page, words
from .chart import Chart, Picture, shorten
from .run import MARKS, group_by
from .tables import Record, records

_MOST_PANELS = 8
_MOST_LINES = 8  # of a panel, each with a colour
_MOST_LABELS = 12
_FIRST_RUNS = 3  # whose median is a line's 100%


def _panel(line: Record) -> str:
    kind = "latency" if line["unit"] == "ns" else "bandwidth"
    return f"{kind.capitalize()}, {line['leg']}: {words.path_name(line['path'])}"


def _link(line: Record) -> str:
    """The one link that a series or an event is of; empty for the median of all."""
    return line["link"] if "kind" in line else line["subject"]


def _name(line: Record) -> str:
    return " ".join(filter(None, (line["test"], line["series"], _link(line))))


def _key(line: Record) -> tuple[str, ...]:
    return _name(line), line["leg"], line["path"]


def _labelled(runs: Sequence[Record], events: Sequence[Record]) -> list[Record]:
    """The runs that bring a new label; of very many, first those at which an event began."""
    new = [
        run for run, last in zip(runs, [Record(), *runs]) if run["label"] not in ("", last["label"])
    ]
    starts = {event["run"] for event in events}
    return sorted(reversed(new), key=lambda run: run["run"] not in starts)[:_MOST_LABELS]


def _draw_panel(
    chart: Chart,
    heading: str,
    points: Sequence[Record],
    runs: Sequence[Record],
    events: Sequence[Record],
) -> None:
    """Lines with an event come first. Each is in percent of its start, so that tests share axes."""
    began = group_by(events, _key)
    families = []
    series = sorted(group_by(points, _key).items(), key=lambda item: item[0] not in began)
    for key, same in series[:_MOST_LINES]:
        values = sorted((point.number("run") or 0, point.number("value") or 0) for point in same)
        start = median(value for _, value in values[:_FIRST_RUNS]) or 1
        line = [(run, 100 * value / start) for run, value in values]
        starts = {event.number("run") for event in began.get(key, [])}
        name = f"{_name(same[0])} ({words.number(start)} {same[0]['unit']})"
        families.append(lines.Family(name, [line], [point for point in line if point[0] in starts]))
    axes = lines.draw(
        chart,
        f"{heading} (% of the first runs)",
        lines.Abscissa("run", "index"),
        families,
        around=100,
    )
    for run in _labelled(runs, events):
        x, text = run.number("run") or 0, shorten(run["label"], 115, 7.5)
        axes.axvline(x, color=colours.MUTED, linewidth=0.8, linestyle="--")
        axes.text(
            x,
            0.98,
            text,
            size=7.5,
            rotation=90,
            ha="right",
            va="top",
            transform=axes.get_xaxis_transform(),
        )
    if len(series) > _MOST_LINES:
        chart.note(f"And {len(series) - _MOST_LINES} more tests, which are not drawn.")


def _draw(answer: Mapping[str, Any], runs: Sequence[Record], events: Sequence[Record]) -> Picture:
    span = (
        f"{words.count(len(runs), 'run')}, {runs[0]['started_utc']} to {runs[-1]['started_utc']}."
    )
    chart = Chart(
        f"Trend of {answer.get('host', 'one host')}",
        f"{span} A ring marks where a step or a drift began.",
        MARKS.get(answer["source"], ""),
        600,
    )
    chart.note(answer["summary"], colours.INK)
    eventful = set(map(_key, events))
    panels = group_by(records(answer["series"]), _panel)
    order = sorted(
        panels, key=lambda name: not any(_key(point) in eventful for point in panels[name])
    )
    for name in order[:_MOST_PANELS]:
        _draw_panel(chart, name, panels[name], runs, events)
    if rest := order[_MOST_PANELS:]:
        chart.note(f"Not drawn: {'; '.join(rest)}.")
    return chart.finish("trend")


def report(answer: Mapping[str, Any]) -> tuple[list[Picture], str]:
    runs, events = records(answer["runs"]), records(answer["events"])
    pictures = [_draw(answer, runs, events)] if runs else []
    event_rows = [
        {
            "What": f"{event['kind']}, {event['outcome']}",
            "Part": event["subject"],
            "Test": _name(event),
            "Link": f"{event['leg']}, {words.path_name(event['path'])}",
            "Began with run": event["run"],
            "Change": f"{(event.number('ratio') or 1) - 1:+.1%}",
            "What changed then": event["changes"],
        }
        for event in events
    ]
    run_rows = [
        {
            "Run": str(number),
            "Started": run["started_utc"],
            "Label": run["label"],
            "Verdict": run["verdict"],
            "Folder": run["folder"],
        }
        for number, run in enumerate(runs, 1)
    ]
    sections = {
        "Findings": page.findings(records(answer["findings"])),
        "Trend": page.pictures(pictures) + page.table(event_rows),
        "Runs": page.folded(words.count(len(runs), "run"), page.table(run_rows)),
    }
    lead = page.verdict(answer["verdict"], words.without_verdict(answer["summary"]))
    return pictures, page.document(
        "p2pbench trend", "", MARKS.get(answer["source"], ""), lead, sections
    )
