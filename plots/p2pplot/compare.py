"""Several runs side by side, and each as a ratio to the first. The ratios, and which GPU stands
for which, come from `p2pbench compare`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from string import ascii_uppercase
from typing import NamedTuple

from . import bars, collectives, colours, heatmap, overview, series, words
from .chart import Chart, Job, Picture
from .grid import Cell
from .load import Comparison, endpoint
from .run import MOST_GPUS_IN_PAIRS, Row, Run, group_by
from .tables import Record

_SCOPE_OF_LEG = {"peer": "peer", "local": "local", "to host": "host", "from host": "host"}

# The rows of one test and scope: by the letter of their run, then by path.
Sides = dict[str, dict[str, list[Row]]]


class Subject(NamedTuple):
    scope: str
    kind: str  # "bandwidth" or "latency"
    unit: str
    name: str


def lettered(runs: Sequence[Run]) -> dict[str, Run]:
    return dict(zip(ascii_uppercase, runs))


def _colour(letter: str) -> str:
    return colours.SERIES[ascii_uppercase.index(letter)]


def _short_path(path: str) -> str:
    return {"nvswitch": "NVLink", "staged": "staged", "local": "", "unknown": ""}.get(
        path, words.path_name(path)
    )


def _shared(runs: dict[str, Run]) -> dict[Subject, Sides]:
    """What the first run and any other both tried."""
    found: dict[Subject, Sides] = {}
    for letter, run in runs.items():
        for kind, rows in overview.kinds(run.plain_rows):
            for row in overview.in_scope_order(rows):
                sides = found.setdefault(
                    Subject(row.scope, kind, row.unit, overview.bar_name(row)), {}
                )
                sides.setdefault(letter, {}).setdefault(_short_path(row.path), []).append(row)
    return {key: sides for key, sides in found.items() if "A" in sides and len(sides) > 1}


def _start(title: str, subtitle: str, runs: dict[str, Run]) -> Chart:
    chart = Chart(title, subtitle, runs["A"].mark)
    for letter, run in runs.items():
        chart.legend([(_colour(letter), f"{letter}: {run.name}. {run.caption}")])
    return chart


def _side_by_side(name: str, sides: Sides) -> Iterator[bars.Bar]:
    for letter, paths in sides.items():
        for path, rows in paths.items():
            bar = overview.bar_for(name, rows, _colour(letter))
            text = f"{letter} {path}".strip() + f": {bar.text}"
            yield bar._replace(text=text, expected=None)
            name = ""


def _values(runs: dict[str, Run], scope: str, kind: str, shared: dict[Subject, Sides]) -> Picture:
    sections: dict[str, list[bars.Bar]] = {}
    for key, sides in shared.items():
        if (key.scope, key.kind) == (scope, kind):
            sections.setdefault(key.unit, []).extend(_side_by_side(key.name, sides))
    shorter = "Shorter" if kind == "latency" else "Longer"
    subtitle = f"{shorter} is better. A bar is the middle pair; whiskers span all pairs."
    chart = _start(f"{words.SCOPE_NAMES[scope]}: {kind}", subtitle, runs)
    bars.draw(chart, sections)
    return chart.finish(f"compare-{scope}-{kind}")


def _scope_of(line: Record) -> str:
    return "network" if line["new_path"] == "network" else _SCOPE_OF_LEG.get(line["leg"], "total")


def _ratio_bar(letter: str, line: Record) -> bars.Bar:
    old, new, ratio = (
        _short_path(line["old_path"]),
        _short_path(line["new_path"]),
        line.number("ratio"),
    )
    over = new if new == old else f"{new or '?'} ÷ {old or '?'}"
    name = (
        line["test"]
        if line["leg"] in ("peer", "local", "total")
        else f"{line['test']} {line['leg']}"
    )
    return bars.Bar(name, f"{words.times(ratio or 0)} {over}", _colour(letter), ratio)


def _ratios(runs: dict[str, Run], scope: str, kind: str, ratios: list[bars.Bar]) -> Picture:
    side = "Left" if kind == "latency" else "Right"
    title = f"{words.SCOPE_NAMES[scope]}: {kind} ratio"
    chart = _start(title, f"{side} of the line is better than A.", runs)
    named = group_by(ratios, lambda bar: bar.name).values()
    ratios = [bar._replace(name="") if i else bar for same in named for i, bar in enumerate(same)]
    bars.draw(chart, {"Ratio to A, on a logarithmic scale": ratios}, ratios=True)
    return chart.finish(f"compare-{scope}-{kind}-ratio")


def summaries(runs: dict[str, Run], comparisons: dict[str, Comparison]) -> Iterator[Job]:
    """For each scope, its rates and its latencies: side by side, and as ratios."""
    shared = _shared(runs)
    for scope, kind in dict.fromkeys((key.scope, key.kind) for key in shared):
        yield partial(_values, runs, scope, kind, shared)
        ratios = [
            _ratio_bar(letter, line)
            for letter, comparison in comparisons.items()
            for line in comparison.paths
            if _scope_of(line) == scope
            and (line["unit"] == "ns") == (kind == "latency")
            and line.number("ratio")
        ]
        if ratios:
            yield partial(_ratios, runs, scope, kind, ratios)


def curves(runs: dict[str, Run]) -> Iterator[Job]:
    subtitle = " ".join(f"{letter}: {run.name}." for letter, run in runs.items())
    for pictures in (collectives.pictures, series.sweeps):
        yield from pictures({f"{k}, ": run for k, run in runs.items()}, subtitle, "compare-")


def _ratio_cells(
    run: Run, layer: heatmap.Layer, lines: Sequence[Record]
) -> dict[heatmap.Place, Cell]:
    def key(line: Record) -> tuple[object, ...]:
        src, dst = (endpoint(run, line, end) for end in ("src", "dst"))
        return src, dst, line["executor"], line["series"], line.number("bytes")

    ratios = {key(line): line.number("ratio") for line in lines}
    cells = {}
    for place, row in layer.items():
        ratio = ratios.get((row.src, row.dst, row.executor.name, row.series, row.bytes))
        if row.value is None:
            cells[place] = heatmap.cell_for(run, row, {})
        elif ratio is None:
            cells[place] = Cell("n/a", colours.FAINT)
        else:
            cells[place] = Cell(
                words.number(ratio), _ratio_scale(row).colour(ratio), row.path == "staged"
            )
    return cells


def _ratio_scale(row: Row) -> colours.Scale:
    ends = (1.25, 0.8) if row.lower_is_better else (0.8, 1.25)
    return colours.Scale(colours.WORSE_TO_BETTER, *ends)


def _matrix(test: str, runs: dict[str, Run], ratios: Sequence[Record]) -> Picture:
    rows = {letter: run.tests[test] for letter, run in runs.items() if test in run.tests}
    every = [row for same in rows.values() for row in same]
    scales = heatmap.scales_for(every)
    layers = {letter: heatmap.layers(same) for letter, same in rows.items()}
    last = list(runs)[-1]
    panels = []
    for caption in dict.fromkeys(caption for own in layers.values() for caption in own):
        note = f" ({caption.lower()})" if caption else ""
        for letter, own in layers.items():
            if caption in own:
                cells = {
                    at: heatmap.cell_for(runs[letter], row, scales)
                    for at, row in own[caption].items()
                }
                name = f"{letter}: {runs[letter].name}{note}"
                panels.append(heatmap.Panel(name, runs[letter], cells))
        if ratios and caption in layers[last]:
            cells = _ratio_cells(runs[last], layers[last][caption], ratios)
            panels.append(heatmap.Panel(f"{last} ÷ A", runs[last], cells))
    title, subtitle = f"{test} ({every[0].unit}), side by side", heatmap.describe(runs[last], every)
    chart = heatmap.draw_panels(title, subtitle, runs["A"].mark, panels)
    if ratios:
        scale = _ratio_scale(every[0])
        ends = words.times(scale.worst), words.times(scale.best)
        chart.colour_bar(scale, *ends, f"{last} ÷ A, worse to better")
    heatmap.draw_key(chart, runs[last], every, scales)
    return chart.finish(f"compare-{test}")


def matrices(runs: dict[str, Run], last: Comparison) -> Iterator[Job]:
    """The heatmaps of each test that the first and the last run share, on one colour scale."""
    ratios = group_by(last.cells, lambda line: line["test"])
    for test in list(runs.values())[-1].tests:
        pairs = all(len(run.gpus) <= MOST_GPUS_IN_PAIRS for run in runs.values())
        if pairs and test in runs["A"].tests and runs["A"].tests[test][0].scope != "network":
            yield partial(_matrix, test, runs, ratios.get(test, []))
