"""The fleet in one picture: every node's verdict, then each group of similar nodes test by test,
with all of its nodes as ticks and its worst by name."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Sequence

from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from . import colours, grid, page, words
from .chart import MARGIN, Chart, Picture, shorten, text_width
from .fleet import Fleet, Measure, Node
from .grid import Cell
from .nodes import draw_ports
from .run import group_by

_MOST_GROUPS = 6
_MOST_NAMED = 14  # of each group
_MOST_TOLD = 14  # bad nodes whose summary stands in the picture
_MOST_LABELLED = 120  # tiles; a larger fleet gets small squares
_MOST_OPEN = 30  # table rows; the rest start folded
_LINE = 13
_CELL = 27
_STRIP_LEFT, _STRIP_WIDTH = MARGIN + 226, 154
_CELLS_LEFT = _STRIP_LEFT + _STRIP_WIDTH + 14
_SHARES = colours.Scale(colours.WORSE_TO_BETTER, 0.8, 1.25)


def _verdict_colour(verdict: str) -> str:
    return colours.VERDICTS.get(verdict, colours.ORANGE)


def _counts(fleet: Fleet) -> Counter[str]:
    return Counter(node.verdict for node in fleet.nodes)


def _draw_tiles(chart: Chart, fleet: Fleet) -> None:
    """In order of name, where a bad rack shows as a patch."""
    nodes = sorted(fleet.nodes, key=lambda node: words.natural_order(node.host))
    labelled = len(nodes) <= _MOST_LABELLED
    if labelled:
        width, height = min(max(text_width(n.host, 8) for n in nodes) + 12, 150), 17.0
    else:
        width = height = chart.inner / (100 if len(nodes) > 1000 else 50)
    across = int(chart.inner / width + 1e-6)
    tiles = {}
    for i, node in enumerate(nodes):
        initial = "" if node.verdict == "pass" else node.verdict[:1].upper()
        text = shorten(node.host, width - 6, 7.5) if labelled else initial
        tiles[divmod(i, across)] = Cell(text, _verdict_colour(node.verdict))
    down, across = math.ceil(len(nodes) / across), min(across, len(nodes))
    axes = chart.axes(MARGIN, across * width, down * height)
    axes.set_axis_off()
    grid.draw(axes, tiles, down, across, 8.5 if labelled else height * 0.6)
    chart.y += down * height + 3
    chart.legend((_verdict_colour(v), f"{n:,} {v}") for v, n in _counts(fleet).items())
    if not labelled:
        chart.note(f"In order of name, from {nodes[0].host} to {nodes[-1].host}.")
        for verdict, same in group_by(fleet.nodes, lambda node: node.verdict).items():
            if verdict != "pass":
                hosts = words.some([node.host for node in same], 30)
                chart.note(f"{verdict}: {hosts}", colours.INK)
    for progress, same in group_by(nodes, lambda node: node.progress).items():
        if progress:
            chart.note(
                f"{progress.capitalize()}: {words.some([node.host for node in same], 30)}",
                colours.INK,
            )
    bad = [node for node in fleet.nodes if node.verdict != "pass"]
    for node in bad[:_MOST_TOLD]:
        chart.note(textwrap.shorten(f"{node.host}: {node.summary}", 260), colours.INK)
    if len(bad) > _MOST_TOLD:
        chart.note(f"And {len(bad) - _MOST_TOLD:,} more, which the report lists.", colours.INK)
    chart.y += 6


def _draw_spread(
    chart: Chart, nodes: Sequence[Node], lines: Sequence[Sequence[float | None]]
) -> None:
    """Every node's share in each line, as a tick."""
    axes = chart.axes(_STRIP_LEFT, _STRIP_WIDTH, len(lines) * _LINE)
    known = [share for shares in lines for share in shares if share is not None]
    low, high = min(*known, 0.9) - 0.01, min(max(*known, 1.05), 1.5) + 0.01
    for verdict in reversed(dict.fromkeys(node.verdict for node in nodes)):
        ticks = {
            (round(min(share, high), 3), y)
            for y, shares in enumerate(lines)
            for node, share in zip(nodes, shares)
            if share is not None and node.verdict == verdict
        }
        if ticks:
            axes.plot(*zip(*sorted(ticks)), "|", color=_verdict_colour(verdict), ms=8, mew=1.2)
    axes.set(xlim=(low, high), ylim=(len(lines) - 0.5, -0.5), yticks=[], frame_on=False)
    axes.xaxis.set(
        major_locator=MaxNLocator(4, steps=[1, 2, 5]),
        major_formatter=PercentFormatter(1, 0),
        ticks_position="top",
        label_position="top",
    )
    axes.set_xlabel("every node")
    axes.grid(axis="x")


def _share_cell(share: float | None) -> Cell:
    if share is None:
        return Cell("–", colours.WHITE)
    return Cell(f"{min(share * 100, 999):.0f}", _SHARES.colour(share))


def _draw_group(chart: Chart, nodes: Sequence[Node], medians: dict[Measure, float]) -> None:
    named = nodes[:_MOST_NAMED]
    some = f", the worst {_MOST_NAMED} by name" if len(nodes) > _MOST_NAMED else ""
    chart.heading(f"{nodes[0].group}: {words.count(len(nodes), 'node')}{some}")
    lines = [[node.score for node in nodes], *([n.shares.get(m) for n in nodes] for m in medians)]
    cells = {
        (y, x): _share_cell(shares[x])
        for y, shares in enumerate(lines, 1)
        for x in range(len(named))
    }
    for x, node in enumerate(named):
        word = node.verdict if len(node.verdict) <= 4 else f"{node.verdict[:3]}."
        cells[0, x] = Cell(word, _verdict_colour(node.verdict))
    hosts = [
        shorten(node.host, 110, 8) + (f"\n{node.cause}" if node.cause else "") for node in named
    ]
    chart.y += max(text_width(line, 8) for host in hosts for line in host.splitlines()) + 6
    axes = chart.axes(_CELLS_LEFT, len(named) * _CELL, (len(lines) + 1) * _LINE)
    grid.draw(axes, cells, len(lines) + 1, len(named), 7.5)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(named)), hosts, rotation=90)
    axes.set_yticks([])
    for x, node in enumerate(named):
        if node.verdict != "pass":  # whatever its rates are: wrong data, say, leaves them at 100
            column = Rectangle((x - 0.46, -0.5), 0.92, len(lines) + 1, fill=False, linewidth=1.6)
            axes.add_artist(column).set(
                edgecolor=_verdict_colour(node.verdict), clip_on=False, zorder=5
            )
    chart.text(_STRIP_LEFT - 14, chart.y + 6, "median", size=8, color=colours.MUTED, ha="right")
    chart.y += _LINE
    _draw_spread(chart, nodes, lines)
    chart.text(MARGIN, chart.y + 6, "score", size=8)
    for measure, value in medians.items():
        chart.y += _LINE
        chart.text(MARGIN, chart.y + 6, shorten(f"{measure.test}, {measure.path}", 150, 8), size=8)
        chart.text(
            _STRIP_LEFT - 14,
            chart.y + 6,
            f"{words.number(value)} {measure.unit}",
            size=8,
            ha="right",
        )
    chart.y += _LINE + 8


def draw(fleet: Fleet) -> Picture:
    title = f"Fleet of {words.count(len(fleet.nodes), 'node')}"
    width = _CELLS_LEFT + min(len(fleet.nodes), _MOST_NAMED) * _CELL + MARGIN
    chart = Chart(title, "", fleet.mark, width)
    _draw_tiles(chart, fleet)
    groups = group_by(fleet.nodes, lambda node: node.group)
    drawn = sorted(filter(fleet.medians.get, groups), key=lambda group: -len(groups[group]))
    shown = [group for group in drawn if len(groups[group]) > 1][:_MOST_GROUPS]
    for group in shown:
        _draw_group(chart, groups[group], fleet.medians[group])
    if shown:
        meaning = "each node's worst link, against that link on similar nodes; below 100% is worse"
        chart.colour_bar(_SHARES, "80%", "125%", meaning)
    if rest := drawn[len(shown) :]:
        chart.note(f"Not drawn, for having few nodes or one: {words.some(rest)}.")
    return chart.finish("fleet")


def _worst_link(node: Node) -> str:
    measure = min(node.shares, key=node.shares.__getitem__, default=None)
    if not measure or not node.worst_links[measure]:
        return ""
    return f"{node.worst_links[measure]}, {words.percent(node.shares[measure])} in {measure.test}"


def _nodes_table(nodes: Sequence[Node]) -> str:
    return page.table(
        [
            {
                "Host": node.host,
                "Verdict": node.verdict,
                "Since its last run": node.progress,
                "Rank": node.rank,
                "Score": "" if node.score is None else f"{node.score:.3f}",
                "Worst link": _worst_link(node),
                "Summary": node.summary,
                "Group": node.group,
                "Run": node.run,
            }
            for node in nodes
        ]
    )


def report(fleet: Fleet, node_reports: dict[str, str]) -> tuple[list[Picture], str]:
    pictures, nodes, verdicts = [draw(fleet)], fleet.nodes, _counts(fleet)
    if fleet.ports:
        pictures.append(draw_ports(fleet.ports, {}, "", fleet.mark))
    counts = ", ".join(f"{number:,} {verdict}" for verdict, number in verdicts.items())
    bad = words.some([node.host for node in nodes if node.verdict != "pass"], 12)
    summary = f"{words.count(len(nodes), 'node')}: {counts}." + (f" Look at {bad}." if bad else "")
    lead = page.verdict(fleet.verdict or nodes[0].verdict, summary)
    lead += page.links("The reports of the worst nodes, beside this file:", node_reports)
    rest = _nodes_table(nodes[_MOST_OPEN:])
    sections = {
        "Findings": page.findings(fleet.findings),
        "Fleet": page.pictures(pictures),
        "Nodes": _nodes_table(nodes[:_MOST_OPEN]) + page.folded("The other nodes", rest),
    }
    return pictures, page.document("p2pbench fleet report", "", fleet.mark, lead, sections)
