"""Pictures with a line for each node: its network ports, and tests of too many GPUs for a matrix of
pairs."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from . import colours, grid, heatmap, words
from .chart import MARGIN, Chart, Picture, shorten, text_width
from .grid import Cell
from .run import Endpoint, Row, Run, group_by
from .tables import Record

Cells = Mapping[tuple[str, str], Cell]  # by host and column

_MOST_LINES = 64
_PITCH = 13


def _start(title: str, subtitle: str, mark: str, cells: Cells) -> Chart:
    left, columns, width = _measure(cells)
    return Chart(title, subtitle, mark, left + len(columns) * width + MARGIN)


def _measure(cells: Cells) -> tuple[float, list[str], float]:
    """Where the cells begin, the columns, and the width of one."""
    columns = sorted({column for _, column in cells}, key=words.natural_order)
    longest = max((host for host, _ in cells), key=len)
    texts = [*columns, max((cell.text for cell in cells.values()), key=len)]
    return (
        MARGIN + min(text_width(longest, 8), 130) + 8,
        columns,
        max(text_width(text, 8) for text in texts) + 8,
    )


def _draw_lines(chart: Chart, cells: Cells, named_hosts: Mapping[str, str]) -> None:
    """Of very many nodes it keeps those that a finding names, and fills up with the first."""
    every = sorted({host for host, _ in cells}, key=words.natural_order)
    marked = {*named_hosts, *(host for (host, _), cell in cells.items() if cell.outline)}
    kept = set(sorted(every, key=lambda host: host not in marked)[:_MOST_LINES])
    hosts = [host for host in every if host in kept]
    left, columns, width = _measure(cells)
    chart.y += _PITCH
    axes = chart.axes(left, len(columns) * width, len(hosts) * _PITCH)
    placed = {
        (hosts.index(host), columns.index(column)): cell
        for (host, column), cell in cells.items()
        if host in kept
    }
    grid.draw(axes, placed, len(hosts), len(columns), 8)
    axes.set_axis_off()
    for x, column in enumerate(columns):
        grid.label(axes, (-0.5 - 7 / _PITCH, x), column, 8, "center")
    for y, host in enumerate(hosts):
        grid.label(
            axes,
            (y, -0.5 - 5 / width),
            shorten(host, 130, 8),
            8,
            "right",
            named_hosts.get(host, ""),
        )
    chart.y += len(hosts) * _PITCH + 8
    if len(hosts) < len(every):
        chart.note(f"{len(hosts)} of {len(every):,} nodes, those that a finding names first.")


def _telling_row(rows: Sequence[Row], gpu: Endpoint) -> Row:
    """Within a node, the GPU's worst transfer. Over the network a slow partner spoils a transfer
    just as well, so it is the GPU's best one, in the direction in which that is worse."""

    def merit(row: Row) -> float:
        if row.value is None:
            return -math.inf if row.tried else math.inf
        return -row.value if row.lower_is_better else row.value

    tried = [row for row in rows if row.tried] or rows
    if rows[0].scope != "network":
        return min(tried, key=merit)
    directions = group_by(tried, lambda row: row.src == gpu).values()
    return min((max(same, key=merit) for same in directions), key=merit)


def draw_test(run: Run, test: str, rows: Sequence[Row]) -> Picture:
    """A block of nodes by GPUs for each scope of the test."""
    blocks: dict[str, dict[Endpoint, Row]] = {}
    for scope, same in group_by(rows, lambda row: row.scope).items():
        ends = ((end, row) for row in same for end in {row.src, row.dst} if end.kind == "gpu")
        if by_gpu := group_by(ends, lambda end: end[0]):
            blocks[scope] = {
                gpu: _telling_row([row for _, row in own], gpu) for gpu, own in by_gpu.items()
            }
    shown = [row for block in blocks.values() for row in block.values()]
    scales = heatmap.scales_for(shown)
    cells = {
        scope: {
            (gpu.host, gpu.name): heatmap.cell_for(run, row, scales)._replace(
                outline=colours.NAMED.get(run.named_gpus.get(gpu, ""), "")
            )
            for gpu, row in block.items()
        }
        for scope, block in blocks.items()
    }
    subtitle = f"{heatmap.describe(run, rows)} {run.caption}"
    chart = _start(
        f"{test} ({rows[0].unit})",
        subtitle,
        run.mark,
        max(cells.values(), key=lambda block: _measure(block)[2]),
    )
    for scope, block in cells.items():
        which = "best transfer, in its worse direction" if scope == "network" else "worst transfer"
        chart.heading(f"{words.SCOPE_NAMES[scope]}: each GPU's {which}")
        _draw_lines(chart, block, run.named_places)
    heatmap.draw_key(chart, run, shown, scales)
    return chart.finish(test)


def draw_ports(
    ports: Sequence[Record], named_hosts: Mapping[str, str], subtitle: str, mark: str
) -> Picture:
    """Each record has a host, a port, its state, the severity of any finding that names it, its
    line rate `gbs`, and perhaps a measured `value`."""
    measured = any(port["value"] for port in ports)
    rates = [port.number("value" if measured else "gbs") for port in ports]
    scale = colours.scale_for(
        [rate for rate in rates if rate] or [1], colours.SCOPE_RAMPS["network"], False
    )
    cells = {}
    for port, rate in zip(ports, rates):
        if port["state"] not in ("active", ""):
            cell = Cell(port["state"][:4], colours.INK)
        else:
            cell = (
                Cell(words.number(rate), scale.colour(rate)) if rate else Cell("–", colours.FAINT)
            )
        outline = colours.NAMED.get(port["severity"], "")
        cells[port.text("host"), shorten(port.text("port"), 60)] = cell._replace(outline=outline)
    what = "Each port's best net_send" if measured else "The line rate of each port"
    chart = _start("Network ports (GB/s)", f"{what}. {subtitle}", mark, cells)
    _draw_lines(chart, cells, named_hosts)
    chart.colour_bar(scale, words.number(scale.worst), words.number(scale.best), "GB/s, one way")
    states = dict.fromkeys(port["state"] for port in ports if port["state"] not in ("active", ""))
    chart.legend([(colours.INK, f"not active: {', '.join(states)}")] if states else [])
    heatmap.explain_marks(chart, {*named_hosts.values(), *(port["severity"] for port in ports)})
    return chart.finish("ports")


def draw_ports_of(run: Run) -> Picture:
    ports = []
    for port in run.ports:
        when = "after" if port["state_after"] else "before"
        severity = run.named_port(port)
        ports.append(
            Record(port, state=port[f"state_{when}"], gbs=port[f"gbs_{when}"], severity=severity)
        )
    return draw_ports(ports, run.named_places, run.caption, run.mark)
