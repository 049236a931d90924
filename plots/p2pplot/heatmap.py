"""One test as a matrix of GPU pairs, with a strip below it for each other kind of endpoint."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from . import colours, grid, words
from .chart import MARGIN, PAGE_WIDTH, Chart, Picture, shorten, text_width
from .grid import Cell
from .run import Endpoint, Row, Run, caveats, group_by

_DENSE = 16  # GPUs, above which cells shrink
_HOST_ROOM = 130
_GAP = 18  # between panels
_AXIS_NAME = {"size": 8, "color": colours.MUTED, "ha": "center"}
_STATUS_LOOKS = {
    "ok": ("?", colours.FAINT),  # its value was lost from the file
    "skipped": ("skip", colours.FAINT),
    "pending": ("pending", colours.RULE),
    "invalid": ("inval", colours.ORANGE),
    "corrupt": ("corrupt", colours.ALARM),
    "failed": ("fail", colours.VERMILION),
    "timeout": ("hang", colours.VERMILION),
}

# A cell's line is its source GPU or the name of a strip; its column is a GPU.
Place = tuple["Endpoint | str", Endpoint]
Layer = dict[Place, Row]


def _strip_order(name: str) -> tuple[bool, bool, str]:
    return name != "local", name.endswith("all"), name.split()[-1] + name


def _place(row: Row, diagonal: bool) -> Place | None:
    """None for a total that belongs to no one GPU."""
    if row.scope == "local" and not diagonal:
        return "local", row.src
    if row.src.kind == row.dst.kind == "gpu":
        return row.src, row.dst
    if row.dst.kind == "gpu":
        return f"from {row.src.name}", row.dst
    return (f"to {row.dst.name}", row.src) if row.src.kind == "gpu" else None


def layers(rows: Sequence[Row]) -> dict[str, Layer]:
    """Splits a test's rows, by caption, so that no two want one cell. Most tests have one layer."""
    diagonal = any(row.scope == "peer" for row in rows)
    rivals = group_by(rows, lambda row: _place(row, diagonal))
    rivals.pop(None, None)
    by_executor = any(len({row.executor for row in same}) > 1 for same in rivals.values())
    by_size = any(len({row.bytes for row in same}) > 1 for same in rivals.values())
    result: dict[str, Layer] = defaultdict(dict)
    for place, same in rivals.items():
        assert place is not None
        for row in same:
            side = "Stores by the source" if row.executor == row.src else "Loads by the destination"
            parts = [side] * by_executor + [words.size(row.bytes or 0)] * by_size
            caption, repeat = ", ".join(parts), 1
            while place in result[caption]:
                repeat += 1
                caption = ", ".join([*parts, f"transfer {repeat}"])
            result[caption][place] = row
    return dict(result)


def scales_for(rows: Sequence[Row]) -> dict[str, colours.Scale]:
    """One for each scope, or a GPU's own memory would flatten everything else."""
    return {
        scope: colours.scale_for(values, colours.SCOPE_RAMPS[scope], same[0].lower_is_better)
        for scope, same in group_by(rows, lambda row: row.scope).items()
        if (values := [row.value for row in same if row.value is not None])
    }


def cell_for(run: Run, row: Row, scales: Mapping[str, colours.Scale]) -> Cell:
    outline = colours.NAMED.get(run.named.get((row.src, row.dst), ""), "")
    if row.value is None:
        return Cell(*_STATUS_LOOKS[row.status], outline=outline)
    fill = scales[row.scope].colour(row.value)
    return Cell(words.number(row.value), fill, row.path == "staged", outline)


class Panel:
    """One matrix: a line for each source GPU and each strip, and a column for each GPU."""

    def __init__(self, caption: str, run: Run, cells: dict[Place, Cell]) -> None:
        self.caption, self.run, self.cells = caption, run, cells
        lines = {line for line, _ in cells}
        sources = {line for line in lines if isinstance(line, Endpoint)}
        self.columns = run.in_order(sources | {column for _, column in cells})
        self.sources = self.columns if sources else []
        self.strips = sorted((line for line in lines if isinstance(line, str)), key=_strip_order)
        self.hosts = group_by(range(len(self.columns)), lambda i: self.columns[i].host)
        self.dense = len(self.columns) > _DENSE
        self.font = 7.5 if self.dense else 9.5
        hosts = self.hosts if len(self.hosts) > 1 else ()
        self.host_width = max((min(text_width(h), _HOST_ROOM) + 4 for h in hosts), default=0)
        self.names_width = max(text_width(n, self.font - 1) for n in [*self.strips, "gpu00"]) + 6
        self.left = 13 + self.host_width + self.names_width

    def width(self, room: float) -> float:
        """It fills `room` if its cells then stay a sensible size."""
        texts = {cell.text for cell in self.cells.values()} | {gpu.name for gpu in self.columns}
        longest = max(map(len, texts))
        tightest = max(text_width(t, self.font - 1) for t in texts if len(t) == longest) + 5
        count = len(self.columns)
        return self.left + count * max(tightest, min((room - self.left) / count, 84))

    def draw(self, chart: Chart, x: float, width: float) -> None:
        if self.caption:
            chart.heading(self.caption, x, width)
        left, across = x + self.left, width - self.left
        if self.sources:
            chart.text(left + across / 2, chart.y + 4, "destination", **_AXIS_NAME)
            chart.y += 11
        upright = self.host_width > across * min(map(len, self.hosts.values())) / len(self.columns)
        chart.y += 13 + (self.host_width if upright else min(self.host_width, 12))
        lines: list[Endpoint | str] = [*self.sources, *self.strips]
        pitch = 15 if self.dense else 23
        axes = chart.axes(left, across, len(lines) * pitch)
        rows, columns = ({end: i for i, end in enumerate(ends)} for ends in (lines, self.columns))
        cells = {(rows[line], columns[gpu]): cell for (line, gpu), cell in self.cells.items()}
        grid.draw(axes, cells, len(rows), len(columns), self.font)
        axes.set_axis_off()
        if self.sources:
            middle = chart.y + len(self.sources) * pitch / 2
            chart.text(x + 4, middle, "source", rotation=90, rotation_mode="anchor", **_AXIS_NAME)
        if self.sources and self.strips:
            axes.axhline(len(self.sources) - 0.5, color=colours.WHITE, linewidth=4)
        self._name_ends(axes, lines, across / len(columns), pitch)
        if self.host_width:
            self._name_hosts(axes, across / len(columns), pitch, upright)
        chart.y += len(lines) * pitch + 9

    def _name_ends(
        self, axes: Axes, lines: Sequence[Endpoint | str], width: float, height: float
    ) -> None:
        above = [(i, -0.5 - 8 / height, "center", gpu) for i, gpu in enumerate(self.columns)]
        beside = [(-0.5 - 5 / width, i, "right", line) for i, line in enumerate(lines)]
        for x, y, align, end in (*above, *beside):
            name, severity = (
                (end, "") if isinstance(end, str) else (end.name, self.run.named.get((end,), ""))
            )
            grid.label(axes, (y, x), name, self.font - 1, align, severity)

    def _name_hosts(self, axes: Axes, width: float, height: float, upright: bool) -> None:
        for host, places in self.hosts.items():
            name, middle = shorten(host, _HOST_ROOM), sum(places) / len(places)
            top, left = -0.5 - 15 / height, -0.5 - (self.names_width + self.host_width) / width
            axes.text(middle, top, name, ha="center", va="bottom", rotation=90 * upright)
            axes.axvline(places[0] - 0.5, color=colours.WHITE, linewidth=3)
            if self.sources:
                axes.text(left, middle, name, va="center_baseline")
                axes.axhline(places[0] - 0.5, color=colours.WHITE, linewidth=3)


def draw_panels(title: str, subtitle: str, mark: str, panels: Sequence[Panel]) -> Chart:
    """Starts a picture with the panels side by side, or stacked if they are large."""
    room = (PAGE_WIDTH - 2 * MARGIN) * (1 if len(panels) == 1 else 0.8)
    widths = [panel.width(room) for panel in panels]
    pitch = max(widths, default=0) + _GAP
    across = max(1, min(len(panels), int(1300 / pitch)))
    chart = Chart(title, subtitle, mark, across * pitch - _GAP + 2 * MARGIN)
    top = bottom = chart.y
    for i, (panel, width) in enumerate(zip(panels, widths)):
        chart.y = top = top if i % across else bottom
        panel.draw(chart, MARGIN + i % across * pitch, width)
        bottom = max(bottom, chart.y)
    chart.y = bottom
    return chart


def explain_marks(chart: Chart, severities: Collection[str]) -> None:
    chart.legend(
        (Patch(fill=False, color=colour, lw=1.8), f"named by {words.FINDINGS[severity]}")
        for severity, colour in colours.NAMED.items()
        if severity in severities
    )


def draw_key(
    chart: Chart, run: Run, rows: Sequence[Row], scales: Mapping[str, colours.Scale]
) -> None:
    """The colour bars, then what each marked cell means."""
    for scope, scale in scales.items():
        same = [row for row in rows if row.scope == scope]
        if scope != "total":
            paths = dict.fromkeys(words.path_name(r.path) for r in same if r.value is not None)
            meaning = f"{same[0].unit}, {scope}: {', '.join(paths)}"
            meaning = same[0].unit if scope == "network" else meaning
            chart.colour_bar(scale, words.number(scale.worst), words.number(scale.best), meaning)
    chart.y += 2
    if any(row.path == "staged" and row.value is not None for row in rows):
        corner = Line2D([], [], marker=[(-1, 1), (1, 1), (-1, -1)], ls="", mew=0, c=colours.INK)
        chart.legend([(corner, "staged through host memory, not a peer-to-peer transfer")])
    explain_marks(chart, run.named.values())
    chart.note(caveats(rows), colours.INK)
    missing = group_by((row for row in rows if row.value is None), lambda row: row.status)
    for status, same in missing.items():
        text, fill = _STATUS_LOOKS[status]
        reasons = words.some(list(dict.fromkeys(row.reason for row in same if row.reason)), 1)
        named = status if status.startswith(text) else f"{text} = {status}"
        chart.legend([(fill, f"{named}: {shorten(reasons, 900)}" if reasons else named)])


def _draw_totals(chart: Chart, rows: Iterable[Row]) -> None:
    """Those that belong to no one GPU, and so have no cell."""
    for row in rows:
        if _place(row, diagonal=True) is None:
            result = row.status if row.value is None else f"{words.number(row.value)} {row.unit}"
            chart.note(f"Total, {row.route}: {result}", colours.INK, 9.5)
    chart.y += 3


def describe(run: Run, rows: Sequence[Row]) -> str:
    """The test's meaning, if the run records it, and which way is good."""
    better = "Lower is better." if rows[0].lower_is_better else "Higher is better."
    if rows[0].series:
        better = f"At the sweep's largest size. {better}"
    meaning = run.descriptions.get(rows[0].test)
    return f"{meaning}. {better}" if meaning else better


def draw(run: Run, test: str, rows: Sequence[Row]) -> Picture:
    scales = scales_for(rows)
    panels = [
        Panel(caption, run, {place: cell_for(run, row, scales) for place, row in layer.items()})
        for caption, layer in layers(rows).items()
    ]
    subtitle = f"{describe(run, rows)} {run.caption}"
    chart = draw_panels(f"{test} ({rows[0].unit})", subtitle, run.mark, panels)
    _draw_totals(chart, rows)
    peers = [row for row in rows if row.scope == "peer" and row.value is not None]
    if peers and len(run.gpus) > _DENSE:
        worst = (max if rows[0].lower_is_better else min)(peers, key=lambda row: row.value or 0)
        value = f"{words.number(worst.value or 0)} {worst.unit}"
        chart.note(f"Slowest pair: {worst.route}, {value}", colours.INK, 10)
    draw_key(chart, run, rows, scales)
    return chart.finish(test)
